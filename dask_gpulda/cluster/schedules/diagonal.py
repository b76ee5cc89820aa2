"""The diagonal schedule: tokens stay on their worker, and each word block exists once and travels.

A shard waits for nothing but its next block, within a sweep or between two.
"""

from __future__ import annotations

from dask_gpulda.backend import twin
from dask_gpulda.cluster import tasks, wire
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.visit import Block, Shard, Visit
from dask_gpulda.sampling import cuts
from dask_gpulda.sampling.protocol import Priors, Settings, Tokens


def _sample_block(
    settings: Settings,
    chunks: list[Tokens],
    shard: Shard,
    arrived: Block,
    block: int,
    priors: Priors,
    sweep: int,
) -> Shard:
    """One shard's epoch. What it sends is the block."""
    with twin(settings.device, "memory").beside_transfers():
        visit = Visit(settings, chunks, shard, block, wire.unpack(arrived.counts), arrived.total)
        visit.sample(priors, sweep)
        counts = wire.pack(visit.word_topic)
        after = visit.shard()
    return after._replace(sent=(Block(counts, after.totals[block]),))


def tasks_per_sweep(placed: Placed) -> int:
    return 2 * placed.settings.n_blocks * len(placed.workers)


def _sweep(placed: Placed, state: State) -> State:
    task, settings, sweep = placed.runner.task, placed.settings, state.sweep + 1
    shards, blocks = list(state.shards), list(state.blocks)
    for epoch in range(len(blocks)):
        order = cuts.diagonal(epoch, len(shards), len(blocks))
        for (shard, worker, chunks), block in zip(placed.shards, order, strict=True):
            inputs = settings, chunks, shards[shard], blocks[block], block, state.priors, sweep
            shards[shard] = task(_sample_block, *inputs, on=worker, ahead=True)
            blocks[block] = task(tasks.sent, shards[shard], 0, on=worker)
    return State(sweep, shards, blocks, state.priors)


def advance(placed: Placed, state: State, end: int) -> State:
    """Plan the sweeps after the state's, up to `end`."""
    return placed.sweep_by_sweep(_sweep, state, end)
