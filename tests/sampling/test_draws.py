"""Single draws of `"gibbs"` follow the exact conditional distribution."""

import numpy as np
import pytest
from scipy import sparse, stats

from dask_gpulda.backend import make_sampler, twin
from dask_gpulda.base.cells import as_cells
from dask_gpulda.base.devices import to_host
from dask_gpulda.cluster.parts import make_chunk
from dask_gpulda.sampling import batches
from dask_gpulda.sampling.aliases import alias_table
from dask_gpulda.sampling.protocol import Priors, Settings
from dask_gpulda.sampling.random import mix, subkey

N_DOCS = 20_000


def first_draws(device, doc_topics, word_counts, totals, priors, monkeypatch):
    """The new topic of the first token in many copies of one document, sampled in one batch.

    That token is the only one of word 0, which is the only word of the block that is sampled.
    """
    monkeypatch.setattr(batches, "batch_shape", lambda *sizes: (1, 128))
    xp, n_topics = twin(device).xp, len(totals)
    settings = Settings(device, "gibbs", n_topics, 2, seed=1, block_edges=(0, 1, 2))
    counts = sparse.csr_matrix(np.tile([1, len(doc_topics) - 1], (N_DOCS, 1)))
    lengths, slots = np.full(N_DOCS, len(doc_topics)), np.arange(2, dtype=np.int32)
    sampler = make_sampler(settings)
    tokens = sampler.prepare(make_chunk(as_cells(counts), lengths, 0, slots, (0, 1, 2)))
    state = xp.asarray(np.tile(doc_topics, N_DOCS).astype(sampler.start(tokens).dtype))
    word_topic = xp.asarray(np.array([word_counts], np.int32))
    sampler.sample(tokens, state, 0, word_topic, xp.asarray(totals.copy()), priors, 1)
    return to_host(state)[:: len(doc_topics)]


def conditional(doc_topics, word_counts, totals, priors):
    own = np.arange(len(totals)) == doc_topics[0]
    doc_topic = np.bincount(doc_topics[1:], minlength=len(totals))
    alpha, beta, _ = priors
    weights = (doc_topic + alpha) * (word_counts - own + beta) / (totals - own + 2 * beta)
    return weights / weights.sum()


def p_value(draws, expected):
    """Chi-squared, with neighbouring topics pooled until each pool expects enough draws."""
    order = np.argsort(expected)
    pools = (np.cumsum(expected[order]) * len(draws) // 50).astype(int)
    seen = np.bincount(pools, np.bincount(draws, minlength=len(expected))[order])
    wanted = np.bincount(pools, expected[order]) * len(draws)
    return stats.chisquare(seen[wanted > 0], wanted[wanted > 0]).pvalue


def situation(n_topics, length, uneven, seed):
    """Small counts, so that leaving the token's own count in would show."""
    rng = np.random.default_rng(seed)
    doc_topics = rng.choice(rng.integers(n_topics, size=12), length)
    word_counts = rng.geometric(0.3, n_topics) * (rng.random(n_topics) < max(0.3, 4 / n_topics))
    word_counts[doc_topics[0]] = 2
    totals = word_counts + rng.integers(0, 30, n_topics)
    alpha = rng.uniform(0.2, 1.8, n_topics) if uneven else np.ones(n_topics)
    return doc_topics, word_counts, totals, Priors(alpha * 5 / n_topics, 0.1)


@pytest.mark.parametrize("n_topics", [2, 7, 16, 33, 100, 128, 200, 256, 257, 1024, 2049, 4100])
def test_a_draw_follows_the_exact_conditional(device, n_topics, monkeypatch):
    case = situation(n_topics, length=9, uneven=n_topics % 2, seed=n_topics)
    assert p_value(first_draws(device, *case, monkeypatch), conditional(*case)) > 1e-4


@pytest.mark.parametrize("n_topics", [50, 700])
@pytest.mark.parametrize("length", [1, 150])
def test_so_does_one_in_a_one_token_or_a_long_document(device, n_topics, length, monkeypatch):
    case = situation(n_topics, length, uneven=True, seed=length)
    assert p_value(first_draws(device, *case, monkeypatch), conditional(*case)) > 1e-4


def test_so_does_one_whose_word_has_nothing_in_common_with_its_document(device, monkeypatch):
    """Here nearly every trial fails, and the whole row is weighed."""
    word_counts = np.where(np.arange(1100) < 300, 5000, 0)
    word_counts[310] = 1
    doc_topics = np.array([310, 400, 400, 1099, 500, 500, 500, 777])
    case = doc_topics, word_counts, word_counts + 10_000, Priors(np.full(1100, 1e-7), 0.01)
    assert p_value(first_draws(device, *case, monkeypatch), conditional(*case)) > 1e-4


@pytest.mark.parametrize("n_topics", [300, 3001, 10_000, 32_768])
@pytest.mark.parametrize("n_used", [30, 300])
def test_so_does_one_that_the_words_head_decides(device, n_topics, n_used, monkeypatch):
    """The document holds the word's strongest topics, and the token's own is the strongest."""
    rng = np.random.default_rng(n_topics)
    used = rng.choice(n_topics, n_used, replace=False)
    word_counts = np.bincount(used, rng.geometric(0.1, n_used), n_topics).astype(int)
    doc_topics = np.append([word_counts.argmax()] * 2, rng.choice(used, 98))
    priors = Priors(rng.uniform(0.02, 0.6, n_topics), 0.01)
    case = doc_topics, word_counts, word_counts + rng.integers(50, 90, n_topics), priors
    assert p_value(first_draws(device, *case, monkeypatch), conditional(*case)) > 1e-4


@pytest.mark.parametrize("own_count", [1, 6, 7, 30])
def test_so_does_one_of_a_word_that_is_in_too_many_topics_for_its_head(
    device, own_count, monkeypatch
):
    """On the CPU its floor is 6, so its own topic is under, at, just over and well over that."""
    doc_topics, _, totals, priors = situation(1024, 30, uneven=True, seed=own_count)
    doc_topics[:10] = doc_topics[0]
    word_counts = np.random.default_rng(0).integers(0, 26, 1024)
    word_counts[doc_topics[0]] = own_count
    case = doc_topics, word_counts, word_counts + totals, priors
    assert p_value(first_draws(device, *case, monkeypatch), conditional(*case)) > 1e-4


@pytest.mark.parametrize("n_topics", [40, 400])
@pytest.mark.parametrize("beta", [1e-12, 1e6])
def test_so_does_one_of_a_word_that_occurs_once(device, n_topics, beta, monkeypatch):
    doc_topics, _, totals, (alpha, *_) = situation(n_topics, 9, uneven=True, seed=5)
    word_counts = np.bincount(doc_topics[:1], minlength=n_topics)
    case = doc_topics, word_counts, totals + 5, Priors(alpha, beta)
    assert p_value(first_draws(device, *case, monkeypatch), conditional(*case)) > 1e-4


@pytest.mark.parametrize("n_topics", [40, 400])
def test_so_does_one_from_counts_in_the_millions(device, n_topics, monkeypatch):
    doc_topics, word_counts, totals, priors = situation(n_topics, 9, uneven=False, seed=3)
    case = doc_topics, word_counts * 7_654_321, totals * 7_654_321 + 1, priors
    assert p_value(first_draws(device, *case, monkeypatch), conditional(*case)) > 1e-4


@pytest.mark.parametrize("n_topics", [64, 200, 1024])
def test_a_words_repeats_settle_as_if_they_were_drawn_in_turn(device, n_topics):
    """Each draw can be exact and the chain still be wrong, if tokens that agree are drawn at once.

    A word is in two topics alone, so its four tokens in a document follow a beta-binomial law.
    """
    xp, n_docs, n_words, alpha = twin(device).xp, 200, 32, 0.3
    settings = Settings(device, "gibbs", n_topics, n_words, seed=1, block_edges=(0, n_words))
    cells, sampler = as_cells(np.full((n_docs, n_words), 4)), make_sampler(settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "batch_shape", lambda *sizes: (1, 1024))
        tokens = sampler.prepare(make_chunk(cells, np.full(n_docs, 128), 0, None, (0, n_words)))
    topics = 2 * to_host(tokens.words) + np.arange(len(tokens.words)) % 2
    state = xp.asarray(topics.astype(sampler.start(tokens).dtype))
    counts = np.zeros((n_words, n_topics), np.int32)
    counts[np.arange(2 * n_words) // 2, np.arange(2 * n_words)] = 10**7
    totals, priors = xp.full(n_topics, 10**7, np.int64), Priors(np.full(n_topics, alpha), 1e-6)
    for sweep in range(1, 16):
        sampler.sample(tokens, state, 0, xp.asarray(counts.copy()), totals, priors, sweep)
    in_second_topic = (to_host(state).reshape(-1, 4) % 2).sum(axis=1, dtype=int)
    assert p_value(in_second_topic, stats.betabinom(4, alpha, alpha).pmf(range(5))) > 1e-4


def test_the_test_notices_a_token_that_is_left_in_its_own_counts(device, monkeypatch):
    doc_topics, word_counts, totals, priors = case = situation(7, 9, uneven=False, seed=7)
    own = np.arange(7) == doc_topics[0]
    wrong = conditional(doc_topics, word_counts + own, totals + own, priors)
    assert p_value(first_draws(device, *case, monkeypatch), wrong) < 1e-9


@pytest.mark.parametrize("seed", [0, 12345, 2**64 - 1])
def test_a_sweeps_key_is_the_kernels_hash_of_the_seed(seed):
    with np.errstate(over="ignore"):
        expected = subkey(mix(np.uint64(seed)), 7)
    assert Settings("cpu", "gibbs", 2, 2, seed, (0, 2)).key(7) == expected


@pytest.mark.parametrize("n_topics", [1, 2, 300, 32_768])
@pytest.mark.parametrize("kind", ["even", "small integers", "skewed", "one giant"])
def test_an_alias_table_gives_each_topic_its_share(n_topics, kind):
    rng = np.random.default_rng(n_topics)
    weights = {
        "even": np.full(n_topics, 0.1),
        "small integers": np.resize([1, 3, 2, 2, 3, 1], n_topics),
        "skewed": rng.lognormal(0, 3, n_topics),
        "one giant": np.where(np.arange(n_topics) == n_topics // 2, 1e12, 1e-12),
    }[kind]
    table = alias_table(weights.astype(np.float32))
    own = (table >> 15) / 2**17
    shares = own + np.bincount(table & 0x7FFF, 1 - own, n_topics)
    assert np.abs(shares - weights / weights.mean()).mean() < 2e-5
