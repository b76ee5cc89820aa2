"""Finds a topic in the running sums of `simd.lane_sums`, where topic k is in lane k mod 16."""

from __future__ import annotations

import numpy as np

from dask_gpulda.cpu.simd import LANES, U64, choose, inlined


@inlined
def padded(n_topics: int) -> int:
    """The width of a row of weights: whole vectors. Its lanes' totals lie so far into its sums."""
    return (n_topics + (LANES - 1)) & -LANES


@inlined
def topic_in_lane(sums: np.ndarray, first: int, width: int, lane: int, rest: np.float32) -> int:
    """The topic that lies `rest` into a lane of the sums at `first`. Rounding can pass the last."""
    at, n_left = first + U64(lane), width >> U64(4)
    while n_left > U64(8):
        half = n_left >> U64(1)
        further = at + half * U64(LANES)
        at = choose(sums[further] <= rest, further, at)
        n_left -= half
    # Steps that change nothing cost less than the branch that would skip them.
    for _ in range(3):
        half = n_left >> U64(1)
        further = at + half * U64(LANES)
        at = choose(sums[further] <= rest, further, at)
        n_left -= half
    return at - first
