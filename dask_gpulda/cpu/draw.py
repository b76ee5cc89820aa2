"""Draws a topic in proportion to `(count + beta) * weight`, in three steps.

Each step waits for the one before, so a kernel that takes several tokens through one step before
the next keeps the processor busy. A token's *slot* is its row of the weights and of the sums.
Topic k is in lane k mod 16, and `sums[slot, 16 + k]` is its lane's sum up to and including it.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.cpu.simd import LANES, U64, choose, lane_sums, pick_lane

F32 = np.float32
Vector = np.ndarray


@njit
def _aligned(n_slots: int, width: int) -> Vector:
    """Zeros whose vectors do not straddle cache lines."""
    spare = np.zeros(n_slots * width + LANES, F32)
    first = np.int64(-(spare.ctypes.data // 4) % LANES)
    return spare[first : first + n_slots * width].reshape(n_slots, width)


@njit
def workspace(n_slots: int, n_topics: int) -> tuple[Vector, Vector]:
    """Room for weights and sums."""
    width = -(-n_topics // LANES) * LANES
    return _aligned(n_slots, width), _aligned(n_slots, width + LANES)


@njit(inline="always")
def weigh(
    counts: Vector,
    row: int,
    ahead: int,
    n_topics: int,
    beta: F32,
    weights: Vector,
    sums: Vector,
    slot: int,
) -> None:
    """Fill the slot's sums from the counts at the offset `row`; those at `ahead` are fetched."""
    width, n_whole = weights.shape[1], n_topics >> 4
    first = slot * (width + LANES) + LANES
    lane_sums(counts, row, weights, slot * width, sums, first, n_whole, beta, ahead - row)
    if n_topics < width:
        for k in range(U64(n_whole * LANES), U64(width)):
            count = F32(counts[U64(row) + min(k, U64(n_topics - 1))])
            sums[slot, k + U64(LANES)] = sums[slot, k] + (count + beta) * weights[slot, k]


@njit(inline="always")
def find_lane(sums: Vector, slot: int, u: F32) -> tuple[int, F32]:
    """The lane that holds the fraction `u` of the total, and how far into it that falls."""
    return pick_lane(sums, (slot + 1) * sums.shape[1] - LANES, u)


@njit(inline="always")
def find_topic(sums: Vector, slot: int, lane: int, rest: F32) -> int:
    """The topic at `rest` in its lane, by bisection. Rounding can take it past the last topic."""
    topic, n_left = U64(lane), U64(sums.shape[1] >> 4) - U64(1)
    while n_left > U64(1):
        half = n_left >> U64(1)
        further = topic + half * U64(LANES)
        topic = choose(sums[slot, further] <= rest, further, topic)
        n_left -= half
    return int(np.int64(topic))
