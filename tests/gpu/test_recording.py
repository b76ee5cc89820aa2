"""Sweeps that repeat recorded launches draw what any others would."""

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda.base.devices import to_host
from dask_gpulda.sampling.prior_values import Priors
from tests.corpora import zipfian
from tests.sampling.support import Chain


@pytest.mark.gpu
@pytest.mark.parametrize("n_topics", [7, 128, 179, 2000])
def test_repeated_sweeps_are_those_taken_one_by_one(n_topics):
    counts = sparse.vstack([zipfian(300, 200), np.full((1, 200), 60)], format="csr")
    priors = Priors(np.full(n_topics, 0.3), 0.1)
    single, repeated = (Chain("cuda", "gibbs", counts, n_topics, None) for _ in range(2))
    assert repeated.tokens.n_long
    for _ in range(5):
        single.step(priors)
    for sweeps in ([1, 2, 3], [4, 5]):
        held = repeated.tokens, repeated.state, repeated.word_topic, repeated.totals
        repeated.sampler.sample_sweeps(*held, priors, sweeps)
    np.testing.assert_array_equal(to_host(repeated.state), to_host(single.state))
    assert repeated.is_exact()
