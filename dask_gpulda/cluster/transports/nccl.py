"""Counts go from GPU to GPU by NCCL, on a stream of its own. Only events order the two streams.

The host queues epochs ahead of the device, so it cannot look at a block to see how small it packs.
Each block's size on the wire is fixed for the window from its words' totals instead: a word with
`n` tokens has at most `n` counts above 0, and `n / 256` that do not fit a byte.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import nccl

from dask_gpulda.backend import twin
from dask_gpulda.base.devices import Array, to_host
from dask_gpulda.cluster import wire
from dask_gpulda.cluster.transports.links import Move, Wait
from dask_gpulda.cluster.transports.member import Member
from dask_gpulda.cluster.visit import Counts

#: The transfers that the host may queue ahead. Past some number, NCCL would block it in a call,
#: where it could not notice that the ring has closed.
_AHEAD = 8
_POLL = 0.0002
#: How long an abort waits for a call to NCCL to return. It frees one that is stuck.
_LONGEST_CALL = 2.0
#: By its bytes, the type of a narrow count.
_NARROW = np.dtype(np.uint8), np.dtype(np.uint8), np.dtype(np.int16)


class _Form(NamedTuple):
    """A block on the wire, as in `wire.Packed`. With both at 0, it goes as it is."""

    narrow_bytes: int = 0
    n_listed: int = 0


def _smallest_form(counts: Counts) -> _Form:
    array = counts.word_topic
    if not 0 < array.size < 2**31:
        return _Form()
    totals = to_host(array.sum(axis=1, dtype=np.int64))
    forms = [
        _Form(narrow_bytes, int(np.minimum(totals // least_listed, array.shape[1]).sum()))
        for narrow_bytes, least_listed in enumerate((1, 2**8, 2**15))
    ]
    each_listed = 4 + array.itemsize
    n_bytes, form = min((f.narrow_bytes * array.size + f.n_listed * each_listed, f) for f in forms)
    return form if n_bytes < array.nbytes else _Form()


class _Parcel:
    """The arrays in which one block travels. A packed block is one, since each is a round trip."""

    def __init__(self, counts: Counts, form: _Form) -> None:
        self._flat, self._total, self._packed = counts.word_topic.ravel(), counts.total, any(form)
        self.arrays = [array for array in (self._flat, self._total) if array.size]
        if self._packed:
            # The widest types come first, so that every field is aligned.
            n_narrow, narrow = form.narrow_bytes and self._flat.size, _NARROW[form.narrow_bytes]
            types = self._total.dtype, self._flat.dtype, np.dtype(np.int32), narrow
            lengths = len(self._total), form.n_listed, form.n_listed, n_narrow
            ends = list(accumulate(n * t.itemsize for n, t in zip(lengths, types, strict=True)))
            self.arrays = [whole := cupy.empty(ends[-1], np.uint8)]
            self._sums, self._extra, self._where, self._low = (
                whole[first:end].view(dtype)
                for (first, end), dtype in zip(pairwise([0, *ends]), types, strict=True)
            )

    def pack(self) -> None:
        if self._packed:
            self._sums[...] = self._total
            # Unused places in the list add zero, each to another count.
            self._where[...], self._extra[...] = cupy.arange(len(self._where), dtype=np.int32), 0
            least, most = wire.narrow_range(self._low)
            twin("cuda").packing.split(self._flat, least, most, self._low, self._where, self._extra)

    def unpack(self) -> None:
        if self._packed:
            self._total[...] = self._sums
            self._flat[...] = self._low if len(self._low) else 0
            if len(self._where):
                cupy.add.at(self._flat, self._where, self._extra)


class NcclLinks:
    """`Links` on one communicator, which `connect` makes and which lasts as long as the ring."""

    def __init__(self, member: Member) -> None:
        self._member, self.rank = member, member.rank
        self._stream = cupy.cuda.Stream(non_blocking=True, priority=-1)
        self._communicator: Any = None
        self._calling, self._closed = threading.Lock(), False
        self._queued: deque[Any] = deque()
        self._forms: dict[int, _Form] = {}

    def connect(self, timeout: float) -> None:
        """Join the communicator, and use it once, since NCCL connects two ranks on first use."""
        member, connected = self._member, Future[None]()
        if self.rank == 0:
            name = nccl.get_unique_id()
            for rank in range(1, member.n_ranks):
                member.offer(f"communicator {rank}", name)
        else:
            name = member.wait(member.fetch(0, f"communicator {self.rank}"))

        def run() -> None:
            try:
                self._communicator = nccl.NcclCommunicator(member.n_ranks, name, self.rank)
                self.add_up(Counts(cupy.zeros((1, 1), np.int32), cupy.zeros(1, np.int64)))()
                self.finish()
                connected.set_result(None)
            except Exception as error:
                self.close()
                connected.set_exception(error)

        # Nothing can interrupt NCCL while it waits for a rank to join, so it has a thread to lose.
        threading.Thread(target=run, name="gpulda-nccl", daemon=True).start()
        member.wait(connected, timeout)

    def announce(self, held: dict[int, Counts], n_blocks: int) -> None:
        forms = np.zeros((n_blocks, 2), np.int64)
        for block, counts in held.items():
            forms[block] = _smallest_form(counts)
        shared = Counts(cupy.asarray(forms), cupy.zeros(1, np.int64))
        self.add_up(shared)()
        self._drain(0)
        self._forms = {block: _Form(*form) for block, form in enumerate(shared.word_topic.tolist())}

    def exchange(self, sent: list[Move], received: list[Move]) -> Wait:
        leaving, arriving = (
            [(move.rank, _Parcel(move.counts, self._forms.get(move.block, _Form()))) for move in ms]
            for ms in (sent, received)
        )
        for _, parcel in leaving:
            parcel.pack()
        with self._group() as communicator:
            for call, parcels in ((communicator.send, leaving), (communicator.recv, arriving)):
                for rank, parcel in parcels:
                    for array in parcel.arrays:
                        call(array.data.ptr, array.nbytes, nccl.NCCL_UINT8, rank, self._stream.ptr)
        done = self._queued[-1]

        def wait() -> None:
            cupy.cuda.get_current_stream().wait_event(done)
            leaving.clear()  # only now may the current stream reuse their memory
            for _, parcel in arriving:
                parcel.unpack()

        return wait

    def add_up(self, counts: Counts) -> Wait:
        with self._group() as communicator:
            for array in counts:
                self._add_up(communicator, array)
        done = self._queued[-1]
        return lambda: cupy.cuda.get_current_stream().wait_event(done)

    def _add_up(self, communicator: Any, array: Array) -> None:
        if array.size:
            kind = {"int32": nccl.NCCL_INT32, "int64": nccl.NCCL_INT64}[array.dtype.name]
            at = array.data.ptr
            communicator.allReduce(at, at, array.size, kind, nccl.NCCL_SUM, self._stream.ptr)

    def finish(self) -> None:
        self._drain(0)
        self._forms = {}

    def close(self) -> None:
        self._closed = True
        threading.Thread(target=self._abort, name="gpulda-nccl-abort", daemon=True).start()

    def _abort(self) -> None:
        """End NCCL's kernels, which would wait for a lost rank for ever."""
        idle = self._calling.acquire(timeout=_LONGEST_CALL)
        communicator, self._communicator = self._communicator, None
        if idle:
            self._calling.release()
        if communicator is not None:
            communicator.abort()

    @contextmanager
    def _in_use(self) -> Iterator[Any]:
        try:
            with self._calling:
                if self._closed:
                    raise ConnectionError("NCCL was aborted")
                yield self._communicator
        except (nccl.NcclError, ConnectionError) as error:
            self._member.broken(error)

    @contextmanager
    def _group(self) -> Iterator[Any]:
        """Calls that run together, after the kernels that the current stream has so far."""
        self._drain(_AHEAD)
        self._stream.wait_event(cupy.cuda.get_current_stream().record())
        with self._in_use() as communicator:
            nccl.groupStart()
            try:
                yield communicator
            finally:
                nccl.groupEnd()
        self._queued.append(self._stream.record())

    def _drain(self, n_left: int) -> None:
        """Wait until so few transfers are queued. One that was aborted also ends, but wrongly."""
        while len(self._queued) > n_left:
            done = self._queued[0].done
            with self._in_use() as communicator:
                communicator.check_async_error()
            if done:
                self._queued.popleft()
            else:
                time.sleep(_POLL)
