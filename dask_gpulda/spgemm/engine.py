"""Gustavson's row-by-row product on the GPU: bin the rows, count, allocate once, write."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cupy
import numpy as np

from dask_gpulda import cuda
from dask_gpulda.errors import DeviceError
from dask_gpulda.hardware import Array
from dask_gpulda.spgemm import accumulators, analysis, limits
from dask_gpulda.spgemm.analysis import Bins, Csr

#: Global memory for the rows that do not fit in shared memory, over all blocks of a launch.
_SCRATCH_BYTES = 2**29
#: Kernels number a row's products, and twice as many hash slots, with 32-bit integers.
_LONGEST_PIECE = 2**29

#: `Product` in kernels/rows.cuh.
_ARGUMENT = np.dtype([("pointers", "u8", 13), ("scratch_bytes", "i8"), ("sizes", "i4", 6)])


class Operands(NamedTuple):
    """A and B as the kernels take them. Values are None where all are 1.

    A's rows are ranges of its entries, in any order of columns. B is canonical, or None for the
    identity, which makes the product a summing of A's duplicates.
    """

    a_begin: Array
    a_end: Array
    a_columns: Array
    a_values: Array | None
    b: Csr | None
    n_columns: int
    sum_dtype: np.dtype


def multiply(operands: Operands, accumulator: str, dtype: np.dtype) -> Csr:
    """The canonical product, zeros kept, in `dtype`: float64 or the operands' `sum_dtype`."""
    return _Plan(operands, accumulator).result(dtype)


def sum_duplicates(
    matrix: Csr, n_columns: int, sum_dtype: np.dtype, accumulator: str, dtype: np.dtype
) -> Csr:
    """The canonical form of a matrix: its product with the identity."""
    indptr, columns, values = matrix
    operands = Operands(indptr[:-1], indptr[1:], columns, values, None, n_columns, sum_dtype)
    return multiply(operands, accumulator, dtype)


def _running_sum(counts: Array) -> Array:
    sums = cupy.zeros(len(counts) + 1, np.int64)
    sums[1:] = counts
    return cupy.cumsum(sums, out=sums)


class _Plan:
    """A product whose rows have been counted, and can be written anywhere.

    A long row is cut into pieces, whose products become the rows of a new B. The row is then the
    sum of those, which is another product, with a plan of its own.
    """

    def __init__(
        self, operands: Operands, accumulator: str, before: Array | None = None, split: bool = True
    ) -> None:
        self.operands, self.accumulator = operands, accumulator
        self.counts = cupy.zeros(len(operands.a_begin), np.int32)
        if operands.b is not None and before is None:
            before = analysis.products_before(operands.a_columns, operands.b.indptr)
        entries = operands.a_end - operands.a_begin
        products = entries if before is None else before[operands.a_end] - before[operands.a_begin]
        rows, spans = analysis.bin_rows(products)
        if sum(size * (span.stop - span.start) for size, span in spans.items()) > limits.MAX_INDEX:
            analysis.refuse_if_hopeless(products, entries)

        longest = accumulators.longest_row(accumulator, operands.n_columns)
        long_spans = [span for size, span in spans.items() if split and size > longest]
        self.bins = Bins(rows, {s: span for s, span in spans.items() if span not in long_spans})
        self._run(None, None, None)
        self.sums: _Plan | None = None
        if long_spans:
            self.long_rows = rows[long_spans[0].start :]
            self.sums = self._split(products[self.long_rows], before, longest)
            self.counts[self.long_rows] = self.sums.counts

    def _split(self, products: Array, before: Array | None, longest: int) -> _Plan:
        operands = self.operands
        firsts = _running_sum((products + (longest - 1)) // longest)
        pieces = cupy.arange(int(firsts[-1]), dtype=np.int64)
        owners = cupy.searchsorted(firsts, pieces, side="right") - 1
        rows, skipped = self.long_rows[owners], (pieces - firsts[owners]) * longest
        begin, end = operands.a_begin[rows], operands.a_end[rows]
        cuts = (begin if before is None else before[begin]) + cupy.stack(
            [skipped, skipped + longest]
        )
        if before is not None:
            cuts = cupy.searchsorted(before, cuts)
        cuts = cupy.minimum(cuts, end).astype(np.int32)
        cut = operands._replace(a_begin=cuts[0], a_end=cuts[1])
        parts = _Plan(cut, self.accumulator, before, split=False).result(operands.sum_dtype)
        firsts = firsts.astype(np.int32)
        sums = Operands(firsts[:-1], firsts[1:], pieces.astype(np.int32), None, parts, *cut[-2:])
        return _Plan(sums, self.accumulator)

    def result(self, dtype: np.dtype) -> Csr:
        """Allocate the product, and write it."""
        indptr = _running_sum(self.counts)
        n_entries = int(indptr[-1])
        limits.check_gpu_entries(n_entries)
        try:
            columns, values = cupy.empty(n_entries, np.int32), cupy.empty(n_entries, dtype)
        except MemoryError:
            raise limits.too_large(n_entries, "the GPU's free memory") from None
        indptr = indptr.astype(np.int32)
        self._write(indptr, columns, values)
        return Csr(indptr, columns, values)

    def _write(self, begin: Array, columns: Array, values: Array) -> None:
        self._run(begin, columns, values)
        if self.sums is not None:
            self.sums._write(begin[self.long_rows], columns, values)

    def _methods(self, writing: bool) -> Iterator[tuple[str, Bins]]:
        """Each kernel's rows, binned by what sets the size of its memory."""
        rows, spans = self.bins
        for method, sizes in itertools.groupby(
            spans, lambda s: accumulators.method_for(self.accumulator, s, self.operands.n_columns)
        ):
            own = {size: spans[size] for size in sizes}
            all_own = rows[own[min(own)].start : own[max(own)].stop]
            if method == "heap":
                yield (
                    method,
                    analysis.bin_rows(self.operands.a_end - self.operands.a_begin, all_own),
                )
            elif method == "hash" and writing:
                yield method, analysis.bin_rows(self.counts, all_own)
            else:
                yield method, Bins(rows, own)

    def _run(self, begin: Array | None, columns: Array | None, values: Array | None) -> None:
        """Write the short rows, or count their entries where there is nowhere to write."""
        operands = self.operands
        sum_bytes = 0 if begin is None else operands.sum_dtype.itemsize
        for method, (rows, spans) in self._methods(writing=begin is not None):
            if max(spans, default=0) > _LONGEST_PIECE:
                raise DeviceError(
                    f"a row has over {_LONGEST_PIECE:,} intermediate products in "
                    f"{operands.n_columns:,} columns; multiply by fewer columns at a time"
                )
            shape_of = accumulators.LAUNCHES[method]
            launches = {size: shape_of(size, operands.n_columns, sum_bytes) for size in spans}
            for launch, group in itertools.groupby(spans, launches.__getitem__):
                sizes = list(group)
                batch = rows[spans[sizes[0]].start : spans[sizes[-1]].stop]
                _launch(method, launch, operands, batch, (self.counts, begin, columns, values))


def _launch(
    method: str, launch: accumulators.Launch, operands: Operands, rows: Array, c: tuple[Array, ...]
) -> None:
    # Enough blocks to even out the rows, and few enough that each reuses its cleared memory.
    blocks = min(-(-len(rows) // launch.rows_per_block), 256 * cuda.multiprocessors())
    scratch = None
    if launch.scratch_bytes:
        resident = cuda.multiprocessors() * 1024 // launch.threads
        blocks = max(1, min(blocks, resident, _SCRATCH_BYTES // launch.scratch_bytes))
        scratch = cupy.empty(blocks * launch.scratch_bytes, np.uint8)
    b, values = operands.b or Csr(None, None, None), c[-1]
    if values is None:
        operands, b = operands._replace(a_values=None), b._replace(values=None)
    pointers = [0 if x is None else x.data.ptr for x in (*operands[:4], *b, rows, *c, scratch)]
    is_float64 = values is not None and values.dtype == np.float64
    sizes = [
        len(rows),
        operands.n_columns,
        operands.a_columns.itemsize,
        launch.slots,
        is_float64,
        0,
    ]
    argument = np.array([(pointers, launch.scratch_bytes, sizes)], _ARGUMENT)
    kernel = cuda.kernel(
        analysis.KERNELS / f"{method}.cu", "accumulate", SUM=operands.sum_dtype.name
    )
    kernel((blocks,), (launch.threads,), (argument,), shared_mem=launch.shared_bytes)
