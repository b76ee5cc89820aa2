"""Runs a task that holds a model on each partition of a Dask collection."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import cloudpickle
from dask import delayed

from dask_gpulda.base import alignment
from dask_gpulda.base.client import gather
from dask_gpulda.base.graphs import row_array
from dask_gpulda.estimator.inputs import is_table
from dask_gpulda.estimator.outputs import Output
from dask_gpulda.estimator.scoring import Bound

if TYPE_CHECKING:
    from distributed import Client

Task = Callable[..., Any]

#: A larger model goes to a cluster in parts, each under Dask's warning of large graphs.
_GRAPH_BYTES = _PART_BYTES = 6_000_000


def on_worker(client: Client, task: Task) -> Any:
    """The result of `task()` on any worker."""
    return gather(client, client.submit(alignment.call, _sent(client, task), pure=False))


def mapped(bound: Bound, task: Task, output: Output) -> Any:
    """The lazy array or frame whose partitions are `task` of the documents' partitions."""
    documents, shared = bound.documents, _shared(bound, task)
    if is_table(documents):
        meta = output.empty(documents._meta)
        return documents.map_partitions(transform, shared, meta=meta, enforce_metadata=False)
    parts = [alignment.task(transform, part, shared) for part in alignment.partitions(documents)]
    if output.as_frame:
        import dask.dataframe as dd

        return dd.from_delayed(parts, meta=output.empty(None), verify_meta=False)
    n_rows = documents.chunks[0] if hasattr(documents, "chunks") else None
    return row_array(parts, n_rows, len(output.prior_shares), output.empty(None))


def transform(documents: Any, task: Task) -> Any:
    """One partition's shares, under the name that Dask's dashboard is to show."""
    return task(documents)


def summaries(
    bound: Bound, task: Task, frames: Mapping[str, Any], labelled: bool = False
) -> list[Any]:
    """The delayed `task(partition, *its rows of each of frames)`, for each partition."""
    shared = _shared(bound, task)
    rows = alignment.zipped(bound.documents, frames, labelled)
    return [alignment.task(summarise, shared, row) for row in rows]


def summarise(task: Task, arguments: tuple[Any, ...]) -> Any:
    """One partition's answers, under the name that Dask's dashboard is to show."""
    return task(*arguments)


def _shared(bound: Bound, task: Task) -> Any:
    counts = bound.scorer.inference.model.word_topic
    if bound.client is None or counts.data.nbytes + counts.indices.nbytes <= _GRAPH_BYTES:
        return alignment.constant(task, "model")
    return delayed(_sent(bound.client, task), pure=False)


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
