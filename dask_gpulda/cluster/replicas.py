"""Saved states in the workers' host memory, for a fit that has no `checkpoint_dir`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.runner import Ref
from dask_gpulda.cluster.state import Placed
from dask_gpulda.cluster.window import Position
from dask_gpulda.sampling import averaging
from dask_gpulda.sampling.protocol import Priors

History = list[dict[str, Any]]


class Saved(NamedTuple):
    """All of a fit that cannot be recomputed. `shards` are refs to each `Shard`, on the host."""

    sweep: int
    shards: list[Ref]
    priors: Priors
    history: History
    #: Refs to each block's `Sum` of samples, if there are any yet.
    sums: list[Ref]


class Store(Protocol):
    """Where a fit keeps the state that it goes back to."""

    #: Whether saved states outlive the workers and the client.
    durable: bool

    def save(self, placed: Placed, position: Position, history: History) -> None: ...

    def load(self, placed: Placed) -> Saved | None: ...


def partner(worker: str, workers: list[str]) -> str | None:
    """The worker that keeps a copy for `worker`: on another host where there is one."""
    from distributed.comm import get_address_host  # a fit in one process does without it

    others = [other for other in workers if other != worker]
    host = get_address_host(worker)
    others = [other for other in others if get_address_host(other) != host] or others
    # Neighbours on one host choose different partners.
    return others[sorted({*workers, worker}).index(worker) % len(others)] if others else None


class Replicas:
    """Keeps each part of the last saved position on its own worker and on one other."""

    durable = False

    def __init__(self) -> None:
        self._last: Saved | None = None

    def save(self, placed: Placed, position: Position, history: History) -> None:
        runner, workers, (state, sums) = placed.runner, placed.runner.workers(), position
        values: list[tuple[Callable[..., Any], Ref, str]] = [
            (tasks.host_copy, state.shards[shard], w) for shard, w, _ in placed.shards
        ]
        values += [(averaging.on_host, sums[i], placed.block_workers[i]) for i in range(len(sums))]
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
        self._last = Saved(state.sweep, kept[:n_shards], state.priors, [*history], kept[n_shards:])

    def load(self, placed: Placed) -> Saved | None:
        if self._last is None:
            return None

        def survivors(copies: list[list[Ref]]) -> list[Ref]:
            return [next(filter(placed.runner.holds, refs), None) for refs in copies]

        shards, sums = survivors(self._last.shards), survivors(self._last.sums)
        if all(ref is not None for ref in shards + sums):
            return self._last._replace(shards=shards, sums=sums)
        warnings.warn(
            f"every copy of the state saved at sweep {self._last.sweep} was lost with the workers, "
            "so the fit starts over; set checkpoint_dir to avoid this",
            stacklevel=2,
        )
        self._last = None
        return None
