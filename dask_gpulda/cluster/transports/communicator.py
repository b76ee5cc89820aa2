"""One rank's NCCL communicator, with waits that always end.

NCCL connects two ranks when they first talk, and that call blocks for as long as the other does not
answer, as behind a closed port. Nothing can interrupt it, and a communicator may not be aborted
while a thread is inside it. So a call that may have to connect is made on a thread that can be
given up, once nothing else is queued; and an abort waits for the call in progress, however long.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np
from cupy.cuda import nccl

from dask_gpulda.base.client import detached
from dask_gpulda.base.devices import Array
from dask_gpulda.cluster.transports.member import Member, NcclFailed

#: The transfers that the host may queue ahead. Past some number, NCCL would block it in a call,
#: where it could not notice that the team has closed.
_AHEAD = 8
_POLL = 0.0002

#: Arrays, each with the rank that it goes to or comes from.
Addressed = list[tuple[int, Array]]


class Communicator:
    """Transfers run on `stream`, after the kernels that the current stream has so far."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self.stream = cupy.cuda.Stream(non_blocking=True, priority=-1)
        self._handle: Any = None
        self._calling, self._closed = threading.Lock(), False
        self._queued: deque[Any] = deque()
        #: The kinds of call that have been made, and so need no more connecting.
        self._connected: set[Hashable] = set()
        self._transfer_seconds = 0.0

    def connect(self, connect_seconds: float, transfer_seconds: float) -> None:
        """Join the other ranks. A later transfer fails if it takes `transfer_seconds`."""
        member = self._member
        self._transfer_seconds = transfer_seconds
        if member.rank == 0:
            name = nccl.get_unique_id()
            for rank in range(1, member.n_ranks):
                member.offer(f"communicator {rank}", name)
        else:
            name = member.wait(member.fetch(0, f"communicator {member.rank}"))

        def join() -> None:
            with self._in_use():
                self._handle = nccl.NcclCommunicator(member.n_ranks, name, member.rank)

        self._on_own_thread(join, connect_seconds)
        self.sum_over_all([cupy.zeros(1, np.int32)], connect_seconds)
        self.drain(seconds=connect_seconds)

    def swap(self, sent: Addressed, received: Addressed) -> cupy.cuda.Event:
        """Queue sends and receipts. Between two ranks they must be listed in the same order."""
        transfers = [("send", *pair) for pair in sent] + [("recv", *pair) for pair in received]
        transfers = [(way, rank, array) for way, rank, array in transfers if array.size]

        def calls(handle: Any) -> None:
            for way, rank, array in transfers:
                call = getattr(handle, way)
                call(array.data.ptr, array.nbytes, nccl.NCCL_UINT8, rank, self.stream.ptr)

        return self._queue(
            calls, {(way, rank) for way, rank, _ in transfers}, self._transfer_seconds
        )

    def sum_over_all(self, arrays: list[Array], seconds: float | None = None) -> cupy.cuda.Event:
        """Queue sums in place, of int32 or int64."""
        arrays = [array for array in arrays if array.size]

        def calls(handle: Any) -> None:
            for array in arrays:
                kind = {"int32": nccl.NCCL_INT32, "int64": nccl.NCCL_INT64}[array.dtype.name]
                at = array.data.ptr
                handle.allReduce(at, at, array.size, kind, nccl.NCCL_SUM, self.stream.ptr)

        # NCCL chooses its algorithm by the size, and connects each algorithm on first use.
        kinds: set[Hashable] = {tuple(array.nbytes for array in arrays)} if arrays else set()
        return self._queue(calls, kinds, seconds or self._transfer_seconds)

    def drain(self, n_left: int = 0, seconds: float | None = None) -> None:
        """Wait until so few transfers are queued. One that was aborted also ends, but wrongly."""
        seconds = seconds or self._transfer_seconds
        began = time.monotonic()
        while len(self._queued) > n_left:
            done = self._queued[0].done
            with self._failures_named():
                with self._in_use() as handle:
                    handle.check_async_error()
                if not done and time.monotonic() - began > seconds:
                    raise TimeoutError(f"a transfer has not ended in {seconds:g} s")
            if done:
                self._queued.popleft()
                began = time.monotonic()
            else:
                time.sleep(_POLL)

    def close(self) -> None:
        self._closed = True
        threading.Thread(target=self._abort, name="gpulda-nccl-abort", daemon=True).start()

    def _abort(self) -> None:
        """End NCCL's kernels, which would wait for a lost rank for ever."""
        with self._calling:
            handle, self._handle = self._handle, None
        if handle is not None:
            handle.abort()

    def _queue(
        self, calls: Callable[[Any], None], kinds: set[Hashable], seconds: float
    ) -> cupy.cuda.Event:
        def together() -> None:
            with self._in_use() as handle:
                nccl.groupStart()
                try:
                    calls(handle)
                finally:
                    nccl.groupEnd()

        if not kinds:
            return cupy.cuda.get_current_stream().record()
        may_connect = not kinds <= self._connected
        self.drain(0 if may_connect else _AHEAD)
        self.stream.wait_event(cupy.cuda.get_current_stream().record())
        if may_connect:
            self._on_own_thread(together, seconds)
            self._connected |= kinds
        else:
            with self._failures_named():
                together()
        self._queued.append(self.stream.record())
        return self._queued[-1]

    def _on_own_thread(self, call: Callable[[], None], seconds: float) -> None:
        outcome = Future[Exception | None]()

        def run() -> None:
            try:
                call()
                outcome.set_result(None)
            except Exception as error:
                outcome.set_result(detached(error))

        threading.Thread(target=run, name="gpulda-nccl", daemon=True).start()
        with self._failures_named():
            if error := self._member.wait(outcome, seconds):
                raise error

    @contextmanager
    def _in_use(self) -> Iterator[Any]:
        with self._calling:
            if self._closed:
                raise ConnectionError("it was aborted")
            yield self._handle

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except (nccl.NcclError, ConnectionError, TimeoutError) as error:
            self._member.broken(RuntimeError(f"NCCL failed ({error})"), NcclFailed)
