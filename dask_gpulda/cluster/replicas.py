"""Saved states in the workers' host memory, for a fit that has no `checkpoint_dir`."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple, Protocol

from distributed.comm import get_address_host

from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.runner import Ref
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.sampling.protocol import Priors

History = list[dict[str, Any]]


class Saved(NamedTuple):
    """All of a fit that cannot be recomputed. `shards` are refs to each `Shard`, on the host."""

    sweep: int
    shards: list[Ref]
    priors: Priors
    history: History


class Store(Protocol):
    """Where a fit keeps the state that it goes back to."""

    #: Whether saved states outlive the workers and the client.
    durable: bool

    def save(self, placed: Placed, state: State, history: History) -> None: ...

    def load(self, placed: Placed) -> Saved | None: ...


def partner(worker: str, workers: list[str]) -> str | None:
    """The worker that keeps a copy for `worker`: on another host where there is one."""
    others = [other for other in workers if other != worker]
    host = get_address_host(worker)
    others = [other for other in others if get_address_host(other) != host] or others
    # Neighbours on one host choose different partners.
    return others[sorted({*workers, worker}).index(worker) % len(others)] if others else None


class Replicas:
    """Keeps each shard's last saved state on its own worker and on one other."""

    durable = False

    def __init__(self) -> None:
        self._last: Saved | None = None

    def save(self, placed: Placed, state: State, history: History) -> None:
        runner, workers = placed.runner, placed.runner.workers()
        copies: list[tuple[int, str, Ref]] = []
        for shard, worker, _ in placed.shards:
            own = runner.task(tasks.host_copy, state.shards[shard], on=worker)
            copies.append((shard, worker, own))
            if other := partner(worker, workers):
                # Through a key of its own, or Dask would see two replicas of one key and drop one.
                sent = runner.task(tasks.part, own, on=worker)
                copies.append((shard, other, runner.task(tasks.part, sent, on=other)))
        shards, holders, planned = zip(*copies, strict=True)
        by_shard: list[list[Ref]] = [[] for _ in placed.workers]
        for shard, ref in zip(shards, runner.detach(runner.run(planned)[0], holders), strict=True):
            by_shard[shard].append(ref)
        self._last = Saved(state.sweep, by_shard, state.priors, list(history))

    def load(self, placed: Placed) -> Saved | None:
        if self._last is None:
            return None
        found = [next(filter(placed.runner.holds, refs), None) for refs in self._last.shards]
        if all(ref is not None for ref in found):
            return self._last._replace(shards=found)
        warnings.warn(
            f"every copy of the state saved at sweep {self._last.sweep} was lost with the workers, "
            "so the fit starts over; set checkpoint_dir to avoid this",
            stacklevel=2,
        )
        self._last = None
        return None
