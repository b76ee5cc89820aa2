"""A chain's tokens on their workers, and its state between two sweeps."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.base.runner import Ref, Runner
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.schedule import Schedule
from dask_gpulda.cluster.transports.team import Team
from dask_gpulda.sampling.protocol import Settings


class State(NamedTuple):
    """A chain after `sweep` sweeps: refs to each `Shard` and each `Block`."""

    sweep: int
    shards: list[Ref]
    #: A saved state has none, since the counts follow from the shards.
    blocks: list[Ref]
    #: A ref or a value.
    priors: Ref
    #: For each block, a ref to its `SampleSum`; empty until the first sample.
    sums: Sequence[Ref] = ()


@dataclass(frozen=True)
class Placed:
    """A chain's tokens on their workers. It lasts until a worker leaves or joins."""

    runner: Runner
    settings: Settings
    schedule: Schedule
    #: For each shard, its worker and its chunks' tokens.
    workers: list[str]
    tokens: list[list[Ref]]
    #: Without one, blocks move between workers as the results of tasks.
    team: Team | None = None
    #: The workers with room on the device for the states of the chunks that they stream.
    holding: Collection[str] = ()

    @property
    def transport(self) -> str | None:
        """How counts pass between workers; None with one shard, or without a cluster."""
        if self.team is not None:
            return self.team.transport
        return "dask" if len(self.workers) > 1 and isinstance(self.runner, DaskRunner) else None

    @property
    def block_workers(self) -> list[str]:
        """Where each block rests between windows."""
        return [self.workers[self.schedule.home(block)] for block in range(self.schedule.n_blocks)]

    def on_shards(self, task: tasks.Task, shards: Sequence[Ref], *more: Ref) -> list[Ref]:
        """Plan `task(settings, chunks, shard, *more)` for each shard, beside its tokens."""
        return [
            self.runner.task(task, self.settings, chunks, shard, *more, on=worker)
            for worker, chunks, shard in zip(self.workers, self.tokens, shards, strict=True)
        ]

    def on_blocks(self, task: tasks.Task, *by_block: Sequence[Ref]) -> list[Ref]:
        """Plan `task` of each block's item in each list, where the block rests."""
        return [
            self.runner.task(task, *arguments, on=worker)
            for worker, *arguments in zip(self.block_workers, *by_block, strict=True)
        ]
