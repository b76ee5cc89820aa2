"""The columns by which a user groups documents, kept row for row with those documents."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from dask_gpulda.base.client import compute
from dask_gpulda.base.devices import on_gpu, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.inputs import is_corpus, is_lazy, is_table

_UNNAMED, _POSITION = "group", "position in the corpus"


def as_frame(argument: str, groups: Any, X: Any) -> Any:
    """An eager or lazy frame from a column, a frame, or the names of a corpus's kept columns."""
    kept = list(X.columns.columns) if is_corpus(X) and X.columns is not None else []
    if isinstance(groups, str):
        if groups not in kept:
            raise InputError(
                f"{argument}={groups!r} names no kept column of X; pass the column itself, or keep "
                f"it with read_corpus(..., keep=[{groups!r}])"
            )
        return X.columns[[groups]]
    if isinstance(groups, list | tuple) and groups and all(name in kept for name in groups):
        return X.columns[list(groups)]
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


def _by_position(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark `frame` as one whose index is not the user's."""
    return frame.rename_axis(_POSITION)


def eager(frame: Any) -> Any:
    """`frame` in this process, for documents that are."""
    return compute(frame)[0] if is_lazy(frame) else frame


def paired(frame: Any, n_documents: int, labels: Any) -> pd.DataFrame:
    """One partition's frame in pandas, if it can belong to documents with those `labels`."""
    frame, labels = (value.to_pandas() if on_gpu(value) else value for value in (frame, labels))
    advice = "take both from the same frame or corpus"
    if len(frame) != n_documents:
        raise InputError(f"{n_documents:,} documents meet groups for {len(frame):,}; {advice}")
    by_label = labels is not None and frame.index.name != _POSITION
    if by_label and not labels.equals(frame.index) and labels.isin(frame.index).all():
        raise InputError(
            f"the documents and their groups have their rows in two orders; {advice}, and "
            "persist() one that Dask shuffles"
        )
    return frame
