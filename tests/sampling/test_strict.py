"""With one processor, `"gibbs-strict"` is exact collapsed Gibbs sampling."""

import itertools

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import gammaln, softmax

from dask_gpulda.base.devices import array_module, to_host
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.protocol import Priors
from tests.corpora import zipfian
from tests.sampling.support import Chain

TINY = np.array([[2, 1, 0], [0, 1, 1]])


def posterior(counts, priors):
    """The probability of every assignment of topics to the tokens, by enumeration."""
    (alpha, beta, _), (docs, words) = priors, np.nonzero(counts)
    docs, words = (np.repeat(index, counts[counts > 0]) for index in (docs, words))
    logs = []
    for topics in itertools.product(range(len(alpha)), repeat=len(docs)):
        doc_topic, word_topic = (np.zeros((n, len(alpha))) for n in counts.shape)
        np.add.at(doc_topic, (docs, topics), 1)
        np.add.at(word_topic, (words, topics), 1)
        totals = word_topic.sum(axis=0) + beta * counts.shape[1]
        logs.append(
            gammaln(doc_topic + alpha).sum()
            + gammaln(word_topic + beta).sum()
            - gammaln(totals).sum()
        )
    return softmax(logs)


def visits(device, priors, n_draws=4000, thinning=4):
    """How often the chain is found in each assignment."""
    n_topics, n_tokens = len(priors.doc_topic), TINY.sum()
    chain = Chain(device, "gibbs-strict", sparse.csr_matrix(TINY), n_topics, 1)
    states = []
    for _ in range(n_draws):
        for _ in range(thinning):
            chain.step(priors)
        states.append(chain.state.copy())
    topics = to_host(array_module(chain.state).concatenate(states)).reshape(n_draws, n_tokens)
    assignments = np.ravel_multi_index(topics.T, (n_topics,) * n_tokens)
    return np.bincount(assignments, minlength=n_topics**n_tokens)


def test_one_processor_draws_from_the_enumerated_posterior(device):
    priors = Priors(np.array([0.6, 1.1]), 0.5)
    seen = visits(device, priors)
    assert stats.chisquare(seen, posterior(TINY, priors) * seen.sum()).pvalue > 1e-3
    # The same draws are enough to refute a slightly different model.
    other = posterior(TINY, priors._replace(topic_word=0.8))
    assert stats.chisquare(seen, other * seen.sum()).pvalue < 1e-6


@pytest.mark.parametrize("n_topics", [3, 32, 100, 200, 1000, 1500, 4100])
def test_a_draw_follows_the_exact_conditional_at_any_number_of_topics(device, n_topics):
    """Documents of one token are nearly independent when base counts outweigh them all."""
    rng, n_docs = np.random.default_rng(n_topics), 10_000
    base = rng.integers(1, 9, (2, n_topics)) * 10**6
    priors = Priors(rng.uniform(0.1, 1, n_topics), 0.5)
    counts = sparse.csr_matrix(np.tile([1, 0], (n_docs, 1)))
    chain = Chain(device, "gibbs-strict", counts, n_topics, 1, base)
    chain.step(priors)
    weights = priors.doc_topic * base[0] / base.sum(axis=0)
    seen = np.bincount(to_host(chain.state), minlength=n_topics)
    # Pooled in order of weight, and then of number, which shows a fault in one lane or warp.
    for order in (np.argsort(weights), np.arange(n_topics)):
        pools = [np.array_split(x[order], min(n_topics, 50)) for x in (seen, weights)]
        found, wanted = (np.array([pool.sum() for pool in each]) for each in pools)
        assert stats.chisquare(found, wanted / wanted.sum() * n_docs).pvalue > 1e-4


@pytest.mark.parametrize("n_topics", [3, 130, 1030])
@pytest.mark.parametrize("prior", [1e-40, 1e20])
def test_no_prior_puts_a_draw_past_the_last_topic(device, n_topics, prior):
    chain = Chain(device, "gibbs-strict", zipfian(30), n_topics, 3)
    first = to_host(chain.state).copy()
    chain.step(Priors(np.full(n_topics, prior), prior))
    assert chain.is_exact()
    assert to_host(chain.state).max() < n_topics
    assert np.mean(to_host(chain.state) != first) > 0.1


def test_counts_stay_exact_over_bands_of_documents(device, monkeypatch):
    monkeypatch.setattr(tiles, "BAND_ENTRIES", 40)
    chain = Chain(device, "gibbs-strict", zipfian(60), 5, 3)
    chain.step(Priors(np.full(5, 0.1), 0.01))
    assert len(chain.tokens.grids) > 3
    assert chain.is_exact()
