"""Topic shares by group and by date, cut down to what a page can show."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

_MOST_GROUPS = 50
#: Dates are shown by the first of these periods that gives no more than `_MOST_PERIODS`.
_PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MOST_PERIODS = 120


def groups(by_group: pd.DataFrame) -> dict[str, Any] | None:
    """The largest groups of a frame from `shares_by`, in its order; None if it has no document."""
    by_group = by_group[by_group["documents"] > 0]
    if by_group.empty:
        return None
    largest = np.argsort(-by_group["documents"].to_numpy(np.int64), kind="stable")[:_MOST_GROUPS]
    shown = by_group.iloc[np.sort(largest)]
    labels = ["(none)" if pd.isna(label) is True else _label(label) for label in shown.index]
    return {"labels": labels, "leftOut": len(by_group) - len(shown), **_figures(shown)}


def dates(by_date: pd.DataFrame) -> dict[str, Any] | None:
    """A frame from `shares_by`, by day or by a number such as the year, as a line's points."""
    by_date = by_date[(by_date["documents"] > 0) & by_date.index.notna()].sort_index()
    if by_date.empty:
        return None
    period = None
    if pd.api.types.is_numeric_dtype(by_date.index):
        places = by_date.index.to_numpy(float)
        labels = [_label(value) for value in by_date.index]
    else:
        days = pd.PeriodIndex(by_date.index, freq="D")
        short = (n for n, code in _PERIODS.items() if days.asfreq(code).nunique() <= _MOST_PERIODS)
        period = next(short, "year")
        by_date = _merged(by_date, days.asfreq(_PERIODS[period]))
        places = by_date.index.asi8
        # pandas writes a week as its first and last days.
        labels = [str(label).partition("/")[0] for label in by_date.index]
    return {"labels": labels, "places": places.tolist(), "period": period, **_figures(by_date)}


def _label(value: Any) -> str:
    """A column of whole numbers with a gap in it arrives as floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _shares(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.filter(regex=r"^topic_\d+$")


def _merged(frame: pd.DataFrame, keys: pd.Index) -> pd.DataFrame:
    """A row for each distinct key, in which every document weighs the same."""
    documents = frame["documents"].groupby(keys).sum()
    sums = _shares(frame).mul(frame["documents"], axis=0).groupby(keys).sum()
    return pd.concat([documents, sums.div(documents, axis=0)], axis=1)


def _figures(frame: pd.DataFrame) -> dict[str, Any]:
    shares = _shares(frame).to_numpy(float).T.round(6)
    return {"documents": frame["documents"].tolist(), "shares": shares.tolist()}
