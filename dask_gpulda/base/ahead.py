"""Lets a worker hold its next sampling task ready while it is still running the last.

Dask sends a worker a task, and the worker fetches that task's inputs, only once the tasks before it
have ended. That leaves a GPU idle for 5 to 30 ms between epochs. So such a task only queues its
function on the worker's sampling thread, and ends at once with a handle. Whatever needs the result
waits for it on the worker. The function is as pure as any task, and a handle is spilled or copied
as its result.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from dask.sizeof import sizeof
from distributed import Worker, get_worker, secede

_threads: WeakKeyDictionary[Worker, ThreadPoolExecutor] = WeakKeyDictionary()


class Handle:
    """A result that may not exist yet, and is taken to weigh what the state before it did."""

    def __init__(self, future: Future, before: Any) -> None:
        self.future = future
        self._n_bytes: int = sizeof(before)
        self.on_gpu: bool = before is not None and before.on_gpu

    def __sizeof__(self) -> int:
        return self._n_bytes

    def __reduce__(self) -> tuple:
        return _result, (self.future.result(),)


def _result(value: Any) -> Any:
    return value.future.result() if isinstance(value, Handle) else value


def start(function: Callable[..., Any], *args: Any) -> Handle:
    """Queue `function(*args)`. Handles among `args` were queued earlier, so it never waits."""
    thread = _threads.setdefault(get_worker(), ThreadPoolExecutor(1, "gpulda-sampling"))
    # In the task's context, where `get_worker` finds the worker.
    future = thread.submit(copy_context().run, lambda: function(*map(_result, args)))
    if dask_cuda := sys.modules.get("dask_cuda.is_device_object"):
        dask_cuda.is_device_object.register(Handle, attrgetter("on_gpu"))
    # The state before is the argument that can say where it lies: a shard, or a handle.
    return Handle(future, next((arg for arg in args if hasattr(arg, "on_gpu")), None))


def after(function: Callable[..., Any], *args: Any) -> Any:
    """`function` of the handles' results. The worker runs other tasks until they are there."""
    if not all(arg.future.done() for arg in args if isinstance(arg, Handle)):
        secede()
    return function(*map(_result, args))
