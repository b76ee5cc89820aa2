"""Operands for the tests, and the comparison with SciPy."""

import numpy as np
import pytest
import scipy.sparse

from dask_gpulda.base.devices import on_gpu, to_host
from dask_gpulda.spgemm import ACCUMULATORS, spgemm

#: The CPU has one product, and the GPU one for each accumulator.
every_method = pytest.mark.parametrize(
    ("device", "accumulator"),
    [("cpu", "auto"), *(pytest.param("cuda", a, marks=pytest.mark.gpu) for a in ACCUMULATORS)],
)


def with_row_lengths(lengths, n_columns, seed=0, values=(1, 9)):
    """Random int64 rows, unsorted and with duplicates."""
    rng = np.random.default_rng(seed)
    indptr = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    data = rng.integers(*values, indptr[-1], endpoint=True)
    columns = rng.integers(0, max(n_columns, 1), indptr[-1])
    return scipy.sparse.csr_matrix((data, columns, indptr), shape=(len(lengths), n_columns))


def place(matrix, device, dtype=np.float64):
    """The same stored entries on `device`; `dtype` is for the GPU, which holds no integers."""
    if device == "cpu":
        return matrix.copy()
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    parts = matrix.data.astype(dtype), matrix.indices, matrix.indptr
    return csr_matrix(tuple(map(cupy.asarray, parts)), shape=matrix.shape)


def assert_same(result, expected):
    """`result` stores exactly the canonical form of `expected`."""
    expected = expected.tocsr(copy=True)
    expected.sum_duplicates()
    expected.eliminate_zeros()
    assert (result.format, result.shape) == ("csr", expected.shape)
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(to_host(getattr(result, part)), getattr(expected, part), part)


def assert_product_is_exact(a, b, device, accumulator, dtype=np.float64):
    result = spgemm(place(a, device, dtype), place(b, device, dtype), accumulator)
    assert (on_gpu(result), result.dtype) == ((True, "f8") if device == "cuda" else (False, "i8"))
    assert_same(result, a @ b)
    return result
