"""CuPy's own product, made exact: in float64, and in runs far below where it overflows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import cupy
import numpy as np
from cupy_backends.cuda.libs import cusparse
from cupyx.scipy.sparse import csr_matrix

from dask_gpulda.base.devices import Array, Sparse
from dask_gpulda.spgemm import analysis
from dask_gpulda.spgemm.analysis import Csr, Rows

#: cuSPARSE takes tens of bytes for each intermediate product.
PRODUCTS_AT_ONCE = 2**26


def _matrix(arrays: Csr, n_columns: int, canonical: bool) -> Sparse:
    indptr, columns, values = arrays
    # CuPy sums duplicates in place, and the arrays may be the caller's.
    parts = values.astype(np.float64, copy=False), columns, indptr
    matrix = csr_matrix(parts, shape=(len(indptr) - 1, n_columns), copy=not canonical)
    matrix.has_canonical_format = canonical
    return matrix


@contextmanager
def _on_the_current_stream() -> Iterator[None]:
    """CuPy 14.2's product runs on the stream that cuSPARSE used last, and races with this one."""
    handle = cupy.cuda.Device().cusparse_handle
    cusparse.setStream(handle, cupy.cuda.get_current_stream().ptr)
    try:
        yield
    finally:
        cusparse.setStream(handle, 0)  # where the caller's own products expect it


@_on_the_current_stream()
def multiply(a: Csr, b: Csr, n_columns: int, a_canonical: bool, b_canonical: bool) -> Csr:
    """The product, summed over ranges of A's entries, which also splits its long rows."""
    right = _matrix(b, n_columns, b_canonical)
    right.sum_duplicates()
    before = analysis.products_before(a.columns, right.indptr.astype(np.int32, copy=False))
    analysis.refuse_if_hopeless(Rows(a.indptr[:-1], a.indptr[1:], before))
    bounds = cupy.arange(0, int(before[-1]), PRODUCTS_AT_ONCE, dtype=np.int64)
    cuts = sorted({*cupy.searchsorted(before, bounds).tolist(), len(a.columns)})
    del before

    def over(edges: list[int]) -> Sparse:
        if len(edges) > 2:
            middle = len(edges) // 2
            return over(edges[: middle + 1]) + over(edges[middle:])
        low, high = edges
        run = Csr(a.indptr.clip(low, high) - low, a.columns[low:high], a.values[low:high])
        return _matrix(run, right.shape[0], a_canonical) @ right

    total = over(cuts)
    return Csr(total.indptr, total.indices, total.data)


def count(indptr: Array, columns: Array, n_columns: int) -> Csr:
    """The counts of pairs that are grouped by row, as the product of their 0/1 matrices."""
    tokens, ones = cupy.arange(len(columns) + 1, dtype=np.int32), cupy.ones(len(columns))
    a, b = Csr(indptr, tokens[:-1], ones), Csr(tokens, columns.astype(np.int32, copy=False), ones)
    return multiply(a, b, n_columns, True, True)
