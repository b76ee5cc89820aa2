"""The GPU passes before a product: thin wrappers of `kernels/analysis.cu`."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import NamedTuple

import cupy
import numpy as np

from dask_gpulda import cuda
from dask_gpulda.hardware import Array
from dask_gpulda.spgemm import limits

KERNELS = Path(__file__).with_name("kernels")

_THREADS = 256
_N_BINS = 64


class Flag(enum.IntFlag):
    """What a pass found in its input."""

    BAD_INDEX = 1
    FRACTIONAL = 2
    NOT_ONE = 4
    NOT_POSITIVE = 8
    DESCENDING = 16


class Csr(NamedTuple):
    """The arrays of a CSR matrix, which unlike CuPy's class may hold integers."""

    indptr: Array
    columns: Array
    values: Array


class Facts(NamedTuple):
    """What one reading of a matrix shows."""

    flags: Flag
    canonical: bool
    longest_row: int
    largest: float


class Bins(NamedTuple):
    """Rows in order of size. `spans[size]` is the part of `rows` up to that power of two."""

    rows: Array
    spans: dict[int, slice]


def _launch(name: str, n_items: int, *arguments: object) -> None:
    blocks = max(1, min(-(-n_items // _THREADS), 8 * cuda.multiprocessors()))
    narrowed = tuple(np.int32(a) if isinstance(a, int) else a for a in arguments)
    cuda.kernel(KERNELS / "analysis.cu", name)((blocks,), (_THREADS,), narrowed)


def inspect(matrix: Csr, shape: tuple[int, int]) -> Facts:
    """Check a matrix's indices, and describe its rows and values."""
    report = cupy.zeros(4, np.uint64)
    n, is_float64 = len(matrix.columns), matrix.values.dtype == np.float64
    _launch("inspect", max(n, shape[0]), *matrix, is_float64, *shape, n, report)
    flags, descents, longest, largest = report.get()
    if int(flags) & Flag.BAD_INDEX:
        raise limits.malformed(shape)
    return Facts(Flag(int(flags)), not descents, int(longest), float(largest.view(np.float64)))


def take_columns(columns: Array, picks: Array, n_columns: int) -> Array:
    """`columns[picks]` in the narrowest type. Narrowing first keeps more of the reads in cache."""

    def take(source: Array, chosen: Array | None) -> Array:
        n = len(source if chosen is None else chosen)
        out = cupy.empty(n, limits.column_dtype(n_columns))
        _launch("take_columns", n, source, source.itemsize, chosen, n, out, out.itemsize)
        return out

    narrow = columns.dtype == limits.column_dtype(n_columns)
    return take(columns if narrow else take(columns, None), picks)


def products_before(a_columns: Array, b_indptr: Array) -> Array:
    """A bound on the intermediate products before each entry of A, and last on all of them."""
    n = len(a_columns)
    products = cupy.zeros(n + 1, np.int64)
    _launch("measure_entries", n, a_columns, n, b_indptr, products[1:])
    return cupy.cumsum(products, out=products)


def refuse_if_hopeless(products: Array, entries: Array) -> None:
    """Spare the counting of a huge result, given each row's products and entries of A.

    With a canonical B, a row has at least the entries of the mean row of B that it meets.
    """
    least = cupy.maximum(products - entries, 0) // cupy.maximum(entries, 1)
    limits.check_gpu_entries(int(least.sum()))


def bin_rows(sizes: Array, rows: Array | None = None) -> Bins:
    """Group `rows`, or all rows, by the power of two above their size. Empty rows get no span."""
    n = len(sizes if rows is None else rows)
    sizes = sizes.astype(np.int64, copy=False)
    cursors = cupy.zeros(_N_BINS, np.int32)
    _launch("bin_rows", n, sizes, rows, n, cursors, None)
    counts = cursors.get()
    starts = counts.cumsum(dtype=np.int32) - counts
    cursors.set(starts)
    binned = cupy.empty(n, np.int32)
    _launch("bin_rows", n, sizes, rows, n, cursors, binned)
    spans = {
        2**b: slice(start, start + count)
        for b, (start, count) in enumerate(zip(starts.tolist(), counts.tolist(), strict=True))
        if b and count
    }
    return Bins(binned, spans)


def group_pairs(
    rows: Array, columns: Array, shape: tuple[int, int], rows_sorted: bool
) -> tuple[Array, Array]:
    """The index pointer of pairs grouped by row, and their columns in that order."""
    n = len(rows)
    pairs = (rows, columns, columns.itemsize, n, *shape)
    indptr, flags = cupy.zeros(shape[0] + 1, np.int32), cupy.zeros(1, np.int32)
    _launch("group_pairs", n, *pairs, indptr[1:], None, flags)
    indptr = cupy.cumsum(indptr, dtype=np.int32)
    found = Flag(int(flags[0]))
    limits.check_pairs(shape, Flag.BAD_INDEX in found, rows_sorted and Flag.DESCENDING in found)
    if Flag.DESCENDING not in found:
        return indptr, columns
    grouped = cupy.empty_like(columns)
    _launch("group_pairs", n, *pairs, indptr.copy(), grouped, flags)
    return indptr, grouped
