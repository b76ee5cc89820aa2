"""Objects that release 1 pickled give the results that they gave there."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from dask_gpulda import LDA

FOLDER = Path(__file__).parents[1] / "fixtures" / "release-1"
THEN = json.loads((FOLDER / "results.json").read_text())
TEXTS = THEN["texts"]


@pytest.fixture
def pickled():
    return pickle.loads((FOLDER / "objects.pickle").read_bytes())


def terms(vectorizer, texts=TEXTS):
    words = vectorizer.get_feature_names_out()
    rows = vectorizer.transform(texts)
    return [dict(zip(words[row.indices], row.data, strict=True)) for row in rows]


def check_text_model(lda):
    assert terms(lda.vectorizer_) == THEN["text_terms"]
    assert lda.top_words(5) == THEN["top_words"]
    assert np.allclose(lda.components_.sum(axis=1), THEN["components_sums"])
    assert np.allclose(lda.transform(TEXTS), THEN["text_shares"], atol=1e-5)
    assert [entry["sweep"] for entry in lda.history_] == [5, 10]


def test_a_model_of_text_is_unchanged_also_when_pickled_or_saved_again(pickled, tmp_path):
    check_text_model(pickled["text"])
    check_text_model(pickle.loads(pickle.dumps(pickled["text"])))
    pickled["text"].save(tmp_path)
    check_text_model(LDA.load(tmp_path))


def test_a_vectorizer_and_a_model_of_its_counts_are_unchanged(pickled):
    assert terms(pickled["vectorizer"]) == THEN["vectorizer_terms"]
    shares = pickled["counts"].transform(pickled["vectorizer"].transform(TEXTS))
    assert np.allclose(shares, THEN["counts_shares"], atol=1e-5)


def test_a_model_can_be_updated(pickled):
    lda = pickled["text"]
    before = lda.word_topic_.sum()
    assert lda.partial_fit(TEXTS).word_topic_.sum() == pytest.approx(before * 7 / 6)


def test_unfitted_objects_show_clone_and_fit(pickled):
    assert "n_components=4" in repr(pickled["unfitted"])
    for lda in (clone(pickled["unfitted"]), pickled["unfitted"]):
        assert "rocket" in lda.fit(TEXTS).vocabulary_
    assert "rocket" in pickled["unfitted_vectorizer"].fit(TEXTS).vocabulary_
