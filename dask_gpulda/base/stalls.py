"""Runs on the scheduler, to find and clear what Dask would leave waiting for ever."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed.scheduler import Scheduler, TaskState

#: What Dask reports for a result that is in memory when a task that it came from fails.
MISLEADING = "Worker holding Actor was lost"


def _unfinished(keys: list[Any], scheduler: Scheduler) -> set[TaskState]:
    """The tasks that have to run before all of `keys` exist."""
    found: set[TaskState] = set()
    unseen = {scheduler.tasks[key] for key in keys if key in scheduler.tasks}
    while unseen:
        if (task := unseen.pop()).state != "memory":
            found.add(task)
            unseen |= task.dependencies - found
    return found


def move_tasks(keys: list[Any], stalled: list[str], dask_scheduler: Scheduler) -> None:
    """Schedule anew the tasks that `keys` need and that are queued on `stalled` workers.

    Dask leaves them there: it steals only from a worker that has more tasks than threads.
    """
    for task in _unfinished(keys, dask_scheduler):
        worker = task.processing_on
        if worker and worker.address in stalled and task not in worker.executing:
            dask_scheduler.transitions({task.key: "released"}, stimulus_id="gpulda-stalled")


def waits_on_failure(keys: list[Any], dask_scheduler: Scheduler) -> bool:
    """Whether `keys` wait for a task that has failed.

    When a task fails while lost results are computed again, Dask may not pass the error on.
    """
    return any(
        task.state in ("waiting", "released") and any(d.state == "erred" for d in task.dependencies)
        for task in _unfinished(keys, dask_scheduler)
    )


def last_failure(dask_scheduler: Scheduler) -> str:
    """The text of the latest error that a task raised."""
    return next((t.exception_text for t in dask_scheduler.erred_tasks if t.exception_text), "")
