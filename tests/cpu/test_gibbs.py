"""What only the CPU's samplers do. `tests/sampling` has what all samplers must."""

import numpy as np
import pytest

from dask_gpulda import LDA
from dask_gpulda.cpu import gibbs, seats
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


@pytest.mark.parametrize("n_topics", [20, 1000])
def test_no_draw_depends_on_which_seat_its_piece_takes(n_topics, monkeypatch):
    """With threads that is a matter of timing. Some documents here are short, and some not."""

    def fit(n_seats):
        monkeypatch.setattr(seats, "_ALL_ROWS", 0)
        monkeypatch.setattr(seats, "_FEWEST_SEATS", n_seats)
        return LDA(n_topics, max_iter=3, device="cpu", random_state=0).fit(counts)

    counts = zipfian(600, mean_length=42)
    assert same_model(fit(1), fit(11))


@pytest.mark.parametrize("own_count", [2**23 - 1, 2**23, 3 * 2**23])
def test_a_count_too_large_for_an_entry_of_a_head_gives_an_exact_draw(own_count, monkeypatch):
    """Beside one of 400 topics, an entry has 23 bits."""
    doc_topics, word_counts, totals, priors = situation(400, 9, uneven=False, seed=1)
    word_counts = word_counts * 10**5
    word_counts[doc_topics[0]] = own_count
    case = doc_topics, word_counts, word_counts + totals * 10**5, priors
    assert p_value(first_draws("cpu", *case, monkeypatch), conditional(*case)) > 1e-4
