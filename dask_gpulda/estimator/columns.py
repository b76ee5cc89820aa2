"""A user's groups, labels or covariates as an eager or lazy frame, row for row with a corpus."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd
from scipy import sparse

from dask_gpulda.base import alignment
from dask_gpulda.base.client import compute
from dask_gpulda.base.devices import to_host
from dask_gpulda.base.graphs import csr_meta, row_array
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.inputs import is_corpus, is_lazy, is_table

_UNNAMED = "group"


def kept_names(X: Any) -> list[str]:
    """The columns that `read_corpus` kept, if `X` comes from there."""
    return list(X.columns.columns) if is_corpus(X) and X.columns is not None else []


def as_frames(X: Any, **arguments: Any) -> dict[str, Any]:
    """`as_frame` of each of the arguments that is not None."""
    return {name: as_frame(name, own, X) for name, own in arguments.items() if own is not None}


def as_frame(argument: str, groups: Any, X: Any) -> Any:
    """An eager or lazy frame from a column, a frame, or the names of a corpus's kept columns."""
    if names := names_among(kept_names(X), groups):
        return X.columns[names]
    if isinstance(groups, str):
        raise InputError(
            f"{argument}={groups!r} names no kept column of X; pass the column itself, or keep it "
            f"with read_corpus(..., keep=[{groups!r}])"
        )
    if is_table(groups):
        if groups.ndim == 2:
            return groups
        return groups.to_frame(_UNNAMED if groups.name is None else groups.name)
    if is_lazy(groups):
        raise InputError(f"lazy {argument} must be a Dask Series or frame, not an array or a Bag")
    if hasattr(groups, "to_pandas"):  # Arrow and Polars
        return _by_position(as_frame(argument, groups.to_pandas(), X))
    if not isinstance(groups, Iterable) or isinstance(groups, Mapping | set):
        raise InputError(f"{argument} must have a value for each document, not be {groups!r:.60}")
    values = to_host(groups) if hasattr(groups, "dtype") else list(groups)
    if getattr(values, "ndim", 1) != 1 or (len(values) and is_table(values[0])):
        raise InputError(f"give several columns of {argument} as one frame")
    return _by_position(pd.DataFrame({_UNNAMED: values}))


def as_data(argument: str, data: Any, X: Any) -> Any:
    """As `as_frame`, or from a mapping of names to columns."""
    if isinstance(data, Mapping):
        return _by_position(pd.DataFrame(data))
    return as_frame(argument, data, X)


def names_among(present: list[Any], value: Any) -> list[str]:
    """The names that `value` is or lists, if all of them are `present`; and otherwise none."""
    names = list(value) if isinstance(value, list | tuple) else [value]
    return names if all(isinstance(name, str) and name in present for name in names) else []


def _by_position(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark `frame` as one whose index is not the user's."""
    return frame.rename_axis(alignment.POSITION)


def eager(frame: Any) -> Any:
    """`frame` in this process, for documents that are."""
    return compute(frame)[0] if is_lazy(frame) else frame


def covariates(formula: str, data: Any, X: Any, argument: str = "data") -> Any:
    """The columns that `formula` names, from `data` or else from a corpus's kept columns."""
    from dask_gpulda.findings.formula import columns_of  # formulaic is slow to import

    needed = columns_of(formula)
    if data is None and not kept_names(X):
        raise InputError(
            f"the formula's columns must be in a frame: pass {argument}=, or keep them with "
            f"read_corpus(..., keep={needed})"
        )
    frame = X.columns if data is None else as_data(argument, data, X)
    if lacking := [name for name in needed if name not in frame.columns]:
        source = "the kept columns of X" if data is None else f"the columns of {argument}"
        raise InputError(
            f"the formula names {lacking[0]!r}, but {source} are {list(frame.columns)[:20]}"
        )
    return frame[needed]


def in_step(X: Any, frame: Any, what: str) -> tuple[Any, Any]:
    """A corpus and its frame, which give their rows in one order however often they are read."""
    if _is_shuffled(X) and X.ndim == 1 and _is_shuffled(frame):
        text = f"documents beside {what}"
        both = alignment.persisted(frame.assign(**{text: X}))
        return both[text].rename(X.name), both[list(frame.columns)]
    if _is_shuffled(X) or _is_shuffled(frame):
        raise InputError(
            f"Dask shuffles the documents or their {what}, which gives the rows in another order "
            "each time; persist() the frame, and take both from that"
        )
    frame = alignment.persisted(frame)
    if is_table(X):
        alignment.check_order(X, frame, what)
    return X, frame


def _is_shuffled(collection: Any) -> bool:
    """A shuffle gives its rows in another order each time, and for each column."""
    if not (is_table(collection) and is_lazy(collection)):
        return False
    steps = (type(step).__name__ for step in collection.expr.lower_completely().walk())
    return any("Shuffle" in step or "P2P" in step for step in steps)


def matrix_of(frame: Any, rows: Callable[[Any], sparse.csr_matrix], n_columns: int) -> Any:
    """The `rows` of an eager frame, or a Dask array of those of each partition."""
    if not is_lazy(frame):
        return rows(alignment.in_pandas(frame))
    shared = alignment.constant(rows, "rows")
    frames = (alignment.task(alignment.in_pandas, part) for part in alignment.partitions(frame))
    parts = [alignment.task(alignment.call, shared, part) for part in frames]
    return row_array(parts, None, n_columns, csr_meta())
