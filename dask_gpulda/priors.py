"""Learned priors, and the log-likelihood that they raise.

Updates are Minka's fixed point on count histograms (Wallach, Mimno and McCallum 2009): asymmetric
for documents and symmetric for words.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from dask_gpulda.histograms import Histogram, Statistics
from dask_gpulda.sampler import Priors

#: Priors are first updated after this sweep, and then every `_EVERY` sweeps.
_HOLD, _EVERY = 120, 20
_STEPS = 10

#: Learned priors stay in this range, so that a topic that empties can come back.
_RANGE = (1e-5, 1e3)


class Learning(NamedTuple):
    """Which priors are learned."""

    doc_topic: bool
    topic_word: bool

    def due(self, sweep: int) -> bool:
        """Whether the priors are updated after this sweep."""
        return any(self) and sweep >= _HOLD and sweep % _EVERY == 0


def starting_priors(n_topics: int, mean_length: float) -> Priors:
    """Where learned priors begin, for documents of `mean_length` tokens."""
    return Priors(np.full(n_topics, min(50.0, mean_length / 2) / n_topics), 0.05)


def _rise(function: np.ufunc, counts: Histogram, prior: np.ndarray | float) -> np.ndarray:
    return counts.times * (function(counts.values + prior) - function(prior))


def _by_topic(statistics: Statistics, n_topics: int) -> tuple[Histogram, np.ndarray]:
    counts, topics = np.divmod(statistics.doc_topic.values, n_topics)
    return Histogram(counts, statistics.doc_topic.times), topics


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
    totals = Histogram(topic_total, np.ones(len(topic_total)))
    # Rounding to float32 hides the last bits, in which two machines' logarithms may differ.
    if learning.doc_topic and len(topics):
        for _ in range(_STEPS):
            gain = np.bincount(topics, _rise(digamma, counts, alpha[topics]), len(alpha))
            loss = _rise(digamma, statistics.doc_length, alpha.sum()).sum()
            alpha = np.clip(alpha * gain / loss, *_RANGE)
        alpha = alpha.astype(np.float32).astype(np.float64)
    if learning.topic_word and len(statistics.word_topic.values):
        for _ in range(_STEPS):
            gain = _rise(digamma, statistics.word_topic, beta).sum()
            loss = n_words * _rise(digamma, totals, n_words * beta).sum()
            beta = float(np.clip(beta * gain / loss, *_RANGE))
        beta = float(np.float32(beta))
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
