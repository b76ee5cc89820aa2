"""The two passes over a flat array that `wire.pack` makes."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.launch import kernel


def _launch(name: str, counts: Array, index: str, **arguments: Any) -> None:
    over_counts = kernel("packing.cu", name, COUNT=counts.dtype.name, INDEX=index)
    n_blocks = min(over_counts.blocks_for(len(counts)), 8 * cuda.multiprocessors())
    over_counts.launch(n_blocks, counts=counts, n=len(counts), **arguments)


def census(counts: Array) -> tuple[int, int, int, int]:
    """How many counts are not zero, and how many do not fit a uint8, an int8 and an int16."""
    found = cupy.zeros(4, np.uint64)
    _launch("census", counts, "int32", found=found)
    # The sampling kernels may still be running. A copy that waited for them in the driver would
    # hold up every other thread's copies, and so the blocks that are on their way.
    cupy.cuda.get_current_stream().synchronize()
    nonzero, unsigned, signed, short = found.tolist()
    return nonzero, unsigned, signed, short


def split(counts: Array, least: int, most: int, low: Array, where: Array, extra: Array) -> None:
    """List the counts outside `least` to `most`, and put the others in `low`, unless it is empty.

    `where` and `extra` have just the room for that list, whose order varies from run to run.
    """
    _launch(
        "split",
        counts,
        where.dtype.name,
        least=least,
        most=most,
        low=low,
        n_low=len(low),
        where=where,
        extra=extra,
        n_listed=cupy.zeros(1, np.uint64),
    )
