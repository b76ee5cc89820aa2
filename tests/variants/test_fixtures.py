"""Models and checkpoints that the first release with variants saved give what they gave there."""

import json
import shutil

import numpy as np
import pytest

from benchmarks.timing import Watcher
from dask_gpulda import LDA, CovariateLDA, LabeledLDA
from tests.cluster.test_checkpoints import FIXTURES

FOLDER = FIXTURES / "variants-1"
COUNTS = [[3, 0, 1, 2], [0, 2, 2, 0], [1, 1, 0, 4], [2, 0, 0, 1], [0, 3, 1, 0], [1, 1, 1, 1]]
TAGS = [["oil"], ["gas"], ["gas", "oil"], None, ["gas"], ["oil"]]
COVARIATES = {"desk": ["a", "b", "a", None, "b", "c"], "year": [2001, 2003, 2004, 2004, 2008, 2009]}


def fitted(name, checkpoint_dir, max_iter, *callbacks):
    options = {"max_iter": max_iter, "checkpoint_dir": checkpoint_dir, "random_state": 0}
    if name == "labeled":
        lda = LabeledLDA(1, 1, device="cpu", **options)
        return lda.set_callbacks(*callbacks).fit(COUNTS, TAGS)
    lda = CovariateLDA(2, "desk + year + bs(year, df=3)", n_init=1, device="cpu", **options)
    return lda.set_callbacks(*callbacks).fit(COUNTS, covariates=COVARIATES)


def results(lda):
    if isinstance(lda, LabeledLDA):
        return {"labels": lda.topic_labels_, "values": lda.predict_proba(COUNTS).tolist()}
    values = [lda.coef_, lda.prior(COVARIATES), lda.transform(COUNTS, covariates=COVARIATES)]
    return {"labels": lda.coef_.index.tolist(), "values": np.vstack(values).tolist()}


@pytest.mark.parametrize("name", ["labeled", "covariates"])
def test_a_model_opens_whole_and_its_checkpoint_goes_on(name, tmp_path):
    then = json.loads((FOLDER / "results.json").read_text())[name]
    shutil.copytree(FOLDER / "checkpoints", tmp_path, dirs_exist_ok=True)
    for lda in (LDA.load(FOLDER / name), fitted(name, tmp_path, 162)):
        assert results(lda)["labels"] == then["labels"]
        assert np.allclose(results(lda)["values"], then["values"], atol=1e-3)
    reports = []
    fitted(name, tmp_path, 163, Watcher(reports.append))
    assert reports[0].sweep == 163
