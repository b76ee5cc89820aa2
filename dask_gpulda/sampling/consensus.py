"""The topics on which several chains agree.

Two topics are compared by the Bhattacharyya coefficient of their strongest words, which is 1 for
equal topics and 0 for those that share none. All products are sparse, with a fixed order of
additions, so no result depends on a BLAS library or its threads.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

#: A chain keeps only its strong words: those with at least this share of their topic.
LEAST_SHARE = 1 / 2000
#: A topic is compared by this many of its words.
_STRONGEST = 30
#: Two topics that are at least this similar are the same topic.
_SAME = 0.6
#: The most similarities that a thread holds at once.
_AT_ONCE = 1 << 20


def _only(matrix: sparse.csr_matrix, wanted: np.ndarray) -> sparse.csr_matrix:
    """The matrix with those of its entries that are true in `wanted`."""
    kept = np.flatnonzero(wanted)
    entries = matrix.data[kept], matrix.indices[kept], np.searchsorted(kept, matrix.indptr)
    return sparse.csr_matrix(entries, shape=matrix.shape)


def strong_words(word_topic: sparse.csr_matrix) -> sparse.csr_matrix:
    """The counts without those that are too small a part of their topic to matter."""
    least = LEAST_SHARE * (np.ones(word_topic.shape[0]) @ word_topic)
    return _only(word_topic, word_topic.data >= least[word_topic.indices])


def roots(word_topic: sparse.csr_matrix, n_words: int = _STRONGEST) -> sparse.csr_matrix:
    """A row for each topic: the square roots of its strongest words' shares among themselves."""
    return _roots(_by_topic(word_topic), n_words)


def _by_topic(word_topic: sparse.csr_matrix) -> sparse.csr_matrix:
    by_topic = word_topic.T.tocsr(copy=True)
    by_topic.eliminate_zeros()
    return by_topic


def _roots(by_topic: sparse.csr_matrix, n_words: int) -> sparse.csr_matrix:
    least = np.zeros(by_topic.shape[0], by_topic.dtype)
    for topic, (first, end) in enumerate(pairwise(by_topic.indptr.tolist())):
        if end - first > n_words:
            least[topic] = np.partition(by_topic.data[first:end], -n_words)[-n_words]
    strong = _only(by_topic, by_topic.data >= np.repeat(least, np.diff(by_topic.indptr))).tocoo()
    # Of equally strong words, the first are taken.
    ranks = np.arange(strong.nnz) - np.searchsorted(strong.row, strong.row)
    kept = np.lexsort((-strong.data.astype(np.float64), strong.row))[ranks < n_words]
    topics, weights = strong.row[kept], strong.data[kept]
    shares = weights / np.bincount(topics, weights)[topics]
    return sparse.csr_matrix((np.sqrt(shares), (topics, strong.col[kept])), shape=strong.shape)


class _Matches(NamedTuple):
    """For some topics by the chains: the most similar topic there, if it is the same topic."""

    #: Numbered chain after chain.
    topic: np.ndarray
    #: 0 where there is none.
    similarity: np.ndarray


def duplicates(word_topic: sparse.csr_matrix) -> np.ndarray:
    """Whether each topic is the same as one with a lower number."""
    own = roots(word_topic)
    return np.diff(sparse.tril(own @ own.T >= _SAME, k=-1, format="csr").indptr) > 0


class Chains:
    """The topics of several chains, each given as counts by word and topic.

    Examples
    --------
    >>> one = sparse.csr_matrix([[8, 0], [2, 0], [0, 10]])
    >>> chains = Chains([one, one[:, ::-1], one])
    >>> chains.consensus(2).toarray().round().tolist()
    [[8.0, 0.0], [2.0, 0.0], [0.0, 10.0]]
    >>> chains.stability(sparse.csr_matrix([[7, 0], [3, 10], [0, 0]])).tolist()
    [1.0, 0.0]
    """

    def __init__(self, chains: Sequence[sparse.csr_matrix], n_threads: int = 1) -> None:
        self._n_threads = n_threads
        self._n_chains, self._width = len(chains), chains[0].shape[1]
        with ThreadPoolExecutor(n_threads) as pool:
            self._counts = sparse.vstack(list(pool.map(_by_topic, chains)), format="csr")
        self._pooled = _roots(self._counts, _STRONGEST)
        self._by_word = self._pooled.T.tocsr()

    def stability(self, word_topic: sparse.csr_matrix) -> np.ndarray:
        """For each of these topics, the share of the chains that found it."""
        return (self._matches(roots(strong_words(word_topic))).similarity > 0).mean(axis=1)

    def consensus(self, n_topics: int) -> sparse.csr_matrix:
        """The mean counts of each of the `n_topics` topics that most chains found."""
        groups = self._groups(n_topics)
        n_pooled = self._pooled.shape[0]
        weights, numbers = np.zeros(n_pooled), np.zeros(n_pooled, int)
        for group, number in zip(groups, self._numbers(groups, n_topics), strict=True):
            weights[group], numbers[group] = 1 / len(group), number
        members = sparse.csr_matrix((weights, numbers, range(n_pooled + 1)), (n_pooled, n_topics))
        members.eliminate_zeros()
        return (members.T.tocsr() @ self._counts).T.tocsr()

    def _matches(self, own: sparse.csr_matrix) -> _Matches:
        step = max(1, _AT_ONCE // self._pooled.shape[0])
        parts = [own[first : first + step] for first in range(0, own.shape[0], step)]
        with ThreadPoolExecutor(self._n_threads) as pool:  # SciPy's products release the GIL
            found = list(pool.map(self._matches_of_few, parts))
        return _Matches(*map(np.concatenate, zip(*found, strict=True)))

    def _matches_of_few(self, own: sparse.csr_matrix) -> _Matches:
        pairs = own @ self._by_word
        same = np.flatnonzero(pairs.data >= _SAME)
        same = same[np.lexsort((pairs.indices[same], -pairs.data[same]))]
        rows = np.searchsorted(pairs.indptr, same, side="right") - 1
        shape = own.shape[0], self._n_chains
        places = np.ravel_multi_index((rows, pairs.indices[same] // self._width), shape)
        places, best = np.unique(places, return_index=True)
        found = _Matches(np.zeros(shape, np.intp), np.zeros(shape))
        found.topic.flat[places] = pairs.indices[same[best]]
        found.similarity.flat[places] = pairs.data[same[best]]
        return found

    def _groups(self, n_topics: int) -> list[np.ndarray]:
        """At most `n_topics` groups of the chains' topics, which are numbered chain after chain.

        A topic's group is itself and its match in each other chain, where that is in no group yet.
        The group with the greatest sum of similarities is taken first. Other topics that are the
        same as a group are dropped, or they would form a copy of it.
        """
        matches = self._matches(self._pooled)
        # In whole numbers, a sum has one value in whatever order it is taken.
        scores = np.rint(matches.similarity * 1e5).astype(np.int64)
        tokens = self._counts @ np.ones(self._counts.shape[1])
        free = tokens > 0
        queue = sorted(zip((-scores.sum(axis=1)).tolist(), (-tokens).tolist(), count()))
        groups: list[np.ndarray] = []
        while queue and len(groups) < n_topics:
            queued_score, size, topic = heapq.heappop(queue)
            if not free[topic]:
                continue
            members = (scores[topic] > 0) & free[matches.topic[topic]]
            if (score := -int(scores[topic, members].sum())) != queued_score:
                heapq.heappush(queue, (score, size, topic))  # it has lost members to another group
                continue
            groups.append(group := np.union1d(matches.topic[topic, members], [topic]))
            own = self._pooled[group]
            words, places = np.unique(own.indices, return_inverse=True)
            free &= np.bincount(places, own.data) @ self._by_word[words] < _SAME * len(group)
            free[group] = False
        return groups

    def _numbers(self, groups: list[np.ndarray], n_topics: int) -> list[int]:
        """A topic number for each group: where it is free, the one that most of its members had.

        Seed words and `start_from` give a topic the same number in every chain, which it keeps.
        """
        votes = Counter(
            (index, number)
            for index, group in enumerate(groups)
            for number in (group % self._width).tolist()
        )
        numbers: dict[int, int] = {}
        unused = set(range(n_topics))
        for (index, number), _ in votes.most_common():
            if index not in numbers and number in unused:
                numbers[index] = number
                unused.remove(number)
        rest = iter(sorted(unused))
        return [numbers[index] if index in numbers else next(rest) for index in range(len(groups))]
