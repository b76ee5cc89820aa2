"""Pinned host memory for streamed chunks, of exactly the size asked for.

CuPy's own pinned pool rounds every block up to a power of two, so a streamed shard could take
twice the host memory that was planned for it. Pinning is slow, though, and each pure task makes a
new copy of a streamed state, so freed blocks are kept here too, by their exact size.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from typing import Any

import cupy
import numpy as np

from dask_gpulda.base.devices import Array

_idle: defaultdict[int, list[Any]] = defaultdict(list)


def empty_like(array: Array) -> np.ndarray:
    """A pinned array of the same shape and type. No copy may be in flight when it is dropped."""
    if not array.size:
        return np.empty(array.shape, array.dtype)
    try:
        memory = _idle[array.nbytes].pop()
    except IndexError:
        memory = cupy.cuda.PinnedMemory(array.nbytes, cupy.cuda.runtime.hostAllocPortable)
    pinned = np.ndarray(array.shape, array.dtype, cupy.cuda.PinnedMemoryPointer(memory, 0))
    weakref.finalize(pinned, _keep, memory)
    return pinned


def _keep(memory: Any) -> None:
    _idle[memory.size].append(memory)


def release() -> None:
    """Unpin the idle blocks, and those through which CuPy has staged its copies."""
    _idle.clear()
    cupy.get_default_pinned_memory_pool().free_all_blocks()
