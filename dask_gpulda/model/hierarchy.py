"""Orders the merges of a model's topics by the log likelihood that each one loses.

Tokens have the log likelihood -N (H(word | topic) + H(topic | document)). Telling two topics apart
takes `_mixing(a, b)` nats among `a` tokens of one and `b` of the other. A merge loses that much for
the two topics' totals, less what their words leave open, and less what their documents leave open.
So topics are close if they have the same words, or occur together.

The plain loss makes poor merges of two kinds: of small topics that have nothing in common, and of
general topics with everything that they accompany. The constants below correct for both.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from dask_gpulda.errors import InputError
from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.topic_model import TopicModel

#: The losses of all pairs are held at once.
MOST_TOPICS = 10_000

#: The work is a few logarithms for each pair of topics that share a word. Past this many, each word
#: keeps only the topics that have most of it.
_MOST_PAIRS = 30_000_000

#: A loss is divided by this power of the most that two topics of those sizes could lose.
_SIZE_POWER = 0.35

#: What documents weigh beside words. They are pooled by leading topic, which overstates mixing.
_COMPANY_WEIGHT = 0.7


def linkage(model: TopicModel) -> np.ndarray:
    """SciPy's linkage matrix of the topics.

    A height is the log likelihood of the model's words that all merges so far have lost, in nats.

    Examples
    --------
    >>> counts = sparse.csr_matrix([[9, 0, 8], [1, 0, 2], [0, 10, 0]])
    >>> linkage(TopicModel(counts, np.full(3, 0.1), 0.01)).round(1).tolist()
    [[0.0, 2.0, 0.2, 2.0], [1.0, 3.0, 19.3, 3.0]]
    """
    n_topics = model.n_topics
    if n_topics > MOST_TOPICS:
        raise InputError(f"a hierarchy takes at most {MOST_TOPICS:,} topics, not {n_topics:,}")
    clusters = _Clusters(_leading_topics(model.counts), _company(model))
    nodes, sizes = np.arange(n_topics), np.ones(n_topics)
    merges, height = np.empty((n_topics - 1, 4)), 0.0
    for step in range(n_topics - 1):
        first, second = clusters.closest()
        height += clusters.merge(first, second)
        sizes[first] += sizes[second]
        merges[step] = *sorted(nodes[[first, second]]), height, sizes[first]
        nodes[first] = n_topics + step
    return merges


def _mixing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The entropy of which topic a token has, times the tokens."""
    return _x_log_x(a + b) - _x_log_x(a) - _x_log_x(b)


def _x_log_x(x: np.ndarray) -> np.ndarray:
    """Several times faster than SciPy's `xlogy`."""
    return x * np.log(x + 1e-300)


def _leading_topics(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """`counts`, in which each row has as many of its largest entries as `_MOST_PAIRS` allows."""
    counts = counts.astype(np.float64)
    counts.eliminate_zeros()
    sizes = np.diff(counts.indptr).astype(np.int64)
    width = sizes.max()
    while width > 2 and (np.minimum(sizes, width) ** 2).sum() > _MOST_PAIRS:
        width = width * 9 // 10
    for row in np.flatnonzero(sizes > width):
        own = counts.data[counts.indptr[row] : counts.indptr[row + 1]]
        own[np.argsort(-own, kind="stable")[width:]] = 0
    counts.eliminate_zeros()
    return counts


def _company(model: TopicModel) -> sparse.csr_matrix:
    """Kinds of document by topics, summing to 1. A topic that is in many counts for less."""
    if (baseline := Baseline.of(model)) is None:
        return sparse.csr_matrix((0, model.n_topics))
    documents, sums, squares = (part[: model.n_topics] for part in baseline.topics)
    # The share of the documents that a topic is in, if it were as large in each.
    spread = ((sums**2 + 1) / (documents * squares + 1)).clip(max=1)
    company = baseline.company[:, : model.n_topics] @ sparse.diags(np.log(spread) ** 2)
    return _leading_topics(company / (company.sum() or 1))


class _Clusters:
    """Sets of topics, each under the number of one member, and what merging any two would lose."""

    def __init__(self, word_topic: sparse.csr_matrix, company: sparse.csr_matrix) -> None:
        self._totals = np.ones(word_topic.shape[0]) @ word_topic
        self._n_words = word_topic.shape[0]
        company = company * (_COMPANY_WEIGHT * self._totals.sum())
        #: Words, and then kinds of document, by topics.
        self._table = sparse.vstack([word_topic, company], format="csr")
        self._columns = list(self._table.T.tocsr())
        self._owners = np.arange(len(self._totals))
        self._losses = np.empty((len(self._totals),) * 2)
        for topic, column in enumerate(self._columns):
            others = self._table[column.indices]
            own = np.repeat(column.data, np.diff(others.indptr))
            self._losses[topic] = _mixing(self._totals[topic], self._totals)
            self._losses[topic] -= self._by_cluster(others, _mixing(own, others.data))
            self._losses[topic, topic] = np.inf
        #: Each cluster's best partner, and the cost. A pair is right in the row that changed last.
        self._nearest, self._costs = np.zeros_like(self._owners), np.zeros_like(self._totals)
        self._find_nearest(self._owners)

    def closest(self) -> tuple[int, int]:
        """The two clusters whose merge costs least."""
        first = int(self._costs.argmin())
        return first, int(self._nearest[first])

    def merge(self, first: int, second: int) -> float:
        """Returns the log likelihood of the words that is lost.

        The two's losses with any third add up, but for the totals and for the rows that both have.
        """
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

        is_word = shared < self._n_words
        left_open = _mixing(one.data[in_one[is_word]], other.data[in_other[is_word]]).sum()
        lost = _mixing(self._totals[first], self._totals[second]) - left_open

        self._columns[first] = one + other
        self._totals[first] += self._totals[second]
        self._owners[self._owners == second] = first
        self._losses[first] = self._losses[:, first] = losses
        self._losses[second] = self._losses[:, second] = np.inf
        stale = np.isfinite(losses) & np.isin(self._nearest, (first, second))
        stale[first] = True
        self._costs[second] = np.inf
        self._find_nearest(np.flatnonzero(stale))
        return max(float(lost), 0)

    def _find_nearest(self, clusters: np.ndarray) -> None:
        for cluster in clusters:
            most = _mixing(self._totals[cluster], self._totals).clip(min=1e-9)
            costs = self._losses[cluster] / most**_SIZE_POWER
            self._nearest[cluster], self._costs[cluster] = costs.argmin(), costs.min()

    def _by_cluster(self, rows: sparse.csr_matrix, values: np.ndarray) -> np.ndarray:
        return np.bincount(rows.indices, values, len(self._totals))


def _overlap(a: np.ndarray, b: np.ndarray, others: np.ndarray) -> np.ndarray:
    """By how much `a` and `b` mix less with `others` together than they do one by one."""
    apart = _x_log_x(a + others) + _x_log_x(b + others) - _x_log_x(others)
    return apart - _x_log_x(a + b + others) + _mixing(a, b)
