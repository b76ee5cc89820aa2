"""The tasks that read files, and the Dask collections that are made of them."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import threading
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dask
import dask.dataframe as dd
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.overlap import Place

#: Two, so that one's threads parse while the other joins what its own have parsed.
_READING = threading.Semaphore(2)


def task(function: Callable[..., Any], *fixed: Any) -> Any:
    """`function` as a delayed one. Dask does not search the `fixed` arguments, which is slow."""
    return _delayed(functools.partial(function, *fixed))


class _FileCall(functools.partial):
    """A call that reads `files`."""

    files: list[SourceFile]

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        with _beside_other_tasks(self.func.__name__):
            return super().__call__(*arguments, **named)


@contextlib.contextmanager
def _beside_other_tasks(function: str) -> Iterator[None]:
    """Give up a GPU worker's one thread, if its task is a call of `function` and nothing more.

    It then reads partitions while it counts another. A further reading task waits here with that
    thread in hand, so reading is never far ahead.
    """
    worker = gpu_worker()
    if worker and re.fullmatch(rf"{function}-[0-9a-f-]{{36}}", str(worker.get_current_task())):
        with _READING:
            sys.modules["distributed"].secede()
            yield
    else:
        yield


def gpu_worker() -> Any:
    """The Dask worker of this task, if it uses a GPU and has one thread."""
    if "distributed" in sys.modules and "cupy" in sys.modules:
        with contextlib.suppress(ValueError):
            worker = sys.modules["distributed"].get_worker()
            return worker if worker.state.nthreads == 1 else None
    return None


def reading(files: Iterable[SourceFile], function: Callable[..., Any], *fixed: Any) -> Any:
    """A `task` that reads `files`."""
    call = _FileCall(function, *fixed)
    call.files = list(files)
    return _delayed(call)


def _delayed(call: functools.partial) -> Any:
    # Not pure, whatever `delayed_pure` says: Dask would take all calls of one name for the same.
    return dask.delayed(call, name=call.func.__name__, traverse=False, pure=False)


def places_read(collection: Any) -> set[Place]:
    """The files that a lazy collection is read from, and the folders and globs that gave them."""
    if not dask.is_dask_collection(collection):
        return set()
    calls = [getattr(node, "func", None) for node in collection.__dask_graph__().values()]
    files = [file for call in calls if isinstance(call, _FileCall) for file in call.files]
    paths = {(file.fs, path) for file in files for path in (file.path, file.found_by)}
    places = {Place.of(fs, path) for fs, path in paths}
    for step in collection.expr.walk() if isinstance(collection, dd.DataFrame | dd.Series) else ():
        if type(step).__name__.startswith("ReadParquet"):  # Dask's own reader
            given = step.path if isinstance(step.path, list | tuple) else [step.path]
            places |= {Place.at(path, step.storage_options) for path in given}
    return places


class _Graph(UserDict):
    """Named by its keys, which are unique. Dask would pickle every task thrice to name it."""

    def __dask_tokenize__(self) -> list[str]:
        return list(self)


def collection(parts: list[Delayed], meta: Any) -> Any:
    """A Dask frame or Series. Unlike `dd.from_delayed`, it lets a partition be cuDF's."""
    graph = _Graph(HighLevelGraph.merge(*(part.dask for part in parts)))
    divisions = (None,) * (len(parts) + 1)
    return dd.from_graph(graph, meta, divisions, [part.key for part in parts], "corpus")
