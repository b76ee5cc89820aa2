"""PLDA (Newman et al. 2007, Wang et al. 2009): every shard samples against its own copy of the
counts, and the changes are summed once a sweep.

A shard's changes are the sparse product W'(Z - Z0) of its new and old assignments. Sampling has
already added just that to the shard's copy, so `accumulator="auto"` subtracts the original instead,
with no pass over the tokens. Large shards sample the words in two halves, so that one half is
summed while the other is sampled.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from dask_gpulda.backend import twin
from dask_gpulda.cluster import costs, tasks
from dask_gpulda.cluster.schedules.protocol import Sampled
from dask_gpulda.cluster.schedules.shared import Seats, SharedSchedule, held_by
from dask_gpulda.cluster.transports.links import Links, Wait
from dask_gpulda.cluster.visit import Block, Counts, Shard, Visit
from dask_gpulda.sampling.protocol import Priors, Settings, Tokens

if TYPE_CHECKING:
    from dask_gpulda.cluster.state import Placed, State

#: As tasks, the sum is shared among at most this many workers; they grow with shards times this.
_MOST_PARTS = 8
#: A larger shard is likely to be streamed, and would pass through the GPU once for each half.
_MOST_TOKENS_TO_HALVE = 1 << 32


def _changes(visit: Visit, half: int, counts: Counts, sweep: tuple[int, Priors]) -> Counts:
    """What one shard's sweep of a half changes in `counts`, which are left as they are."""
    settings, copy = visit.settings, Counts(counts.word_topic.copy(), counts.total.copy())
    if settings.accumulator == "auto":
        visit.sample(half, copy, [sweep])
        copy.add(counts, subtract=True)
        return copy
    first, product = settings.block_edges[half], np.zeros_like(counts.word_topic)
    tasks.add_counts(settings, visit.chunks, visit.states, first, product)
    product *= -1
    visit.sample(half, copy, [sweep])
    tasks.add_counts(settings, visit.chunks, visit.states, first, product)
    return Counts(product, copy.total - counts.total)


def _split(counts: Counts, sizes: list[int]) -> list[Block]:
    """`counts` as blocks with so many rows. The first carries all of the total."""
    edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
    first, *rest = (counts.rows(*rows).packed() for rows in edges)
    return [first, *(block._replace(total=np.zeros_like(block.total)) for block in rest)]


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
    with twin(settings.device).memory.beside_transfers():
        visit = Visit(settings, chunks, shard)
        changes = _changes(visit, half, Counts.of(*blocks), (sweep, priors))
        sent = _split(changes, [block.counts.shape[0] for block in blocks])
        return visit.shard()._replace(sent=tuple(sent))


class AllReduce(SharedSchedule):
    @property
    def n_blocks(self) -> int:
        small = self.work.n_tokens // self.n_shards <= _MOST_TOKENS_TO_HALVE
        return 2 if small and self.work.worth_overlapping(2 * self.n_shards) else 1

    @property
    def n_parts(self) -> int:
        return max(1, min(self.n_shards, _MOST_PARTS) // self.n_blocks)

    @property
    def tasks_per_sweep(self) -> int:
        return self.n_blocks * ((self.n_parts + 1) * self.n_shards + self.n_parts)

    def sweep_seconds(self, sampling: float, network: float) -> float:
        # Each part of the changes goes to one worker, and its sum comes back.
        n_hops = self.n_blocks * (self.n_shards - 1)
        moving = 2 * (self.work.moving_seconds(network) + n_hops * costs.HOP_SECONDS)
        busy = self.work.busy_seconds(sampling, self.n_blocks)
        return costs.together(busy, moving, overlapping=self.n_blocks > 1)

    def plan_sweep(self, placed: Placed, state: State) -> Sampled:
        """Each stored block's changes are summed in a tree that ends where the block rests."""
        runner, settings, sweep = placed.runner, placed.settings, state.sweep + 1
        shards, blocks, homes = list(state.shards), list(state.blocks), placed.block_workers
        n_parts = len(blocks) // settings.n_blocks
        for half, first in enumerate(range(0, len(blocks), n_parts)):
            shared = blocks[first : first + n_parts], half, state.priors, sweep
            for shard, worker, chunks in placed.shards:
                inputs = settings, chunks, shards[shard], *shared
                shards[shard] = runner.task(_sample_copy, *inputs, on=worker, ahead=True)
            for part, block in enumerate(range(first, first + n_parts)):
                sent = [runner.task(tasks.sent, shards[s], part, on=w) for s, w, _ in placed.shards]
                blocks[block] = runner.tree(tasks.add, [blocks[block], *sent], on=homes[block])
        return shards, blocks

    def blocks_needed(self, seats: Seats, rank: int) -> list[int]:
        return list(range(len(seats.blocks)))

    def run_window(
        self,
        links: Links,
        seats: Seats,
        visits: dict[int, Visit],
        blocks: dict[int, Block],
        sweeps: list[tuple[int, Priors]],
    ) -> dict[int, Block]:
        n_halves = next(iter(visits.values())).settings.n_blocks
        groups = np.arange(len(blocks)).reshape(n_halves, -1).tolist()
        halves = [Counts.of(*(blocks[index] for index in group)) for group in groups]
        under_way: dict[int, tuple[Wait, Counts]] = {}

        def catch_up(half: int) -> None:
            if half in under_way:
                wait, changes = under_way.pop(half)
                wait()
                halves[half].add(changes)

        for sweep, (half, counts) in itertools.product(sweeps, enumerate(halves)):
            catch_up(half)
            found = (_changes(visit, half, counts, sweep) for visit in visits.values())
            changes = next(found)
            for more in found:
                changes.add(more)
            under_way[half] = links.add_up(changes), changes
        resting: dict[int, Block] = {}
        for half, group in enumerate(groups):
            catch_up(half)
            sizes = [blocks[index].counts.shape[0] for index in group]
            resting.update(zip(group, _split(halves[half], sizes), strict=True))
        return {index: resting[index] for index in held_by(links.rank, seats.blocks)}
