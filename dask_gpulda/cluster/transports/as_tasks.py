"""Runs a schedule as Dask tasks, whose results are the blocks that travel."""

from __future__ import annotations

from dask_gpulda.backend import twin
from dask_gpulda.base.runner import Ref
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.schedule import Schedule
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.visit import Block, Counts, Shard, Visit
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.protocol import Settings, Tokens

#: The scheduler holds all of a window's tasks.
_WINDOW_TASKS = 2000


def longest_window(schedule: Schedule) -> int:
    """The most sweeps to plan at once."""
    return max(1, _WINDOW_TASKS // (2 * schedule.n_blocks * schedule.n_shards))


def _sample_block(
    settings: Settings,
    chunks: list[Tokens],
    shard: Shard,
    arrived: Block,
    before: Block | None,
    block: int,
    priors: Priors,
    sweep: int,
) -> Shard:
    """One shard's epoch. What it sends is the block, or its changes since it was `before`."""
    with twin(settings.device).memory.beside_transfers():
        visit, counts = Visit(settings, chunks, shard), Counts.of(arrived)
        if before is None:
            visit.sample(block, counts, sweep, priors)
        else:
            visit.sample_changes(block, counts, Counts.of(before), sweep, priors)
        sent = counts.packed()
        return visit.shard()._replace(sent=sent)


def sample(placed: Placed, state: State, sweeps: range, priors: Ref) -> tuple[list[Ref], list[Ref]]:
    """Plan the shards and the blocks after `sweeps`, of which `priors` has each one's."""
    runner, schedule, homes = placed.runner, placed.schedule, placed.block_workers
    shards, blocks, steps = list(state.shards), list(state.blocks), schedule.steps()
    for index, sweep in enumerate(sweeps):
        current = runner.task(tasks.part, priors, index)
        # A shard that is not listed with a block takes it as the last sweep left it.
        copies: dict[tuple[int, int], Ref] = {}
        for step in steps:
            for shard, block in step.samples:
                worker = placed.workers[shard]
                shards[shard] = runner.task(
                    _sample_block,
                    placed.settings,
                    placed.tokens[shard],
                    shards[shard],
                    copies.pop((shard, block), blocks[block]),
                    blocks[block] if step.sums else None,
                    block,
                    current,
                    sweep,
                    on=worker,
                    ahead=True,
                )
                copies[shard, block] = runner.task(tasks.sent, shards[shard], on=worker)
            for block, group in step.sums:
                changes = [copies[shard, block] for shard in group]
                total = runner.tree(tasks.add, [blocks[block], *changes], on=homes[block])
                copies.update({(shard, block): total for shard in group})
            for block, source, target in step.sends:
                copies[target, block] = copies.pop((source, block))
        for (_, block), copy in copies.items():
            blocks[block] = copy
    # Sampling tasks end before their work does; these wait for it.
    pairs = zip(shards, placed.workers, strict=True)
    return [runner.task(tasks.part, shard, on=worker) for shard, worker in pairs], blocks
