"""The passes over cells that statistics need beside inference."""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.base.cells import Cells
from dask_gpulda.sampling.attribution import DEALT, UNITS_IN_A_TOKEN, Candidates
from dask_gpulda.sampling.random import mix, subkey

Vector = np.ndarray


@njit(nogil=True, cache=True)
def hidden_counts(starts: Vector, words: Vector, counts: Vector) -> Vector:
    """Deal each token to the hidden half or not, by a hash of its document's content."""
    hidden = np.zeros_like(counts)
    for doc in range(len(starts) - 1):
        content = np.uint64(0)
        for cell in range(starts[doc], starts[doc + 1]):
            if counts[cell] > 0:
                content += subkey(np.float64(counts[cell]).view(np.uint64), words[cell])
        for cell in range(starts[doc], starts[doc + 1]):
            key, dealt = subkey(mix(content), words[cell]), min(counts[cell], DEALT)
            hidden[cell] = (counts[cell] - dealt) / 2
            for repeat in range(int(np.ceil(dealt))):
                if subkey(key, repeat) >> np.uint64(63):
                    hidden[cell] += min(1, dealt - repeat)
    return hidden


@njit(nogil=True, cache=True, error_model="numpy")
def attribute(
    cells: Cells,
    cell_probs: Vector,
    shares: Vector,
    candidates: Candidates,
    rows: Vector,
    groups: Vector,
    units: Vector,
) -> None:
    for member, doc in enumerate(rows):
        own_shares, own_units = shares[doc], units[groups[member]]
        for cell in range(cells.starts[doc], cells.starts[doc + 1]):
            word = cells.words[cell]
            ratio = cells.counts[cell] / cell_probs[cell] * np.float32(UNITS_IN_A_TOKEN)
            for pair in range(candidates.starts[word], candidates.starts[word + 1]):
                joint = own_shares[candidates.topics[pair]] * candidates.probs[pair]
                own_units[pair] += np.int64(joint * ratio + np.float32(0.5))
