"""The state of `"cvb"` and `"cvb0"`: a distribution over the topics for each cell.

A probability is kept as a 16-bit code, which is a float with no sign, 5 bits of exponent and 11 of
fraction. It spans 2^-31 to 1 within 0.025%, in half the memory of a float32.

A cell of `count` tokens adds `count * p` to a topic's mean and, under `"cvb"`, `count * p (1 - p)`
to its variance. In `word_topic` each part is rounded to a whole number of `1 / Method.unit`, so
the sums are exact in any order. `doc_topic` is private to a chunk: it is float32, and is summed
afresh for each visit. Both have the means in their first `n_topics` columns, then the variances.
"""

from __future__ import annotations

from abc import abstractmethod
from importlib import import_module

import numpy as np

from dask_gpulda.base.devices import Array, Sparse, array_module
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.protocol import Settings

#: A code is a float32's bits, without the last `DROPPED_BITS`, less `CODE_OF_LEAST`.
DROPPED_BITS, CODE_OF_LEAST = 12, 96 << 11

#: The share of a cell that starts in one drawn topic. The rest is spread evenly.
_FIRST_SHARE = 0.5

_GOLDEN_FRACTION = 0.6180339887498949


def encode(probability: float) -> int:
    bits = int(np.float32(probability).view(np.int32))
    return max(((bits + (1 << DROPPED_BITS - 1)) >> DROPPED_BITS) - CODE_OF_LEAST, 0)


class Distributions(tiles.Tiled):
    """What the two devices' variational samplers share."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.width = self.method.width(settings.n_topics)

    @abstractmethod
    def doc_moments(self, tokens: tiles.TiledTokens, state: Array, first: int, end: int) -> Array:
        """`doc_topic` for the documents from `first` to `end`."""

    def start(self, tokens: tiles.TiledTokens) -> Array:
        xp, n_topics = array_module(tokens.words), self.settings.n_topics
        even = (1 - _FIRST_SHARE) / n_topics
        state = xp.full((len(tokens.words), n_topics), encode(even), np.uint16)
        state[xp.arange(len(state)), super().start(tokens)] = encode(even + _FIRST_SHARE)
        return state

    def doc_topic(self, tokens: tiles.TiledTokens, state: Array) -> Sparse:
        """Expected counts, made whole by systematic sampling, which keeps the documents' lengths.

        Plain rounding would drop every count under a half, and the learned priors would shrink.
        """
        xp, n_topics = array_module(state), self.settings.n_topics
        sparse = import_module("scipy.sparse" if xp is np else "cupyx.scipy.sparse")
        parts = []
        for first, end in tiles.bands(len(tokens.doc_start) - 1, 8 * self.width):
            means = self.doc_moments(tokens, state, first, end)[:, :n_topics]
            offsets = (tokens.first_row + xp.arange(first, end)) * _GOLDEN_FRACTION % 1
            # As integers, since a GPU's running sum of floats may differ from run to run.
            running = xp.cumsum((means * self.method.unit).astype(np.int64), axis=1)
            running += (offsets * self.method.unit).astype(np.int64)[:, None]
            whole = xp.diff(running // self.method.unit, axis=1, prepend=0)
            parts.append(sparse.csr_matrix(whole.astype(np.float64)))
        return sparse.vstack(parts, format="csr")
