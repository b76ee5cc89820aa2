"""The diagonal schedule: tokens stay on their worker, and each word block exists once and travels.

A shard waits for nothing but its next block, within a sweep or between two. That block comes from
the next shard, which sampled it one epoch before, or two if there are two blocks for each shard.
"""

from __future__ import annotations

import itertools
from collections import deque
from typing import TYPE_CHECKING

from dask_gpulda.backend import twin
from dask_gpulda.cluster import costs, tasks
from dask_gpulda.cluster.schedules.protocol import Sampled
from dask_gpulda.cluster.schedules.shared import Seats, SharedSchedule
from dask_gpulda.cluster.transports.links import Links, Move, Wait
from dask_gpulda.cluster.visit import Block, Counts, Shard, Visit
from dask_gpulda.sampling import cuts
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.protocol import Priors, Settings, Tokens

if TYPE_CHECKING:
    from dask_gpulda.cluster.state import Placed, State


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
    with twin(settings.device).memory.beside_transfers():
        visit, counts = Visit(settings, chunks, shard), Counts.of(arrived)
        visit.sample(block, counts, [(sweep, priors)])
        sent = counts.packed()
        return visit.shard()._replace(sent=(sent,))


class Diagonal(SharedSchedule):
    @property
    def n_blocks(self) -> int:
        """With two for each shard, one travels while the other is sampled."""
        halved = self.work.worth_overlapping(2 * self.n_shards**2)
        return self.n_shards * (2 if halved else 1)

    @property
    def model_bytes(self) -> int:
        return super().model_bytes // self.n_shards

    @property
    def tasks_per_sweep(self) -> int:
        return 2 * self.n_blocks * self.n_shards

    def sweep_seconds(self, sampling: float, network: float) -> float:
        busy = self.work.busy_seconds(sampling, self.n_blocks)
        moving = self.work.moving_seconds(network) + self.n_blocks * costs.HOP_SECONDS
        return costs.together(busy, moving, overlapping=self.n_blocks > self.n_shards)

    def plan_sweep(self, placed: Placed, state: State) -> Sampled:
        task, settings, sweep = placed.runner.task, placed.settings, state.sweep + 1
        shards, blocks = list(state.shards), list(state.blocks)
        for epoch in range(len(blocks)):
            order = cuts.diagonal(epoch, len(shards), len(blocks))
            for (shard, worker, chunks), block in zip(placed.shards, order, strict=True):
                inputs = settings, chunks, shards[shard], blocks[block], block, state.priors, sweep
                shards[shard] = task(_sample_block, *inputs, on=worker, ahead=True)
                blocks[block] = task(tasks.sent, shards[shard], 0, on=worker)
        return shards, blocks

    def run_window(
        self,
        links: Links,
        seats: Seats,
        visits: dict[int, Visit],
        blocks: dict[int, Block],
        sweeps: list[tuple[int, Priors]],
    ) -> dict[int, Block]:
        held = {index: Counts.of(block) for index, block in blocks.items()}
        n_blocks, like = len(seats.blocks), next(iter(blocks.values()))
        if METHODS[self.work.method].unit == 1:  # fractions are rounded, so their sums wander
            links.announce(held, n_blocks)

        def pass_on(epoch: int) -> Wait:
            """Hand each block of this epoch to the shard before, if that is on another worker."""
            sent, received = [], []
            for shard, block in enumerate(cuts.diagonal(epoch, self.n_shards, n_blocks)):
                source, target = seats.shards[shard], seats.shards[shard - 1]
                if source == links.rank != target:
                    sent.append(Move(target, block, held.pop(block)))
                elif target == links.rank != source:
                    held[block] = Counts.empty(seats.edges[block + 1] - seats.edges[block], like)
                    received.append(Move(source, block, held[block]))
            return links.exchange(sent, received)

        # A block rests with the shard that sampled it last, so a window starts by passing it on.
        lag, n_epochs = n_blocks // self.n_shards, len(sweeps) * n_blocks
        under_way = deque(pass_on(epoch) for epoch in range(-lag, 0))
        for epoch, (sweep, _) in enumerate(itertools.product(sweeps, range(n_blocks))):
            under_way.popleft()()
            order = cuts.diagonal(epoch, self.n_shards, n_blocks)
            for shard, visit in visits.items():
                visit.sample(order[shard], held[order[shard]], [sweep])
            if epoch + lag < n_epochs:
                under_way.append(pass_on(epoch))
        return {index: counts.wrapped() for index, counts in held.items()}
