"""The mean of a Gibbs chain's late samples, which predicts better than any one of them.

The sweeps that are sampled do not depend on where the fit ends, so a longer fit can resume a
shorter one. A sum is kept where the counts are, as lists of its nonzero entries. Each entry is
added to in the order of the sweeps, so its rounding is the same wherever that happens.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base.devices import Array, to_host
from dask_gpulda.sampling.hooks import Hook

#: A sum is cut into slabs of rows with at most this many entries, and only one slab at a time is
#: ever dense. Checkpoints hold the slabs, so this is part of their format.
_SLAB_ENTRIES = 1 << 24

#: The entries of a slab that one warp of a GPU adds a sample to.
STRETCH = 1024

#: Samples are at least a 32nd of the burn-in apart, and at least an eighth of the sweeps since it.
_BURN_IN_PER_GAP, _SWEEPS_PER_GAP = 32, 8


@dataclass(frozen=True)
class Averaging(Hook):
    """When samples are taken. Each weighs as many sweeps as have passed since the one before."""

    burn_in: int

    def last_sweep(self, sweep: int) -> int:
        return self.around(sweep)[0]

    def next_sweep(self, sweep: int) -> int:
        return self.around(sweep)[1]

    def around(self, sweep: int) -> tuple[int, int]:
        """The last sampled sweep up to `sweep`, or else `burn_in`, and the next.

        Examples
        --------
        >>> Averaging(160).around(7), Averaging(160).around(170)
        ((160, 165), (170, 175))
        """
        last = self.burn_in
        while True:
            gap = max(1, self.burn_in // _BURN_IN_PER_GAP, (last - self.burn_in) // _SWEEPS_PER_GAP)
            if last + gap > sweep:
                return last, last + gap
            last += gap


class Slab(NamedTuple):
    """The nonzero `values` of some rows of a sum, and `where` they are in the flattened rows."""

    where: Array
    values: Array


class SampleSum(NamedTuple):
    """Samples of one block's counts, each times its weight, and the sum of those weights."""

    slabs: tuple[Slab, ...] = ()
    weight: int = 0


def _rows_per_slab(n_topics: int) -> int:
    return _SLAB_ENTRIES // n_topics


def added(
    total: SampleSum, word_topic: Array, weight: int, add_sample: Callable[[Slab, Array, int], Slab]
) -> SampleSum:
    """The sum with one more sample, by the `add_sample` of the sample's device."""
    step = _rows_per_slab(word_topic.shape[1])
    empty = Slab(np.empty(0, np.int32), np.empty(0, np.float32))
    slabs = (
        add_sample(slab, word_topic[first : first + step], weight)
        for first, slab in zip(
            range(0, len(word_topic), step), total.slabs or itertools.repeat(empty), strict=False
        )
    )
    return SampleSum(tuple(slabs), total.weight + weight)


def on_host(total: SampleSum) -> SampleSum:
    return total._replace(slabs=tuple(Slab(*map(to_host, slab)) for slab in total.slabs))


def joined(sums: Sequence[SampleSum], edges: Sequence[int], n_topics: int) -> SampleSum:
    """One sum of those, on the host, of the rows between each two `edges`."""
    step, places, values = _rows_per_slab(n_topics), [], []
    for total, first_row in zip(sums, edges, strict=False):
        for index, slab in enumerate(total.slabs):
            first = (first_row - edges[0] + index * step) * n_topics
            places.append(slab.where.astype(np.int64) + first)
            values.append(slab.values)
    slab_of, where = np.divmod(np.concatenate([np.empty(0, np.int64), *places]), step * n_topics)
    weights = np.concatenate([np.empty(0, np.float32), *values])
    masks = (slab_of == index for index in range(-(-(edges[-1] - edges[0]) // step)))
    return SampleSum(
        tuple(Slab(where[m].astype(np.int32), weights[m]) for m in masks), sums[0].weight
    )


def mean(total: SampleSum, shape: tuple[int, int]) -> sparse.csr_matrix:
    """The mean counts of a block of this shape, as a SciPy matrix of float32."""
    n_words, n_topics = shape
    step = _rows_per_slab(n_topics)
    parts = [sparse.csr_matrix((0, n_topics), dtype=np.float32)]
    for first, (where, values) in zip(range(0, n_words, step), on_host(total).slabs, strict=True):
        n_rows = min(step, n_words - first)
        starts = np.searchsorted(where, np.arange(n_rows + 1, dtype=np.int32) * n_topics)
        entries = values / np.float32(total.weight), where % n_topics, starts
        parts.append(sparse.csr_matrix(entries, shape=(n_rows, n_topics)))
    return sparse.vstack(parts, format="csr")
