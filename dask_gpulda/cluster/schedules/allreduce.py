"""PLDA (Newman et al. 2007, Wang et al. 2009): every shard samples against its own copy of the
counts, and the changes are merged once a sweep.

A shard's changes are the sparse product W'(Z - Z0) of its new and old assignments. Sampling has
already added just that to the shard's copy, so `accumulator="auto"` subtracts the original instead,
with no pass over the tokens. The changes are summed a block at a time, each in a tree that ends on
a different worker. Large shards sample the words in two halves, so that one half is merged while
the other is sampled.
"""

from __future__ import annotations

import numpy as np

from dask_gpulda.backend import twin
from dask_gpulda.cluster import tasks, wire
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.visit import Block, Shard, Visit
from dask_gpulda.sampling.protocol import Priors, Settings, Tokens


def _sample_copy(
    settings: Settings,
    chunks: list[Tokens],
    shard: Shard,
    blocks: list[Block],
    half: int,
    priors: Priors,
    sweep: int,
) -> Shard:
    """Sample the words of `blocks` together. What the shard sends is its changes to each."""
    memory, first = twin(settings.device, "memory"), settings.block_edges[half]
    edges = np.cumsum([0, *(block.counts.shape[0] for block in blocks)]).tolist()
    total = np.sum([block.total for block in blocks], axis=0)
    with memory.beside_transfers():
        word_topic = memory.xp.empty((edges[-1], len(total)), blocks[0].counts.extra.dtype)
        views = [word_topic[start:end] for start, end in zip(edges, edges[1:], strict=False)]
        for view, block in zip(views, blocks, strict=True):
            wire.unpack(block.counts, out=view)
        visit = Visit(settings, chunks, shard, half, word_topic, total)
        visit.sample(priors, sweep)
        if settings.accumulator == "auto":
            for view, block in zip(views, blocks, strict=True):
                wire.add_to(view, block.counts, subtract=True)
        else:
            word_topic.fill(0)
            tasks.add_counts(settings, chunks, shard.states, first, word_topic)
            word_topic *= -1
            tasks.add_counts(settings, chunks, visit.states, first, word_topic)
        changes = [wire.pack(view) for view in views]
        after = visit.shard()
    totals = np.zeros((len(blocks), len(total)), np.int64)
    totals[0] = after.totals[half] - total
    return after._replace(sent=tuple(map(Block, changes, totals)))


def tasks_per_sweep(placed: Placed) -> int:
    n_blocks, n_shards = len(placed.layout.blocks), len(placed.workers)
    return (n_blocks + placed.settings.n_blocks) * n_shards + n_blocks


def _sweep(placed: Placed, state: State) -> State:
    runner, settings, sweep = placed.runner, placed.settings, state.sweep + 1
    shards, blocks, homes = list(state.shards), list(state.blocks), placed.block_workers
    n_together = len(blocks) // settings.n_blocks
    for half, first in enumerate(range(0, len(blocks), n_together)):
        shared = blocks[first : first + n_together], half, state.priors, sweep
        for shard, worker, chunks in placed.shards:
            inputs = settings, chunks, shards[shard], *shared
            shards[shard] = runner.task(_sample_copy, *inputs, on=worker, ahead=True)
        for index, block in enumerate(range(first, first + n_together)):
            changes = [runner.task(tasks.sent, shards[s], index, on=w) for s, w, _ in placed.shards]
            blocks[block] = runner.tree(tasks.add, [blocks[block], *changes], on=homes[block])
    return State(sweep, shards, blocks, state.priors)


def advance(placed: Placed, state: State, end: int) -> State:
    """Plan the sweeps after the state's, up to `end`."""
    return placed.sweep_by_sweep(_sweep, state, end)
