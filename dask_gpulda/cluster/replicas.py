"""Saved states in the workers' host memory, for a fit that has no `checkpoint_dir`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from dask_gpulda.base.runner import Ref
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.sampling import averaging

History = list[dict[str, Any]]
#: Whether a chain may go on from a sweep that another call has saved with this history.
Suits = Callable[[int, History], bool]


class Saved(NamedTuple):
    """All of a fit that cannot be recomputed. Its state is on the host, and has no blocks."""

    state: State
    history: History


class Store(Protocol):
    """Where a fit keeps the state that it goes back to."""

    #: Whether saved states outlive the workers and the client.
    durable: bool

    def save(self, placed: Placed, state: State, history: History) -> None: ...

    def load(self, placed: Placed, suits: Suits) -> Saved | None: ...


def partner(worker: str, workers: list[str]) -> str | None:
    """The worker that keeps a copy for `worker`: on another host where there is one."""
    from distributed.comm import get_address_host  # a fit in one process does without it

    others = [other for other in workers if other != worker]
    host = get_address_host(worker)
    others = [other for other in others if get_address_host(other) != host] or others
    # Neighbours on one host choose different partners.
    return others[sorted({*workers, worker}).index(worker) % len(others)] if others else None


class Replicas:
    """Keeps each part of the last saved state on its own worker and on one other."""

    durable = False

    def __init__(self) -> None:
        self._last: Saved | None = None

    def save(self, placed: Placed, state: State, history: History) -> None:
        runner, workers = placed.runner, placed.runner.workers()
        values: list[tuple[tasks.Task, Ref, str]] = []
        for shard, worker in zip(state.shards, placed.workers, strict=True):
            values.append((tasks.host_copy, shard, worker))
        for samples, worker in zip(state.sums, placed.block_workers, strict=False):
            values.append((averaging.on_host, samples, worker))
        copies: list[tuple[int, str, Ref]] = []
        for index, (to_host, value, worker) in enumerate(values):
            own = runner.task(to_host, value, on=worker)
            copies.append((index, worker, own))
            if other := partner(worker, workers):
                # Through a key of its own, or Dask would see two replicas of one key and drop one.
                sent = runner.task(tasks.part, own, on=worker)
                copies.append((index, other, runner.task(tasks.part, sent, on=other)))
        indices, holders, planned = zip(*copies, strict=True)
        kept: list[list[Ref]] = [[] for _ in values]
        for index, ref in zip(indices, runner.detach(runner.run(planned)[0], holders), strict=True):
            kept[index].append(ref)
        n_shards = len(state.shards)
        self._last = Saved(
            State(state.sweep, kept[:n_shards], [], state.priors, kept[n_shards:]), [*history]
        )

    def load(self, placed: Placed, suits: Suits) -> Saved | None:
        if self._last is None:
            return None

        def survivors(copies: Sequence[list[Ref]]) -> list[Ref]:
            return [next(filter(placed.runner.holds, refs), None) for refs in copies]

        state = self._last.state
        shards, sums = survivors(state.shards), survivors(state.sums)
        if all(ref is not None for ref in shards + sums):
            return self._last._replace(state=state._replace(shards=shards, sums=sums))
        warnings.warn(
            f"every copy of the state saved at sweep {state.sweep} was lost with the workers, "
            "so the fit starts over; set checkpoint_dir to avoid this",
            stacklevel=2,
        )
        self._last = None
        return None
