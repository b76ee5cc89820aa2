"""Each twin's histograms and sums are those of plain arithmetic."""

import numpy as np
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.sampling import averaging
from tests.spgemm.matrices import place


def assert_tallies(histogram, values):
    expected = np.unique(values[values > 0], return_counts=True)
    assert np.array_equal(histogram, expected)


def test_counts_of_every_size_are_tallied(device):
    counts = (2 ** np.random.default_rng(0).uniform(-3, 30, (500, 33))).astype(np.int32)
    found = twin(device).statistics.of_words(twin(device).xp.asarray(counts)[:, :30])
    assert_tallies(found.word_topic, counts[:, :30])


def test_so_are_counts_past_32_bits(device):
    counts = np.array([[3, 0, 2**40], [3, 1, 2**40]])
    found = twin(device).statistics.of_words(twin(device).xp.asarray(counts))
    assert_tallies(found.word_topic, counts)


def test_documents_are_tallied_by_length_and_by_count_and_topic(device):
    counts = np.random.default_rng(0).poisson(0.8, (20, 70))
    counts[3], counts[4, 9] = 0, 2**29
    found = twin(device).statistics.of_documents(place(sparse.csr_matrix(counts), device))
    assert_tallies(found.doc_length, counts.sum(axis=1))
    assert_tallies(found.doc_topic, np.where(counts, counts * 70 + np.arange(70), 0))


def test_samples_are_summed_in_float32_and_in_order(device, monkeypatch):
    monkeypatch.setattr(averaging, "_SLAB_ENTRIES", 5000)
    rng, code, total, expected = np.random.default_rng(0), twin(device), averaging.SampleSum(), 0
    for weight, density in ((3, 0), (5, 0.02), (7, 0.9), (11, 0.3)):
        counts = rng.integers(2**26, size=(301, 37), dtype=np.int32)
        counts *= rng.random(counts.shape) < density
        total = averaging.added(total, code.xp.asarray(counts), weight, code.statistics.add_sample)
        expected += counts.astype(np.float32) * np.float32(weight)
    assert np.array_equal(averaging.mean(total, (301, 37)).toarray(), expected / np.float32(26))
