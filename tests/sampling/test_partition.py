"""The partitioner, the tiles that are cut with it, and the balance that a fit reports."""

import numpy as np
import pytest

from benchmarks import corpora
from benchmarks.paper import as_entries, best_permutation
from dask_gpulda import LDA
from dask_gpulda.backend import twin
from dask_gpulda.sampling.processors import Entries, Partition, partition
from tests.corpora import zipfian
from tests.sampling.support import Chain


def test_balance_is_the_mean_load_over_that_of_the_heaviest_tile_in_each_epoch():
    entries = as_entries(np.array([[5, 1], [2, 3]]))
    groups = Partition(np.array([0, 1]), np.array([0, 1]), 2)
    assert groups.balance(entries) == 11 / 2 / (5 + 2)


@pytest.mark.parametrize("n_processors", [3, 7, 12])
def test_it_beats_the_best_of_twenty_permutations(n_processors):
    entries = as_entries(zipfian(n_docs=600, n_words=900))
    found = partition(entries, n_processors).balance(entries)
    assert found > best_permutation(entries, n_processors)


@pytest.mark.parametrize("name", ["kos", "nips"])
def test_it_balances_the_corpora_of_the_paper(name, corpus_file):
    corpus_file(f"docword.{name}.txt.gz")
    entries = as_entries(corpora.uci(name))
    assert partition(entries, 30).balance(entries) > 0.97
    assert partition(entries, 60).balance(entries) > 0.90


def test_the_groups_are_the_same_on_any_device_and_in_any_order_of_cells(device):
    entries, xp = as_entries(zipfian()), twin(device).xp
    backwards = Entries(*(xp.asarray(column[::-1].copy()) for column in entries))
    for ours, theirs in zip(partition(entries, 9), partition(backwards, 9), strict=True):
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("n_processors", [None, 1, 6, 500])
def test_tiles_hold_each_cell_once_and_those_of_an_epoch_share_no_row(device, n_processors):
    counts = zipfian(n_docs=80)
    found = np.zeros(counts.shape, np.int64)
    for epoch in Chain(device, "gibbs-strict", counts, 3, n_processors).epochs():
        for axis in (0, 1):
            rows = np.concatenate([np.unique(tile[:, axis]) for tile in epoch])
            assert len(rows) == len(set(rows))
        docs, words, _, tokens = np.concatenate(epoch).T
        np.add.at(found, (docs, words), tokens)
    assert np.array_equal(found, counts.toarray())


@pytest.mark.parametrize("method", ["gibbs-strict", "cvb0"])
def test_a_fit_reports_the_balance_of_its_tiles(device, method):
    counts = zipfian()
    entries = as_entries(counts if method == "gibbs-strict" else counts.sign())
    lda = LDA(3, max_iter=1, learning_method=method, n_processors=25, device=device).fit(counts)
    assert lda.balance_ == pytest.approx(partition(entries, 25).balance(entries))
    assert lda.balance_ < 1


def test_processors_that_have_no_document_count_as_idle(device):
    options = {"learning_method": "gibbs-strict", "n_processors": 4096, "device": device}
    assert LDA(2, max_iter=1, **options).fit(np.ones((4, 4))).balance_ == pytest.approx(4 / 4096)
