"""One shard has nothing to exchange, so one task runs a whole window."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.schedules.protocol import Sampled, Schedule, Window
from dask_gpulda.cluster.visit import Block, Counts, Shard, Visit
from dask_gpulda.sampling.protocol import Priors, Settings, Tokens

if TYPE_CHECKING:
    from dask_gpulda.cluster.state import Placed, State


def _sample_sweeps(
    settings: Settings,
    window: Window,
    priors: Priors,
    chunks: list[Tokens],
    shard: Shard,
    block: Block,
) -> tuple[Shard, Block]:
    visit, counts = Visit(settings, chunks, shard), Counts.of(block)
    visit.sample(0, counts, window.each(priors))
    return visit.shard(), counts.wrapped()


class Single(Schedule):
    @property
    def n_blocks(self) -> int:
        return 1

    def sweep_seconds(self, sampling: float, network: float) -> float:
        return sampling

    def sample(self, placed: Placed, state: State, window: Window) -> Sampled:
        task, ((_, worker, chunks),) = placed.runner.task, placed.shards
        inputs = placed.settings, window, state.priors, chunks, state.shards[0], state.blocks[0]
        result = task(_sample_sweeps, *inputs, on=worker)
        return [task(tasks.part, result, 0, on=worker)], [task(tasks.part, result, 1, on=worker)]
