"""Says in plain words which topics not to trust, by how many of the fit's chains found each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda.model.topic_model import TopicModel

#: A topic is unstable if at most this share of the chains found it, and doubtful under the next.
_UNSTABLE, _DOUBTFUL = 0.25, 0.5


class Doubt(NamedTuple):
    badge: str
    reason: str


def doubts(model: TopicModel) -> list[Doubt | None]:
    """For each topic, why not to trust it. An empty topic says enough for itself."""
    if model.stability is None:
        return [None] * model.n_topics
    return [_doubt(stability) for stability in np.where(model.empty, np.nan, model.stability)]


def _doubt(stability: float) -> Doubt | None:
    if stability <= _UNSTABLE:
        return Doubt("unstable", "Do not trust this topic: few of the fit's chains found it.")
    if stability < _DOUBTFUL:
        return Doubt("doubtful", "This topic may not come back under another seed.")
    return None


def verdict(model: TopicModel) -> str:
    """A sentence or two on all topics of a model that has a `stability`."""
    badges = [doubt and doubt.badge for doubt in doubts(model)]
    unstable = [topic for topic, badge in enumerate(badges) if badge == "unstable"]
    sentences = []
    if unstable:
        listed = ", ".join(map(str, unstable[:10]))
        more = f" and {len(unstable) - 10:,} more" * (len(unstable) > 10)
        topics = "topics" if len(unstable) > 1 else "topic"
        sentences.append(
            f"Do not trust {topics} {listed}{more}, which few of the fit's chains found."
        )
    if n_doubtful := badges.count("doubtful"):
        topics = f"{'other ' * bool(unstable)}{'topics' if n_doubtful > 1 else 'topic'}"
        sentences.append(f"{n_doubtful:,} {topics} may not come back under another seed.")
    return " ".join(sentences) or "No topic is in doubt: half of the chains or more found each."
