"""Where work runs: the current Dask client, and whether its workers have a GPU."""

from __future__ import annotations

import os
import time
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, default_client, get_worker

from dask_gpulda.base.devices import DeviceName, gpu_problem
from dask_gpulda.errors import ClusterError, DeviceError, InputError


def _task_worker() -> Any:
    try:
        return get_worker()
    except ValueError:
        return None


def current_client() -> Client | None:
    """The current Dask client. Inside a task there is none: the work stays in that task."""
    if _task_worker() is not None:
        return None
    try:
        return default_client()
    except ValueError:
        return None


def default_threads() -> int:
    """The threads of this Dask worker, or all usable cores outside one."""
    if worker := _task_worker():
        return int(worker.state.nthreads)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def scheduler_lost() -> ClusterError:
    return ClusterError(
        "the connection to the Dask scheduler was lost; with checkpoint_dir, the same call on a "
        "new cluster resumes the fit"
    )


def _workers(client: Client) -> list[str]:
    try:
        if client.status == "running":
            return sorted(client.nthreads())
    except OSError as error:
        raise scheduler_lost() from error
    raise scheduler_lost()


def wait_for_workers(client: Client) -> list[str]:
    """The workers' addresses, once there is one; waits for `gpulda.worker-timeout` at most."""
    patience = parse_timedelta(dask.config.get("gpulda.worker-timeout", "10 minutes"))
    deadline = time.monotonic() + patience
    while not (workers := _workers(client)):
        if time.monotonic() > deadline:
            raise ClusterError(
                f"the cluster has had no worker for {patience:g} s; start one, or raise "
                "gpulda.worker-timeout in Dask's configuration"
            )
        time.sleep(0.1)
    return workers


def ask_workers(client: Client, question: Any) -> dict[str, Any]:
    """Each worker's answer to `question()`, by address. Workers that die meanwhile are left out."""
    while True:
        wait_for_workers(client)
        answers = client.run(question, on_error="return")
        answers = {w: a for w, a in answers.items() if not isinstance(a, OSError)}
        for answer in answers.values():
            if isinstance(answer, Exception):
                raise answer
        if answers:
            return answers


def resolve_device(device: str, client: Client | None) -> DeviceName:
    """Turn "auto", "cuda" or "cpu" into a device that every worker has."""
    if device not in ("auto", "cuda", "cpu"):
        raise InputError(f"device must be 'auto', 'cuda' or 'cpu', not {device!r}")
    if device == "cpu":
        return "cpu"
    if client is None:
        problems = [problem] if (problem := gpu_problem()) else []
    else:
        answers = ask_workers(client, gpu_problem)
        problems = [f"worker {worker}: {problem}" for worker, problem in answers.items() if problem]
    if problems and device == "cuda":
        raise DeviceError("device='cuda' needs a GPU, but " + "; ".join(problems))
    return "cpu" if problems else "cuda"
