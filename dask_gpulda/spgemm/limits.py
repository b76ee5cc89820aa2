"""The limits of a sparse product, and the errors that both devices raise."""

from __future__ import annotations

import enum

import numpy as np
from dask.utils import format_bytes

from dask_gpulda.base.devices import Sparse
from dask_gpulda.errors import DeviceError, InputError

#: The most rows, columns or entries that 32-bit indices can address.
MAX_INDEX = 2**31 - 1

#: Rows are binned by the power of two above their size.
N_BINS = 64
#: The shared memory that each thread takes to expand a row into its products.
THREAD_BYTES = 16


class Flag(enum.IntFlag):
    """What a pass found in its input."""

    BAD_INDEX = 1
    FRACTIONAL = 2
    NOT_ONE = 4
    NOT_POSITIVE = 8
    DESCENDING = 16


def column_dtype(n_columns: int) -> np.dtype:
    """The narrowest of the kernels' three column types that holds `n_columns` columns."""
    return np.dtype(np.uint8 if n_columns <= 2**8 else np.uint16 if n_columns <= 2**16 else "i4")


def result_dtype(a: Sparse, b: Sparse) -> np.dtype:
    """int64 for two matrices of integers or booleans, else float64."""
    return np.dtype(np.int64 if {a.dtype.kind, b.dtype.kind} <= set("biu") else np.float64)


def malformed(shape: tuple[int, ...]) -> InputError:
    """The error for a matrix whose index arrays cannot be followed."""
    return InputError(
        f"a matrix of shape {shape} is malformed: an index is outside that shape, "
        "or indptr does not ascend from 0 to the number of entries"
    )


def too_large(n_entries: int, room: str) -> DeviceError:
    """The error for a result of at least `n_entries` entries, which `room` cannot hold."""
    return DeviceError(
        f"the product has at least {n_entries:,} entries ({format_bytes(12 * n_entries)}), "
        f"too many for {room}; multiply fewer rows at a time, for example as Dask arrays"
    )


def check_gpu_entries(n_entries: int) -> None:
    """Refuse a result that the GPU's indices cannot address."""
    if n_entries > MAX_INDEX:
        raise too_large(n_entries, "a GPU matrix with 32-bit indices")


def check_pairs(shape: tuple[int, int], outside: bool, wrongly_ordered: bool) -> None:
    """Raise the error for what a pass over the pairs found."""
    if outside:
        raise InputError(f"a (row, column) pair lies outside the shape {shape}")
    if wrongly_ordered:
        raise InputError("rows_sorted=True, but the rows do not ascend")
