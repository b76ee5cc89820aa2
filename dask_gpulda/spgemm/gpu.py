"""Products of CuPy matrices: from what the operands hold to the cheapest exact form."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import cupy
import numpy as np
from cupyx.scipy.sparse import csr_matrix

from dask_gpulda.base.devices import Array, Sparse
from dask_gpulda.errors import DeviceError, InputError
from dask_gpulda.spgemm import analysis, cusparse, engine, limits
from dask_gpulda.spgemm.analysis import Csr, Facts
from dask_gpulda.spgemm.limits import Flag

_INT32, _INT64, _FLOAT64 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.float64)


@contextlib.contextmanager
def _memory_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DeviceError(
            f"the product needs more than the GPU's free memory ({error}); "
            "multiply fewer rows at a time, for example as Dask arrays"
        ) from None


def _indices(array: Array) -> Array:
    if array.dtype != np.int32:
        # What does not fit stays out of range, to be reported.
        array = array.astype(np.int64).clip(-1, limits.MAX_INDEX)
    return cupy.ascontiguousarray(array, np.int32)


def _arrays(matrix: Sparse) -> Csr:
    if max(*matrix.shape, len(matrix.data)) > limits.MAX_INDEX:
        raise InputError(
            f"a GPU operand can have {limits.MAX_INDEX:,} rows, columns and entries; this one "
            f"has shape {matrix.shape} and {len(matrix.data):,} entries"
        )
    indptr, columns, values = map(cupy.asarray, (matrix.indptr, matrix.indices, matrix.data))
    if len(indptr) != matrix.shape[0] + 1 or len(columns) != len(values):
        raise limits.malformed(matrix.shape)
    dtype = np.float32 if values.dtype in (np.float32, np.bool_) else np.float64
    return Csr(_indices(indptr), _indices(columns), cupy.ascontiguousarray(values, dtype))


def _matrix(arrays: Csr, shape: tuple[int, int]) -> Sparse:
    matrix = csr_matrix((arrays.values, arrays.columns, arrays.indptr), shape=shape)
    matrix.has_canonical_format = True
    return matrix


def _sum_dtype(a: Facts, b: Facts) -> np.dtype:
    """The narrowest type that no value and no partial sum can overflow."""
    n_products = a.longest_row * (1 if b.canonical else b.longest_row)
    bound = a.largest * b.largest * n_products
    if Flag.FRACTIONAL in a.flags | b.flags or bound >= 2**63:
        return _FLOAT64
    return _INT32 if bound < 2**31 else _INT64


def _accumulate(
    a: Csr, b: Csr, a_facts: Facts, b_facts: Facts, n_columns: int, accumulator: str
) -> Csr:
    dtype = _sum_dtype(a_facts, b_facts)
    a, b = (
        m._replace(values=m.values.astype(dtype, copy=False) if Flag.NOT_ONE in f.flags else None)
        for m, f in ((a, a_facts), (b, b_facts))
    )
    if b_facts.only_columns is not None:
        # One entry in each row, as in a matrix of topic assignments: B only renames A's columns.
        # Doing that first reads B at random once, instead of in both passes.
        values = a.values
        if b.values is not None:
            values = b.values[a.columns] if values is None else values * b.values[a.columns]
        renamed = Csr(a.indptr, analysis.take_columns(b_facts.only_columns, a.columns), values)
        return engine.multiply(renamed, None, n_columns, dtype, accumulator, _FLOAT64)
    if not b_facts.canonical:
        b = engine.multiply(b, None, n_columns, dtype, accumulator, dtype)
    return engine.multiply(a, b, n_columns, dtype, accumulator, _FLOAT64)


def _without_zeros(matrix: Csr) -> Csr:
    """CuPy 14.2's own `eliminate_zeros` garbles a matrix that has negative values."""
    kept = matrix.values != 0
    if kept.all():
        return matrix
    (places,) = kept.nonzero()
    indptr = cupy.searchsorted(places, matrix.indptr.astype(np.int64)).astype(np.int32)
    return Csr(indptr, matrix.columns[places], matrix.values[places])


@_memory_errors()
def multiply(a: Sparse, b: Sparse, accumulator: str) -> Sparse:
    """The float64 product of two CSR matrices, either of which may still be on the host."""
    shape = a.shape[0], b.shape[1]
    left, right = _arrays(a), _arrays(b)
    a_facts, b_facts = analysis.inspect((left, a.shape), (right, b.shape))
    if not (a_facts.longest_row and b_facts.longest_row):
        return csr_matrix(shape, dtype=np.float64)
    if accumulator == "cusparse":
        product = cusparse.multiply(left, right, shape[1], a_facts.canonical, b_facts.canonical)
    else:
        product = _accumulate(left, right, a_facts, b_facts, shape[1], accumulator)
    if (a_facts.flags | b_facts.flags) & (Flag.NOT_POSITIVE | Flag.FRACTIONAL):
        product = _without_zeros(product)
    return _matrix(product, shape)


@_memory_errors()
def count_pairs(
    rows: Array, columns: Array, shape: tuple[int, int], accumulator: str, rows_sorted: bool
) -> Sparse:
    """The float64 counts of (row, column) pairs."""
    if not len(rows):
        return csr_matrix(shape, dtype=np.float64)
    narrow = columns.dtype in (np.uint8, np.uint16)
    columns = cupy.ascontiguousarray(columns) if narrow else _indices(columns)
    indptr, columns = analysis.group_pairs(_indices(rows), columns, shape, rows_sorted)
    if accumulator == "cusparse":
        return _matrix(cusparse.count(indptr, columns, shape[1]), shape)
    pairs = Csr(indptr, columns, None)
    return _matrix(engine.multiply(pairs, None, shape[1], _INT32, accumulator, _FLOAT64), shape)
