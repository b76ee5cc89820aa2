"""Products on the CPU: SciPy's own in 64 bits, and a dense accumulator for counts.

There is one way to compute each, so `accumulator` is ignored.
"""

from __future__ import annotations

import itertools

import numba
import numpy as np
import psutil
import scipy.sparse
from distributed.system import MEMORY_LIMIT

from dask_gpulda.base.devices import Sparse
from dask_gpulda.errors import InputError
from dask_gpulda.spgemm import limits

#: The most that SciPy takes for an entry: an index and a value of 64 bits.
_ENTRY_BYTES = 16


def _check_indices(matrix: Sparse) -> None:
    indptr, columns = matrix.indptr, matrix.indices[: matrix.indptr[-1]]
    ascends = indptr[0] == 0 and indptr[-1] == len(columns) and (np.diff(indptr) >= 0).all()
    if not ascends or (len(columns) and not 0 <= columns.min() <= columns.max() < matrix.shape[1]):
        raise limits.malformed(matrix.shape)


def _with_values(matrix: Sparse, values: np.ndarray) -> Sparse:
    """Unlike `astype`, leaves duplicates alone: summing them in a narrow type could overflow."""
    return type(matrix)((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def _check_overflow(a: Sparse, b: Sparse) -> None:
    """Integers wrap round, so a result is right exactly when its true value fits in 64 bits."""
    bound = 1
    for matrix in (a, b):
        largest = max(int(matrix.data.max(initial=0)), -int(matrix.data.min(initial=0)))
        bound *= largest * int(np.diff(matrix.indptr).max(initial=0))
    if bound >= 2**63:
        a, b = (_with_values(m, m.data.astype(np.float64)) for m in (a, b))
        if (largest := np.abs((a @ b).data).max(initial=0)) >= 2.0**63:
            raise InputError(
                f"an entry of the product is about {largest:.3g}, past the range of int64; "
                "convert an operand to float64"
            )


def _check_memory(a: Sparse, b: Sparse) -> None:
    """Refuse a result that cannot fit: SciPy would fill memory until the process is killed."""
    # In a container, psutil reports the whole machine.
    room = min(psutil.virtual_memory().available, MEMORY_LIMIT) // _ENTRY_BYTES
    if min(a.shape[0] * b.shape[1], a.nnz * int(np.diff(b.indptr).max(initial=0))) <= room:
        return
    a, b = (_with_values(m, np.ones(len(m.data), bool)).copy() for m in (a, b))
    a.sum_duplicates()
    b.sum_duplicates()
    products = a @ np.diff(b.indptr).astype(np.int64)
    most = np.minimum(products, b.shape[1]).cumsum()
    if most[-1] <= room:
        return
    # A row has at least the entries of the mean row of B that it meets.
    least = products // np.maximum(np.diff(a.indptr), 1)
    n_entries = int(least.sum())
    step = max(room // 16, 1)
    cuts = np.unique([0, *np.searchsorted(most, np.arange(step, most[-1], step)), a.shape[0]])
    for low, high in itertools.pairwise(cuts):
        if n_entries <= room:
            n_entries += (a[low:high] @ b).nnz - int(least[low:high].sum())
    if n_entries > room:
        raise limits.too_large(n_entries, "this machine's free memory")


def multiply(a: Sparse, b: Sparse, accumulator: str) -> Sparse:
    """The product of two SciPy CSR matrices, of the same class as `a`."""
    _check_indices(a)
    _check_indices(b)
    _check_memory(a, b)
    dtype = limits.result_dtype(a, b)
    if dtype == np.int64:
        _check_overflow(a, b)
    a, b = (_with_values(m, m.data.astype(dtype, copy=False)) for m in (a, b))
    product = a @ b
    product.sum_duplicates()
    return product


@numba.njit(nogil=True, cache=True)
def _row_starts(rows: np.ndarray, n_rows: int) -> tuple[np.ndarray, bool]:
    starts = np.zeros(n_rows + 1, np.int64)
    ascending, run_start = True, 0
    for i in range(1, len(rows) + 1):
        if i == len(rows) or rows[i] != rows[i - 1]:
            starts[rows[i - 1] + 1] += i - run_start
            ascending &= i == len(rows) or rows[i] > rows[i - 1]
            run_start = i
    return starts.cumsum(), ascending


@numba.njit(nogil=True, cache=True)
def _group(rows: np.ndarray, columns: np.ndarray, starts: np.ndarray) -> np.ndarray:
    cursors, grouped = starts.copy(), np.empty_like(columns)
    for i in range(len(rows)):
        grouped[cursors[rows[i]]] = columns[i]
        cursors[rows[i]] += 1
    return grouped


@numba.njit(nogil=True, cache=True)
def _count(
    starts: np.ndarray,
    columns: np.ndarray,
    tally: np.ndarray,
    found: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """Fill `found` and `counts`, which have one spare place, and return their index pointer."""
    indptr = np.zeros(len(starts), np.int32)
    n = 0
    for row in range(len(starts) - 1):
        own = columns[starts[row] : starts[row + 1]]
        # Both loops write first and keep afterwards, which avoids a branch that is hard to predict.
        if 32 * len(own) >= len(tally):
            for column in own:
                tally[column] += 1
            for column in range(len(tally)):
                found[n] = column
                n += tally[column] != 0
        else:
            for column in own:
                found[n] = column
                n += tally[column] == 0
                tally[column] += 1
            found[indptr[row] : n].sort()
        for i in range(indptr[row], n):
            counts[i] = tally[found[i]]
            tally[found[i]] = 0
        indptr[row + 1] = n
    return indptr


def count_pairs(
    rows: np.ndarray,
    columns: np.ndarray,
    shape: tuple[int, int],
    accumulator: str,
    rows_sorted: bool,
) -> Sparse:
    """The int32 counts of (row, column) pairs."""
    if not len(rows):
        return scipy.sparse.csr_matrix(shape, dtype=np.int32)
    inside = all(0 <= x.min() <= x.max() < n for x, n in zip((rows, columns), shape, strict=True))
    limits.check_pairs(shape, not inside, False)
    rows = np.ascontiguousarray(rows, np.int32)
    columns = np.ascontiguousarray(columns, limits.column_dtype(shape[1]))
    starts, ascending = _row_starts(rows, shape[0])
    limits.check_pairs(shape, False, rows_sorted and not ascending)
    if not ascending:
        columns = _group(rows, columns, starts)
    most = int(np.minimum(np.diff(starts), shape[1]).sum())
    found, counts = np.empty(most + 1, np.int32), np.empty(most + 1, np.int32)
    indptr = _count(starts, columns, np.zeros(shape[1], np.int32), found, counts)
    matrix = scipy.sparse.csr_matrix((counts[: indptr[-1]], found[: indptr[-1]], indptr), shape)
    matrix.has_canonical_format = True
    return matrix
