"""Goes through a user's columns of dates once, so that every partition reads them alike."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from dask_gpulda.base import alignment
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.checks import one_of
from dask_gpulda.estimator.inputs import is_lazy
from dask_gpulda.model.groups import Grouping
from dask_gpulda.model.timeline import (
    PERIODS,
    Calendar,
    DateSurvey,
    Timeline,
    merged,
    settled,
    survey,
)

#: A survey for each position in a frame that has dates.
_Surveys = dict[int, DateSurvey]


def grouping(frame: Any, period: str | None = None, date_format: str | None = None) -> Grouping:
    """How an eager or lazy frame groups documents. Dates are grouped by `period`, or by month.

    With `period` or `date_format`, the first column holds dates even if as text or numbers.
    """
    if len(twice := frame.columns[frame.columns.duplicated()]):
        raise InputError(f"the groups have several columns called {twice[0]!r}")
    first_is_date = period is not None or date_format is not None
    period = "month" if period is None else one_of("period", period, tuple(PERIODS))
    calendars = {}
    for position, found in _surveys(frame, first_is_date, date_format).items():
        own_format = None if position else date_format
        calendar = settled(found, frame.columns[position], own_format, numbers=False)
        assert isinstance(calendar, Calendar)
        calendars[position] = calendar.by(period)
    return Grouping(calendars)


def timeline(frame: Any, date_format: str | None = None) -> Timeline:
    """How the one column of an eager or lazy frame is read: as dates, or as plain numbers."""
    if frame is None or len(frame.columns) != 1:
        raise InputError("dates must be one column, with a date for each document")
    found = _surveys(frame, True, date_format)[0]
    return settled(found, frame.columns[0], date_format, numbers=True)


def _surveys(frame: Any, first_is_date: bool, date_format: str | None) -> _Surveys:
    task = partial(_of_partition, first_is_date=first_is_date, date_format=date_format)
    if not is_lazy(frame):
        return task(frame)
    if not first_is_date and not any(map(_may_hold_dates, frame.dtypes)):
        return {}
    return alignment.reduced([alignment.task(task, part) for part in frame.to_delayed()], _merged)


def _may_hold_dates(dtype: Any) -> bool:
    return dtype.kind == "M" or pd.api.types.is_object_dtype(dtype)


def _of_partition(frame: Any, first_is_date: bool, date_format: str | None) -> _Surveys:
    return {
        position: survey(column, None if position else date_format)
        for position, (_, column) in enumerate(alignment.in_pandas(frame).items())
        if (first_is_date and position == 0)
        or column.dtype.kind == "M"
        or infer_dtype(column) in ("date", "datetime")
    }


def _merged(parts: Sequence[_Surveys]) -> _Surveys:
    """A partition that has only nulls in a column of Python's dates has no survey of it."""
    positions = sorted({position for part in parts for position in part})
    return {
        position: merged([part[position] for part in parts if position in part])
        for position in positions
    }
