"""Runs a task that holds a model on each partition of a Dask collection."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import cloudpickle
import dask
import numpy as np
from dask import delayed

from dask_gpulda.base.client import compute, gather
from dask_gpulda.base.graphs import row_array, tree
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.inputs import is_lazy, is_table
from dask_gpulda.estimator.outputs import Output
from dask_gpulda.estimator.scoring import Bound

if TYPE_CHECKING:
    from distributed import Client

Task = Callable[..., Any]

#: A larger model goes to a cluster in parts, each under Dask's warning of large graphs.
_GRAPH_BYTES = _PART_BYTES = 6_000_000


def on_worker(client: Client, task: Task) -> Any:
    """The result of `task()` on any worker."""
    return gather(client, client.submit(_call, _sent(client, task), pure=False))


def mapped(bound: Bound, task: Task, output: Output) -> Any:
    """The lazy array or frame whose partitions are `task` of the documents' partitions."""
    documents, shared = bound.documents, _shared(bound, task)
    if is_table(documents):
        meta = output.empty(documents._meta)
        return documents.map_partitions(transform, shared, meta=meta, enforce_metadata=False)
    parts = [delayed(transform)(part, shared) for part in _partitions(documents)]
    if output.as_frame:
        import dask.dataframe as dd

        return dd.from_delayed(parts, meta=output.empty(None), verify_meta=False)
    n_rows = documents.chunks[0] if hasattr(documents, "chunks") else None
    return row_array(parts, n_rows, len(output.prior_shares), output.empty(None))


def transform(documents: Any, task: Task) -> Any:
    """One partition's shares, under the name that Dask's dashboard is to show."""
    return task(documents)


def folded(bound: Bound, task: Task, merge: Task, frames: Sequence[Any]) -> Any:
    """`task(partition, *its rows of each of frames)`, with the results merged in row order."""
    parts, shared = _partitions(bound.documents), _shared(bound, task)
    beside = [_row_for_row(frame, parts) for frame in frames]
    name = f"summarise-{uuid.uuid4().hex}"
    results = [
        delayed(_call)(shared, *arguments, dask_key_name=(name, i))
        for i, arguments in enumerate(zip(parts, *beside, strict=True))
    ]
    merger = _constant(merge, "merge")
    return compute(tree(lambda some: delayed(_call)(merger, some), results))[0]


def _call(task: Task, *arguments: Any) -> Any:
    return task(*arguments)


def _partitions(collection: Any) -> list[Any]:
    # Tuning merges a file's partitions, and the more of them the fewer columns are read.
    with dask.config.set({"optimization.tune.active": False}):
        parts = collection.to_delayed()
    return list(parts.ravel()) if isinstance(parts, np.ndarray) else parts


def _row_for_row(frame: Any, parts: list[Any]) -> list[Any]:
    """`frame`, cut as the documents are."""
    if is_lazy(frame):
        if len(own := _partitions(frame)) != len(parts):
            raise InputError(
                f"the documents have {len(parts)} partitions and their groups {len(own)}; take "
                "both from the same frame or corpus"
            )
        return own
    edges = list(accumulate(compute(*map(delayed(_n_rows), parts)), initial=0))
    if edges[-1] != len(frame):
        raise InputError(f"there are {edges[-1]:,} documents, but groups for {len(frame):,}")
    return [_constant(frame.iloc[first:end], "groups") for first, end in pairwise(edges)]


def _n_rows(part: Any) -> int:
    return part.shape[0] if hasattr(part, "shape") else len(part)


def _constant(value: Any, name: str) -> Any:
    """`value` as one key of the graph, however many tasks use it."""
    return delayed(value, name=f"{name}-{uuid.uuid4().hex}", traverse=False)


def _shared(bound: Bound, task: Task) -> Any:
    counts = bound.scorer.inference.model.word_topic
    if bound.client is None or counts.data.nbytes + counts.indices.nbytes <= _GRAPH_BYTES:
        return _constant(task, "model")
    return delayed(_sent(bound.client, task))


def _sent(client: Client, task: Task) -> Any:
    """A future of `task` itself.

    It is made by tasks, which the scheduler runs again for a lost worker. Scattered data would be
    gone, since Dask's memory manager keeps only one copy of it.
    """
    data, name = cloudpickle.dumps(task), f"model-{uuid.uuid4().hex}"
    parts = [
        client.submit(bytes, data[start : start + _PART_BYTES], key=f"{name}-{start}")
        for start in range(0, len(data), _PART_BYTES)
    ]
    return client.submit(_unpickled, *parts, key=name)


def _unpickled(*parts: bytes) -> Any:
    return pickle.loads(b"".join(parts))
