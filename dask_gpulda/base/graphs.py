"""The shapes of task graph that recur: a tree of merges, and an array made of lazy partitions."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

T = TypeVar("T")

#: The most results that one task merges, and so holds at once.
FAN_IN = 8


def tree(merge: Callable[[list[T]], T], parts: Sequence[T], fan_in: int = FAN_IN) -> T:
    """Merge neighbouring `parts` a few at a time, keeping their order, until one is left.

    `merge` plans one task, as ``dask.delayed(function)`` does. Its last call is the root, and it is
    called even for a lone part.

    Examples
    --------
    >>> tree(lambda group: f"({' '.join(group)})", "abcde", fan_in=2)
    '(((a b) (c d)) ((e)))'
    """
    level = list(parts)
    while len(level) > fan_in:
        level = [merge(level[first : first + fan_in]) for first in range(0, len(level), fan_in)]
    return merge(level)


def row_array(
    parts: Sequence[Any], n_rows: Sequence[float] | None, n_columns: int, meta: Any
) -> Any:
    """A Dask array whose partitions are the delayed matrices `parts`, one below the other.

    `n_rows` has each part's rows, or is None if they are unknown. `meta` is an empty matrix of the
    parts' kind, such as `csr_meta` gives.
    """
    import dask.array as da  # scoring a list of texts should not wait for this import
    from dask.highlevelgraph import HighLevelGraph

    # One layer of aliases: `da.from_delayed` and `da.concatenate` would add a layer for each part.
    name = f"rows-{uuid.uuid4().hex}"
    layer: dict[Any, Any] = {(name, i, 0): part.key for i, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=parts)
    rows = (np.nan,) * len(parts) if n_rows is None else tuple(n_rows)
    return da.Array(graph, name, chunks=(rows, (n_columns,)), meta=meta)


def csr_meta(dtype: Any = np.float64) -> sparse.csr_matrix:
    """SciPy's even for partitions on a GPU, since the client and the scheduler may have none."""
    return sparse.csr_matrix((0, 0), dtype=dtype)
