"""Learned priors, and the log-likelihood that they raise.

Priors that are learned from the first sweep shrink at once and freeze the topics as they happen to
lie. So both start high, where tokens move freely, and the document prior is cooled step by step.
Only then are they learned, by Minka's fixed point on count histograms (Wallach, Mimno and McCallum
2009): asymmetric for documents and symmetric for words. The constants were chosen by held-out
perplexity, on long and short documents with 10 to 400 topics.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from dask_gpulda.sampling.histograms import Histogram, Statistics
from dask_gpulda.sampling.protocol import Priors

#: Until sweep `HOLD`, the document prior is multiplied by `_COOLING` every `_COOL_EVERY` sweeps.
#: Larger steps would leave plateaus between them, which `perp_tol` takes for convergence.
HOLD, _COOLING, _COOL_EVERY = 160, 0.92, 5

#: An update leaves at least this share of the word prior. Set at once to what is learned, it would
#: freeze the topics' words early, which costs coherence and perplexity.
_EASING = 0.5

#: The fixed point stops when no value moves by more than this fraction, or after so many steps.
_TOLERANCE, _MOST_STEPS = 0.01, 30

#: Learned priors stay in this range, so that a topic that empties can come back.
_RANGE = (1e-5, 1e3)


class Learning(NamedTuple):
    """Which priors are learned."""

    doc_topic: bool
    topic_word: bool

    def cools(self, sweep: int) -> bool:
        """Whether the priors are `cooled` after this sweep."""
        return self.doc_topic and sweep < HOLD and sweep % _COOL_EVERY == 0

    def after(self, sweep: int, priors: Priors) -> Priors:
        """The priors for the next sweep of a window: cooler ones, or else the same object."""
        return cooled(priors) if self.cools(sweep) else priors

    def next_update(self, sweep: int) -> int | None:
        """The next sweep after which the priors are `updated`: `HOLD`, twice that, four times...

        An update costs as much as several sweeps, and more of them gave no better model.
        """
        return HOLD << (sweep // HOLD).bit_length() if any(self) else None


def starting_priors(n_topics: int, n_tokens: int, n_docs: int, n_words: int) -> Priors:
    """Where learned priors begin: high, but not so high that they drown the counts."""
    alpha_sum = min(n_tokens / n_docs / 2, n_topics, 60)
    beta = min(0.15 * math.sqrt(n_tokens / (n_topics * n_words)), 0.5)
    return Priors(np.full(n_topics, max(alpha_sum, 0.5) / n_topics), max(beta, _RANGE[0]))


def cooled(priors: Priors) -> Priors:
    """The priors one step cooler, which takes no statistics."""
    return priors._replace(doc_topic=priors.doc_topic * _COOLING)


def eased(before: Priors, learned: Priors) -> Priors:
    """The priors with which sampling goes on after an update."""
    return learned._replace(topic_word=max(learned.topic_word, before.topic_word * _EASING))


def _rise(function: np.ufunc, counts: Histogram, prior: np.ndarray | float) -> np.ndarray:
    return counts.times * (function(counts.values + prior) - function(prior))


def _by_topic(statistics: Statistics, n_topics: int) -> tuple[Histogram, np.ndarray]:
    counts, topics = np.divmod(statistics.doc_topic.values, n_topics)
    return Histogram(counts, statistics.doc_topic.times), topics


def _fixed_point(prior: np.ndarray, factor: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    for _ in range(_MOST_STEPS):
        prior, before = np.clip(prior * factor(prior), *_RANGE), prior
        if np.abs(prior / before - 1).max() < _TOLERANCE:
            break
    # Rounding to float32 hides the last bits, in which two machines' logarithms may differ.
    return prior.astype(np.float32).astype(np.float64)


def updated(
    priors: Priors,
    learning: Learning,
    statistics: Statistics,
    topic_total: np.ndarray,
    n_words: int,
) -> Priors:
    """The priors, moved towards those under which the present counts are most likely."""
    alpha, beta = priors
    counts, topics = _by_topic(statistics, len(alpha))
    n_documents = np.bincount(topics, counts.times, len(alpha))
    totals = Histogram(topic_total, np.ones(len(topic_total)))

    def alpha_factor(alpha: np.ndarray) -> np.ndarray:
        ends = counts.times * digamma(counts.values + alpha[topics])
        gain = np.bincount(topics, ends, len(alpha)) - n_documents * digamma(alpha)
        return gain / _rise(digamma, statistics.doc_length, alpha.sum()).sum()

    def beta_factor(beta: np.ndarray) -> np.ndarray:
        gain = _rise(digamma, statistics.word_topic, beta).sum()
        return gain / (n_words * _rise(digamma, totals, n_words * beta).sum())

    if learning.doc_topic and len(topics):
        alpha = _fixed_point(alpha, alpha_factor)
    if learning.topic_word and len(statistics.word_topic.values):
        beta = _fixed_point(np.array([beta]), beta_factor).item()
    return Priors(alpha, beta)


def log_likelihood(
    priors: Priors, statistics: Statistics, topic_total: np.ndarray, n_words: int
) -> float:
    """log p(words, topics | priors), for each token."""
    alpha, beta = priors
    counts, topics = _by_topic(statistics, len(alpha))
    totals = Histogram(topic_total, np.ones(len(topic_total)))
    documents = _rise(gammaln, counts, alpha[topics]).sum()
    documents -= _rise(gammaln, statistics.doc_length, alpha.sum()).sum()
    words = _rise(gammaln, statistics.word_topic, beta).sum()
    words -= _rise(gammaln, totals, n_words * beta).sum()
    return float((documents + words) / topic_total.sum())
