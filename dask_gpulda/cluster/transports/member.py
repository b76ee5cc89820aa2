"""A worker's part in a team: its mailbox, its turn to run a window, and its end.

A value is *offered* under a tag, and the rank that wants it *fetches* it by a call to the worker's
own Dask server. So it travels as any result does, under the cluster's protocol and encryption, and
nothing arrives that was not asked for.

A team lasts as long as the client holds its *lease*, the result of the task that joined it. When
the client lets go, is interrupted or dies, Dask drops that result, and every wait here ends.
"""

from __future__ import annotations

import asyncio
import threading
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from distributed import Status, Worker, get_worker
from distributed.protocol import to_serialize

from dask_gpulda.base.client import WorkerLost, run_on_loop
from dask_gpulda.cluster.transports.links import Links

#: Seconds between looks at the lease.
_POLL = 0.1
#: A broken link is usually the sign of another failure, which gets this long to be reported first.
_DEFERENCE = 2.0

#: By team and by address, since several workers may share a process.
members: dict[tuple[str, str], Member] = {}
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class NcclFailed(WorkerLost):
    """NCCL has given an error, or no answer. That is also what a lost worker makes it do."""


@dataclass
class _Offer:
    value: Future = field(default_factory=Future)
    taken: Future = field(default_factory=Future)


class Member:
    """Its methods are for tasks and their threads, not for the event loop."""

    links: Links

    def __init__(self, worker: Worker, team: str, addresses: list[str]) -> None:
        self._worker, self._team, self._addresses = worker, team, addresses
        self.rank, self.n_ranks = addresses.index(worker.address), len(addresses)
        self._offers: dict[str, _Offer] = {}
        self._fetches: set[Future] = set()
        self._windows: set[int] = set()
        self._closed: Future = Future()

    def offer(self, tag: str, value: Any) -> Future:
        """Leave `value` for one rank to fetch. The future ends when it has been asked for."""
        offer = self._offers.setdefault(tag, _Offer())
        with suppress(InvalidStateError):  # the team has closed
            offer.value.set_result(value)
        return offer.taken

    def fetch(self, rank: int, tag: str) -> Future:
        """Ask for what `rank` has offered, or will."""
        address = self._addresses[rank]

        async def ask() -> Any:
            request = {"team": self._team, "address": address, "tag": tag}
            reply = await self._worker.rpc(address).gpulda_fetch(**request)
            if not reply:
                raise ConnectionError(f"{address} has left the team")
            return reply["value"]

        fetching = run_on_loop(ask(), self._worker)
        self._fetches.add(fetching)
        fetching.add_done_callback(self._fetches.discard)
        return fetching

    def wait(self, future: Future, timeout: float | None = None) -> Any:
        """The result of `future`, unless the team closes first."""
        wait([future, self._closed], timeout, FIRST_COMPLETED)
        self.check()
        if not future.done():
            raise TimeoutError(f"no answer in {timeout:g} s")
        if isinstance(error := future.exception(), OSError):
            self.broken(error)
        return future.result()

    def check(self) -> None:
        if self._closed.done():
            raise WorkerLost("the team was closed")

    def broken(self, error: Exception, kind: type[WorkerLost] = WorkerLost) -> NoReturn:
        wait([self._closed], _DEFERENCE)
        self.check()
        raise kind(f"a link of {self._worker.address} broke: {error}") from error

    @contextmanager
    def turn(self, window: int) -> Iterator[None]:
        """Wait until this window has every worker of the team to itself.

        Two windows that shared a GPU could deadlock in NCCL. Ranks are in order of address and take
        their locks in that order, so two fits cannot each hold a worker that the other waits for.
        """
        if window in self._windows:
            raise WorkerLost("Dask ran a window again, on some of its workers")
        self._windows.add(window)
        lock, last = _turns[self._worker.address], self.n_ranks - 1
        if self.rank:
            self.wait(self.fetch(self.rank - 1, f"turn {window}"))
        while not lock.acquire(timeout=_POLL):
            self.check()
        try:
            if self.rank < last:
                self.offer(f"turn {window}", None)
                self.wait(self.fetch(last, f"go {window} {self.rank}"))
            else:
                for rank in range(last):
                    self.offer(f"go {window} {rank}", None)
            yield
        finally:
            lock.release()

    async def _hand_over(self, tag: str) -> dict[str, Any]:
        offer = self._offers.setdefault(tag, _Offer())
        value = await asyncio.wrap_future(offer.value)
        if self._closed.done():
            return {}
        del self._offers[tag]
        offer.taken.set_result(None)
        return {"value": to_serialize(value)}

    async def _last_as_long_as(self, lease: Any) -> None:
        worker = self._worker
        try:
            while lease in worker.state.tasks and worker.status != Status.closed:
                await asyncio.sleep(_POLL)
        finally:
            del members[self._team, worker.address]
            self._closed.set_result(None)
            for fetching in list(self._fetches):
                fetching.cancel()
            for tag in list(self._offers):
                self.offer(tag, None)  # so that a rank that is asking for it hears of the end
            self._offers.clear()
            if links := vars(self).pop("links", None):
                links.close()


async def _hand_over(team: str, address: str, tag: str) -> dict[str, Any]:
    member = members.get((team, address))
    return await member._hand_over(tag) if member else {}


def join(team: str, addresses: list[str]) -> Member:
    """Make this worker a member for as long as the result of the current task is held."""
    worker = get_worker()
    worker.handlers["gpulda_fetch"] = _hand_over
    member = members[team, worker.address] = Member(worker, team, addresses)
    worker.loop.add_callback(member._last_as_long_as, worker.get_current_task())
    return member


def member_of(team: str) -> Member:
    if member := members.get((team, get_worker().address)):
        return member
    raise WorkerLost("the team was closed")
