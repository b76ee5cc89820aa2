"""Where a command runs: a cluster that it joins, one that it starts, or its own process."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from dask_gpulda.cli import startup, values
from dask_gpulda.cli.flags import Placement
from dask_gpulda.cli.log import event
from dask_gpulda.errors import ClusterError, DeviceError
from dask_gpulda.version import __version__

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 30

_LOCAL: dict[str, Any] = {
    # A scheduler runs any code that it is sent, and HTTP is served even without a dashboard.
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    # The workers' own logs would break up the bar and the JSON. Their errors still reach us.
    "silence_logs": logging.CRITICAL,
}


class Found(NamedTuple):
    """What one process has. `problem` is why it has no GPU."""

    place: str
    name: str | None
    version: str | None
    gpu: str | None
    problem: str | None
    works: bool = True

    def __str__(self) -> str:
        if self.name is None:
            return self.place
        return f"worker {self.place if self.name == self.place else f'{self.name} ({self.place})'}"


@contextlib.contextmanager
def running_on(placement: Placement) -> Iterator[None]:
    """Make the cluster current, once its workers are there and fit for the work."""
    with _within_threads(placement.threads), connected(placement) as client:
        check(inventory(client, placement), placement.device)
        startup.after_imports()
        yield


@contextlib.contextmanager
def _within_threads(count: int | None) -> Iterator[None]:
    """Hold this process's pools to `count` threads each: Dask's, Arrow's and those of BLAS."""
    if count is None:
        yield
        return
    import dask
    import pyarrow
    from threadpoolctl import threadpool_limits

    before = pyarrow.cpu_count()
    pyarrow.set_cpu_count(count)
    try:
        with dask.config.set(num_workers=count), threadpool_limits(count):
            yield
    finally:
        pyarrow.set_cpu_count(before)


@contextlib.contextmanager
def connected(placement: Placement) -> Iterator[Client | None]:
    """A client of the cluster that the flags ask for, or None to work in this process."""
    patience = _patience(placement)
    start = None if placement.scheduler else _local_cluster(placement)
    if not (placement.scheduler or start):
        yield None
        return

    import dask
    from distributed import Client

    from dask_gpulda.base.client import losses_named

    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set({"gpulda.worker-timeout": patience}))
        stack.enter_context(_dask_log_in_ours())
        client = Client(stack.enter_context(start())) if start else _join(placement)
        with client, losses_named(client):
            yield client


def describe(with_gpu: bool = True) -> Callable[..., dict[str, Any]]:
    """A function that says what the process which calls it has."""

    # A nested function is pickled whole, so it also runs where this package is missing.
    def description(dask_worker: Any = None) -> dict[str, Any]:
        found = {"name": getattr(dask_worker, "name", None), "version": None, "gpu": None}
        try:
            import dask_gpulda

            found["version"] = dask_gpulda.__version__
            from dask_gpulda.base.devices import gpu_problem
        except ImportError as error:
            return {**found, "problem": str(error)}
        found["problem"] = gpu_problem() if with_gpu else None
        if with_gpu and found["problem"] is None:
            import cupy

            card = cupy.cuda.runtime.getDeviceProperties(0)
            found["gpu"] = f"{card['name'].decode()} ({card['totalGlobalMem'] / 2**30:.0f} GiB)"
        return found

    return description


def inventory(client: Client | None, placement: Placement) -> list[Found]:
    """What the scheduler and each worker have, once the workers that were asked for are there."""
    from dask_gpulda.base.client import ask_workers

    if client is None:
        return [Found("this process", **describe()())]
    _wait(client, placement.workers or 1, _patience(placement))
    workers = sorted(ask_workers(client, describe()).items())
    return [
        Found("the scheduler", **client.run_on_scheduler(describe(with_gpu=False)), works=False),
        *(Found(address, **found) for address, found in workers),
    ]


def check(processes: list[Found], device: str) -> str:
    """Name the processes that are unfit for the work, or log and return the device to run on."""
    if others := [f"{p} has {p.version or 'none'}" for p in processes if p.version != __version__]:
        raise ClusterError(
            f"this is dask-gpulda {__version__}, but {'; '.join(others)}. "
            "Install the same version everywhere"
        )
    workers = [process for process in processes if process.works]
    lacking = "; ".join(
        f"{worker} has none: {worker.problem}" for worker in workers if not worker.gpu
    )
    gpus = sorted({worker.gpu for worker in workers if worker.gpu})
    if lacking and device == "cuda":
        raise DeviceError(f"--device cuda needs a GPU, but {lacking}")
    if lacking and gpus and device == "auto":
        event("warning", f"no GPU is used, because {lacking}", logging.WARNING)

    chosen = "cpu" if lacking or device == "cpu" else "cuda"
    message = f"Device: cuda, {', '.join(gpus)}," if chosen == "cuda" else "Device: cpu,"
    message += f" on {len(workers)} worker(s)" if processes != workers else " in this process"
    if lacking and device == "auto":
        message += " ('dask-gpulda doctor' says why no GPU is used)"
    event("device", message, device=chosen, workers=len(workers))
    return chosen


def _patience(placement: Placement) -> float:
    return values.seconds("--worker-timeout", placement.worker_timeout)


def _join(placement: Placement) -> Client:
    from distributed import Client

    from dask_gpulda.base.storage import explained

    timeout = min(_CONNECT_SECONDS, _patience(placement))
    with explained("joined", f"the scheduler at {placement.scheduler}", error=ClusterError):
        return Client(placement.scheduler, timeout=timeout)


def _local_cluster(placement: Placement) -> Callable[[], Any] | None:
    """What starts the workers on this machine, or None if this process is to do the work."""
    from dask_gpulda.base.devices import gpu_problem

    count = placement.workers
    if count == 0:
        return None
    if placement.device == "cpu" or gpu_problem():
        return None if count is None else partial(_start_cpu_workers, count, placement.threads)

    import cupy

    visible = cupy.cuda.runtime.getDeviceCount()
    if count is None and visible == 1:
        return None  # A worker would add seconds of starting and importing, and no speed.
    if count and count > visible:
        raise DeviceError(f"--workers {count} needs {count} GPUs, and {visible} can be seen")
    if importlib.util.find_spec("dask_cuda") is None:
        message = "dask-cuda is not installed, so one GPU is used; see 'dask-gpulda doctor'"
        event("warning", message, logging.WARNING)
        return None
    return partial(_start_gpu_workers, count, placement.threads)


def _start_cpu_workers(count: int, threads: int | None) -> Any:
    from distributed import LocalCluster

    from dask_gpulda.base.client import default_threads

    threads = threads or max(1, default_threads() // count)
    return LocalCluster(n_workers=count, threads_per_worker=threads, **_LOCAL)


def _start_gpu_workers(count: int | None, threads: int | None) -> Any:
    os.environ.setdefault("RAPIDS_NO_INITIALIZE", "1")  # This process needs no CUDA context.
    from dask_cuda import LocalCUDACluster

    # Importing cuDF hands CuPy's memory to RMM, which has no pool unless it is given one.
    pooled = importlib.util.find_spec("rmm") is not None
    return LocalCUDACluster(
        n_workers=count, threads_per_worker=threads or 1, rmm_async=pooled, **_LOCAL
    )


def _wait(client: Client, count: int, patience: float) -> None:
    deadline, told = time.monotonic() + patience, None
    while (present := len(client.nthreads())) < count:
        if time.monotonic() > deadline:
            raise ClusterError(
                f"{present} of {count} workers have joined after {patience:g} s; "
                "start more, or change --workers or --worker-timeout"
            )
        if present != told:
            event("waiting", f"Waiting for workers: {present} of {count}", workers=present)
            told = present
        time.sleep(0.2)


@contextlib.contextmanager
def _dask_log_in_ours() -> Iterator[None]:
    dask_log = logging.getLogger("distributed")
    handlers, level = dask_log.handlers, dask_log.level
    dask_log.handlers = list(logging.root.handlers)
    dask_log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        dask_log.handlers = handlers
        dask_log.setLevel(level)
