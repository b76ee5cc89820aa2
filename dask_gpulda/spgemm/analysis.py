"""The GPU passes before a product: thin wrappers of `kernels/analysis.cu`."""

from __future__ import annotations

import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array
from dask_gpulda.spgemm import limits
from dask_gpulda.spgemm.limits import N_BINS, Flag


class Csr(NamedTuple):
    """The arrays of a CSR matrix, which unlike CuPy's class may hold integers."""

    indptr: Array
    columns: Array
    values: Array


class Facts(NamedTuple):
    """What one reading of a matrix shows."""

    flags: Flag
    #: Whether each row's columns are known to ascend.
    canonical: bool
    longest_row: int
    #: A bound on the values' magnitudes, at least 1.
    largest: float
    #: If each row has exactly one entry, the columns in the narrowest type.
    only_columns: Array | None


class Rows(NamedTuple):
    """Ranges of A's entries."""

    begin: Array
    end: Array
    #: The result of `products_before`, or None where each entry is one product.
    before: Array | None = None


class Bins(NamedTuple):
    """Rows in order of size. `spans[size]` is the part of `rows` up to that power of two."""

    rows: Array
    spans: dict[int, slice]

    def take(self, sizes: list[int]) -> Array:
        """The rows of some neighbouring bins."""
        return self.rows[self.spans[sizes[0]].start : self.spans[sizes[-1]].stop]

    def n_rows(self, size: int) -> int:
        return self.spans[size].stop - self.spans[size].start


@functools.cache
def kernel(file: str, name: str, sum_dtype: np.dtype | None = None) -> cuda.Kernel:
    """A kernel in `kernels/`. An accumulator's is compiled for the type of its sums."""
    macros = {} if sum_dtype is None else {"SUM": sum_dtype.name}
    return cuda.kernel(Path(__file__).with_name("kernels") / f"{file}.cu", name, **macros)


def _launch(file: str, name: str, n_items: int, **arguments: Any) -> None:
    one_pass = kernel(file, name)
    n_blocks = max(1, min(one_pass.blocks_for(n_items), 16 * cuda.multiprocessors()))
    one_pass.launch(n_blocks, **arguments)


def inspect(*matrices: tuple[Csr, tuple[int, int]]) -> list[Facts]:
    """Check the indices of matrices, given with their shapes, and describe their contents."""
    reports = cupy.zeros((len(matrices), 4), np.uint64)
    copies = []
    for report, (matrix, shape) in zip(reports, matrices, strict=True):
        n, dtype = len(matrix.columns), limits.column_dtype(shape[1])
        copies.append(cupy.empty(n, dtype) if n == shape[0] else None)
        _launch(
            "operands",
            "inspect",
            max(n, shape[0]),
            indptr=matrix.indptr,
            columns=matrix.columns,
            values=matrix.values,
            is_float64=matrix.values.dtype == np.float64,
            n_rows=shape[0],
            n_columns=shape[1],
            n_entries=n,
            narrowed=copies[-1],
            bytes=dtype.itemsize,
            report=report,
        )
    facts = []
    for report, copy, (_, shape) in zip(reports.get(), copies, matrices, strict=True):
        flags, descents, longest, _ = report.tolist()
        if Flag.BAD_INDEX in Flag(flags):
            raise limits.malformed(shape)
        canonical = not descents if copy is None else longest <= 1
        largest = max(1.0, float(report.view(np.float64)[3]))
        facts.append(Facts(Flag(flags), canonical, longest, largest, copy if canonical else None))
    return facts


def take_columns(columns: Array, picks: Array) -> Array:
    """`columns[picks]`, with less time and memory than CuPy's indexing."""
    n, out = len(picks), cupy.empty(len(picks), columns.dtype)
    _launch(
        "operands",
        "take_columns",
        n,
        columns=columns,
        bytes=columns.itemsize,
        picks=picks,
        n=n,
        out=out,
    )
    return out


def products_before(a_columns: Array, b_indptr: Array) -> Array:
    """A bound on the intermediate products before each entry of A, and last on all of them."""
    n = len(a_columns)
    products = cupy.zeros(n + 1, np.int64)
    _launch(
        "operands",
        "measure_entries",
        n,
        a_columns=a_columns,
        n=n,
        b_indptr=b_indptr,
        products=products[1:],
    )
    return cupy.cumsum(products, out=products)


def refuse_if_hopeless(rows: Rows) -> None:
    """Spare the counting of a result that is certainly too large.

    With a canonical B, a row has at least the entries of the mean row of B that it meets.
    """
    if rows.before is not None:
        products, entries = rows.before[rows.end] - rows.before[rows.begin], rows.end - rows.begin
        limits.check_gpu_entries(int(((products - entries) // cupy.maximum(entries, 1)).sum()))


def bin_rows(rows: Rows, chosen: Array | None = None) -> Bins:
    """Group the chosen rows, or all, by the power of two above their size, if that is not 0."""
    n = len(rows.begin if chosen is None else chosen)
    totals, binned = cupy.zeros(2 * N_BINS, np.int32), cupy.empty(n, np.int32)
    for listed in (None, binned):  # the first launch only counts
        _launch(
            "analysis",
            "bin_rows",
            n,
            **rows._asdict(),
            rows=chosen,
            n=n,
            totals=totals,
            binned=listed,
        )
    edges = enumerate(itertools.pairwise([0, *totals.get()[:N_BINS].cumsum().tolist()]))
    return Bins(binned, {2**b: slice(low, high) for b, (low, high) in edges if b and low < high})


def cut_rows(rows: Rows, chosen: Array, n_strips: np.ndarray) -> tuple[Array, Rows, Rows]:
    """Cut each chosen row into so many strips of about equal products.

    Returns the strips' numbers, the strips, and each chosen row as a range of those numbers.
    """
    firsts = np.append(0, n_strips.cumsum())
    n = int(firsts[-1])
    strips, own = cupy.empty((3, n), np.int32), cupy.empty((2, len(rows.begin)), np.int32)
    sums = Rows(own[0], own[1])
    _launch(
        "analysis",
        "cut_rows",
        n,
        **rows._asdict(),
        rows=chosen,
        n=len(chosen),
        firsts=cupy.asarray(firsts.astype(np.int32)),
        strips=strips,
        own_begin=sums.begin,
        own_end=sums.end,
    )
    return strips[0], Rows(strips[1], strips[2], rows.before), sums


def group_pairs(
    rows: Array, columns: Array, shape: tuple[int, int], rows_sorted: bool
) -> tuple[Array, Array]:
    """The index pointer of pairs grouped by row, and their columns in that order."""
    indptr, flags = cupy.zeros(shape[0] + 1, np.int32), cupy.zeros(1, np.int32)
    advance = functools.partial(
        _launch,
        "analysis",
        "group_pairs",
        len(rows),
        rows=rows,
        columns=columns,
        bytes=columns.itemsize,
        n=len(rows),
        n_rows=shape[0],
        n_columns=shape[1],
        flags=flags,
    )
    advance(cursors=indptr[1:], grouped=None)
    indptr = cupy.cumsum(indptr, dtype=np.int32)
    found = Flag(int(flags[0]))
    limits.check_pairs(shape, Flag.BAD_INDEX in found, rows_sorted and Flag.DESCENDING in found)
    if Flag.DESCENDING not in found:
        return indptr, columns
    grouped = cupy.empty_like(columns)
    advance(cursors=indptr.copy(), grouped=grouped)
    return indptr, grouped
