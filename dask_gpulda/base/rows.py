"""Picks entries out of rows, on the device that holds them.

CuPy's indexing would compile a dozen kernels for this, and needs an index for each entry.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array, array_module, on_gpu

KERNELS = Path(__file__).with_name("kernels") / "rows.cu"

#: Entries of a dense array that are searched at once, to bound the memory of what is found.
_ENTRIES_AT_ONCE = 1 << 24


def take_rows(starts: np.ndarray, rows: np.ndarray, *arrays: Array) -> list[Array]:
    """Of `arrays` whose entries lie row by row: the `starts` of `rows` alone, and their entries.

    Examples
    --------
    >>> take_rows(np.array([0, 2, 5, 6]), np.array([0, 2]), np.arange(10, 16))
    [array([0, 2, 3]), array([10, 11, 15])]
    """
    sources = starts[rows].astype(np.int64)
    lengths = starts[rows + 1] - sources
    targets = np.append(0, lengths.cumsum())
    if not on_gpu(arrays[0]):
        places = np.repeat(sources - targets[:-1], lengths) + np.arange(targets[-1])
        return [targets, *(array[places] for array in arrays)]
    cupy, copy = array_module(arrays[0]), cuda.kernel(KERNELS, "copy_rows")
    taken = [cupy.empty(int(targets[-1]), array.dtype) for array in arrays]
    for array, entries in zip(arrays, taken, strict=True):
        copy.launch(
            copy.blocks_for(len(rows), threads_each=32),
            source=cupy.ascontiguousarray(array),
            source_starts=cupy.asarray(sources),
            target=entries,
            target_starts=cupy.asarray(targets),
            n_rows=len(rows),
            entry_bytes=array.itemsize,
        )
    return [targets, *taken]


def nonzeros(counts: Array, least: np.ndarray | None = None) -> sparse.csr_matrix:
    """Dense int32 or int64 counts as a SciPy matrix, without those under their column's `least`."""
    step = max(1, _ENTRIES_AT_ONCE // counts.shape[1])
    find = _nonzeros_on_gpu if on_gpu(counts) else _nonzeros_on_host
    firsts = range(0, max(len(counts), 1), step)
    parts = [find(counts[first : first + step], least) for first in firsts]
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")


def _nonzeros_on_host(counts: np.ndarray, least: np.ndarray | None) -> sparse.csr_matrix:
    is_kept = counts != 0 if least is None else counts >= np.maximum(least, 1)
    places = np.flatnonzero(is_kept)
    starts = np.searchsorted(places, np.arange(len(counts) + 1) * counts.shape[1])
    entries = counts.ravel()[places], places % counts.shape[1], starts
    return sparse.csr_matrix(entries, shape=counts.shape)


def _nonzeros_on_gpu(counts: Array, least: np.ndarray | None) -> sparse.csr_matrix:
    cupy, find = array_module(counts), cuda.kernel(KERNELS, "list_nonzeros")
    sizes = cupy.empty(len(counts), np.int32)
    launch = partial(
        find.launch,
        find.blocks_for(len(counts), threads_each=32),
        counts=cupy.ascontiguousarray(counts),
        count_bytes=counts.itemsize,
        n_rows=len(counts),
        n_columns=counts.shape[1],
        least=None if least is None else cupy.asarray(least),
        sizes=sizes,
    )
    launch(starts=None, columns=None, values=None)
    starts = np.append(0, sizes.get()).cumsum(dtype=np.int32)
    n_found = int(starts[-1])
    columns, values = cupy.empty(n_found, np.int32), cupy.empty(n_found, counts.dtype)
    launch(starts=cupy.asarray(starts), columns=columns, values=values)
    return sparse.csr_matrix((values.get(), columns.get(), starts), shape=counts.shape)
