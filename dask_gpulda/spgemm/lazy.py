"""Products of Dask arrays: pairs of blocks are multiplied where they lie, and summed in a tree."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from dask_gpulda.base.devices import Sparse, on_gpu
from dask_gpulda.errors import InputError
from dask_gpulda.spgemm import limits

Multiply = Callable[[Sparse, Sparse], Sparse]

#: How many partial products one task sums.
_FAN_IN = 4


def transpose(matrix: Sparse) -> Sparse:
    """`matrix.T`, also for a Dask array of CuPy blocks, where Dask's own `.T` fails."""
    if not isinstance(matrix, da.Array):
        return matrix.T
    meta = scipy.sparse.csc_matrix((0, 0), dtype=matrix.dtype)
    return da.blockwise(operator.attrgetter("T"), "ji", matrix, "ij", meta=meta)


def _sum(multiply: Multiply, *parts: Sparse) -> Sparse:
    """A sum of matrices is a product too, and as exact: [I I ...] times their stack."""
    if on_gpu(parts[0]):
        from cupyx.scipy.sparse import vstack
    else:
        vstack = scipy.sparse.vstack
    identity = scipy.sparse.identity(parts[0].shape[0], dtype=bool, format="csr")
    return multiply(scipy.sparse.hstack([identity] * len(parts), "csr"), vstack(parts, "csr"))


def _aligned(a: Any, b: Any) -> tuple[da.Array, da.Array]:
    """Both operands as Dask arrays whose blocks meet along the inner dimension."""
    if not isinstance(a, da.Array):
        a = da.from_array(a.tocsr(), (-1, b.chunks[0]), asarray=False)
    if not isinstance(b, da.Array):
        b = da.from_array(b.tocsr(), (a.chunks[1], -1), asarray=False)
    return a, b if b.chunks[0] == a.chunks[1] else b.rechunk({0: a.chunks[1]})


def product(a: Any, b: Any, multiply: Multiply) -> da.Array:
    """The lazy product, with A's row blocks and B's column blocks."""
    if np.isnan([a.shape[1], b.shape[0]]).any():
        raise InputError("the inner dimension has unknown chunk sizes; call compute_chunk_sizes()")
    a, b = _aligned(a, b)
    token = tokenize(a, b, multiply)
    name, part_name = f"spgemm-{token}", f"spgemm-part-{token}"
    graph: dict[Any, Any] = {}

    for i, j in itertools.product(range(a.numblocks[0]), range(b.numblocks[1])):
        calls: list[tuple[Any, ...]] = [
            (multiply, TaskRef((a.name, i, k)), TaskRef((b.name, k, j)))
            for k in range(a.numblocks[1])
        ]
        # The oldest partial products are summed first, so the tree is balanced.
        while len(calls) > 1:
            keys = [(part_name, len(graph) + n) for n in range(min(_FAN_IN, len(calls)))]
            graph |= {key: Task(key, *calls.pop(0)) for key in keys}
            calls.append((_sum, multiply, *map(TaskRef, keys)))
        graph[name, i, j] = Task((name, i, j), *calls[0])

    # The client may have no GPU, so the metadata stays on the host.
    dtype = np.float64 if on_gpu(a._meta) or on_gpu(b._meta) else limits.result_dtype(a, b)
    meta = scipy.sparse.csr_matrix((0, 0), dtype=dtype)
    layers = HighLevelGraph.from_collections(name, graph, dependencies=[a, b])
    return da.Array(layers, name, (a.chunks[0], b.chunks[1]), meta=meta)
