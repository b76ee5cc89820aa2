"""The partitions of text that Dask's tasks work on."""

from __future__ import annotations

from typing import Any, NamedTuple

import dask
import pyarrow as pa
from dask.delayed import Delayed, delayed
from dask.task_spec import Alias, DataNode, Task

from dask_gpulda.base.runner import MOST_MERGED, Ref, Runner, merged_partitions
from dask_gpulda.errors import InputError
from dask_gpulda.text import documents

#: Eager text goes to a cluster in partitions that stay under Dask's warning about large graphs.
_SENT_BYTES = 8_000_000

#: A size is known only once a partition is read, so this many stand for all.
_MEASURED = 6


def sent(column: documents.Column, runner: Runner) -> list[Ref]:
    """Eager documents on the workers. Scattered data would die with its worker; a task is rerun."""
    parts = []
    for portion in documents.portions(column, _SENT_BYTES):
        # A slice of an Arrow array would be pickled with all its parent's buffers.
        own = portion if isinstance(portion, list) else pa.concat_arrays([portion])
        parts += runner.start([runner.task(documents.as_column, runner.share(own))])
    return parts


def merged(parts: list[Delayed], runner: Runner, n_threads: int) -> list[Ref]:
    """The partitions in lists, with small neighbours together. Each thread is left a few lists."""
    longest = len(parts) // (4 * n_threads)
    if len(parts) <= MOST_MERGED or longest < 2:
        return [[part] for part in parts]
    measured = parts[:: -(-len(parts) // _MEASURED)]
    largest = max(runner.fetch([runner.task(_text_bytes, part) for part in measured]))
    groups = [[parts[i] for i in run] for run in merged_partitions([largest] * len(parts), longest)]
    if len(groups) == len(parts) or (own := _own_graphs(groups)) is None:
        return groups
    return [delayed(_compute_all, pure=False)(runner.share(graph)) for graph in own]


class _OwnGraph(NamedTuple):
    tasks: dict[Any, Any]
    keys: list[Any]


def _own_graphs(groups: list[list[Delayed]]) -> list[_OwnGraph] | None:
    """The tasks that make each group, which one task can then run with no word to the scheduler.

    None if groups share a task, as after a shuffle, or need a result that a worker holds.
    """
    unclaimed = dict(groups[0][0].__dask_graph__())
    found = []
    for group in groups:
        graph = _OwnGraph({}, [part.key for part in group])
        found.append(graph)
        waiting = list(graph.keys)
        while waiting:
            if (key := waiting.pop()) in graph.tasks:
                continue
            graph.tasks[key] = task = unclaimed.pop(key, None)
            if not isinstance(task, Task | DataNode | Alias):
                return None
            waiting += task.dependencies
    return found


def _compute_all(graph: _OwnGraph) -> list[Any]:
    return list(dask.core.get(graph.tasks, graph.keys))


def _text_bytes(partition: Any) -> int:
    return int(documents.sizes_of(documents.as_column(partition)).sum())


def of_collection(X: Any) -> list[Delayed]:
    """The partitions of a Dask collection of text."""
    if not hasattr(X, "to_delayed") or not (documents.is_text(X) or documents.is_frame(X)):
        raise InputError(
            f"expected a Dask Series, Bag or array of text, but got {type(X).__name__} "
            f"of {getattr(X, 'dtype', 'unknown type')}"
        )
    X = documents.only_column(X)
    if hasattr(X, "rechunk"):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
    if hasattr(X, "simplify"):
        # Reads the one column only. Full optimisation would also merge small partitions.
        return X.simplify().to_delayed(optimize_graph=False)
    return X.to_delayed()
