"""PLDA (Newman et al. 2007, Wang et al. 2009): every shard samples against its own copy of the
counts, and the changes are merged once a sweep.

A shard's changes are the sparse product W'(Z - Z0) of its new and old assignments. Sampling has
already added just that to the shard's copy, so `accumulator="auto"` subtracts the original instead,
with no pass over the tokens. The changes are summed a block at a time, each in a tree that ends on
a different worker.
"""

from __future__ import annotations

import numpy as np

from dask_gpulda import packing
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.hardware import Array, array_module
from dask_gpulda.packing import Packed
from dask_gpulda.sampler import Priors, Settings, Tokens


def _sample_copy(
    settings: Settings,
    chunks: list[Tokens],
    states: list[Array],
    blocks: list[Packed],
    totals: np.ndarray,
    priors: Priors,
    sweep: int,
) -> tuple[list[Array], list[Packed]]:
    """The shard's new states, and its changes to each block."""
    like = blocks[0].extra
    word_topic = array_module(like).empty((settings.n_words, totals.shape[1]), like.dtype)
    edges = np.cumsum([0, *(block.shape[0] for block in blocks)]).tolist()
    views = [word_topic[first:end] for first, end in zip(edges, edges[1:], strict=False)]
    for view, block in zip(views, blocks, strict=True):
        packing.unpack(block, out=view)
    visit = tasks.Visit(settings, chunks, states, word_topic, totals.sum(axis=0))
    visit.sample(0, priors, sweep)
    if settings.accumulator == "auto":
        for view, block in zip(views, blocks, strict=True):
            packing.add_to(view, block, subtract=True)
    else:
        word_topic.fill(0)
        tasks.add_counts(settings, chunks, states, 0, word_topic)
        word_topic *= -1
        tasks.add_counts(settings, chunks, visit.states, 0, word_topic)
    return visit.states, [packing.pack(view) for view in views]


def tasks_per_sweep(placed: Placed) -> int:
    return 2 * (len(placed.layout.blocks) + 1) * len(placed.workers)


def _sweep(placed: Placed, state: State) -> State:
    runner, sweep = placed.runner, state.sweep + 1
    shared = state.blocks, state.totals, state.priors, sweep
    results = [
        (runner.task(_sample_copy, placed.settings, chunks, state.shards[shard], *shared, on=w), w)
        for shard, w, chunks in placed.shards
    ]
    blocks, sums = [], []
    for block, home in enumerate(placed.block_workers):
        changes = [runner.task(tasks.part, result, 1, block, on=w) for result, w in results]
        blocks.append(runner.tree(packing.add, [state.blocks[block], *changes], on=home))
        sums.append(runner.task(tasks.block_total, blocks[-1], on=home))
    shards = [runner.task(tasks.part, result, 0, on=worker) for result, worker in results]
    return State(sweep, shards, blocks, runner.task(np.stack, sums), state.priors)


def advance(placed: Placed, state: State, end: int) -> State:
    """Plan the sweeps after the state's, up to `end`."""
    return placed.sweep_by_sweep(_sweep, state, end)
