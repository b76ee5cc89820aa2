"""Gustavson's row-by-row product on the GPU: bin the rows, count, allocate once, write."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cupy
import numpy as np

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array
from dask_gpulda.errors import DeviceError
from dask_gpulda.spgemm import accumulators, analysis, limits
from dask_gpulda.spgemm.analysis import Bins, Csr, Rows

#: Global memory for the rows that do not fit in shared memory, over all thread blocks of a launch.
_SCRATCH_BYTES = 2**29
#: Up to this many entries, allocating the bound is cheaper than waiting for the exact number.
_SMALL_RESULT = 2**21
#: Kernels number a row's products, and twice as many hash buckets, with 32-bit integers.
_LONGEST_STRIP = 2**29


class Operands(NamedTuple):
    """A and B as the kernels take them. Values are None where all are 1.

    A's rows are ranges of its entries, in any order of columns. B is canonical, or None for the
    identity, which makes the product a summing of A's duplicates.
    """

    a_rows: Rows
    a_columns: Array
    a_values: Array | None
    b: Csr | None
    n_columns: int
    sum_dtype: np.dtype


class _Output(NamedTuple):
    """Where kernels count each row's entries, or, once `indptr` is known, write them."""

    counts: Array | None
    indptr: Array | None = None
    columns: Array | None = None
    values: Array | None = None


#: Some rows of a product, all short enough for one thread block.
_Stage = tuple[Operands, Bins]


def multiply(
    a: Csr, b: Csr | None, n_columns: int, sum_dtype: np.dtype, accumulator: str, dtype: np.dtype
) -> Csr:
    """The canonical product with its zeros, in `dtype`, which is float64 or `sum_dtype`.

    `a` and `b` are as in `Operands`.
    """
    before = None if b is None else analysis.products_before(a.columns, b.indptr)
    rows = Rows(a.indptr[:-1], a.indptr[1:], before)
    operands = Operands(rows, a.columns, a.values, b, n_columns, sum_dtype)
    bins = analysis.bin_rows(rows)
    if sum(size * bins.n_rows(size) for size in bins.spans) > limits.MAX_INDEX:
        analysis.refuse_if_hopeless(rows)
    return _compute(_stages(operands, bins, accumulator), len(rows.begin), accumulator, dtype)


def _stages(operands: Operands, bins: Bins, accumulator: str) -> Iterator[_Stage]:
    """The short rows, and then the long ones as sums of their strips.

    The strips' products become the rows of a new B, and each long row a row of ones that adds
    them up. That row is much shorter, but may have to be cut again.
    """
    longest = accumulators.longest_row(accumulator, operands.n_columns)
    # A strip yields at most this many entries, so the sums' bins are known without measuring.
    width = 1 << (operands.n_columns - 1).bit_length()
    while True:
        yield operands, bins._replace(spans={s: x for s, x in bins.spans.items() if s <= longest})
        long = [size for size in bins.spans if size > longest]
        if not long:
            return
        n_strips = np.repeat([size // longest for size in long], [bins.n_rows(s) for s in long])
        numbers, strips, sums = analysis.cut_rows(operands.a_rows, bins.take(long), n_strips)
        # A cut falls between two entries, so a strip can run over by one row of B.
        size = longest if operands.b is None else 2 * longest
        stage = operands._replace(a_rows=strips), Bins(numbers, {size: slice(0, len(numbers))})
        most = len(numbers) * operands.n_columns
        parts = _compute([stage], len(numbers), accumulator, operands.sum_dtype, most)
        sums = sums._replace(before=parts.indptr.astype(np.int64))
        operands = operands._replace(a_rows=sums, a_columns=numbers, a_values=None, b=parts)
        bins = bins._replace(spans={s // longest * width: bins.spans[s] for s in long})


def _compute(
    stages: Iterable[_Stage],
    n_rows: int,
    accumulator: str,
    dtype: np.dtype,
    most_entries: int = limits.MAX_INDEX,
) -> Csr:
    """Count the entries of every stage's rows, allocate them all at once, and write them.

    With a small `most_entries`, the arrays have that length, and may run past the last row.
    """
    ends = cupy.zeros(n_rows + 1, np.int64)
    counted = []
    for stage in stages:
        _run(*stage, accumulator, _Output(ends[1:]))
        counted.append(stage)
    cupy.cumsum(ends, out=ends)
    indptr = ends.astype(np.int32)
    n_entries = most_entries if most_entries <= _SMALL_RESULT else int(ends[-1])
    limits.check_gpu_entries(n_entries)
    try:
        product = Csr(indptr, cupy.empty(n_entries, np.int32), cupy.empty(n_entries, dtype))
    except MemoryError:
        raise limits.too_large(n_entries, "the GPU's free memory") from None
    for stage in counted:
        _run(*stage, accumulator, _Output(None, *product))
    return product


def _run(operands: Operands, bins: Bins, accumulator: str, output: _Output) -> None:
    """One pass over a stage: each bin goes to its accumulator, in as few launches as possible."""
    n_columns = operands.n_columns
    if max(bins.spans, default=0) > _LONGEST_STRIP:
        raise DeviceError(
            f"a row has over {_LONGEST_STRIP:,} intermediate products in {n_columns:,} columns; "
            "multiply by fewer columns at a time"
        )
    sum_bytes = 0 if output.indptr is None else operands.sum_dtype.itemsize
    methods = accumulators.choose(accumulator, {s: bins.n_rows(s) for s in bins.spans}, n_columns)
    launches: dict[tuple[str, int], list[int]] = {}
    for size, method in methods.items():
        launches.setdefault((method, accumulators.team(size)), []).append(size)

    for (method, team), sizes in launches.items():
        own = bins
        # A heap holds the row's entries of A, and a hash table the entries that were counted.
        if method == "heap":
            own = analysis.bin_rows(operands.a_rows._replace(before=None), bins.take(sizes))
        elif method == "hash" and output.indptr is not None:
            own = analysis.bin_rows(Rows(output.indptr[:-1], output.indptr[1:]), bins.take(sizes))
        shapes = {
            size: accumulators.LAUNCHES[method](size, team, n_columns, sum_bytes)
            for size in (sizes if own is bins else own.spans)
        }
        for shape, alike in itertools.groupby(shapes, shapes.__getitem__):
            _launch(method, shape, operands, own.take(list(alike)), output)


def _launch(
    method: str, shape: accumulators.Launch, operands: Operands, rows: Array, output: _Output
) -> None:
    # Enough thread blocks to even out the rows, and few enough that each reuses its cleared memory.
    n_blocks = min(-(-len(rows) // shape.rows_per_block), 256 * cuda.multiprocessors())
    scratch = None
    if shape.scratch_bytes:
        resident = cuda.multiprocessors() * 1024 // shape.threads
        n_blocks = max(1, min(n_blocks, resident, _SCRATCH_BYTES // shape.scratch_bytes))
        scratch = cupy.empty(n_blocks * shape.scratch_bytes, np.uint8)
    b, writing = operands.b or Csr(None, None, None), output.values is not None
    product = {
        "a_begin": operands.a_rows.begin,
        "a_end": operands.a_rows.end,
        "a_columns": operands.a_columns,
        "a_values": operands.a_values if writing else None,
        "b_indptr": b.indptr,
        "b_columns": b.columns,
        "b_values": b.values if writing else None,
        "rows": rows,
        "c_counts": output.counts,
        "c_begin": output.indptr,
        "c_columns": output.columns,
        "c_values": output.values,
        "scratch": scratch,
        "scratch_bytes": shape.scratch_bytes,
        "n_rows": len(rows),
        "n_columns": operands.n_columns,
        "a_column_bytes": operands.a_columns.itemsize,
        "buckets": shape.buckets,
        "rows_per_block": shape.rows_per_block,
        "c_is_float64": output.values is not None and output.values.dtype == np.float64,
    }
    analysis.kernel(method, "accumulate", operands.sum_dtype).launch(
        n_blocks, threads=shape.threads, shared_bytes=shape.shared_bytes, p=product
    )
