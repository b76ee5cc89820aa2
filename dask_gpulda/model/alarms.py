"""Compares a batch of documents with a model's baseline, and says in words what differs.

A difference rings if chance would seldom give it, for the sizes of the batch and of the baseline's
sample, and if it is large enough to matter.
"""

from __future__ import annotations

import numpy as np
from scipy.special import betainc
from scipy.stats import nbinom

from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.measures import OUTLIER, UNKNOWN, WITHOUT_WORDS, DocumentMoments
from dask_gpulda.model.topic_model import TopicModel

NO_BASELINE = (
    "The model has no baseline, so nothing was compared: give it one with "
    "editing.with_baseline(lda, X), or with dask-gpulda edit MODEL INPUT --baseline."
)

#: The chance of a false alarm from each signal, any word, any rise of a topic, and any fall.
_SIGNAL_LEVEL, _WORD_LEVEL, _RISE_LEVEL, _FALL_LEVEL = 0.002, 0.03, 0.01, 0.001

#: Cohen's h. It is 2% against 3.6%, or 30% against 35%. A large batch would show any difference.
_LEAST_EFFECT = 0.1
#: Words come and go more than topics. This is 0.1% of the documents against 1.7%.
_LEAST_WORD_EFFECT = 0.2

_LISTED_TOPICS, _LISTED_WORDS = 5, 5


def of_signals(baseline: Baseline, signals: DocumentMoments, unknown: list[str]) -> list[str]:
    """A sentence for each of the signals that has risen. `unknown` are the commonest new words."""
    such_as = f" The commonest are {', '.join(unknown[:_LISTED_WORDS])}." if unknown else ""
    sentences = {
        WITHOUT_WORDS: ("of the documents have no word that the model knows", ""),
        UNKNOWN: ("of the average document's words are unknown to the model", such_as),
        OUTLIER: ("of the documents are outliers", ""),
    }
    risen = _is_higher(signals, baseline.signals, _SIGNAL_LEVEL)
    return [
        f"{signals.means[signal]:.1%} {claim}, where {baseline.signals.means[signal]:.1%} is usual."
        f"{more}"
        for signal, (claim, more) in sentences.items()
        if risen[signal]
    ]


def of_words(
    baseline: Baseline, word_documents: np.ndarray, n_documents: float, model: TopicModel
) -> list[str]:
    """A sentence if some word is in far more documents than usual.

    A new subject whose words the model knows spreads over many topics, and so shows here first.
    """
    usual = baseline.word_documents
    # Longer documents have more of every word.
    ratio = max(n_documents / baseline.n_documents, word_documents.sum() / usual.sum())
    shares, usual_shares = word_documents / n_documents, usual / baseline.n_documents
    has_risen = _effects(shares, usual_shares) >= _LEAST_WORD_EFFECT
    (words,) = np.nonzero(has_risen & ~model.junk_words)
    if not len(words):
        return []
    # Given its usual count, a word's count in the batch is negative binomial.
    chances = nbinom.sf(word_documents[words] - 1, usual[words] + 1, 1 / (1 + ratio))
    order = np.argsort(chances, kind="stable")[:_LISTED_WORDS]
    if _chance_of_any(chances[order[0]], usual, ratio) >= _WORD_LEVEL:
        return []
    word, *others = words[order[chances[order] <= max(1e-3, chances[order[0]])]]
    also = f" Next come {', '.join(model.word_names[others])}." if others else ""
    return [
        f"The word {model.word_names[word]!r} is in {shares[word]:.1%} of the documents, where "
        f"{usual_shares[word]:.1%} is usual.{also}"
    ]


def _chance_of_any(chance: float, usual: np.ndarray, ratio: float) -> float:
    """A bound on how often any word has so unlikely a count.

    Counts are whole, so most words can only be far less likely than `chance`. Bonferroni's product
    would be several times too large.
    """
    if chance * len(usual) < _WORD_LEVEL:
        return chance * len(usual)
    counts, n_words = np.unique(np.rint(usual), return_counts=True)
    usual_count = nbinom(counts + 1, 1 / (1 + ratio))
    return float(n_words @ usual_count.sf(usual_count.isf(chance * (1 + 1e-9))))


def of_topics(baseline: Baseline, topics: DocumentMoments, model: TopicModel) -> list[str]:
    """A sentence for each of the topics that have risen or fallen most."""
    now, usual = _visible(topics, model), _visible(baseline.topics, model)
    rises = _is_higher(now, usual, _RISE_LEVEL / model.n_topics)
    falls = _is_higher(usual, now, _FALL_LEVEL / model.n_topics)
    order = np.argsort(-np.abs(_effects(now.means, usual.means)), kind="stable")
    changed = order[(rises | falls)[order]]
    found = [
        f"Topic {topic} ({model.names[topic]}) has {'risen' if rises[topic] else 'fallen'} to "
        f"{now.means[topic]:.1%} of the average document, where {usual.means[topic]:.1%} is usual."
        for topic in changed[:_LISTED_TOPICS]
    ]
    if len(changed) > _LISTED_TOPICS:
        found.append(f"In all, {len(changed)} of the {model.n_topics} topics have risen or fallen.")
    return found


def _visible(topics: DocumentMoments, model: TopicModel) -> DocumentMoments:
    """Without the dropped topics, as parts of what those leave."""
    documents, sums, squares = (part[: model.n_topics] for part in topics)
    scale = topics.sums.sum() / (sums.sum() or 1)
    return DocumentMoments(documents, sums * scale, squares * scale**2)


def _effects(shares: np.ndarray, others: np.ndarray) -> np.ndarray:
    angle, other_angle = (np.arcsin(np.sqrt(side.clip(0, 1))) for side in (shares, others))
    return 2 * (angle - other_angle)


def _is_higher(one: DocumentMoments, other: DocumentMoments, level: float) -> np.ndarray:
    """Whether each mean of `one` is clearly above `other`'s.

    A rare topic is near 0 in most documents, so its mean is far from normal. Its sum is taken for a
    scaled Poisson count of the same variance; given both sums, one of them is then binomial.
    """
    both = DocumentMoments(*(np.array(one) + np.array(other)))
    tested = (_effects(one.means, other.means) >= _LEAST_EFFECT) & (other.documents > 0)
    dispersion = (both.squares[tested] / both.sums[tested] - both.means[tested]).clip(1e-6)
    chance = betainc(
        one.sums[tested] / dispersion,
        other.sums[tested] / dispersion + 1,
        one.documents[tested] / both.documents[tested],
    )
    tested[tested] = chance < level
    return tested
