"""How one fit is cut into shards, chunks and blocks. Workers have no say in it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.schedules.protocol import Schedule
from dask_gpulda.sampling import cuts


@dataclass(frozen=True)
class Layout:
    #: For each shard, the ranges of rows that are its chunks.
    chunks: list[list[tuple[int, int]]]
    #: Each word's slot: its number in the fit, in which every block is a range.
    slots: np.ndarray
    #: The blocks in which the counts are kept, and those that a task samples one of.
    stored_edges: tuple[int, ...]
    sampled_edges: tuple[int, ...]

    @property
    def n_shards(self) -> int:
        return len(self.chunks)

    @property
    def blocks(self) -> list[tuple[int, int]]:
        return list(zip(self.stored_edges, self.stored_edges[1:], strict=False))

    def home(self, block: int) -> int:
        """The shard that holds a block between sweeps: on the diagonal, the last to sample it."""
        return (block * self.n_shards // len(self.blocks) + 1) % self.n_shards


def make_layout(corpus: ScannedCounts, schedule: Schedule) -> Layout:
    n_shards, n_blocks, n_parts = schedule.n_shards, schedule.n_blocks, schedule.n_parts
    per_shard = schedule.work.chunks_per_shard(n_shards)
    edges = corpus.cut(n_shards * per_shard)
    ranges = list(zip(edges, edges[1:], strict=False))
    chunks = [
        [(first, end) for first, end in ranges[at : at + per_shard] if end > first]
        for at in range(0, len(ranges), per_shard)
    ]
    slots, sampled = cuts.number_by_block(cuts.word_blocks(corpus.frequency, n_blocks), n_blocks)
    stored = [
        first + (end - first) * part // n_parts
        for first, end in zip(sampled, sampled[1:], strict=False)
        for part in range(n_parts)
    ]
    return Layout(chunks, slots, (*stored, corpus.n_words), sampled)
