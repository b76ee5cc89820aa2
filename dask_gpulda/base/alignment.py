"""A user's columns, kept row for row with the partitions of a corpus.

Rows are paired by position, on the workers. `what` is the user's word for the columns, for errors.
Dask is imported only for a lazy collection, so that scoring a list of texts does not wait for it.
"""

from __future__ import annotations

import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from toolz import identity

from dask_gpulda.base.client import compute
from dask_gpulda.base.devices import on_gpu
from dask_gpulda.base.graphs import tree
from dask_gpulda.errors import InputError

#: The name of an index that is not the user's, and so says nothing of the rows' order.
POSITION = "position in the corpus"

#: Floating-point sums are taken over runs of this many rows, so that partitions do not change them.
RUN = 1 << 15

#: Tuning merges a file's partitions, and the more of them the fewer columns are read.
_AS_PARTITIONED = {"optimization.tune.active": False}

_ADVICE = "take both from the same frame or corpus"


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A delayed call."""
    from dask import delayed

    return delayed(function, pure=False)(*arguments)


def constant(value: Any, name: str) -> Any:
    """`value` as one key of the graph, however many tasks use it."""
    from dask import delayed

    return delayed(value, name=f"{name}-{uuid.uuid4().hex}", traverse=False, pure=False)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Lets a function that is a `constant` be the work of a task."""
    return function(*arguments)


def partitions(collection: Any) -> list[Any]:
    """The delayed partitions of a Dask collection."""
    import dask

    with dask.config.set(_AS_PARTITIONED):
        parts = collection.to_delayed()
    return list(parts.ravel()) if isinstance(parts, np.ndarray) else parts


def persisted(rows: Any) -> Any:
    """A frame or a list of delayed parts, kept on the workers for as long as the result is."""
    if not (_is_lazy(rows) or isinstance(rows, list)):
        return rows
    import dask

    if isinstance(rows, list):
        # Each part has the graph of all, which Dask would optimise for each.
        return list(dask.persist(*rows, optimize_graph=False))
    with dask.config.set(_AS_PARTITIONED):
        return rows.persist()


def zipped(documents: Any, frames: Mapping[str, Any], labelled: bool = False) -> list[Any]:
    """For each partition of `documents`, a delayed tuple of it and its rows of each frame.

    With `labelled`, the documents' index is the user's. The tuples' tasks are to call `paired`.
    """
    if frames and all(hasattr(one, "divisions") for one in (documents, *frames.values())):
        for what, frame in frames.items():
            _check_partitions(documents.npartitions, frame.npartitions, what)
        # As one expression, all sides come from the same reading, and from the same shuffle,
        # which gives its rows in another order each time.
        options = {"meta": documents._meta, "enforce_metadata": False, "clear_divisions": True}
        return partitions(documents.map_partitions(_tuple, *frames.values(), **options))
    parts = partitions(documents)
    columns, extents = [], None
    for what, frame in frames.items():
        if _is_lazy(frame):
            columns.append(partitions(frame))
            _check_partitions(len(parts), len(columns[-1]), what)
            continue
        extents = extents or compute(*(task(_extent, part, labelled) for part in parts))
        columns.append(_cut(in_pandas(frame), [extent.n_rows for extent in extents], what))
        if labelled and frame.index.name != POSITION:
            _compare(extents, _extents(frame), what)
    return [task(_tuple, *row) for row in zip(parts, *columns, strict=True)]


class Runs:
    """Rows in runs of `RUN`. These are the same for any partitions, and so are a fold's bits.

    The rows are an eager or lazy frame; a tuple of arrays and frames side by side; or a list of
    such tuples, delayed. Lazy ones are computed once, and stay on the workers as long as this does.
    """

    def __init__(self, rows: Any) -> None:
        rows = partitions(rows) if _is_lazy(rows) else rows
        self._is_lazy = isinstance(rows, list)
        self._parts = persisted(rows) if self._is_lazy else [rows]
        lengths = [self._call(_n_rows, part) for part in self._parts]
        lengths = list(compute(*lengths, optimize_graph=False)) if self._is_lazy else lengths
        self.n_rows = sum(lengths)
        starts = list(accumulate(lengths, initial=0))
        self._runs = [self._run(starts, first) for first in range(0, max(self.n_rows, 1), RUN)]

    def fold(
        self,
        summary: Callable[..., Any],
        merge: Callable[[list[Any]], Any],
        finish: Callable[..., Any] = identity,
    ) -> Any:
        """`finish` of the merged `summary` of each run, whose frames are those of pandas."""
        if not self._is_lazy:
            return finish(tree(merge, [summary(run) for run in self._runs]))
        shared = constant(summary, "summary")
        return reduced([task(call, shared, run) for run in self._runs], merge, finish)

    def _run(self, starts: list[int], first: int) -> Any:
        end = min(first + RUN, self.n_rows)
        first_part = min(bisect_right(starts, first), len(self._parts)) - 1
        end_part = max(bisect_left(starts, end), first_part + 1)
        pieces = [
            self._call(_rows, self._parts[part], max(first - starts[part], 0), end - starts[part])
            for part in range(first_part, end_part)
        ]
        return self._call(_of_list, joined, *pieces) if len(pieces) > 1 else pieces[0]

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return task(function, *arguments) if self._is_lazy else function(*arguments)


def fold(frame: Any, summary: Callable[..., Any], merge: Callable[[list[Any]], Any]) -> Any:
    """`Runs.fold`, for a frame that is read only once."""
    return Runs(frame).fold(summary, merge)


def joined(pieces: Sequence[Any]) -> Any:
    """Consecutive arrays, frames or tuples of those, as one."""
    # An empty piece may have other types than the rest.
    pieces = [piece for piece in pieces if _n_rows(piece)] or pieces[:1]
    if isinstance(pieces[0], tuple):
        return tuple(map(joined, zip(*pieces, strict=True)))
    return pd.concat(pieces) if hasattr(pieces[0], "iloc") else np.concatenate(pieces)


def reduced(
    results: Sequence[Any], merge: Callable[[list[Any]], Any], finish: Callable[..., Any] = identity
) -> Any:
    """`finish` of the delayed `results`, which the workers merge a few at a time, in order."""
    shared = constant(merge, "merge")
    whole = tree(lambda some: task(_of_list, shared, *some), results)
    return compute(task(call, constant(finish, "finish"), whole), optimize_graph=False)[0]


def paired(frame: Any, n_documents: int, labels: Any = None, what: str = "columns") -> pd.DataFrame:
    """One partition's frame in pandas, if it can belong to documents with those `labels`."""
    frame, labels = in_pandas(frame), in_pandas(labels)
    if len(frame) != n_documents:
        raise InputError(f"{n_documents:,} documents meet {what} for {len(frame):,}; {_ADVICE}")
    by_label = labels is not None and frame.index.name != POSITION
    if by_label and not _same_labels(labels, frame.index) and labels.isin(frame.index).all():
        raise _two_orders(what)
    return frame


def check_order(documents: Any, frame: Any, what: str) -> None:
    """Refuse a frame that has the documents' labels in another order. Either may be lazy."""
    if frame.index.name != POSITION:
        _compare(_extents(documents), _extents(frame), what)


def _same_labels(first: pd.Index, second: pd.Index) -> bool:
    """Whatever their types, since Dask converts an index of strings."""
    return bool(first.equals(second) or first.astype(object).equals(second.astype(object)))


def in_pandas(frame: Any) -> Any:
    """A frame, a Series or an index of cuDF as that of pandas; anything else unchanged."""
    return frame.to_pandas() if on_gpu(frame) else frame


def _cut(frame: pd.DataFrame, n_rows: Sequence[int], what: str) -> list[Any]:
    if sum(n_rows) != len(frame):
        raise InputError(f"there are {sum(n_rows):,} documents, but {what} for {len(frame):,}")
    return [constant(frame.iloc[first:end], "columns") for first, end in _edges(n_rows)]


def _is_lazy(frame: Any) -> bool:
    return hasattr(frame, "to_delayed")


def _check_partitions(of_documents: int, of_frame: int, what: str) -> None:
    if of_documents != of_frame:
        raise InputError(
            f"the documents have {of_documents} partitions and their {what} {of_frame}; {_ADVICE}"
        )


class _Extent(NamedTuple):
    """Some consecutive rows."""

    n_rows: int
    #: The sum of their labels' hashes, and the same with each hash times its row.
    in_any_order: int
    in_order: int


def _extent(part: Any, labelled: bool = True) -> _Extent:
    """`part` is a partition of documents, a frame or an index."""
    labels = in_pandas(getattr(part, "index", part)) if labelled else pd.Index([])
    hashes = pd.util.hash_pandas_object(labels).to_numpy()
    rows = np.arange(len(hashes), dtype=np.uint64)
    return _Extent(_n_rows(part), int(hashes.sum()), int(hashes @ rows))


def _extents(table: Any) -> Sequence[_Extent]:
    if not _is_lazy(table):
        return [_extent(table)]
    return compute(*(task(_extent, part) for part in partitions(table.index)))


def _whole(extents: Sequence[_Extent]) -> _Extent:
    n_rows = in_any_order = in_order = 0
    for extent in extents:
        in_order += extent.in_order + n_rows * extent.in_any_order
        in_any_order += extent.in_any_order
        n_rows += extent.n_rows
    return _Extent(n_rows, in_any_order % 2**64, in_order % 2**64)


def _compare(of_documents: Sequence[_Extent], of_frame: Sequence[_Extent], what: str) -> None:
    one, other = _whole(of_documents), _whole(of_frame)
    if one.in_any_order == other.in_any_order and one.in_order != other.in_order:
        raise _two_orders(what)


def _two_orders(what: str) -> InputError:
    return InputError(
        f"the documents and their {what} have their rows in two orders; {_ADVICE}, and persist() "
        "one that Dask shuffles"
    )


def _edges(n_rows: Sequence[int]) -> Iterator[tuple[int, int]]:
    return pairwise(accumulate(n_rows, initial=0))


def _of_list(function: Callable[[list[Any]], Any], *items: Any) -> Any:
    """Given a list of delayed items, Dask would optimise their graphs anew for each task."""
    return function(list(items))


def _tuple(*values: Any) -> tuple[Any, ...]:
    return values


def _n_rows(part: Any) -> int:
    if isinstance(part, tuple):
        return _n_rows(part[0]) if part else 0
    return int(part.shape[0]) if hasattr(part, "shape") else len(part)


def _rows(part: Any, first: int, end: int) -> Any:
    if isinstance(part, tuple):
        return tuple(_rows(one, first, end) for one in part)
    return in_pandas(getattr(part, "iloc", part)[first:end])
