"""A model, a pickle and a checkpoint of release 2 give the results that they gave there."""

import json
import pickle
import shutil

import numpy as np
import pytest

from dask_gpulda import LDA
from tests.cluster.test_checkpoints import FIXTURES, first_sweep, make
from tests.released.test_pickles import terms

THEN = json.loads((FIXTURES / "release-2/results.json").read_text())
OPEN = {
    "saved": lambda: LDA.load(FIXTURES / "model-2"),
    "pickled": lambda: pickle.loads((FIXTURES / "release-2/objects.pickle").read_bytes())["text"],
}


@pytest.mark.parametrize("form", OPEN)
def test_a_model_opens_whole_and_keeps_its_phrases_lemmas_and_cleaning(form):
    lda = OPEN[form]()
    assert terms(lda.vectorizer_, THEN["texts"]) == THEN["terms"]
    assert (lda.topic_names_, lda.stability_.tolist()) == (THEN["names"], THEN["stability"])
    assert lda.word_topic_.toarray().tolist() == THEN["counts"]
    assert np.allclose(lda.components_, THEN["components"])
    assert np.allclose(lda.transform(THEN["texts"]), THEN["shares"], atol=1e-5)


def test_a_checkpoint_opens_with_its_average_and_goes_on(tmp_path):
    shutil.copytree(FIXTURES / "checkpoints-2", tmp_path, dirs_exist_ok=True)
    counts = [[3, 0, 1, 2], [0, 2, 2, 0], [1, 1, 0, 4]]
    lda, then = make(tmp_path, max_iter=166), LDA.load(tmp_path / "gibbs")
    assert first_sweep(lda, counts) is None
    assert (lda.word_topic_ != then.word_topic_).nnz == 0
    assert (lda.model_.average != then.model_.average).nnz == 0
    assert first_sweep(lda.set_params(max_iter=167), counts) == 167
