"""The two passes over a flat array that `wire.pack` makes."""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.cpu.simd import U64

Vector = np.ndarray

#: Counts are narrowed so many at a time, in vectors, and searched only if one of them did not fit.
_RUN = 512


@njit(inline="always")
def _n_outside(run: Vector, least: int, most: int) -> int:
    """In 32 bits throughout, where the counts are, so that a vector holds twice as many."""
    found, low, high = np.int32(0), np.int32(least), np.int32(most)
    for i in range(len(run)):
        found = np.int32(found + ((run[i] < low) | (run[i] > high)))
    return int(found)


@njit(nogil=True, cache=True)
def census(counts: Vector) -> tuple[int, int, int, int]:
    """How many counts are not zero, and how many do not fit a uint8, an int8 and an int16."""
    nonzero = unsigned = signed = short = 0
    for first in range(0, len(counts), _RUN):
        run = counts[first : first + _RUN]
        nonzero += _n_outside(run, 0, 0)
        unsigned += _n_outside(run, 0, 255)
        signed += _n_outside(run, -128, 127)
        short += _n_outside(run, -32768, 32767)
    return nonzero, unsigned, signed, short


@njit(nogil=True, cache=True)
def split(counts: Vector, least: int, most: int, low: Vector, where: Vector, extra: Vector) -> None:
    """List the counts outside `least` to `most`, and put the others in `low`, unless it is empty.

    `where` and `extra` have just the room for that list.
    """
    span, found = U64(most - least), U64(0)
    for first in range(0, len(counts), _RUN):
        run, narrowed = counts[first : first + _RUN], low[first : first + _RUN]
        for i in range(len(narrowed)):
            narrowed[i] = run[i] * (U64(run[i] - least) <= span)
        at, end = U64(0), found + U64(_n_outside(run, least, most))
        while found < end:  # every count is written, which costs less than a branch
            where[found], extra[found] = U64(first) + at, run[at]
            found += U64(U64(run[at] - least) > span)
            at += U64(1)
