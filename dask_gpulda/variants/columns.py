"""A frame of labels or covariates, kept row for row with its corpus and made into a matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from scipy import sparse

from dask_gpulda.base import alignment
from dask_gpulda.base.client import compute
from dask_gpulda.base.graphs import csr_meta, row_array
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.inputs import is_lazy, is_table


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
    if is_table(X) and not is_lazy(X) and not is_lazy(frame):
        _check_order(X.index, frame, what)
    elif is_table(X) and is_lazy(X) and X.npartitions == getattr(frame, "npartitions", None):
        pairs = zip(alignment.partitions(X.index), alignment.partitions(frame), strict=True)
        compute(*(alignment.task(_check_order, *pair, what) for pair in pairs))
    return X, frame


def _check_order(labels: Any, frame: Any, what: str) -> None:
    """Numbers of rows are compared by the fit, over all partitions."""
    if len(labels) == len(frame):
        alignment.paired(frame, len(labels), labels, what)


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
