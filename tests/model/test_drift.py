"""A model from week to week: matching, starting from another, and drift."""

import copy

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_gpulda import LDA, Corpus
from dask_gpulda.errors import InputError
from tests.corpora import lazy


def test_match_pairs_topics_whatever_their_order_and_vocabulary():
    first = LDA.from_topic_word([[1, 1, 0, 0], [0, 0, 1, 1]], list("abcd"))
    other = LDA.from_topic_word([[0, 0, 0, 1, 1], [0, 0, 1, 0, 0], [1, 1, 0, 0, 0]], list("baxcy"))
    found = first.match(other.set_topic_names({2: "AB"}))
    assert found[["topic", "other_topic"]].to_numpy().tolist() == [[0, 2], [1, 0]]
    np.testing.assert_allclose(found["similarity"], [1, 0.5])
    assert found.loc[0, ["name", "other_name"]].tolist() == ["a, b", "AB"]
    assert other.match(first)["topic"].tolist() == [0, 2]


def test_models_that_cannot_be_compared_or_started_from_are_named(model, texts):
    with pytest.raises(InputError, match="must be a fitted LDA"):
        model.match(LDA())
    with pytest.raises(InputError, match="unless both have words"):
        model.match(LDA.from_topic_word(np.eye(2), None))
    with pytest.raises(InputError, match="has 4 topics.*n_components=3"):
        LDA(3).fit(texts, start_from=model)
    with pytest.raises(InputError, match="none of the words"):
        LDA(4).fit(["tide ferry"], start_from=model)


def test_an_update_that_changes_a_topics_meaning_warns(model, texts, recwarn):
    lda = copy.copy(model).set_params(max_iter=5).partial_fit(texts[:40], count_again=True)
    assert not recwarn
    new_words = [" ".join(f"new{i}" for i in range(40))] * 50
    with pytest.warns(
        UserWarning, match=r"changed the meaning .* topic \d was '.*' and is now 'new"
    ):
        lda.partial_fit(new_words, decay=0.01, grow_vocabulary=True)


def test_drift_counts_unknown_words_and_each_topics_change(model_on_device, texts):
    lda = model_on_device
    today = texts[:240:4] + ["blockade blockade strait"] * 20
    n_known = sum(len(text.split()) for text in today[:60])
    for X in (today, dd.from_pandas(pd.Series(today), npartitions=3)):
        drift = lda.drift(X)
        assert drift.unknown_share == pytest.approx(60 / (60 + n_known), rel=1e-5)
        assert drift.unknown_words == ["blockade", "strait"]
        assert (drift.documents, drift.without_topic) == (60, 20)
        risen = drift.topics.loc[drift.topics["change"].idxmax()]
        assert "orbit" in risen["name"] and risen["share"] > 0.9 > 0.3 > risen["fitted_share"]
    with pytest.warns(UserWarning, match="20 of 80 documents have no word"):
        assert lda.perplexity(today) == pytest.approx(drift.perplexity)


def test_the_fitted_corpus_has_not_drifted(model, counts):
    drift = model.drift(counts)
    assert (drift.unknown_share, drift.unknown_words) == (0, [])
    assert drift.topics["change"].abs().max() < 0.01


def test_counts_of_wholly_unknown_words_have_drifted_wholly(model, counts):
    drift = model.drift(Corpus(lazy(counts[:, :2], [9]), vocabulary=["strait", "blockade"]))
    assert (drift.unknown_share, set(drift.unknown_words)) == (1, {"strait", "blockade"})
    assert np.isnan(drift.perplexity)
