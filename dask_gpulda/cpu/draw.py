"""Draws a topic in proportion to `(count + beta) * weight`, by weighing every topic.

Topic k is in lane k mod 16, and `sums[16 + k]` is its lane's sum up to and including it.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.cpu.simd import LANES, U64, aligned_zeros, choose, lane_sums, pick_lane

F32 = np.float32
Vector = np.ndarray


@njit
def workspace(n_topics: int) -> tuple[Vector, Vector]:
    """Room for weights and sums."""
    width = -(-n_topics // LANES) * LANES
    return aligned_zeros(width), aligned_zeros(width + LANES)


@njit(inline="always")
def draw(
    counts: Vector, row: int, n_topics: int, beta: F32, weights: Vector, sums: Vector, u: F32
) -> int:
    """The topic at the fraction `u` of the counts that begin at the offset `row`.

    Rounding can take it past the last topic.
    """
    width, n_whole = len(weights), n_topics >> 4
    lane_sums(counts, row, weights, sums, n_whole, beta)
    if n_topics < width:
        for k in range(U64(n_whole * LANES), U64(width)):
            count = F32(counts[U64(row) + min(k, U64(n_topics - 1))])
            sums[k + U64(LANES)] = sums[k] + (count + beta) * weights[k]

    lane, rest, _ = pick_lane(sums, width, u, 0)
    topic, n_left = U64(lane), U64(width >> 4)
    while n_left > U64(1):
        half = n_left >> U64(1)
        further = topic + half * U64(LANES)
        topic = choose(sums[further] <= rest, further, topic)
        n_left -= half
    return int(np.int64(topic))
