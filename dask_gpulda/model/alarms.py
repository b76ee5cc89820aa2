"""Compares a batch of documents with a model's baseline, and says in words what differs.

A difference rings if chance would seldom give it, for the sizes of the batch and of the baseline's
sample, and if it is large enough to matter.
"""

from __future__ import annotations

import numpy as np
from scipy.special import betainc

from dask_gpulda.model.baseline import OUTLIER, UNKNOWN, WITHOUT_WORDS, Baseline, Moments
from dask_gpulda.model.topic_model import TopicModel

NO_BASELINE = (
    "The model has no baseline, so nothing was compared: give it one with "
    "editing.with_baseline(lda, X), or with dask-gpulda edit MODEL INPUT --baseline."
)

#: The chance of a false alarm from each signal, and from all topics' rises or falls together.
_SIGNAL_LEVEL, _RISE_LEVEL, _FALL_LEVEL = 0.005, 0.02, 0.002

#: Cohen's h. It is 2% against 3.6%, or 30% against 35%. A large batch would show any difference.
_LEAST_EFFECT = 0.1

_LISTED_TOPICS, _LISTED_WORDS = 5, 5


def alarms(
    model: TopicModel, baseline: Baseline, signals: Moments, topics: Moments, unknown: list[str]
) -> list[str]:
    """A sentence for each way in which a batch with these moments is unlike the baseline."""
    such_as = f" The commonest are {', '.join(unknown[:_LISTED_WORDS])}." if unknown else ""
    sentences = {
        WITHOUT_WORDS: ("of the documents have no word that the model knows", ""),
        UNKNOWN: ("of the average document's words are unknown to the model", such_as),
        OUTLIER: ("of the documents are outliers", ""),
    }
    risen = _is_higher(signals, baseline.signals, _SIGNAL_LEVEL)
    found = [
        f"{signals.means[signal]:.1%} {claim}, where {baseline.signals.means[signal]:.1%} is usual."
        f"{more}"
        for signal, (claim, more) in sentences.items()
        if risen[signal]
    ]
    now, usual = _visible(topics, model), _visible(baseline.topics, model)
    rises = _is_higher(now, usual, _RISE_LEVEL / model.n_topics)
    falls = _is_higher(usual, now, _FALL_LEVEL / model.n_topics)
    order = np.argsort(-np.abs(_effects(now, usual)), kind="stable")
    changed = order[(rises | falls)[order]]
    found += [
        f"Topic {topic} ({model.names[topic]}) has {'risen' if rises[topic] else 'fallen'} to "
        f"{now.means[topic]:.1%} of the average document, where {usual.means[topic]:.1%} is usual."
        for topic in changed[:_LISTED_TOPICS]
    ]
    if len(changed) > _LISTED_TOPICS:
        found.append(f"In all, {len(changed)} of the {model.n_topics} topics have risen or fallen.")
    return found


def _visible(topics: Moments, model: TopicModel) -> Moments:
    """Without the dropped topics, as parts of what those leave."""
    documents, sums, squares = (part[: model.n_topics] for part in topics)
    scale = topics.sums.sum() / (sums.sum() or 1)
    return Moments(documents, sums * scale, squares * scale**2)


def _effects(one: Moments, other: Moments) -> np.ndarray:
    angle, other_angle = (np.arcsin(np.sqrt(side.means.clip(0, 1))) for side in (one, other))
    return 2 * (angle - other_angle)


def _is_higher(one: Moments, other: Moments, level: float) -> np.ndarray:
    """Whether each mean of `one` is clearly above `other`'s.

    A rare topic is near 0 in most documents, so its mean is far from normal. Its sum is taken for a
    scaled Poisson count of the same variance; given both sums, one of them is then binomial.
    """
    both = Moments(*(np.array(one) + np.array(other)))
    tested = (_effects(one, other) >= _LEAST_EFFECT) & (other.documents > 0)
    dispersion = (both.squares[tested] / both.sums[tested] - both.means[tested]).clip(1e-6)
    chance = betainc(
        one.sums[tested] / dispersion,
        other.sums[tested] / dispersion + 1,
        one.documents[tested] / both.documents[tested],
    )
    tested[tested] = chance < level
    return tested
