"""How one fit is cut into shards, chunks and blocks. Workers have no say in it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.schedule import Schedule
from dask_gpulda.sampling import cuts


@dataclass(frozen=True)
class Layout:
    """What gives a checkpoint's states their meaning. It lasts as long as the fit."""

    schedule: Schedule
    #: For each shard, the ranges of rows that are its chunks.
    chunks: list[list[tuple[int, int]]]
    #: Each word's slot: its number in the fit, in which every block is a range.
    slots: np.ndarray
    #: Block `b` is the slots from `block_edges[b]` to `block_edges[b + 1]`.
    block_edges: tuple[int, ...]


def make_layout(corpus: ScannedCounts, schedule: Schedule, chunks_per_shard: int) -> Layout:
    ranges = list(pairwise(corpus.cut(schedule.n_shards * chunks_per_shard)))
    chunks = [
        [(first, end) for first, end in ranges[at : at + chunks_per_shard] if end > first]
        for at in range(0, len(ranges), chunks_per_shard)
    ]
    blocks = cuts.word_blocks(corpus.frequency, schedule.n_blocks)
    return Layout(schedule, chunks, *cuts.number_by_block(blocks, schedule.n_blocks))
