"""Orders the merges of a model's topics by the log likelihood that each one loses.

Tokens have the log likelihood -N (H(word | topic) + H(topic | document)). Telling two topics apart
takes `_mixing(a, b)` nats among `a` tokens of one and `b` of the other. A merge loses that much for
the two topics' totals, less what their words leave open, and less what their documents leave open.
So topics are close if they have the same words, or occur together.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from dask_gpulda.errors import InputError
from dask_gpulda.model.topic_model import TopicModel

#: The losses of all pairs are held at once.
MOST_TOPICS = 10_000

#: The work is a few logarithms for each pair of topics that share a word. Past this many, each word
#: keeps only the topics that have most of it.
_MOST_PAIRS = 50_000_000


def linkage(model: TopicModel) -> np.ndarray:
    """SciPy's linkage matrix of the topics. A height is the running total of the losses, in nats.

    Examples
    --------
    >>> counts = sparse.csr_matrix([[9, 0, 8], [1, 0, 2], [0, 10, 0]])
    >>> linkage(TopicModel(counts, np.full(3, 0.1), 0.01)).round(1).tolist()
    [[0.0, 2.0, 0.2, 2.0], [1.0, 3.0, 19.3, 3.0]]
    """
    n_topics = model.n_topics
    if n_topics > MOST_TOPICS:
        raise InputError(f"a hierarchy takes at most {MOST_TOPICS:,} topics, not {n_topics:,}")
    clusters = _Clusters(_leading_topics(model.counts))
    nodes, sizes = np.arange(n_topics), np.ones(n_topics)
    merges, height = np.empty((n_topics - 1, 4)), 0.0
    for step in range(n_topics - 1):
        first, second, loss = clusters.closest()
        clusters.merge(first, second)
        # Two topics that fit worse than one would gain, but SciPy's heights may not fall.
        height += max(loss, 0)
        sizes[first] += sizes[second]
        merges[step] = *sorted(nodes[[first, second]]), height, sizes[first]
        nodes[first] = n_topics + step
    return merges


def _mixing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The entropy of which topic a token has, times the tokens."""
    both = a + b
    return xlogy(both, both) - xlogy(a, a) - xlogy(b, b)


def _leading_topics(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """`counts`, in which each word has as many of its largest entries as `_MOST_PAIRS` allows."""
    counts = counts.astype(np.float64)
    counts.eliminate_zeros()
    sizes = np.diff(counts.indptr).astype(np.int64)
    width = sizes.max()
    while width > 2 and (np.minimum(sizes, width) ** 2).sum() > _MOST_PAIRS:
        width = width * 9 // 10
    for word in np.flatnonzero(sizes > width):
        own = counts.data[counts.indptr[word] : counts.indptr[word + 1]]
        own[np.argsort(-own, kind="stable")[width:]] = 0
    counts.eliminate_zeros()
    return counts


class _Clusters:
    """Sets of topics, each under the number of one member, and what merging any two would lose."""

    def __init__(self, word_topic: sparse.csr_matrix) -> None:
        self._totals = np.ones(word_topic.shape[0]) @ word_topic
        #: Words by topics.
        self._table = word_topic
        self._columns = list(self._table.T.tocsr())
        self._owners = np.arange(len(self._totals))
        self._losses = np.empty((len(self._totals),) * 2)
        for topic, column in enumerate(self._columns):
            others = self._table[column.indices]
            own = np.repeat(column.data, np.diff(others.indptr))
            self._losses[topic] = _mixing(self._totals[topic], self._totals)
            self._losses[topic] -= self._by_cluster(others, _mixing(own, others.data))
            self._losses[topic, topic] = np.inf
        self._nearest = self._losses.argmin(axis=1)

    def closest(self) -> tuple[int, int, float]:
        """The two clusters whose merge loses least, and the loss."""
        least = self._losses[np.arange(len(self._nearest)), self._nearest]
        first = int(least.argmin())
        return first, int(self._nearest[first]), float(least[first])

    def merge(self, first: int, second: int) -> None:
        """The losses of the two add up, but for the totals and for the rows that both have."""
        one, other = self._columns[first], self._columns[second]
        shared, in_one, in_other = np.intersect1d(one.indices, other.indices, True, True)
        rest = self._table[shared]
        rest.indices = self._owners[rest.indices].astype(rest.indices.dtype)
        rest.has_sorted_indices = rest.has_canonical_format = False
        rest.sum_duplicates()
        sizes = np.diff(rest.indptr)
        overlap = _overlap(
            one.data[in_one].repeat(sizes), other.data[in_other].repeat(sizes), rest.data
        )
        losses = self._losses[first] + self._losses[second] + self._by_cluster(rest, overlap)
        losses -= _overlap(self._totals[first], self._totals[second], self._totals)

        self._columns[first] = one + other
        self._totals[first] += self._totals[second]
        self._owners[self._owners == second] = first
        self._losses[first] = self._losses[:, first] = losses
        self._losses[second] = self._losses[:, second] = np.inf
        stale = np.isfinite(losses) & np.isin(self._nearest, (first, second))
        stale[first] = True
        self._nearest[stale] = self._losses[stale].argmin(axis=1)

    def _by_cluster(self, rows: sparse.csr_matrix, values: np.ndarray) -> np.ndarray:
        return np.bincount(rows.indices, values, len(self._totals))


def _overlap(a: np.ndarray, b: np.ndarray, others: np.ndarray) -> np.ndarray:
    """By how much `a` and `b` mix less with `others` together than they do one by one."""
    return _mixing(a, others) + _mixing(b, others) - _mixing(a + b, others)
