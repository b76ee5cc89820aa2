"""Models and pickles of format 3 give the results that they gave when they were stored."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from dask_gpulda import LDA, LabeledLDA
from dask_gpulda.errors import InputError, StorageError
from dask_gpulda.model.identity import identity
from tests.corpora import texts
from tests.released.test_formats_2 import FIXTURES

THEN = json.loads((FIXTURES / "release-3/results.json").read_text())


@pytest.fixture(params=["saved", "pickled"])
def models(request):
    """The variants' own folders are in `variants-1`."""
    pickled = pickle.loads((FIXTURES / "release-3/objects.pickle").read_bytes())
    saved = {"edited": LDA.load(FIXTURES / "model-3")}
    return pickled | saved if request.param == "saved" else pickled


def test_each_class_opens_whole_with_its_identity(models):
    for kind, lda in models.items():
        then = THEN[kind]
        assert (type(lda).__name__, identity(lda.model_)) == (then["class"], then["identity"])
        assert (sorted(lda.model_.annexes), lda.topic_names_) == (then["annexes"], then["names"])
        assert np.allclose(lda.transform(THEN["texts"]), then["shares"], atol=1e-5)
    assert models["edited"].origins_ == THEN["edited"]["origins"]
    assert list(models["labeled"].predict(THEN["texts"])) == THEN["labeled"]["labels"]
    prior = models["covariate"].prior(pd.DataFrame({"desk": ["space"], "day": [5]}))
    assert np.allclose(prior, THEN["covariate"]["prior"])


def test_a_model_still_knows_the_documents_that_it_counted(models):
    with pytest.raises(InputError, match="already counted about 100%"):
        models["edited"].partial_fit(texts(120))


def test_a_variant_does_not_load_another_class():
    with pytest.raises(StorageError, match="model of LDA, not LabeledLDA"):
        LabeledLDA.load(FIXTURES / "model-3")
