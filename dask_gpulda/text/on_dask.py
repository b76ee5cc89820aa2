"""Corpora that are worked on by Dask's tasks."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
import pyarrow as pa
import scipy.sparse
from dask.delayed import Delayed, delayed
from dask.task_spec import Alias, DataNode, Task

from dask_gpulda.base import graphs
from dask_gpulda.base.client import compute, usable_threads
from dask_gpulda.base.devices import DeviceName, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.text import documents
from dask_gpulda.text.execution import LocalCorpus

if TYPE_CHECKING:
    from distributed import Client

#: Eager text goes to a cluster in partitions that stay under Dask's warning about large graphs.
_SENT_BYTES = 8_000_000

#: Up to this many partitions, the tasks cost too little to be worth merging.
_FEW_PARTITIONS = 64
#: Merged partitions have about this much text. Their number is bounded too, since only
#: `_MEASURED` partitions are measured, and others may be larger.
_MERGED_BYTES, _MOST_MERGED, _MEASURED = 32 << 20, 64, 6


class DaskCorpus(LocalCorpus):
    """Partitions that are worked on by Dask's tasks.

    The tasks are pure and unpinned, so the scheduler recomputes whatever a dead worker held.
    """

    is_lazy = True

    def __init__(
        self, parts: list[Any], device: DeviceName, dtype: Any, client: Client | None
    ) -> None:
        super().__init__(parts, device, dtype)
        self._client = client
        self._scheduler = client or dask.config.get("scheduler", None) or "threads"

    def task(self, function: Callable[..., Any], *arguments: Any) -> Delayed:
        return delayed(function)(*arguments)

    def share(self, value: Any) -> Delayed:
        return delayed(value, traverse=False)

    def hold(self, tasks: list[Any]) -> list[Delayed]:
        return list(dask.persist(*tasks, scheduler=self._scheduler, optimize_graph=False))

    def fetch(self, tasks: list[Any]) -> list[Any]:
        return list(compute(*tasks, scheduler=self._scheduler, optimize_graph=False))

    def merged_parts(self) -> list[Any]:
        n, size = len(self.parts), 1
        # Each thread is left a few tasks.
        most = n > _FEW_PARTITIONS and min(_MOST_MERGED, n // (4 * usable_threads(self._client)))
        if most > 1:
            measured = self.parts[:: -(-n // _MEASURED)]
            largest = max(self.fetch([self.task(_text_bytes, part) for part in measured]))
            size = max(1, min(most, _MERGED_BYTES // max(largest, 1)))
        groups = [self.parts[first : first + size] for first in range(0, n, size)]
        if size == 1 or (own := _own_graphs(groups)) is None:
            return groups
        return [self.task(_compute_all, self.share(graph)) for graph in own]

    def assemble(self, matrices: list[Any], n_rows: list[int] | None, n_words: int) -> Any:
        return graphs.row_array(matrices, n_rows, n_words, graphs.csr_meta(self.dtype))


class SentCorpus(DaskCorpus):
    """Eager documents that a cluster counts; the counts come back as one SciPy matrix."""

    def __init__(self, column: Any, device: DeviceName, dtype: Any, client: Client) -> None:
        parts = []
        for portion in documents.portions(column, _SENT_BYTES):
            # A slice of an Arrow array would be pickled with all its parent's buffers.
            own = portion if isinstance(portion, list) else pa.concat_arrays([portion])
            parts.append(delayed(client.submit(_Sent(own), key=f"text-{uuid.uuid4().hex}")))
        super().__init__(parts, device, dtype, client)
        self._host_dtype = dtype

    def assemble(self, matrices: list[Any], n_rows: list[int] | None, n_words: int) -> Any:
        matrices = self.fetch([self.task(to_host, matrix) for matrix in matrices])
        return scipy.sparse.vstack(matrices, format="csr", dtype=self._host_dtype)


class _Sent:
    """A task that returns documents. Scattered data would die with its worker; a task is rerun."""

    def __init__(self, column: Any) -> None:
        self.column = column

    def __call__(self) -> Any:
        return self.column


class _Graph(NamedTuple):
    tasks: dict[Any, Any]
    keys: list[Any]


def _own_graphs(groups: list[list[Delayed]]) -> list[_Graph] | None:
    """The tasks that make each group, which one task can then run with no word to the scheduler.

    None if groups share a task, as after a shuffle, or need a result that a worker holds.
    """
    unclaimed, found = dict(groups[0][0].__dask_graph__()), []
    for group in groups:
        found.append(graph := _Graph({}, [part.key for part in group]))
        waiting = list(graph.keys)
        while waiting:
            if (key := waiting.pop()) in graph.tasks:
                continue
            graph.tasks[key] = task = unclaimed.pop(key, None)
            if not isinstance(task, Task | DataNode | Alias):
                return None
            waiting += task.dependencies
    return found


def _compute_all(graph: _Graph) -> list[Any]:
    return list(dask.core.get(graph.tasks, graph.keys))


def _text_bytes(partition: Any) -> int:
    return int(documents.sizes_of(documents.as_column(partition)).sum())


def partitions(X: Any) -> list[Delayed]:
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
