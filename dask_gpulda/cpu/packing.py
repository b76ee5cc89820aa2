"""The two passes over a flat array that `packing.pack` makes."""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.cpu.simd import U64

Vector = np.ndarray


@njit(nogil=True, cache=True)
def census(counts: Vector) -> tuple[int, int, int]:
    """How many counts are not zero, how many do not fit a uint8, and how many not an int8."""
    nonzero = unsigned = signed = 0
    for count in counts:
        nonzero += count != 0
        unsigned += U64(count) > 255
        signed += U64(count + 128) > 255
    return nonzero, unsigned, signed


@njit(nogil=True, cache=True)
def split(counts: Vector, least: int, most: int, low: Vector, where: Vector, extra: Vector) -> None:
    """List the counts outside `least` to `most`, and put the others in `low`, unless it is empty.

    `where` and `extra` have just the room for that list.
    """
    for i in range(len(low)):
        low[i] = counts[i] * ((counts[i] >= least) & (counts[i] <= most))
    i = found = U64(0)
    while found < U64(len(where)):  # every count is written, which costs less than a branch
        where[found], extra[found] = i, counts[i]
        found += U64(U64(counts[i] - least) > U64(most - least))
        i += U64(1)
