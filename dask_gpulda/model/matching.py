"""Compares the topics of two models."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.sampling import consensus

#: A topic has changed its meaning when it has lost over half of this many top words.
_TELLING_WORDS = 10
#: A subject lasts while its leading words come and go, so a retrained topic is compared by many.
_COMPARED_WORDS = 100


def similarity(word_topic: sparse.csr_matrix, other: sparse.csr_matrix) -> np.ndarray:
    """The Bhattacharyya coefficient of each pair of topics: 1 if equal, 0 if they share no word."""
    roots, other_roots = (normalize(counts, "l1", axis=0).sqrt() for counts in (word_topic, other))
    return np.minimum((roots.T @ other_roots).toarray(), 1, dtype=np.float64)


def _in_the_same_words(
    model: TopicModel, other: TopicModel
) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """A word that only one model has still weighs in its topics, so both get all the words."""
    words = None
    if model.words is not None and other.words is not None:
        words = list(dict.fromkeys(model.words + other.words))
    n_words = model.n_words if words is None else len(words)
    return model.aligned(words, n_words), other.aligned(words, n_words)


def similarity_by_number(model: TopicModel, other: TopicModel) -> np.ndarray:
    """The similarity of each topic's strongest words to those of the same number in `other`."""
    own, theirs = (
        consensus.roots(side, _COMPARED_WORDS) for side in _in_the_same_words(model, other)
    )
    return np.asarray(own.multiply(theirs[: model.n_topics]).sum(axis=1)).ravel()


def match(model: TopicModel, other: TopicModel) -> pd.DataFrame:
    """Pair topics one to one, so that the pairs' word distributions are most alike in all."""
    from scipy.optimize import linear_sum_assignment  # Every fit would wait 0.1 s for this.

    alike = similarity(*_in_the_same_words(model, other))
    topics, other_topics = linear_sum_assignment(alike, maximize=True)
    return pd.DataFrame(
        {
            "topic": topics,
            "other_topic": other_topics,
            "similarity": alike[topics, other_topics],
            "name": [model.names[topic] for topic in topics],
            "other_name": [other.names[topic] for topic in other_topics],
        }
    )


def changed_topics(before: TopicModel, after: TopicModel) -> list[int]:
    """The topics that an update has given another meaning."""
    # A dropped topic that has come back is last in `after`.
    pairs = zip(before.top_words(_TELLING_WORDS), after.top_words(_TELLING_WORDS), strict=False)
    return [topic for topic, (old, new) in enumerate(pairs) if len({*old} & {*new}) < len(old) / 2]
