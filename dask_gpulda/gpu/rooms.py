"""Launches a kernel whose warps take one item after another, each with room of its own."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from dask_gpulda.base import cuda

#: The warps' rooms take at most this much of a thread block's shared memory, or else of the GPU's.
_SHARED_BYTES, _SCRATCH_BYTES = 32 << 10, 64 << 20

_BLOCKS_PER_MULTIPROCESSOR = 16


def launch_with_rooms(kernel: cuda.Kernel, n_items: int, room_bytes: int, **arguments: Any) -> None:
    """The kernel takes `rooms`, the struct of `kernels/tables.cuh`."""
    block_bytes = room_bytes * kernel.threads // 32
    n_blocks = kernel.blocks_for(n_items, threads_each=32)
    n_blocks = min(n_blocks, _BLOCKS_PER_MULTIPROCESSOR * cuda.multiprocessors())
    scratch = None
    if block_bytes > _SHARED_BYTES:
        n_blocks = min(n_blocks, _SCRATCH_BYTES // block_bytes)
        scratch = cupy.empty(n_blocks * block_bytes, np.uint8)
    kernel.launch(
        n_blocks,
        shared_bytes=block_bytes if scratch is None else 0,
        rooms={"scratch": scratch, "bytes_each": room_bytes},
        **arguments,
    )
