"""The tasks that read files, and the Dask collections that are made of them."""

from __future__ import annotations

import functools
from collections import UserDict
from collections.abc import Callable, Iterable
from typing import Any

import dask
import dask.dataframe as dd
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from dask_gpulda.base.beside import beside_other_tasks
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.overlap import Place


def task(function: Callable[..., Any], *fixed: Any) -> Any:
    """`function` as a delayed one. Dask does not search the `fixed` arguments, which is slow."""
    return _delayed(functools.partial(function, *fixed))


class _FileCall(functools.partial):
    """A call that reads `files`."""

    files: list[SourceFile]

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        with beside_other_tasks(self.func.__name__):
            return super().__call__(*arguments, **named)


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
