"""What schedules of several shards have in common: they run on a ring, or as a task a block."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.runner import Ref
from dask_gpulda.cluster.schedules.protocol import Sampled, Schedule, Window
from dask_gpulda.cluster.transports.links import Links
from dask_gpulda.cluster.transports.ring import outcome
from dask_gpulda.cluster.visit import Block, Shard, Visit
from dask_gpulda.sampling.protocol import Priors, Settings, Tokens

if TYPE_CHECKING:
    from dask_gpulda.cluster.state import Placed, State

#: The scheduler holds all of a window's tasks.
_WINDOW_TASKS = 2000


class Seats(NamedTuple):
    """Who holds what in a ring."""

    #: The rank of each shard's worker, and of the worker on which each stored block rests.
    shards: list[int]
    blocks: list[int]
    #: Stored block `b` is the words from `edges[b]` to `edges[b + 1]`.
    edges: tuple[int, ...]


def held_by(rank: int, ranks: list[int]) -> list[int]:
    return [index for index, holder in enumerate(ranks) if holder == rank]


class SharedSchedule(Schedule):
    """Its two forms do the same arithmetic, so every transport gives the same model."""

    @property
    @abstractmethod
    def tasks_per_sweep(self) -> int:
        """Of `plan_sweep`."""

    @abstractmethod
    def plan_sweep(self, placed: Placed, state: State) -> Sampled:
        """Plan the sweep after the state's as tasks, for the "dask" transport."""

    def blocks_needed(self, seats: Seats, rank: int) -> list[int]:
        """The stored blocks with which `rank` starts a window."""
        return held_by(rank, seats.blocks)

    @abstractmethod
    def run_window(
        self,
        links: Links,
        seats: Seats,
        visits: dict[int, Visit],
        blocks: dict[int, Block],
        sweeps: list[tuple[int, Priors]],
    ) -> dict[int, Block]:
        """On one worker of a ring, sample its shards. Returns the blocks that rest there."""

    def longest_window(self, placed: Placed) -> int:
        if placed.ring:
            return super().longest_window(placed)
        return max(1, _WINDOW_TASKS // self.tasks_per_sweep)

    def sample(self, placed: Placed, state: State, window: Window) -> Sampled:
        if placed.ring is None:
            return self._in_tasks(placed, state, window)
        ring, task = placed.ring, placed.runner.task
        seats = Seats(
            shards=[ring.workers.index(worker) for worker in placed.workers],
            blocks=[ring.workers.index(worker) for worker in placed.block_workers],
            edges=placed.layout.stored_edges,
        )

        def arguments(rank: int) -> tuple:
            own = held_by(rank, seats.shards)
            tokens, shards = [placed.tokens[s] for s in own], [state.shards[s] for s in own]
            blocks = [state.blocks[block] for block in self.blocks_needed(seats, rank)]
            hold = ring.workers[rank] in placed.holding
            return self, placed.settings, seats, window, state.priors, tokens, shards, blocks, hold

        results = ring.window(_on_rank, [arguments(rank) for rank in range(len(ring.workers))])

        def parts(field: int, ranks: list[int]) -> list[Ref]:
            return [
                task(outcome, results[rank], field, index, on=ring.workers[rank])
                for index, rank in enumerate(ranks)
            ]

        return parts(0, seats.shards), parts(1, seats.blocks)

    def _in_tasks(self, placed: Placed, state: State, window: Window) -> Sampled:
        for sweep in window.sweeps:
            shards, blocks = self.plan_sweep(placed, state)
            one = replace(window, sweeps=range(sweep, sweep + 1))
            priors = one.plan_priors(placed.runner, state.priors)
            state = state._replace(sweep=sweep, shards=shards, blocks=blocks, priors=priors)
        # Sampling tasks end before their work does; these wait for it.
        ended = [placed.runner.task(tasks.part, state.shards[s], on=w) for s, w, _ in placed.shards]
        return ended, state.blocks


def _on_rank(
    links: Links,
    schedule: SharedSchedule,
    settings: Settings,
    seats: Seats,
    window: Window,
    priors: Priors,
    tokens: list[list[Tokens]],
    shards: list[Shard],
    blocks: list[Block],
    hold: bool,
) -> tuple[dict[int, Shard], dict[int, Block]]:
    own = zip(held_by(links.rank, seats.shards), tokens, shards, strict=True)
    visits = {index: Visit(settings, chunks, shard, hold) for index, chunks, shard in own}
    given = dict(zip(schedule.blocks_needed(seats, links.rank), blocks, strict=True))
    resting = schedule.run_window(links, seats, visits, given, list(window.each(priors)))
    return {index: visit.shard() for index, visit in visits.items()}, resting
