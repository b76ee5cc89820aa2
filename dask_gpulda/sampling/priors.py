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
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from dask_gpulda.sampling.histograms import Histogram, Statistics
from dask_gpulda.sampling.hooks import Evidence, PriorStep, PriorUpdate, Survey
from dask_gpulda.sampling.prior_values import GivenPriors, Priors

#: Until sweep `COOLING_SWEEPS`, the document prior is multiplied by `_COOLING` every few sweeps.
#: Larger steps would leave plateaus between them, which `perp_tol` takes for convergence.
COOLING_SWEEPS, _COOLING, _COOL_EVERY = 160, 0.92, 5

#: A trial chain cools to this share of the document prior, in so many steps.
_TRIAL_END, _TRIAL_STEPS = 0.2, 12

#: An update leaves at least this share of the word prior. Set at once to what is learned, it would
#: freeze the topics' words early, which costs coherence and perplexity.
_EASING = 0.5

#: The fixed point stops when no value moves by more than this fraction, or after so many steps.
_TOLERANCE, _MOST_STEPS = 0.01, 30

#: Learned priors stay in this range, so that a topic that empties can come back.
_RANGE = (1e-5, 1e3)


class Cooling(PriorStep):
    """Lowers the document prior step by step."""

    def next_sweep(self, sweep: int) -> int | None:
        following = (sweep // _COOL_EVERY + 1) * _COOL_EVERY
        return following if following < COOLING_SWEEPS else None

    def stepped(self, priors: Priors) -> Priors:
        return priors._replace(doc_topic=priors.doc_topic * _COOLING)


@dataclass(frozen=True)
class Learning(PriorUpdate):
    """Learns one prior or both, when the cooling ends and then after twice the sweeps each time.

    An update costs as much as several sweeps, and more of them gave no better model.
    """

    doc_topic: bool
    topic_word: bool
    needs_histograms = True

    def next_sweep(self, sweep: int) -> int:
        n_updates = (sweep // COOLING_SWEEPS).bit_length()
        return COOLING_SWEEPS * 2**n_updates

    def learned(self, priors: Priors, evidence: Evidence) -> Priors:
        if self.doc_topic:
            priors = priors._replace(doc_topic=_likeliest_alpha(priors.doc_topic, evidence))
        if self.topic_word:
            priors = priors._replace(topic_word=_likeliest_beta(priors.topic_word, evidence))
        return priors

    def eased(self, before: Priors, learned: Priors) -> Priors:
        return learned._replace(topic_word=max(learned.topic_word, before.topic_word * _EASING))


class JointLikelihood(Survey):
    """log p(words, topics | priors), which `history_` records."""

    needs_histograms = True

    def of_documents(self, priors: Priors, evidence: Evidence) -> float:
        """log p(topics | the documents' prior), over all documents."""
        alpha, statistics = priors.doc_topic, evidence.statistics
        counts, topics = _by_topic(statistics, len(alpha))
        lengths = _rise(gammaln, statistics.doc_length, alpha.sum()).sum()
        return float(_rise(gammaln, counts, alpha[topics]).sum() - lengths)

    def per_token(self, priors: Priors, evidence: Evidence) -> float:
        beta = priors.topic_word
        words = _rise(gammaln, evidence.statistics.word_topic, beta).sum()
        words -= _rise(gammaln, _totals(evidence), evidence.n_words * beta).sum()
        return float((self.of_documents(priors, evidence) + words) / evidence.topic_total.sum())


def of_a_trial(start: Priors, given: GivenPriors, n_sweeps: int) -> list[Priors]:
    """The priors of each sweep of a short chain, which cools fast and learns nothing."""
    if given.doc_topic is not None:  # a trial may have more topics than the model
        given = given._replace(doc_topic=np.resize(given.doc_topic, len(start.doc_topic)))
    factors = [_TRIAL_END ** (step / (_TRIAL_STEPS - 1)) for step in range(_TRIAL_STEPS)]
    # Rounding hides the last bits, in which two machines' powers may differ.
    alphas = (start.doc_topic * round(factor, 4) for factor in factors)
    steps = [given.over(start._replace(doc_topic=alpha)) for alpha in alphas]
    return [steps[sweep * _TRIAL_STEPS // n_sweeps] for sweep in range(n_sweeps)]


def starting_priors(n_topics: int, n_tokens: int, n_docs: int, n_words: int) -> Priors:
    """Where learned priors begin: high, but not so high that they drown the counts."""
    alpha_sum = min(n_tokens / n_docs / 2, n_topics, 60)
    beta = min(0.15 * math.sqrt(n_tokens / (n_topics * n_words)), 0.5)
    return Priors(np.full(n_topics, max(alpha_sum, 0.5) / n_topics), max(beta, _RANGE[0]))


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


def _totals(evidence: Evidence) -> Histogram:
    return Histogram(evidence.topic_total, np.ones(len(evidence.topic_total)))


def _likeliest_alpha(alpha: np.ndarray, evidence: Evidence) -> np.ndarray:
    counts, topics = _by_topic(evidence.statistics, len(alpha))
    n_documents = np.bincount(topics, counts.times, len(alpha))

    def factor(alpha: np.ndarray) -> np.ndarray:
        ends = counts.times * digamma(counts.values + alpha[topics])
        gain = np.bincount(topics, ends, len(alpha)) - n_documents * digamma(alpha)
        return gain / _rise(digamma, evidence.statistics.doc_length, alpha.sum()).sum()

    return _fixed_point(alpha, factor) if len(topics) else alpha


def _likeliest_beta(beta: float, evidence: Evidence) -> float:
    counts, totals, n_words = evidence.statistics.word_topic, _totals(evidence), evidence.n_words

    def factor(beta: np.ndarray) -> np.ndarray:
        gain = _rise(digamma, counts, beta).sum()
        return gain / (n_words * _rise(digamma, totals, n_words * beta).sum())

    return _fixed_point(np.array([beta]), factor).item() if len(counts.values) else beta
