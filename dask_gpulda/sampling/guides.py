"""Counts that no token accounts for, which a sampler sees beside the corpus's own.

They pull topics towards seed words, an earlier model or a consensus, and are no part of the result.
"""

from __future__ import annotations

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


def guide(
    frequency: np.ndarray,
    n_topics: int,
    *,
    seeds: tuple[tuple[int, int], ...],
    earlier: sparse.csr_matrix | None,
    start_from: sparse.csr_matrix | None,
) -> sparse.csr_matrix | None:
    """Whole counts by word and topic, for a corpus whose words have this `frequency`.

    A seed word's topic gets as many counts as the word has tokens. `earlier` are counts of other
    documents, and `start_from` are weights that are first scaled to the size of this corpus.
    """
    parts = []
    if earlier is not None:
        parts.append(_whole(earlier * _WEIGHT))
    if start_from is not None and start_from.nnz:
        scale = frequency.sum() / start_from.data.sum(dtype=np.float64)
        parts.append(_whole(start_from * (scale * _WEIGHT)))
    if seeds:
        words, topics = np.array(seeds).T
        shape = len(frequency), n_topics
        parts.append(sparse.csr_matrix((frequency[words], (words, topics)), shape=shape))
    if not parts:
        return None
    counts = sum(parts, sparse.csr_matrix(parts[0].shape, dtype=np.int64))
    room = np.repeat(_MOST_COUNTED - frequency, np.diff(counts.indptr))
    np.minimum(counts.data, room, out=counts.data)
    return counts
