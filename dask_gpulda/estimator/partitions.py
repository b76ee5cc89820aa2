"""Runs a task that holds a model on each partition of a Dask collection."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import cloudpickle
from dask import delayed
from dask.task_spec import TaskRef

from dask_gpulda.base import alignment
from dask_gpulda.base.client import WorkerLost
from dask_gpulda.base.graphs import row_array
from dask_gpulda.base.runners import make_runner
from dask_gpulda.estimator.inputs import is_table

if TYPE_CHECKING:
    from distributed import Client

    from dask_gpulda.estimator.outputs import ShareForm
    from dask_gpulda.estimator.scoring import Bound

Task = Callable[..., Any]

#: A larger model goes to a cluster in parts, each under Dask's warning of large graphs.
_GRAPH_BYTES = _PART_BYTES = 6_000_000
#: After so many, the task is the likely cause.
_MOST_LOSSES = 3


def on_worker(client: Client, task: Task, *arguments: Any) -> Any:
    """The result of `task(*arguments)` on any worker. The arguments may be futures."""

    def attempt() -> Any:
        runner = make_runner(client)
        runner.workers()  # this waits for one
        refs = [one if isinstance(one, TaskRef) else runner.put(one) for one in (task, *arguments)]
        return runner.fetch([runner.task(alignment.call, *refs)])[0]

    for _ in range(_MOST_LOSSES):
        with suppress(WorkerLost):  # what was put on a worker went with it
            return attempt()
    return attempt()


def mapped(bound: Bound, task: Task, output: ShareForm) -> Any:
    """The lazy array or frame of `task(partition, *its rows of each of the frames)`."""
    documents, frames = bound.documents, bound.frames
    meta = output.empty(documents._meta if is_table(documents) else None)
    alike = (getattr(frame, "npartitions", 0) == documents.npartitions for frame in frames.values())
    if is_table(documents) and all(alike):
        arguments = shared_task(bound, task), *frames.values()
        return documents.map_partitions(transform, *arguments, meta=meta, enforce_metadata=False)
    if frames:
        parts = summaries(bound, task)
    else:
        shared = shared_task(bound, task)
        parts = [alignment.task(transform, one, shared) for one in alignment.partitions(documents)]
    if output.as_frame:
        import dask.dataframe as dd

        divisions = getattr(documents, "divisions", None)
        return dd.from_delayed(parts, meta=meta, divisions=divisions, verify_meta=False)
    n_rows = documents.chunks[0] if hasattr(documents, "chunks") else None
    return row_array(parts, n_rows, len(output.prior_shares), meta)


def transform(documents: Any, task: Task, *frames: Any) -> Any:
    """One partition's shares, under the name that Dask's dashboard is to show."""
    return task(documents, *frames)


def summaries(bound: Bound, task: Task) -> list[Any]:
    """The delayed `task(partition, *its rows of each of the frames)`, for each partition."""
    shared = shared_task(bound, task)
    rows = alignment.zipped(bound.documents, bound.frames, bound.scorer.labelled)
    return [alignment.task(summarise, shared, row) for row in rows]


def summarise(task: Task, arguments: tuple[Any, ...]) -> Any:
    """One partition's answers, under the name that Dask's dashboard is to show."""
    return task(*arguments)


def shared_task(bound: Bound, task: Task) -> Any:
    """`task`, which holds the bound model, as a value of the graph."""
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
