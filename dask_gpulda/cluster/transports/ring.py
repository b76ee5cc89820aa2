"""The client's side of a ring: it chooses the transport, opens the ring, and plans its windows."""

from __future__ import annotations

import itertools
import logging
import traceback
import uuid
from collections.abc import Callable
from typing import Any

from distributed import secede
from distributed.comm import parse_address

from dask_gpulda.backend import twin
from dask_gpulda.base.client import clear_frames, worker_timeout
from dask_gpulda.base.devices import DeviceName, nccl_problem
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.costs import Capacity
from dask_gpulda.cluster.runner import DaskRunner, Ref
from dask_gpulda.cluster.transports import member
from dask_gpulda.cluster.transports.peer import PeerLinks
from dask_gpulda.errors import ClusterError, DeviceError

logger = logging.getLogger(__name__)

#: NCCL gets this many seconds to connect, since a firewall may drop its packets without a word.
_CONNECT_SECONDS = 120.0


class _NotConnected(ClusterError):
    """NCCL could not link the workers."""


def _join(ring: str, addresses: list[str], transport: str) -> str | None:
    """Its result is the lease, and says why this worker cannot use the transport."""
    joined = member.join(ring, addresses)
    if transport == "peer":
        joined.links = PeerLinks(joined)
        return None
    if problem := nccl_problem():
        return problem
    from dask_gpulda.cluster.transports.nccl import NcclLinks

    joined.links = NcclLinks(joined)
    return None


def _connect(links: Any, timeout: float) -> None:
    try:
        links.connect(timeout)
    except (RuntimeError, TimeoutError) as error:  # a lost worker is heard of sooner than this
        raise _NotConnected(
            f"NCCL could not connect the workers ({error}); it needs a GPU for each, shared "
            "memory, and open ports between them. NCCL_DEBUG=WARN has it say more in their logs, "
            "and transport='peer' does without it"
        ) from None


def sample_window(
    ring: str, window: int, device: DeviceName, program: Callable[..., Any], *args: Any
) -> Any:
    """One worker's part of a window: `program(links, *args)`, or its error, for `outcome`.

    Dask logs a task's error with its frames, so raising here would keep a shard on the device.
    """
    try:
        joined = member.member_of(ring)
        links = joined.links
        secede()  # or two fits could each take the only thread of a worker that the other waits for
        with joined.turn(window), twin(device).memory.beside_transfers():
            try:
                result = program(links, *args)
                links.finish()
            except BaseException:
                links.close()  # the device may be waiting for blocks that will never come
                raise
    except Exception as error:
        error.add_note(traceback.format_exc())
        clear_frames(error)
        error.__context__ = error.__cause__ = None
        return error.with_traceback(None)
    return result


def outcome(result: Any, *path: int) -> Any:
    """An item of what `sample_window` gave."""
    if isinstance(result, BaseException):
        raise result
    return tasks.part(result, *path)


class Ring:
    """Workers that pass counts straight to one another, until the runner is reset."""

    def __init__(
        self, runner: DaskRunner, workers: list[str], device: DeviceName, transport: str
    ) -> None:
        self._runner, self._device, self.transport = runner, device, transport
        self._name, self._windows = uuid.uuid4().hex, itertools.count()
        #: Each rank's address.
        self.workers = sorted(set(workers))
        joining = [
            runner.task(_join, self._name, self.workers, transport, on=w) for w in self.workers
        ]
        self._leases, problems = runner.lease(joining)
        for worker, problem in zip(self.workers, problems, strict=True):
            if problem:
                raise DeviceError(f"transport='nccl' cannot be used on worker {worker}: {problem}")
        if transport == "nccl":
            timeout = min(_CONNECT_SECONDS, max(worker_timeout(), _CONNECT_SECONDS / 4))
            self.ask(_connect, timeout)

    def serves(self, workers: list[str]) -> bool:
        """Whether the ring is still open, and of just these workers."""
        return set(workers) == set(self.workers) and all(map(self._runner.holds, self._leases))

    def window(self, program: Callable[..., Any], arguments: list[tuple]) -> list[Ref]:
        """Plan `program(links, *arguments[rank])` on every rank, to run at the same time.

        Each result must be taken by a task of `outcome`.
        """
        shared = self._name, next(self._windows), self._device, program
        return [
            self._runner.task(sample_window, *shared, *own, on=worker)
            for worker, own in zip(self.workers, arguments, strict=True)
        ]

    def ask(self, program: Callable[..., Any], *args: Any) -> list[Any]:
        """Each rank's `program(links, *args)`."""
        results = zip(self.window(program, [args] * len(self.workers)), self.workers, strict=True)
        return self._runner.fetch([self._runner.task(outcome, ref, on=w) for ref, w in results])


def suits_nccl(rooms: dict[str, Capacity]) -> bool:
    """Whether "auto" tries NCCL on these workers: each has its own GPU, and none encrypts."""
    cards = {room.card for room in rooms.values()}
    encrypted = any(parse_address(worker)[0] in ("tls", "wss") for worker in rooms)
    return not encrypted and None not in cards and len(cards) == len(rooms) > 1


def open_ring(
    runner: DaskRunner, rooms: dict[str, Capacity], device: DeviceName, transport: str
) -> Ring:
    """A ring of the workers in `rooms`, by "nccl", "peer" or "auto"."""
    if transport != "auto":
        return Ring(runner, list(rooms), device, transport)
    if suits_nccl(rooms):
        try:
            return Ring(runner, list(rooms), device, "nccl")
        except (DeviceError, _NotConnected) as error:
            logger.warning("Passing counts by Dask's comms, which are slower: %s", str(error))
    return Ring(runner, list(rooms), device, "peer")
