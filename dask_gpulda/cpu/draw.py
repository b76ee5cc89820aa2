"""Finds a topic in the running sums of `simd.lane_sums`, where topic k is in lane k mod 16."""

from __future__ import annotations

import numpy as np

from dask_gpulda.cpu.simd import LANES, U64, choose, inlined


@inlined
def padded(n_topics: int) -> int:
    """The width of a row of weights or sums: whole vectors."""
    return -(-n_topics // LANES) * LANES


@inlined
def topic_in_lane(sums: np.ndarray, first: int, width: int, lane: int, rest: np.float32) -> int:
    """The topic that `pick_lane` hit, in the sums from `first`. Rounding can pass the last one."""
    topic, n_left = U64(lane), U64(width >> 4)
    while n_left > U64(1):
        half = n_left >> U64(1)
        further = topic + half * U64(LANES)
        topic = choose(sums[U64(first) + further - U64(LANES)] <= rest, further, topic)
        n_left -= half
    return topic
