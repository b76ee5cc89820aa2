"""A column of labels, lists of labels and nulls: its classes, and its rows for the sampler."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import column_or_1d

from dask_gpulda.base import alignment
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import columns
from dask_gpulda.estimator.checks import MOST_TOPICS
from dask_gpulda.model.groups import BLANK, items_of

Label = str | int | bool


def _is_matrix(y: Any) -> bool:
    """As lists, indicators would pass for the labels 0 and 1."""
    if isinstance(y, list) and y and isinstance(y[0], list):
        is_table = all(isinstance(row, list) and len(row) == len(y[0]) > 1 for row in y)
        items = (item for row in y for item in row)
        return is_table and all(isinstance(item, Real) and item in (0, 1) for item in items)
    return getattr(y, "ndim", 1) == 2 and y.shape[1] > 1


def label_frame(X: Any, y: Any) -> Any:
    """`y` as an eager or lazy frame of one column."""
    if y is None:
        raise InputError("LabeledLDA requires y to be passed, but the target y is None")
    if _is_matrix(y):
        raise InputError(
            "y must be one column, with a label or a list of labels for each document, and not a "
            "matrix; MultiLabelBinarizer.inverse_transform turns indicators into such lists"
        )
    if isinstance(y, np.ndarray) or (hasattr(y, "__array__") and not isinstance(y, Iterable)):
        y = column_or_1d(y, warn=True)
    frame = columns.as_frame("y", y, X)
    if len(frame.columns) > 1:
        raise InputError(f"y must name one column of labels, not {list(frame.columns)}")
    return frame


def _label(value: Any) -> Label:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool):
        return value
    # One null turns a column of whole numbers into floats.
    if isinstance(value, Real) and float(value).is_integer():
        return int(value)  # type: ignore[call-overload]
    raise InputError(
        f"Unknown label type: a label must be text or a whole number, not {value!r:.60}; "
        "CovariateLDA takes continuous values and dates"
    )


def distinct_cells(frame: pd.DataFrame) -> tuple[np.ndarray, list[list[Label]]]:
    """For each row of the frame's one column, an index into the lists of labels that follow."""
    column = frame.iloc[:, 0]
    try:
        codes, cells = pd.factorize(column, use_na_sentinel=False)
    except (TypeError, NotImplementedError):  # Lists have no hash.
        codes, cells = np.arange(len(column)), column
    items = map(items_of, cells.tolist())
    return codes, [[_label(item) for item in own if item not in (None, BLANK)] for own in items]


def _classes_in(frame: pd.DataFrame) -> set[Label]:
    return _union(distinct_cells(frame)[1])


def _union(parts: Sequence[Any]) -> set[Label]:
    found = set().union(*parts)
    if len(found) > MOST_TOPICS:
        raise InputError(f"y has more than {MOST_TOPICS:,} labels, which is the most topics")
    return found


def classes_of(frame: Any) -> list[Label]:
    """The distinct labels of an eager or lazy frame of one column, in order."""
    found = alignment.fold(frame, _classes_in, _union)
    if not found:
        raise InputError("no document has a label; LDA fits such a corpus")
    examples = {isinstance(label, str): label for label in found}
    if len(examples) > 1:
        raise InputError(
            f"the labels mix text and numbers, as {examples[True]!r} and {examples[False]!r}"
        )
    return sorted(found)


def label_rows(classes: list[Label], frame: pd.DataFrame) -> sparse.csr_matrix:
    """A row for each document, as `sampling/labels.py` describes them."""
    # Labels go by their spelling, since a CSV file has 7 as text.
    column_of = {str(label): column for column, label in enumerate(classes)}
    codes, cells = distinct_cells(frame)
    try:
        rows = [
            [*sorted({column_of[str(label)] for label in own}), len(classes)] if own else []
            for own in cells
        ]
    except KeyError as error:
        raise InputError(
            f"the model has no topic for the label {error.args[0]!r}, and partial_fit cannot add "
            "one; fit again, on all documents"
        ) from None
    places = np.array([column for row in rows for column in row], np.int32)
    entries = np.ones(len(places), np.float32), places, np.cumsum([0, *map(len, rows)])
    return sparse.csr_matrix(entries, (len(rows), len(classes) + 1))[codes]
