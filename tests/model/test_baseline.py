"""Outliers and alarms: quiet on the model's own source, and loud on another."""

import copy
import dataclasses

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dask_gpulda import LDA, Corpus, editing, write_shares
from dask_gpulda.base import sample
from dask_gpulda.base.graphs import csr_meta, row_array
from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.identity import identity
from dask_gpulda.model.measures import UNKNOWN
from tests.corpora import lazy, zipfian

SETTINGS = {"max_iter": 30, "n_init": 1, "n_shards": 1, "random_state": 0}


def articles(n_docs, seed, subjects=(0, 1, 2, 3)):
    """Each subject has its own words, with a long tail of rare ones, and lengths vary."""
    rng = np.random.default_rng(seed)
    return [
        " ".join(f"s{subject}w{rank}" for rank in rng.zipf(1.3, rng.integers(5, 60)) % 5000)
        for subject in rng.choice(subjects, n_docs)
    ]


FITTED, UNSEEN = articles(600, seed=0), articles(2000, seed=1)


@pytest.fixture(scope="module")
def lda():
    return LDA(4, device="cpu", **SETTINGS).fit(FITTED)


def flagged(lda, texts):
    return lda.transform(texts, details=True)["outlier"].mean()


def test_the_baseline_is_that_of_unseen_text_and_not_of_the_fitted(lda):
    unknown = Baseline.of(lda.model_).signals.means[UNKNOWN]
    fitted, unseen = (
        lda.transform(X, details=True)["known_share"].mean() for X in (FITTED, UNSEEN)
    )
    assert unknown == pytest.approx(1 - unseen, abs=0.01)
    assert unknown > 1 - fitted + 0.01


def test_details_follow_the_shares(lda, device, tmp_path):
    lda = copy.copy(lda).set_params(device=device)
    texts = pd.Series(["s0w1 the s0w2 s0w1 parsnip", None, "Apfel Birne " * 9], index=list("abc"))
    for X in (texts, dd.from_pandas(texts, npartitions=2)):
        frame = lda.transform(X, top=1, details=True)
        write_shares(frame, tmp_path / "shares.parquet", overwrite=True)
        written = pd.read_parquet(tmp_path / "shares.parquet")
        assert list(frame)[-3:] == list(written)[-3:] == ["tokens", "known_share", "outlier"]
        assert (list(written["tokens"]), list(written["outlier"])) == ([4, 0, 18], [0, 0, 1])
        np.testing.assert_array_equal(written["known_share"], [0.75, np.nan, 0])
    frame = lda.transform(UNSEEN[:9], details=True)
    assert np.array_equal(frame.iloc[:, :4], lda.transform(UNSEEN[:9]))
    counts = Corpus(lazy(sparse.csr_matrix([[3, 1]]), []), vocabulary=["s0w1", "parsnip"])
    assert lda.transform(counts, details=True).compute()["known_share"].tolist() == [0.75]


def test_expected_counts_of_no_known_word_are_written_as_nulls(lda, tmp_path):
    write_shares(lda.transform(["s0w1", "parsnip"], normalize=False)[::-1], tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["topic_0"].isna().tolist() == [True, False]


def test_outliers_are_few_of_the_source_and_most_of_another(lda):
    assert 0 < flagged(lda, UNSEEN) <= 0.02
    assert flagged(lda, articles(200, seed=2, subjects=[9])) >= 0.9


def test_alarms_allow_for_the_size_of_the_batch(lda, device):
    lda = copy.copy(lda).set_params(device=device)
    assert lda.drift(UNSEEN).alarms == []
    assert sum(bool(lda.drift(UNSEEN[i : i + 50]).alarms) for i in range(0, 2000, 50)) <= 2
    one_subject = articles(200, seed=3, subjects=[2])
    assert lda.drift(one_subject[:2]).alarms == []
    words, risen, *fallen = lda.drift(one_subject).alarms
    assert words.startswith("The word 's2w")
    assert "s2w" in risen and "has risen to" in risen and "has fallen to" in fallen[0]
    alarms = " ".join(lda.drift(UNSEEN[:160] + articles(40, seed=2, subjects=[9])).alarms)
    assert "unknown to the model" in alarms and "s9w1," in alarms and "are outliers" in alarms
    assert "have no word" in lda.drift(UNSEEN[:100] + [None] * 20).alarms[0]


def test_one_word_that_spreads_rings_unless_it_is_junk(lda):
    batch = [text + " s0w40" * (i % 10 == 0) for i, text in enumerate(UNSEEN[:200])]
    (alarm,) = lda.drift(batch).alarms
    assert alarm.startswith("The word 's0w40' is in 1")
    assert editing.drop(lda, [lda.transform(["s0w40"]).argmax()]).drift(batch).alarms == []


def test_edits_and_updates_keep_the_baseline_true(lda):
    edited = editing.drop(editing.merge(lda, [[0, 1]]), [2])
    assert edited.drift(UNSEEN).alarms == [] and flagged(edited, UNSEEN) == flagged(lda, UNSEEN)
    for seed in range(4, 8):
        edited.partial_fit(articles(100, seed), decay=0.6)
    assert edited.drift(UNSEEN).alarms == [] and flagged(edited, UNSEEN) <= 0.02
    assert flagged(edited, articles(200, seed=2, subjects=[9])) >= 0.9


def test_a_model_with_no_baseline_says_so_and_can_be_given_one(lda):
    bare = copy.copy(lda)._revise(dataclasses.replace(lda.model_, annexes={}))
    drift = bare.partial_fit(articles(20, seed=8)).drift(UNSEEN[:9])
    assert not drift.has_baseline and "has no baseline" in drift.alarms[0]
    with pytest.warns(UserWarning, match="outlier is null"):
        assert bare.transform(UNSEEN[:9], details=True)["outlier"].isna().all()
    usual = Baseline.of(lda.model_).signals.means[UNKNOWN]
    for X in (FITTED, UNSEEN[:1000]):
        given = editing.with_baseline(bare, X)
        assert Baseline.of(given.model_).signals.means[UNKNOWN] == pytest.approx(usual, abs=0.01)
        assert given.drift(UNSEEN[1000:]).alarms == []


def test_partitions_change_no_bit_of_a_baseline(device, monkeypatch):
    monkeypatch.setattr(sample, "_MOST", 70)
    counts = zipfian()
    parts = lazy(counts, [0, 40, 40, 170])
    unsized = row_array(parts.to_delayed().ravel().tolist(), None, counts.shape[1], csr_meta())
    texts = dd.from_pandas(pd.Series(FITTED), npartitions=5)
    for forms in ([counts, parts, unsized, counts.toarray()], [FITTED, texts]):
        fits = [LDA(3, device=device, **SETTINGS).fit(X).model_ for X in forms]
        assert len(set(map(identity, fits))) == 1
        assert Baseline.of(fits[0]).signals.documents[0] == 70
