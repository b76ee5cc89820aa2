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
        self._n_words, n_topics = word_topic.shape
        self._totals = np.ones(self._n_words) @ word_topic
        company = company * (_COMPANY_WEIGHT * self._totals.sum())
        # Words, and then kinds of document, by topics. A merge changes its entries in place.
        table = sparse.vstack([word_topic, company], format="csr").sorted_indices()
        self._starts, self._counts = table.indptr, table.data
        self._rows = np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))
        self._owners = table.indices.astype(np.intp)
        #: Each cluster's entries, in order.
        ends = np.bincount(self._owners, minlength=n_topics).cumsum()
        self._entries = np.split(np.argsort(self._owners, kind="stable"), ends[:-1])

        self._losses = np.empty((n_topics, n_topics))
        alone = _x_log_x(self._counts)
        for topic, entries in enumerate(self._entries):
            # Each pair is met once, from the side of its earlier topic.
            others, sizes = _runs(entries + 1, self._starts[self._rows[entries] + 1])
            together = _x_log_x(self._counts[entries].repeat(sizes) + self._counts[others])
            left_open = together - alone[entries].repeat(sizes) - alone[others]
            losses = _mixing(self._totals[topic], self._totals)
            losses -= np.bincount(self._owners[others], left_open, n_topics)
            self._losses[topic, topic:] = self._losses[topic:, topic] = losses[topic:]
        np.fill_diagonal(self._losses, np.inf)
        #: Each cluster's best partner, and the cost. A pair is right in the row that changed last.
        #: Where the partner has changed since, it is -1, and the cost only a lower bound.
        self._nearest, self._costs = np.full(n_topics, -1), np.full(n_topics, -np.inf)

    def closest(self) -> tuple[int, int]:
        """The two clusters whose merge costs least."""
        while self._nearest[first := int(self._costs.argmin())] < 0:
            most = _mixing(self._totals[first], self._totals).clip(min=1e-9)
            costs = self._losses[first] / most**_SIZE_POWER
            self._nearest[first], self._costs[first] = costs.argmin(), costs.min()
        return first, int(self._nearest[first])

    def merge(self, first: int, second: int) -> float:
        """Returns the log likelihood of the words that is lost.

        The two's losses with any third add up, but for the totals and for the rows that both have.
        """
        one, other = self._entries[first], self._entries[second]
        shared, in_one, in_other = np.intersect1d(
            self._rows[one], self._rows[other], assume_unique=True, return_indices=True
        )
        kept, emptied = one[in_one], other[in_other]
        a, b = self._counts[kept], self._counts[emptied]
        losses = self._losses[first] + self._losses[second] + self._overlaps_in_rows(shared, a, b)
        most = _mixing(self._totals[first], self._totals[second])
        losses -= _overlap(self._totals[first], self._totals[second], self._totals) + most
        lost = most - _mixing(a, b)[shared < self._n_words].sum()

        self._counts[kept], self._counts[emptied] = a + b, 0
        self._owners[other] = first
        self._entries[first] = np.sort(np.append(one, np.delete(other, in_other)), kind="stable")
        self._totals[first] += self._totals[second]
        self._losses[first] = self._losses[:, first] = losses
        self._losses[second] = self._losses[:, second] = self._costs[second] = np.inf
        self._nearest[(self._nearest == first) | (self._nearest == second)] = -1
        self._costs[first] = -np.inf
        return max(float(lost), 0)

    def _overlaps_in_rows(self, rows: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Each cluster's `_overlap` with the counts `a` and `b` of some rows."""
        others, sizes = _runs(self._starts[rows], self._starts[rows + 1])
        filled = np.flatnonzero(self._counts[others] > 0)
        others, row = others[filled], np.arange(len(rows)).repeat(sizes)[filled]
        overlaps = _overlap(a[row], b[row], self._counts[others]) + _mixing(a, b)[row]
        return np.bincount(self._owners[others], overlaps, len(self._totals))


def _runs(firsts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers from each of `firsts` up to its end, and how many each run has."""
    sizes = ends - firsts
    return np.arange(sizes.sum()) + (ends - sizes.cumsum()).repeat(sizes), sizes


def _overlap(a: np.ndarray, b: np.ndarray, others: np.ndarray) -> np.ndarray:
    """With `_mixing(a, b)`: how much less `a` and `b` mix with `others` together than singly."""
    apart = _x_log_x(a + others) + _x_log_x(b + others) - _x_log_x(others)
    return apart - _x_log_x(a + b + others)
