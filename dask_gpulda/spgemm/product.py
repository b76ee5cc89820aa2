"""The public products: argument checks, and the choice of device."""

from __future__ import annotations

import functools
from typing import Any, Protocol

import dask.array as da
import numpy as np
import scipy.sparse

from dask_gpulda.base.devices import Array, Sparse, on_gpu
from dask_gpulda.errors import DeviceError, InputError
from dask_gpulda.spgemm import lazy, limits

#: The ways to merge a row's intermediate products on the GPU.
ACCUMULATORS = ("auto", "dense", "sort", "merge", "heap", "hash", "hybrid", "cusparse")


class _Products(Protocol):
    """What `cpu.py` and `gpu.py` both offer."""

    def multiply(self, a: Sparse, b: Sparse, accumulator: str) -> Sparse: ...

    def count_pairs(
        self,
        rows: Array,
        columns: Array,
        shape: tuple[int, int],
        accumulator: str,
        rows_sorted: bool,
    ) -> Sparse: ...


def _products_for(*operands: object) -> _Products:
    """A product runs where its operands are. One device needs CuPy, and the other Numba."""
    if any(map(on_gpu, operands)):
        from dask_gpulda.spgemm import gpu

        return gpu
    from dask_gpulda.spgemm import cpu

    return cpu


def _check_accumulator(accumulator: str) -> None:
    if accumulator not in ACCUMULATORS:
        raise InputError(f"accumulator must be one of {ACCUMULATORS}, not {accumulator!r}")


def _check_operand(name: str, matrix: Any) -> None:
    sparse = scipy.sparse.issparse(matrix) or (on_gpu(matrix) and hasattr(matrix, "tocsr"))
    if not (sparse or isinstance(matrix, da.Array)):
        raise InputError(
            f"{name} must be a SciPy or CuPy sparse matrix, or a Dask array of such blocks, "
            f"not {type(matrix).__name__}"
        )
    if len(matrix.shape) != 2:
        raise InputError(f"{name} must have two dimensions, not shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold integers or real numbers, not {matrix.dtype}")


def spgemm(a: Sparse, b: Sparse, accumulator: str = "auto") -> Sparse:
    """Multiply two sparse matrices, summing whole numbers exactly.

    Parameters
    ----------
    a, b : SciPy or CuPy sparse matrix, or Dask array of either
        CSR is used as it is, even with unsorted or duplicate entries; other formats are converted.
        Neither is changed. The product runs on the GPU if either is there.
    accumulator : str
        How the GPU merges a row's intermediate products, one of `ACCUMULATORS`. Each gives the
        same whole numbers. The CPU always uses SciPy's product.

    Returns
    -------
    CSR matrix, or Dask array of CSR blocks if either operand is lazy
        Columns are sorted, with no duplicates and no stored zeros. SciPy integers give int64.
        Everything else gives float64, which holds whole numbers exactly up to 2**53.

    Raises
    ------
    InputError
        If the shapes do not match, a matrix is malformed, or a sum is past the range of int64.
    DeviceError
        If the result is too large for memory.

    Examples
    --------
    >>> from scipy.sparse import csr_matrix
    >>> contains = csr_matrix([[1, 1, 0], [0, 1, 1]], dtype=bool)
    >>> spgemm(contains.T, contains).toarray()
    array([[1, 1, 0],
           [1, 2, 1],
           [0, 1, 1]])
    """
    _check_accumulator(accumulator)
    _check_operand("a", a)
    _check_operand("b", b)
    if a.shape[1] != b.shape[0] and not np.isnan([a.shape[1], b.shape[0]]).any():
        raise InputError(
            f"cannot multiply shapes {a.shape} and {b.shape}: "
            f"a has {a.shape[1]} columns but b has {b.shape[0]} rows"
        )
    if isinstance(a, da.Array) or isinstance(b, da.Array):
        return lazy.product(a, b, functools.partial(spgemm, accumulator=accumulator))
    a, b = a.tocsr(), b.tocsr()
    return _products_for(a, b).multiply(a, b, accumulator)


def count_pairs(
    rows: Array,
    columns: Array,
    shape: tuple[int, int],
    accumulator: str = "auto",
    *,
    rows_sorted: bool = False,
) -> Sparse:
    """Count how often each (row, column) pair occurs.

    This is the product R'C of the pairs' two 0/1 matrices, which are never built. With a token's
    word and topic it gives the word-topic counts.

    Parameters
    ----------
    rows, columns : NumPy or CuPy arrays of integers
        One entry for each pair, both on the same device.
    shape : (int, int)
        The shape of the result.
    accumulator : str
        As in `spgemm`.
    rows_sorted : bool
        Require ascending rows, which need no transposition, and refuse any others.

    Returns
    -------
    CSR matrix
        Canonical: int32 from SciPy, or whole float64 values from CuPy.

    Examples
    --------
    >>> count_pairs(np.array([2, 0, 2]), np.array([1, 0, 1]), (3, 2)).toarray().tolist()
    [[1, 0], [0, 0], [0, 2]]
    """
    _check_accumulator(accumulator)
    if rows.ndim != 1 or rows.shape != columns.shape or on_gpu(rows) != on_gpu(columns):
        raise InputError("rows and columns must be equally long 1-D arrays on the same device")
    if not {rows.dtype.kind, columns.dtype.kind} <= set("iu"):
        raise InputError(f"rows and columns must be integers, not {rows.dtype} and {columns.dtype}")
    shape = int(shape[0]), int(shape[1])
    if min(shape) < 0 or max(*shape, len(rows)) > limits.MAX_INDEX:
        raise InputError(
            f"the shape and the number of pairs must be from 0 to {limits.MAX_INDEX:,}, "
            f"not {shape} and {len(rows):,}"
        )
    counts = _products_for(rows).count_pairs(rows, columns, shape, accumulator, rows_sorted)
    if (total := int(counts.data.sum())) != len(rows):
        raise DeviceError(f"accumulator {accumulator!r} counted {total:,} of {len(rows):,} pairs")
    return counts
