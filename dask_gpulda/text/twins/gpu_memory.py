"""Keeps the tokeniser within the device's memory, and within a fit's `memory_limit`.

Of the memory that it may use, under half is for working, a quarter is for tokens that wait until
the words have been chosen, and a quarter is for their counts. Any more waits on the host.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterator

import cupy
import cupyx.scipy.sparse
from dask.sizeof import sizeof

from dask_gpulda.base.devices import to_host
from dask_gpulda.gpu import memory
from dask_gpulda.text.terms import TermLists

#: Bounds on the text that is handled at once. Working memory is about ten times that text.
LARGEST_PORTION = 256 << 20
_SMALLEST_PORTION = 1 << 16
_ROOM_TO_PORTION = 12

#: Dask's local scheduler has a thread a core, and one GPU.
_WORKING = threading.Semaphore(2)


class _Waiting:
    """Counts the bytes of tokens that wait on the device."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._added = 0
        # The garbage collector may run in any thread at any time, so it takes no lock.
        self._freed: deque[int] = deque()

    def add(self, array: cupy.ndarray) -> None:
        self._added += array.nbytes
        weakref.finalize(array, self._freed.append, array.nbytes)

    @property
    def n_bytes(self) -> int:
        with self.lock:
            while self._freed:
                self._added -= self._freed.popleft()
            return self._added


_waiting = _Waiting()


def room(memory_limit: int | None) -> float:
    usable = (memory.free_bytes() or 0) + _waiting.n_bytes
    return min(usable, memory_limit or usable) / 4


def portion_bytes(room: float) -> int:
    return min(max(int(room) // _ROOM_TO_PORTION, _SMALLEST_PORTION), LARGEST_PORTION)


@contextlib.contextmanager
def working() -> Iterator[None]:
    with _WORKING:
        memory.use_pool()
        yield
        # cuDF reads the next partition into memory that CuPy's pool does not hold.
        idle = cupy.get_default_memory_pool().free_bytes()
        if idle and idle > cupy.cuda.runtime.memGetInfo()[0]:
            memory.release()


def put_away(lists: TermLists, room: float) -> TermLists:
    with _waiting.lock:
        if _waiting.n_bytes + lists.starts.nbytes + lists.term.nbytes <= room:
            _waiting.add(lists.starts)
            _waiting.add(lists.term)
            return lists
    return TermLists(to_host(lists.starts), to_host(lists.term), lists.terms)


def bring(lists: TermLists) -> TermLists:
    return TermLists(memory.upload(lists.starts), memory.upload(lists.term), lists.terms)


# Dask would take a sparse matrix on the GPU for a few bytes, and dask-cuda would never spill one.
@sizeof.register(cupyx.scipy.sparse.csr_matrix)
def _matrix_bytes(matrix: cupyx.scipy.sparse.csr_matrix) -> int:
    return matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes


# Only a worker of dask-cuda's spills, and it has imported the package, which takes seconds.
if spilling := sys.modules.get("dask_cuda.is_device_object"):
    spilling.is_device_object.register(cupyx.scipy.sparse.csr_matrix, lambda matrix: True)
