"""Brings whatever a user passes as groups, labels or covariates into an eager or lazy frame."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from dask_gpulda.base.alignment import POSITION
from dask_gpulda.base.client import compute
from dask_gpulda.base.devices import to_host
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.inputs import is_corpus, is_lazy, is_table

_UNNAMED = "group"


def as_frame(argument: str, groups: Any, X: Any) -> Any:
    """An eager or lazy frame from a column, a frame, or the names of a corpus's kept columns."""
    kept = list(X.columns.columns) if is_corpus(X) and X.columns is not None else []
    if names := names_among(kept, groups):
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
    return frame.rename_axis(POSITION)


def eager(frame: Any) -> Any:
    """`frame` in this process, for documents that are."""
    return compute(frame)[0] if is_lazy(frame) else frame


def covariates(formula: str, data: Any, X: Any, argument: str = "data") -> Any:
    """The columns that `formula` names, from `data` or else from a corpus's kept columns."""
    from dask_gpulda.findings.formula import columns_of  # formulaic is slow to import

    needed = columns_of(formula)
    if data is None and not (is_corpus(X) and X.columns is not None):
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
