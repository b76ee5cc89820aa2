"""What only the CPU's sparse sampler does. `tests/sampling` has what all samplers must."""

import numpy as np
import pytest

from dask_gpulda import LDA
from dask_gpulda.cpu import gibbs
from dask_gpulda.sampling.protocol import Priors
from tests.corpora import same_model, zipfian
from tests.sampling.test_draws import conditional, first_draws, p_value, situation


@pytest.mark.parametrize("alpha", [1e-12, 1e-8])
def test_a_lone_token_is_drawn_exactly_under_a_prior_that_its_own_weight_rounds_away(
    alpha, monkeypatch
):
    doc_topics, _, totals, _ = situation(200, length=1, uneven=False, seed=0)
    word_counts = np.bincount(doc_topics, minlength=200)
    case = doc_topics, word_counts, totals + 1, Priors(np.full(200, alpha), 0.1)
    assert p_value(first_draws("cpu", *case, monkeypatch), conditional(*case)) > 1e-4


def test_heads_of_a_batchs_own_words_give_the_model_that_those_of_all_words_do(monkeypatch):
    def fit(mark_work):
        monkeypatch.setattr(gibbs, "_MARK_WORK", mark_work)
        return LDA(130, max_iter=3, device="cpu", random_state=0).fit(zipfian(200))

    assert same_model(fit(0), fit(np.inf))
