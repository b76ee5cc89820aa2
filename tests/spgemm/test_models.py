"""`LDA(accumulator=...)` reaches the reductions, and changes nothing in the model."""

import functools

import numpy as np
import pytest
import scipy.sparse

from dask_gpulda.lda import LDA
from dask_gpulda.spgemm import ACCUMULATORS, product

COUNTS = scipy.sparse.csr_matrix(
    np.random.default_rng(0).poisson(30 / np.arange(1, 81) ** 1.3, (100, 80))
)
LAYOUTS = {
    "diagonal": {"n_shards": 2},
    "allreduce": {"n_shards": 2, "schedule": "allreduce"},
}


def fit(device, layout, accumulator):
    parameters = {"device": device, "accumulator": accumulator, **LAYOUTS[layout]}
    return LDA(6, max_iter=3, evaluate_every=1, random_state=0, **parameters).fit(COUNTS)


@functools.cache
def reference(device, layout):
    lda = fit(device, layout, "auto")
    return lda, lda.coherence(COUNTS)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("accumulator", ACCUMULATORS[1:])
def test_every_accumulator_gives_the_same_model(device, accumulator, layout, monkeypatch):
    expected, coherence = reference(device, layout)
    used = []
    monkeypatch.setattr(product, "_check_accumulator", used.append)
    lda = fit(device, layout, accumulator)
    assert set(used) == {accumulator}
    np.testing.assert_array_equal(lda.components_, expected.components_)
    np.testing.assert_array_equal(lda.doc_topic_prior_, expected.doc_topic_prior_)
    used.clear()
    np.testing.assert_array_equal(lda.coherence(COUNTS), coherence)
    assert set(used) == {accumulator}
