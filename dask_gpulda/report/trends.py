"""Topic shares by group and by date, cut down to what a page can show."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dask_gpulda.model.timeline import MOST_POINTS, PERIODS, Calendar, Timeline

_MOST_GROUPS = 50
#: A period is too short if the usual one has fewer documents than this, unless few periods remain.
_ENOUGH_DOCUMENTS, _FEW_PERIODS = 20, 6


def shown(timeline: Timeline) -> Timeline:
    """`timeline` by the shortest period that gives neither too many points nor mere noise."""
    if not isinstance(timeline, Calendar):
        return timeline
    periods = list(PERIODS)
    periods = periods[periods.index(timeline.shortest_period) :]
    for period, longer in pairwise(periods):
        sizes = timeline.sizes(period)
        if len(sizes) <= MOST_POINTS and (
            sizes.median() >= _ENOUGH_DOCUMENTS or len(timeline.sizes(longer)) < _FEW_PERIODS
        ):
            return timeline.by(period)
    return timeline.by(periods[-1])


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
        period = next(
            name for name, code in PERIODS.items() if by_date.index.freqstr.startswith(code)
        )
        places = by_date.index.asi8
        # pandas writes a week as its first and last days.
        labels = [str(label).partition("/")[0] for label in by_date.index]
    return {"labels": labels, "places": places.tolist(), "period": period, **_figures(by_date)}


def _label(value: Any) -> str:
    """A column of whole numbers with a gap in it arrives as floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _shares(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.filter(regex=r"^topic_\d+$")


def _figures(frame: pd.DataFrame) -> dict[str, Any]:
    shares = _shares(frame).to_numpy(float).T.round(6)
    return {"documents": frame["documents"].tolist(), "shares": shares.tolist()}
