"""`LDA(accumulator=...)` reaches the GPU's products, and changes nothing in the model.

The CPU has one product and ignores the option, so there is nothing to compare there.
"""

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


def fit(layout, accumulator):
    parameters = {"device": "cuda", "accumulator": accumulator, **LAYOUTS[layout]}
    return LDA(6, max_iter=3, evaluate_every=1, random_state=0, **parameters).fit(COUNTS)


@pytest.mark.gpu
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("accumulator", ACCUMULATORS[1:])
def test_every_accumulator_gives_the_same_model(accumulator, layout, monkeypatch):
    expected = fit(layout, "auto")
    used = []
    monkeypatch.setattr(product, "_check_accumulator", used.append)
    lda = fit(layout, accumulator)
    assert set(used) == {accumulator}
    np.testing.assert_array_equal(lda.components_, expected.components_)
    np.testing.assert_array_equal(lda.doc_topic_prior_, expected.doc_topic_prior_)
