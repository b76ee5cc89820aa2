"""The public products: argument checks, and the choice of device."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from dask_gpulda.errors import DeviceError, InputError
from dask_gpulda.hardware import Array, Sparse, array_module, on_gpu

ACCUMULATORS = ("auto", "dense", "sort", "merge", "heap", "hash", "hybrid", "cusparse")


def _check(accumulator: str) -> None:
    if accumulator not in ACCUMULATORS:
        raise InputError(f"accumulator must be one of {ACCUMULATORS}, not {accumulator!r}")


def spgemm(a: Sparse, b: Sparse, accumulator: str = "auto") -> Sparse:
    """The product of two CSR matrices, with sorted columns and no duplicates."""
    _check(accumulator)
    if a.shape[1] != b.shape[0]:
        raise InputError(f"cannot multiply shapes {a.shape} and {b.shape}")
    wide = np.int64 if a.dtype.kind in "biu" and b.dtype.kind in "biu" else np.float64
    product = a.tocsr().astype(wide) @ b.tocsr().astype(wide)
    product.sum_duplicates()
    return product


def count_pairs(
    rows: Array,
    columns: Array,
    shape: tuple[int, int],
    accumulator: str = "auto",
    *,
    rows_sorted: bool = False,
) -> Sparse:
    """How often each (row, column) pair occurs, as a canonical CSR matrix."""
    _check(accumulator)
    xp = array_module(rows)
    key = np.uint32 if shape[0] * shape[1] < 2**32 else np.int64
    keys = rows.astype(key) * key(shape[1]) + columns.astype(key)
    keys, counts = xp.unique(keys, return_counts=True)
    if int(counts.sum()) != len(rows):
        raise DeviceError("the counts do not add up to the number of pairs")
    indptr = xp.searchsorted(keys, xp.arange(shape[0] + 1, dtype=key) * key(shape[1]))
    parts = (keys % key(shape[1])).astype(np.int32), indptr.astype(np.int32)
    if on_gpu(rows):
        import cupyx.scipy.sparse

        return cupyx.scipy.sparse.csr_matrix((counts.astype(np.float64), *parts), shape=shape)
    return scipy.sparse.csr_matrix((counts.astype(np.int32), *parts), shape=shape)
