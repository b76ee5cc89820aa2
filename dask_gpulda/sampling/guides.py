"""Counts that no token accounts for, which a sampler sees beside the corpus's own.

They pull topics towards seed words, an earlier model or a consensus, and are no part of the result.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

#: What another model's counts weigh beside this corpus's. They cannot be sampled again, so at full
#: weight they would hold the topics to what that model made of them.
_WEIGHT = 0.2

#: Counts by word and topic are 32-bit.
_MOST_COUNTED = 2**31 - 1


def _whole(weights: sparse.csr_matrix) -> sparse.csr_matrix:
    """Rounding the running sum keeps the many small weights from all vanishing."""
    running = np.rint(np.cumsum(weights.data, dtype=np.float64)).astype(np.int64)
    entries = np.diff(running, prepend=0), weights.indices, weights.indptr
    return sparse.csr_matrix(entries, shape=weights.shape)


@dataclass(frozen=True, eq=False)
class Guides:
    """What pulls on a chain's topics."""

    #: The (word, topic) pairs that are seeded. Each gets as many counts as the word has tokens.
    seeds: tuple[tuple[int, int], ...] = ()
    #: Counts by word and topic of the documents of earlier fits.
    earlier: sparse.csr_matrix | None = None
    #: Another model's weights by word and topic, in any scale. They leave after the burn-in.
    start_from: sparse.csr_matrix | None = None

    def counts(self, frequency: np.ndarray, n_topics: int) -> sparse.csr_matrix | None:
        """Whole counts by word and topic, for a corpus whose words have this `frequency`."""
        parts = []
        if self.earlier is not None:
            parts.append(_whole(self.earlier * _WEIGHT))
        if self.start_from is not None and self.start_from.nnz:
            scale = frequency.sum() / self.start_from.data.sum(dtype=np.float64)
            parts.append(_whole(self.start_from * (scale * _WEIGHT)))
        if self.seeds:
            words, topics = np.array(self.seeds).T
            shape = len(frequency), n_topics
            parts.append(sparse.csr_matrix((frequency[words], (words, topics)), shape=shape))
        if not parts:
            return None
        counts = sum(parts, sparse.csr_matrix(parts[0].shape, dtype=np.int64))
        room = np.repeat(_MOST_COUNTED - frequency, np.diff(counts.indptr))
        np.minimum(counts.data, room, out=counts.data)
        return counts
