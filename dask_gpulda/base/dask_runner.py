"""Runs pure tasks on a Dask cluster. A lasting ref is a future."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import distributed
from dask.task_spec import TaskRef
from dask.utils import funcname
from distributed import Client, Future

from dask_gpulda.base.ahead import after, start
from dask_gpulda.base.client import WorkerLost, ask_workers, losses_named, wait_for_workers, watch
from dask_gpulda.base.graph_runner import GraphRunner
from dask_gpulda.base.runner import Ref, T


async def _adopt(key: str) -> Any:
    """A result that this worker holds. A coroutine: only the event loop may touch its data."""
    try:
        return distributed.get_worker().data[key]
    except KeyError:
        raise WorkerLost(key) from None


class DaskRunner(GraphRunner):
    """Collects tasks and sends them to the scheduler as one graph.

    The scheduler computes again whatever unpinned tasks had left on a worker that dies.
    Pins are strict. A loose pin would let Dask replay a dead worker's part from the first sweep,
    but a strict one waits for ever, so every wait here watches the workers that it depends on.
    """

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client
        self._pins: dict[str, list[str]] = {}
        self._handles: set[Any] = set()
        self._inputs: list[Future] = []
        self._running: list[Future] = []
        self._leases: list[Future] = []
        self._watched: set[str] = set()

    def workers(self) -> list[str]:
        return wait_for_workers(self._client)

    def ask(self, question: Callable[[], T]) -> dict[str, T]:
        return ask_workers(self._client, question)

    def task(
        self, function: Callable[..., Any], *args: Any, on: str | None = None, ahead: bool = False
    ) -> Ref:
        name = funcname(function)
        if ahead:
            function, args = start, (function, *args)
        elif any(isinstance(arg, TaskRef) and arg.key in self._handles for arg in args):
            function, args = after, (function, *args)
        ref = self._plan(name, function, args)
        if ahead:
            self._handles.add(ref.key)
        self._pin(ref, on)
        return ref

    def _as_argument(self, value: Any) -> Any:
        if isinstance(value, Future):
            self._inputs.append(value)  # the scheduler would drop a future that no one holds
            return TaskRef(value.key)
        return super()._as_argument(value)

    def _pin(self, ref: Ref, worker: str | None) -> None:
        self._pins[ref.key] = [worker] if worker else []
        self._watched.update(self._pins[ref.key])

    def put(self, value: Any, on: str | None = None) -> Ref:
        self._watched.update([on] if on else [])

        async def scatter() -> Any:
            workers = [on] if on else None
            return await self._client.scatter([value], workers, hash=False, asynchronous=True)

        try:
            return watch(self._client, scatter, pinned=self._watched)[0]
        except OSError as error:
            raise WorkerLost(str(error)) from error

    def compute(self, delayed: Sequence[Any]) -> list[Ref]:
        with losses_named(self._client):
            return self._client.compute(list(delayed))

    def run(self, keep: Sequence[Ref] = (), fetch: Sequence[Ref] = ()) -> tuple[list[Ref], list]:
        wanted = [ref for ref in fetch if isinstance(ref, TaskRef)]  # the rest are values already
        futures = self._running = self.start([*keep, *wanted])
        kept, fetched = futures[: len(keep)], futures[len(keep) :]

        async def finish() -> list:
            # The first error ends the wait: the other tasks may be waiting for the one that failed.
            await asyncio.gather(*map(self._finished, futures))
            return await self._client.gather(fetched, asynchronous=True)

        values = iter(watch(self._client, finish, futures, self._watched))
        self._running = []
        return kept, [next(values) if isinstance(ref, TaskRef) else ref for ref in fetch]

    def detach(self, refs: Sequence[Ref], workers: Sequence[str]) -> list[Ref]:
        # The scheduler remembers every ancestor of a result. These tasks have none.
        pairs = zip(refs, workers, strict=True)
        return self.run([self.task(_adopt, ref.key, on=worker) for ref, worker in pairs])[0]

    def sizes(self, refs: Sequence[Ref]) -> list[int]:
        self.run(refs)
        keys = [ref.key for ref in refs]
        found = watch(self._client, lambda: self._client.scheduler.nbytes(keys=keys, summary=False))
        return [found[key] for key in keys]

    def lease(self, refs: Sequence[Ref]) -> tuple[list[Ref], list]:
        """Run and fetch tasks, and hold their results only until the next lease or `reset`."""
        self._end_leases()
        self._leases = self.start(refs)
        return self._leases, self.run(fetch=self._leases)[1]

    def _end_leases(self) -> None:
        for future in self._leases:
            future.release()
        self._leases = []

    def holds(self, ref: Ref) -> bool:
        if ref.status != "finished":
            return False
        return bool(watch(self._client, lambda: self._client.who_has([ref])).get(ref.key))

    def reset(self) -> None:
        self._end_leases()
        for future in self._running:
            if self._name in str(future.key) and future.status != "finished":
                future.release()
        self.start([])
        self._running, self._watched = [], set()

    def start(self, keep: Sequence[Ref]) -> list[Ref]:
        keys = [ref.key for ref in keep if not isinstance(ref, Future)]
        graph = self._take_graph({"workers": self._pins.get})
        self._pins, self._handles = {}, set()
        with losses_named(self._client):
            futures = iter(self._client.get(graph, keys, sync=False) if keys else ())
        # The scheduler hears of the graph before it hears that these are released.
        self._inputs = []
        return [ref if isinstance(ref, Future) else next(futures) for ref in keep]

    async def _finished(self, future: Future) -> None:
        """Wait for a result without fetching it, and raise its error."""
        await future.exception(asynchronous=True)  # `distributed.wait` asks the default client
        if future.status in ("error", "cancelled"):
            await self._client.gather([future], asynchronous=True)
