"""Collects tasks as a graph, and runs it on Dask's local scheduler."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import List, Task, TaskRef

from dask_gpulda.base.runner import Ref, Runner


class GraphRunner(Runner):
    """A task may also take delayed values, such as a collection's partitions, as arguments.

    The graph is not made with `dask.delayed`, whose calls do not hold on to the persisted results
    that they take: the scheduler may drop those before it hears of the call.
    """

    def __init__(self) -> None:
        self._name, self._numbers = uuid.uuid4().hex, itertools.count()
        self._tasks: dict[str, Task] = {}
        self._delayed: list[Any] = []

    def task(
        self, function: Callable[..., Any], *args: Any, on: str | None = None, ahead: bool = False
    ) -> Ref:
        return self._plan(function.__name__, function, args)

    def share(self, value: Any) -> Ref:
        return delayed(value, traverse=False, pure=False)

    def start(self, keep: Sequence[Ref]) -> list[Ref]:
        get = dask.base.get_scheduler(scheduler=dask.config.get("scheduler", None) or "threads")
        keys = [ref.key for ref in keep if isinstance(ref, TaskRef)]
        values = iter(get(self._take_graph(), keys))
        return [next(values) if isinstance(ref, TaskRef) else ref for ref in keep]

    def postpone(self, refs: Sequence[TaskRef]) -> list[Delayed]:
        """What is planned as delayed values, for the caller to compute or not."""
        graph = self._take_graph()
        return [Delayed(ref.key, graph, layer=self._name) for ref in refs]

    def _plan(self, name: str, function: Callable[..., Any], args: Sequence[Any]) -> TaskRef:
        key = f"{name.strip('_')}-{self._name}{next(self._numbers):08x}"
        self._tasks[key] = Task(key, function, *map(self._as_argument, args))
        return TaskRef(key)

    def _as_argument(self, value: Any) -> Any:
        if isinstance(value, Delayed):
            self._delayed.append(value)
            return TaskRef(value.key)
        return List(*map(self._as_argument, value)) if type(value) is list else value

    def _take_graph(self, annotations: dict[str, Any] | None = None) -> HighLevelGraph:
        """All that is planned, which leaves nothing planned."""
        layer = MaterializedLayer(self._tasks, annotations=annotations)
        graph = HighLevelGraph.from_collections(self._name, layer, self._delayed)
        self._tasks, self._delayed = {}, []
        return graph
