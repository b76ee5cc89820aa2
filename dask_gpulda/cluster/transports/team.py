"""The client's side of a team: it chooses the transport, opens the team, and plans its windows."""

from __future__ import annotations

import itertools
import logging
import uuid
from collections.abc import Callable
from typing import Any

from distributed import secede
from distributed.comm import parse_address

from dask_gpulda.backend import twin
from dask_gpulda.base.client import WorkerLost, detached, worker_timeout
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.base.devices import DeviceName, nccl_problem
from dask_gpulda.base.runner import Ref
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.costs import Capacity
from dask_gpulda.cluster.transports import member
from dask_gpulda.cluster.transports.member import NcclFailed
from dask_gpulda.cluster.transports.peer import PeerLinks
from dask_gpulda.errors import ClusterError, DeviceError

logger = logging.getLogger(__name__)

#: NCCL gets this many seconds to connect, since a firewall may drop its packets without a word.
_CONNECT_SECONDS = 120.0


def nccl_unusable(failure: NcclFailed) -> ClusterError:
    return ClusterError(
        f"{failure}; NCCL needs a GPU for each worker, shared memory, and open ports between them. "
        "NCCL_DEBUG=WARN has it say more in their logs, and transport='peer' does without it"
    )


def _join(team: str, addresses: list[str], transport: str) -> str | None:
    """Its result is the lease, and says why this worker cannot use the transport."""
    joined = member.join(team, addresses)
    if transport == "peer":
        joined.links = PeerLinks(joined)
        return None
    if problem := nccl_problem():
        return problem
    from dask_gpulda.cluster.transports.nccl import NcclLinks

    joined.links = NcclLinks(joined)
    return None


def _connect(links: Any, connect_seconds: float, transfer_seconds: float) -> None:
    links.connect(connect_seconds, transfer_seconds)


def sample_window(
    team: str, window: int, device: DeviceName, program: Callable[..., Any], *args: Any
) -> Any:
    """One worker's part of a window: `program(links, *args)`, or its error, for `outcome`.

    Dask logs a task's error with its frames, so raising here would keep a shard on the device.
    """
    try:
        joined = member.member_of(team)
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
        return detached(error)
    return result


def outcome(result: Any, *path: int) -> Any:
    """An item of what `sample_window` gave."""
    if isinstance(result, BaseException):
        raise result
    return tasks.part(result, *path)


class Team:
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
            try:
                self.ask(_connect, timeout, max(worker_timeout(), timeout))
            except NcclFailed as failure:  # a lost worker is heard of sooner than this
                raise nccl_unusable(failure) from None

    def serves(self, workers: list[str]) -> bool:
        """Whether the team is still open, and of just these workers."""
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


def open_team(
    runner: DaskRunner, rooms: dict[str, Capacity], device: DeviceName, transport: str
) -> Team:
    """A team of the workers in `rooms`, by "nccl", "peer" or "auto"."""
    if transport != "auto":
        return Team(runner, list(rooms), device, transport)
    if suits_nccl(rooms):
        try:
            return Team(runner, list(rooms), device, "nccl")
        except WorkerLost:
            raise
        except (DeviceError, ClusterError) as error:
            logger.warning("Passing counts by Dask's comms, which are slower: %s", str(error))
    return Team(runner, list(rooms), device, "peer")
