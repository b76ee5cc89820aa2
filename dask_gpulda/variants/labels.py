"""A column of labels, lists of labels and nulls: its classes, and its rows for the sampler."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.base import alignment
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.checks import MOST_TOPICS
from dask_gpulda.model.groups import BLANK, items_of

Label = str | int | bool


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
    column_of = {label: column for column, label in enumerate(classes)}
    codes, cells = distinct_cells(frame)
    try:
        rows = [
            [*sorted({column_of[label] for label in own}), len(classes)] if own else []
            for own in cells
        ]
    except KeyError as error:
        raise InputError(
            f"the model has no topic for the label {error.args[0]!r}, and partial_fit cannot add "
            "one; fit again, on all documents"
        ) from None
    columns = np.array([column for row in rows for column in row], np.int32)
    entries = np.ones(len(columns), np.float32), columns, np.cumsum([0, *map(len, rows)])
    return sparse.csr_matrix(entries, (len(rows), len(classes) + 1))[codes]
