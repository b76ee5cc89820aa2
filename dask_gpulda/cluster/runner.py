"""Runs pure tasks, in this process or on a Dask cluster, behind one interface.

A *ref* stands for a task's result. In this process it is the result itself.
"""

from __future__ import annotations

import asyncio
import itertools
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import dask
import distributed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.sizeof import sizeof
from dask.task_spec import List, Task, TaskRef
from distributed import Client, Future

from dask_gpulda.base import graphs
from dask_gpulda.base.client import WorkerLost, ask_workers, losses_named, wait_for_workers, watch
from dask_gpulda.cluster.ahead import after, start

__all__ = ["DaskRunner", "Ref", "Runner", "WorkerLost", "make_runner"]

Ref = Any
T = TypeVar("T")


class Runner:
    """Runs each task at once, in this process."""

    def workers(self) -> list[str]:
        """The addresses of the workers that take tasks, once there is one."""
        return ["this process"]

    def ask(self, question: Callable[[], T]) -> dict[str, T]:
        """Each worker's answer, by address."""
        return {worker: question() for worker in self.workers()}

    def task(
        self, function: Callable[..., Any], *args: Any, on: str | None = None, ahead: bool = False
    ) -> Ref:
        """Plan `function(*args)`, pinned to the worker `on`. Arguments may be refs or lists.

        With `ahead`, tasks that take the result are sent out while this one is still at work (see
        `ahead.py`). They must be pinned to the same worker, and not take it in a list.
        """
        return function(*args)

    def put(self, value: Any, on: str | None = None) -> Ref:
        """Send a value to a worker without making it part of the graph."""
        return value

    def compute(self, delayed: Sequence[Any]) -> list[Ref]:
        """Refs to the parts of a Dask collection."""
        return list(dask.compute(*delayed))

    def run(self, keep: Sequence[Ref] = (), fetch: Sequence[Ref] = ()) -> tuple[list[Ref], list]:
        """Run what is planned. Returns lasting refs for `keep`, and the values of `fetch`.

        Refs to the other planned tasks are void afterwards.
        """
        return list(keep), list(fetch)

    def detach(self, refs: Sequence[Ref], workers: Sequence[str]) -> list[Ref]:
        """Refs to the same results, held by `workers`, that do not keep their history alive."""
        return list(refs)

    def sizes(self, refs: Sequence[Ref]) -> list[int]:
        """The bytes of each of `compute`'s results, by Dask's estimate. This waits for them."""
        return [sizeof(ref) for ref in refs]

    def holds(self, ref: Ref) -> bool:
        """Whether the result of a kept ref still exists."""
        return True

    def reset(self) -> None:
        """Abandon what is planned or running."""

    def fetch(self, refs: Sequence[Ref]) -> list:
        return self.run(fetch=refs)[1]

    def tree(self, merge: Callable[[list], Any], refs: list[Ref], on: str | None = None) -> Ref:
        """Plan to merge `refs` a few at a time, with the last merge on the worker `on`."""
        root = graphs.tree(lambda group: self.task(merge, group), refs)
        self._pin(root, on)
        return root

    def _pin(self, ref: Ref, worker: str | None) -> None:
        """Have a planned task run on `worker`."""


async def _adopt(key: str) -> Any:
    """A result that this worker holds. A coroutine: only the event loop may touch its data."""
    try:
        return distributed.get_worker().data[key]
    except KeyError:
        raise WorkerLost(key) from None


def _as_argument(value: Any) -> Any:
    if isinstance(value, Future):
        return TaskRef(value.key)
    return List(*map(_as_argument, value)) if type(value) is list else value


class DaskRunner(Runner):
    """Collects tasks and sends them to the scheduler as one graph.

    Pins are strict. A loose pin would let Dask replay a dead worker's part from the first sweep,
    but a strict one waits for ever, so every wait here watches the workers that it depends on.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._name, self._numbers = uuid.uuid4().hex, itertools.count()
        self._tasks: dict[str, Task] = {}
        self._pins: dict[str, list[str]] = {}
        self._handles: set[Any] = set()
        self._inputs: list[Any] = []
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
        key = f"{function.__name__.strip('_')}-{self._name}{next(self._numbers):08x}"
        if ahead:
            self._handles.add(key)
            function, args = start, (function, *args)
        elif any(isinstance(arg, TaskRef) and arg.key in self._handles for arg in args):
            function, args = after, (function, *args)
        self._tasks[key] = Task(key, function, *map(_as_argument, args))
        self._inputs.append(args)  # the scheduler would drop a future that no one holds
        self._pin(ref := TaskRef(key), on)
        return ref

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
        futures = self._running = self._submit([*keep, *wanted])
        kept, fetched = futures[: len(keep)], futures[len(keep) :]

        async def finish() -> list:
            # The first error ends the wait: the other tasks may be waiting for the one that failed.
            await asyncio.gather(*map(self._finished, futures))
            return await self._client.gather(fetched, asynchronous=True)

        values = iter(watch(self._client, finish, futures, self._watched))
        self._running, self._inputs = [], []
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
        self._leases = self._submit(list(refs))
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
            if self._name in str(future.key) and not future.done():
                future.release()
        self._tasks, self._pins, self._handles = {}, {}, set()
        self._inputs, self._running, self._watched = [], [], set()

    def _submit(self, refs: list[Ref]) -> list[Future]:
        keys = [ref.key for ref in refs if not isinstance(ref, Future)]
        layer = MaterializedLayer(self._tasks, annotations={"workers": self._pins.get})
        self._tasks, self._pins, self._handles = {}, {}, set()
        graph = HighLevelGraph({self._name: layer}, {self._name: set()})
        with losses_named(self._client):
            futures = iter(self._client.get(graph, keys, sync=False) if keys else ())
        return [ref if isinstance(ref, Future) else next(futures) for ref in refs]

    async def _finished(self, future: Future) -> None:
        """Wait for a result without fetching it, and raise its error."""
        await future.exception(asynchronous=True)  # `distributed.wait` asks the default client
        if future.status in ("error", "cancelled"):
            await self._client.gather([future], asynchronous=True)


def make_runner(client: Client | None) -> Runner:
    return Runner() if client is None else DaskRunner(client)
