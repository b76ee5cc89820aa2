"""The topics on which several chains agree.

Two topics are compared by the Bhattacharyya coefficient of their strongest words, which is 1 for
equal topics and 0 for those that share none. All products are sparse, with a fixed order of
additions, so no result depends on a BLAS library or its threads.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

#: A chain keeps only its strong words: those with at least this share of their topic.
LEAST_SHARE = 1 / 2000
#: A topic is compared by this many of its words.
_STRONGEST = 100
#: Two topics that are at least this similar are the same topic.
_SAME = 0.67
#: The most similarities that are held at once.
_AT_ONCE = 1 << 22


def strong_words(word_topic: sparse.csr_matrix) -> sparse.csr_matrix:
    """The counts without those that are too small a part of their topic to matter."""
    strong = word_topic.copy()
    least = LEAST_SHARE * (np.ones(strong.shape[0]) @ strong)
    strong.data *= strong.data >= least[strong.indices]
    strong.eliminate_zeros()
    return strong


def roots(word_topic: sparse.csr_matrix) -> sparse.csr_matrix:
    """A row for each topic: the square roots of its strongest words' shares among themselves."""
    roots = word_topic.T.tocsr().astype(np.float64)
    for first, end in zip(roots.indptr, roots.indptr[1:], strict=False):
        weights = roots.data[first:end]
        if len(weights) > _STRONGEST:
            weights[weights < np.partition(weights, -_STRONGEST)[-_STRONGEST]] = 0
        weights /= weights.sum() or 1
    roots.eliminate_zeros()
    return roots.sqrt()


def _nearest(roots: sparse.csr_matrix, others: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `roots`, the most similar row of `others`, and their similarity."""
    by_word, step = others.T.tocsr(), max(1, _AT_ONCE // others.shape[0])
    nearest, similarity = [], []
    for first in range(0, roots.shape[0], step):
        pairs = (roots[first : first + step] @ by_word).toarray()
        nearest.append(pairs.argmax(axis=1))
        similarity.append(pairs.max(axis=1))
    return np.concatenate(nearest), np.concatenate(similarity)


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
    >>> chains.consensus().toarray().round().tolist()
    [[8.0, 0.0], [2.0, 0.0], [0.0, 10.0]]
    >>> chains.stability(sparse.csr_matrix([[7, 0], [3, 10], [0, 0]])).tolist()
    [1.0, 0.0]
    """

    def __init__(self, chains: Sequence[sparse.csr_matrix]) -> None:
        self._chains, self._n_topics = chains, chains[0].shape[1]
        self._roots = [roots(chain) for chain in chains]

    def stability(self, word_topic: sparse.csr_matrix) -> np.ndarray:
        """For each of these topics, the share of the chains that found it."""
        own = roots(word_topic)
        return np.mean([_nearest(own, chain)[1] >= _SAME for chain in self._roots], axis=0)

    def consensus(self) -> sparse.csr_matrix:
        """The mean counts of each of the topics that most chains found."""
        groups, n_topics = self._groups(), self._n_topics
        weights = sparse.lil_matrix((len(self._chains) * n_topics, n_topics))
        for group, number in zip(groups, self._numbers(groups), strict=True):
            weights[group, number] = 1 / len(group)
        mean = sparse.hstack(self._chains, format="csr") @ weights.tocsr()
        return mean.sorted_indices()

    def _groups(self) -> list[np.ndarray]:
        """At most `n_topics` groups of the chains' topics, which are numbered chain after chain.

        A topic's group is itself and its nearest in each other chain, where that is the same topic
        and in no group yet. The group with the greatest sum of similarities is taken first. Other
        topics that are the same as a group are dropped, or they would form a copy of it.
        """
        pooled = sparse.vstack(self._roots, format="csr")
        by_word = pooled.T.tocsr()
        found = [_nearest(pooled, chain) for chain in self._roots]
        nearest = np.stack([row + i * self._n_topics for i, (row, _) in enumerate(found)], axis=1)
        similarity = np.stack([values for _, values in found], axis=1)
        tokens = np.concatenate([np.asarray(chain.sum(axis=0)).ravel() for chain in self._chains])
        free = tokens > 0

        def rank(topic: int) -> tuple[float, float, int]:
            members = (similarity[topic] >= _SAME) & free[nearest[topic]]
            return -round(similarity[topic, members].sum(), 5), -tokens[topic], topic

        queue = sorted(rank(int(topic)) for topic in np.flatnonzero(free))
        groups: list[np.ndarray] = []
        while queue and len(groups) < self._n_topics:
            queued = heapq.heappop(queue)
            if not free[topic := queued[-1]]:
                continue
            if (now := rank(topic)) != queued:  # it has lost members to another group
                heapq.heappush(queue, now)
                continue
            members = nearest[topic, (similarity[topic] >= _SAME) & free[nearest[topic]]]
            groups.append(group := np.union1d(members, [topic]))
            free &= (pooled[group] @ by_word).toarray().mean(axis=0) < _SAME
            free[group] = False
        return groups

    def _numbers(self, groups: list[np.ndarray]) -> list[int]:
        """A topic number for each group: where it is free, the one that most of its members had.

        Seed words and `start_from` give a topic the same number in every chain, which it keeps.
        """
        votes = Counter(
            (index, int(topic) % self._n_topics)
            for index, group in enumerate(groups)
            for topic in group
        )
        numbers: dict[int, int] = {}
        unused = set(range(self._n_topics))
        for (index, number), _ in votes.most_common():
            if index not in numbers and number in unused:
                numbers[index] = number
                unused.remove(number)
        rest = iter(sorted(unused))
        return [numbers[index] if index in numbers else next(rest) for index in range(len(groups))]
