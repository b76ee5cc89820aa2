"""Builds the word-topic counts from the shards' states: at the start, and after a loss."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy import sparse

from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.errors import ClusterError
from dask_gpulda.sampling.methods import METHODS


def with_counts(
    placed: Placed, state: State, guide: sparse.csr_matrix | None, weight: float
) -> State:
    """The state with its blocks, which sum to `weight`; and with first topics, if it has no shards.

    `guide` has its rows in the fit's order, and whole counts.
    """
    runner, settings, alone = placed.runner, placed.settings, len(placed.workers) == 1
    if state.shards:
        shards = placed.on_shards(tasks.place, state.shards)
    else:
        pairs = zip(placed.tokens, placed.workers, strict=True)
        shards = [runner.task(tasks.start, settings, chunks, on=worker) for chunks, worker in pairs]
    blocks = []
    for (first, end), home in zip(
        pairwise(settings.block_edges), placed.block_workers, strict=True
    ):
        parts = placed.on_shards(tasks.count, shards, first, end, alone)
        block = parts[0] if alone else runner.tree(tasks.add, parts, on=home)
        if guide is not None:
            rows = runner.put(guide[first:end], on=home)
            block = runner.task(tasks.add_guide, settings, block, rows, alone, on=home)
        blocks.append(block)
    sums = placed.on_blocks(tasks.total, blocks)
    if not state.shards:
        shards = placed.on_shards(tasks.with_totals, shards, runner.task(np.stack, sums))
    kept, totals = runner.run([*shards, *blocks], sums)

    counted = tasks.in_tokens(settings, totals).sum()
    expected = weight + (0 if guide is None else guide.sum(dtype=np.int64))
    # Each fractional weight is rounded to the method's unit.
    rounding = 0 if METHODS[settings.method].unit == 1 else 1e-3 * expected + 1
    if abs(counted - expected) > rounding:
        raise ClusterError(f"the counts sum to {counted:,.0f}, not to {expected:,.0f} tokens")
    return state._replace(shards=kept[: len(shards)], blocks=kept[len(shards) :])
