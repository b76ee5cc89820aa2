"""The diagonal schedule: tokens stay on their worker, and each word block exists once and travels.

Topic totals are merged once a sweep. In between, a shard keeps the column sums of every block as
it last saw them, and corrects a block's sums when the block arrives. That takes no task of its own
and holds no shard up.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda import packing, schedule
from dask_gpulda.backend import twin
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.hardware import Array
from dask_gpulda.packing import Packed
from dask_gpulda.sampler import Priors, Settings, Tokens


@packing.sent_by_field
class Travelling(NamedTuple):
    """A block on its way, with its column sums."""

    counts: Packed
    total: np.ndarray


class Epoch(NamedTuple):
    """What a shard holds after an epoch."""

    states: list[Array]
    totals: np.ndarray
    sampled: Travelling


def _sample_block(
    settings: Settings,
    chunks: list[Tokens],
    before: Epoch | list[Array],
    totals: np.ndarray | None,
    arrived: Travelling | Packed,
    block: int,
    priors: Priors,
    sweep: int,
) -> Epoch:
    """One shard's epoch. In a sweep's first, `before` is just its states and `totals` is given."""
    states, seen = (before, totals) if totals is not None else before[:2]
    seen = np.array(seen)
    if isinstance(arrived, Travelling):
        arrived, seen[block] = arrived
    start = seen.sum(axis=0)
    with twin(settings.device, "memory").beside_transfers():
        visit = tasks.Visit(settings, chunks, list(states), packing.unpack(arrived), start)
        visit.sample(block, priors, sweep)
        seen[block] += visit.topic_total() - start
        sampled = Travelling(packing.pack(visit.word_topic), seen[block].copy())
    return Epoch(visit.states, seen, sampled)


def _send(epoch: Epoch) -> Travelling:
    return epoch.sampled


def _fetch(block: Travelling) -> None:
    """Brings a block to its next worker while that is still sampling.

    Dask fetches a task's inputs only once all of them exist, and this task has no other.
    """


def _last_totals(epoch: Epoch, blocks: np.ndarray) -> dict[int, np.ndarray]:
    return {block: epoch.totals[block] for block in blocks}


def _merge_totals(by_shard: list[dict[int, np.ndarray]], fetches: list[None]) -> np.ndarray:
    """`fetches` is taken only so that those tasks are not dropped as unneeded."""
    totals = {block: total for found in by_shard for block, total in found.items()}
    return np.stack([totals[block] for block in range(len(totals))])


def tasks_per_sweep(placed: Placed) -> int:
    return 3 * (placed.settings.n_blocks + 1) * len(placed.workers)


def _sweep(placed: Placed, state: State) -> State:
    task, settings = placed.runner.task, placed.settings
    n_shards, n_blocks, sweep = len(placed.workers), settings.n_blocks, state.sweep + 1
    held, blocks, fetches = list(state.shards), list(state.blocks), []
    last_shard = np.empty(n_blocks, int)
    for epoch in range(n_blocks):
        order = schedule.diagonal(epoch, n_shards, n_blocks)
        for (shard, worker, chunks), block in zip(placed.shards, order, strict=True):
            if n_blocks > n_shards and epoch >= n_blocks // n_shards:
                fetches.append(task(_fetch, blocks[block], on=worker, urgent=True))
            totals = None if epoch else state.totals
            held[shard] = task(
                _sample_block,
                *(settings, chunks, held[shard], totals, blocks[block], block, state.priors, sweep),
                on=worker,
            )
            blocks[block] = task(_send, held[shard], on=worker, urgent=True)
            last_shard[block] = shard

    sums = [
        task(_last_totals, held[s], np.flatnonzero(last_shard == s), on=worker, urgent=True)
        for s, worker, _ in placed.shards
    ]
    return State(
        sweep,
        [task(tasks.part, held[shard], 0, on=worker) for shard, worker, _ in placed.shards],
        [task(tasks.part, b, 0, on=w) for b, w in zip(blocks, placed.block_workers, strict=True)],
        task(_merge_totals, sums, fetches, urgent=True),
        state.priors,
    )


def advance(placed: Placed, state: State, end: int) -> State:
    """Plan the sweeps after the state's, up to `end`."""
    return placed.sweep_by_sweep(_sweep, state, end)
