"""Objects that release 1 pickled give the results that they gave there."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from dask_gpulda import LDA
from dask_gpulda.errors import StorageError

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


def test_a_new_pickle_names_only_public_classes_and_a_later_one_asks_for_an_upgrade(pickled):
    lda = pickled["text"].set_params(storage_options={"key": "x"}, checkpoint_dir="ftp://a:b@c/d")
    named = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            named.update([name] if module.startswith("dask_gpulda") else [])
            return super().find_class(module, name)

    Listing(io.BytesIO(pickle.dumps(lda))).load()
    assert named == {"LDA", "CountVectorizer"}
    with pytest.raises(StorageError, match="upgrade dask-gpulda"):
        LDA().__setstate__({**lda.__getstate__(), "_version": 99})


def test_old_models_keep_the_parameters_that_they_had(pickled):
    for lda in (pickled["text"], LDA.load(FOLDER.with_name("model-1"))):
        assert (lda.n_init, lda.schedule, lda.average) == (1, "diagonal", False)
        assert (lda.n_init_, lda.schedule_, lda.max_iter) == (1, "diagonal", lda.n_iter_)
    assert (pickled["unfitted"].n_init, pickled["unfitted"].schedule) == (1, "diagonal")
