"""The two passes over a flat array that `packing.pack` makes."""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda import cuda
from dask_gpulda.gpu.launch import blocks_for, launcher
from dask_gpulda.hardware import Array

_THREADS = 256


def _grid(counts: Array) -> tuple[int, int]:
    return min(blocks_for(len(counts), _THREADS), 8 * cuda.multiprocessors()), _THREADS


def census(counts: Array) -> tuple[int, int, int]:
    """How many counts are not zero, how many do not fit a uint8, and how many not an int8."""
    found = cupy.zeros(3, np.int64)
    launcher("packing.cu", "census", COUNT=counts.dtype.name, INDEX="int32")(
        *_grid(counts), counts, np.int64(len(counts)), found
    )
    # The sampling kernels may still be running. A copy that waited for them in the driver would
    # hold up every other thread's copies, and so the blocks that are on their way.
    cupy.cuda.get_current_stream().synchronize()
    nonzero, unsigned, signed = found.tolist()
    return nonzero, unsigned, signed


def split(counts: Array, least: int, most: int, low: Array, where: Array, extra: Array) -> None:
    """List the counts outside `least` to `most`, and put the others in `low`, unless it is empty.

    `where` and `extra` have just the room for that list, whose order varies from run to run.
    """
    launcher("packing.cu", "split", COUNT=counts.dtype.name, INDEX=where.dtype.name)(
        *(*_grid(counts), counts, np.int64(len(counts)), least, most),
        *(low, np.int64(len(low)), where, extra, cupy.zeros(1, np.int64)),
    )
