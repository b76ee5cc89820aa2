"""Where work runs: the current Dask client, its workers, and waits on them that always end.

Dask is imported only where a client exists, so that scoring a list of texts does not wait for it.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from dask_gpulda.base import stalls
from dask_gpulda.base.devices import DeviceName, gpu_problem, require_first_card
from dask_gpulda.errors import ClusterError, DeviceError, GpuLdaError, InputError

if TYPE_CHECKING:
    from distributed import Client


#: Seconds between looks at the workers while waiting, and between searches of the task graph.
_POLL, _SEARCH_EVERY = 0.2, 5.0
#: A worker may pause to spill and then go on. Its work is moved after this many seconds, or after a
#: quarter of `gpulda.worker-timeout` if that is less.
_LONGEST_PAUSE = 30.0


class WorkerLost(ClusterError):
    """Results or pinned tasks went with a worker. A fit can rebuild them."""


def clear_frames(error: BaseException | None) -> None:
    """Have an error and its causes let go of their frames' arrays and futures."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def detached(error: Exception) -> Exception:
    """An error to keep or to pass on, which has its traceback as a note and refers to no frame."""
    error.add_note("".join(traceback.format_exception(error)))
    clear_frames(error)
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)


def _task_worker() -> Any:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker()
    return None


def current_client() -> Client | None:
    """The current Dask client. Inside a task there is none: the work stays in that task."""
    if (distributed := sys.modules.get("distributed")) and _task_worker() is None:
        with suppress(ValueError):
            return distributed.default_client()
    return None


def default_threads() -> int:
    """The threads of this Dask worker, or outside one Dask's `num_workers` or the usable cores."""
    if worker := _task_worker():
        return int(worker.state.nthreads)
    from dask import config, system

    return config.get("num_workers", None) or system.CPU_COUNT


def usable_threads(client: Client | None) -> int:
    """The threads of all workers, and at least one; or with no client, those of this process."""
    if client is None:
        return default_threads()
    return max(1, sum(worker["nthreads"] for worker in _workers(client).values()))


def worker_timeout() -> float:
    """The seconds for which work waits on a cluster that cannot do it."""
    from dask import config, utils

    return float(utils.parse_timedelta(config.get("gpulda.worker-timeout", "10 minutes")))


def _scheduler_lost() -> ClusterError:
    return ClusterError(
        "the connection to the Dask scheduler was lost; with checkpoint_dir, the same call on a "
        "new cluster resumes a fit"
    )


def run_on_loop(coroutine: Coroutine, node: Any) -> concurrent.futures.Future:
    """Start `coroutine` on the event loop of a client or a worker, from another thread."""
    return asyncio.run_coroutine_threadsafe(coroutine, node.loop.asyncio_loop)


def _await(client: Client, work: Callable[[], Awaitable], check: Callable[[], None]) -> Any:
    """The result of `work()` on the client's event loop, unless `check()` raises meanwhile."""

    async def on_loop() -> Any:
        return await work()

    if client.status != "running":
        raise _scheduler_lost()
    running = run_on_loop(on_loop(), client)
    try:
        while not concurrent.futures.wait([running], _POLL).done:
            if client.status != "running":
                raise _scheduler_lost()
            check()
        return running.result()
    finally:
        running.cancel()


def _of_scheduler(client: Client, request: Callable[[], Awaitable]) -> Any:
    """The answer to a request that involves no worker."""
    deadline = time.monotonic() + max(worker_timeout(), _LONGEST_PAUSE)

    def check() -> None:
        if time.monotonic() > deadline:
            raise _scheduler_lost()

    try:
        return _await(client, request, check)
    except (OSError, RuntimeError, AttributeError, concurrent.futures.CancelledError) as error:
        # Which of these a closing client raises depends on how far it has got.
        raise _scheduler_lost() from error


def _workers(client: Client) -> dict[str, dict[str, Any]]:
    """What the scheduler knows of each worker, by address."""
    return dict(_of_scheduler(client, lambda: client.scheduler.identity(n_workers=-1))["workers"])


def _running(workers: dict[str, dict[str, Any]]) -> list[str]:
    return sorted(address for address, worker in workers.items() if worker["status"] == "running")


def _on_scheduler(client: Client, function: Callable[..., Any], *args: Any) -> Any:
    return _of_scheduler(client, lambda: client.run_on_scheduler(function, *args))


def _not_recomputed(client: Client) -> InputError:
    return InputError(
        "partitions that were lost with a worker could not be computed again, so the input has "
        f"changed or gone since the work began: {_on_scheduler(client, stalls.last_failure)}"
    )


class _Watch:
    """Looks at the workers during one wait, and raises if that wait might never end."""

    def __init__(self, client: Client, keys: Collection[Any], pinned: Collection[str]) -> None:
        self._client, self._keys, self._pinned = client, list(keys), set(pinned)
        self._timeout = worker_timeout()
        self._any_ran = self._searched = time.monotonic()
        #: When each worker was last seen to be running, and when its latest heartbeat was noticed.
        self._ran: dict[str, float] = {}
        self._heartbeats: dict[str, tuple[float, float]] = {}

    def __call__(self) -> None:
        workers, now = _workers(self._client), time.monotonic()
        if gone := self._pinned - set(workers):
            raise WorkerLost(", ".join(sorted(gone)))
        self._check_heartbeats(workers, now)
        if now - self._searched > _SEARCH_EVERY:
            self._searched = now
            if _on_scheduler(self._client, stalls.waits_on_failure, self._keys):
                raise _not_recomputed(self._client)
        running = _running(workers)
        self._ran = {w: now if w in running else self._ran.get(w, now) for w in workers}
        if running:
            self._any_ran = now
            pause = min(_LONGEST_PAUSE, self._timeout / 4)
            if stalled := sorted(w for w, ran in self._ran.items() if now - ran > pause):
                self._leave(stalled, workers)
        elif now - self._any_ran > self._timeout:
            raise _no_worker(workers, self._timeout)

    def _check_heartbeats(self, workers: dict[str, dict[str, Any]], now: float) -> None:
        """Dask drops a silent worker after its own `worker-ttl`, which may be long or unset."""
        for address, worker in workers.items():
            last_seen, noticed = self._heartbeats.get(address, (None, now))
            if worker["last_seen"] != last_seen:
                self._heartbeats[address] = worker["last_seen"], now
            elif now - noticed > max(self._timeout, _LONGEST_PAUSE):
                raise ClusterError(
                    f"worker {address} has not answered for {now - noticed:.0f} s; restart it, or "
                    "set distributed.scheduler.worker-ttl below gpulda.worker-timeout"
                )

    def _leave(self, stalled: list[str], workers: dict[str, dict[str, Any]]) -> None:
        if needed := sorted(self._pinned.intersection(stalled)):
            raise WorkerLost(", ".join(f"{w} is {workers[w]['status']}" for w in needed))
        _on_scheduler(self._client, stalls.move_tasks, self._keys, stalled)


def _no_worker(workers: dict[str, dict[str, Any]], seconds: float) -> ClusterError:
    remedy = "or raise gpulda.worker-timeout in Dask's configuration"
    if not workers:
        return ClusterError(f"the cluster has had no worker for {seconds:g} s; start one, {remedy}")
    states = ", ".join(f"{address} is {worker['status']}" for address, worker in workers.items())
    return ClusterError(
        f"no worker has taken tasks for {seconds:g} s ({states}); Dask pauses a worker that is "
        f"short of memory, so give the workers more, {remedy}"
    )


@contextmanager
def losses_named(client: Client) -> Iterator[None]:
    """Turn what Dask raises for a lost scheduler, worker or result into our own errors."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except GpuLdaError:
        raise
    except Exception as error:
        _workers(client)  # any error at all may stem from a scheduler that has died
        if getattr(error, "reason", None) in ("scheduler-connection-lost", "scheduler-restart"):
            raise _scheduler_lost() from error
        # Dask garbles or drops the error of a task that fails when it is run for a second time.
        dropped = isinstance(error, AttributeError) and error.name == "with_traceback"
        if dropped or str(error) == stalls.MISLEADING:
            raise _not_recomputed(client) from None
        if isinstance(error, KilledWorker):
            raise WorkerLost(f"a task may be what kills its workers: {error}") from error
        if isinstance(error, concurrent.futures.CancelledError | CommClosedError):
            raise WorkerLost(f"data was lost that cannot be computed again: {error}") from error
        raise


def watch(
    client: Client,
    work: Callable[[], Awaitable],
    futures: Any = (),
    pinned: Collection[str] = (),
) -> Any:
    """The result of `work()`, which waits on the client's event loop for `futures` or for workers.

    Raises
    ------
    WorkerLost
        If one of the `pinned` workers leaves or stays paused, or data is lost for good.
    ClusterError
        If the scheduler dies, or no worker takes tasks for `gpulda.worker-timeout`.
    """
    from distributed import futures_of

    with losses_named(client):
        keys = [future.key for future in futures_of(futures)]
        return _await(client, work, _Watch(client, keys, pinned))


def gather(client: Client, futures: Any) -> Any:
    """`Client.gather`, with the errors of `watch`."""
    return watch(client, lambda: client.gather(futures, asynchronous=True), futures)


def compute(*collections: Any, scheduler: Any = None, **options: Any) -> tuple:
    """`dask.compute`, with the errors of `watch` where it runs on a cluster."""
    from dask import base

    get = base.get_scheduler(scheduler=scheduler)
    client: Any = getattr(get, "__self__", None)
    if not hasattr(client, "gather") or _task_worker() is not None:
        return tuple(base.compute(*collections, scheduler=scheduler, **options))

    def watched(graph: Any, keys: list[Any], **options: Any) -> Any:
        with losses_named(client):
            futures = client.get(graph, keys, sync=False, **options)
        try:
            return gather(client, futures)
        finally:
            for future in futures:  # a traceback would keep them, and their tasks, alive
                future.release()

    return tuple(base.compute(*collections, scheduler=watched, **options))


def wait_for_workers(client: Client) -> list[str]:
    """The addresses of the workers that take tasks, once there is one."""
    while not (running := _running(_workers(client))):
        # An adaptive cluster starts a worker only for a task.
        with losses_named(client):
            waiting = client.submit(int, pure=False)
        try:
            gather(client, waiting)
        finally:
            waiting.release()
    return running


def ask_workers(client: Client, question: Any) -> dict[str, Any]:
    """Each worker's answer to `question()`, by address. Workers that die meanwhile are left out."""
    while True:
        wait_for_workers(client)
        answers = watch(client, lambda: client.run(question, on_error="return"))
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
        if not problems:
            require_first_card()
    else:
        answers = ask_workers(client, gpu_problem)
        problems = [f"worker {worker}: {problem}" for worker, problem in answers.items() if problem]
    if problems and device == "cuda":
        raise DeviceError("device='cuda' needs a GPU, but " + "; ".join(problems))
    return "cpu" if problems else "cuda"
