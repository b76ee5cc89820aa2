"""Plans a window of sweeps: the schedule samples, and in between priors are learned and samples are
added to the average.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base.devices import device_of
from dask_gpulda.cluster import tasks, wire
from dask_gpulda.cluster.runner import Ref, Runner
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.visit import Block, Shard
from dask_gpulda.sampling import averaging
from dask_gpulda.sampling.averaging import Averaging, Sum
from dask_gpulda.sampling.priors import eased
from dask_gpulda.sampling.protocol import Priors, Tokens


class Position(NamedTuple):
    """A chain between two sweeps."""

    state: State
    #: For each block, a ref to its `Sum`; empty until the first sample.
    sums: list[Ref]


def _add_sample(total: Sum, block: Block, weight: int) -> Sum:
    counts = wire.view(block.counts)
    return averaging.added(total, counts, weight, twin(device_of(counts)).statistics)


def _with_sample(placed: Placed, position: Position, weight: int) -> Position:
    state = position.state
    sums = position.sums or [Sum()] * len(state.blocks)
    planned = [
        placed.runner.task(_add_sample, total, block, weight, on=worker)
        for total, block, worker in zip(sums, state.blocks, placed.block_workers, strict=True)
    ]
    return Position(state, planned)


def _plan(placed: Placed, samples: Averaging | None, position: Position, end: int) -> Position:
    while (sweep := position.state.sweep) < end:
        update = placed.learning.next_update(sweep)
        last_sample, sample = samples.around(sweep) if samples else (0, None)
        state = placed.advance(position.state, min(filter(None, [end, update, sample])))
        if state.sweep == update:
            learned = placed.learned_priors(state)
            state = state._replace(priors=placed.runner.task(eased, state.priors, learned))
        position = position._replace(state=state)
        if state.sweep == sample:
            position = _with_sample(placed, position, state.sweep - last_sample)
    return position


def _sample_sweeps(
    placed: Placed,
    samples: Averaging | None,
    sweeps: tuple[int, int],
    chunks: list[Tokens],
    shard: Shard,
    block: Block,
    priors: Priors,
    sums: list[Sum],
) -> tuple[Shard, Block, Priors, list[Sum]]:
    """A whole window of the only shard, planned and run on its worker."""
    first, end = sweeps
    position = Position(State(first, [shard], [block], priors), sums)
    state, sums = _plan(replace(placed, tokens=[chunks]), samples, position, end)
    return state.shards[0], state.blocks[0], state.priors, sums


def advance(placed: Placed, samples: Averaging | None, position: Position, end: int) -> Position:
    """Plan the sweeps after the position's, up to `end`."""
    if len(placed.workers) > 1:
        return _plan(placed, samples, position, end)
    # One shard has nothing to exchange, so one task spares it the trips through the scheduler.
    task, (worker,), (state, sums) = placed.runner.task, placed.workers, position
    layout = replace(placed.layout, slots=np.empty(0))  # large, and of no use to the task
    there = replace(placed, runner=Runner(), layout=layout, tokens=[])
    held = placed.tokens[0], state.shards[0], state.blocks[0], state.priors, sums
    result = task(_sample_sweeps, there, samples, (state.sweep, end), *held, on=worker)
    shard, block, priors = (task(tasks.part, result, i, on=worker) for i in range(3))
    if samples and (sums or samples.around(state.sweep)[1] <= end):
        sums = [task(tasks.part, result, 3, 0, on=worker)]
    return Position(State(end, [shard], [block], priors), sums)


def _mean(total: Sum, block: Block, last_weight: int) -> sparse.csr_matrix:
    if last_weight:
        total = _add_sample(total, block, last_weight)
    n_words, n_topics = block.counts.shape
    return averaging.mean(total, (n_words, n_topics))


def means(placed: Placed, samples: Averaging | None, position: Position) -> list[Ref]:
    """Plan each block's mean counts, with the position's own as the last sample."""
    state, sums = position
    if not (samples and sums):
        return []
    last_weight = state.sweep - samples.around(state.sweep)[0]
    return [
        placed.runner.task(_mean, total, block, last_weight, on=worker)
        for total, block, worker in zip(sums, state.blocks, placed.block_workers, strict=True)
    ]
