"""Figures cut down to what a page shows: shares by group and date, trends, words by period."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from dask_gpulda.model.timeline import Calendar, Timeline
from dask_gpulda.report import periods

_MOST_GROUPS = 50
_DIGITS = 4
#: A trend is called a rise or a fall below this q-value.
_FALSE_DISCOVERIES = 0.05
#: Where a topic has under this part of its highest share, its words are strays from other topics.
_PRESENT = 0.1
_ESTIMATE_COLUMNS = ["topic", "name", "documents", "share", "low", "high"]


def short(values: Any, digits: int = 6) -> list[Any]:
    """Numbers as JSON writes them shortest: whole ones exactly, and others to `digits` digits.

    >>> short([1200.0, 2 / 3, np.nan], 2)
    [1200, 0.67, None]
    """
    values = np.asarray(values, float)
    values = np.where(np.isfinite(values), values, np.nan)
    magnitudes = np.floor(np.log10(np.abs(values), out=np.zeros_like(values), where=values != 0))
    scales = 10 ** np.clip(digits - 1 - magnitudes, 0, 22)
    rounded = np.round(values * scales) / scales
    shortest, whole = rounded.astype(object), rounded == np.floor(rounded)
    shortest[whole] = rounded[whole].astype(np.int64)
    shortest[np.isnan(values)] = None
    return shortest.tolist()


def groups(by_group: pd.DataFrame, overall: pd.DataFrame, n_groups: int) -> dict[str, Any] | None:
    """The largest groups of a frame from `prevalence`, in its order; None if it has none."""
    if by_group.empty:
        return None
    keys, sizes = _keys_and_sizes(by_group)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])
    combinations = keys.iloc[shown].itertuples(index=False)
    return {
        "labels": [" · ".join(map(_label, combination)) for combination in combinations],
        "leftOut": n_groups - len(shown),
        "overall": short(overall["share"], _DIGITS),
        **_figures(by_group, shown),
    }


def dates(by_date: pd.DataFrame, timeline: Timeline) -> dict[str, Any] | None:
    """A frame from `prevalence`, by the periods of `timeline`, as a line's points."""
    keys, sizes = _keys_and_sizes(by_date)
    places = periods.places(keys.iloc[:, 0])
    (shown,) = np.nonzero(~np.isnan(places))
    if not len(shown):
        return None
    period = timeline.period if isinstance(timeline, Calendar) else None
    if isinstance(timeline, Calendar):
        step = 10.0 if period == "decade" else 1.0
    else:
        step = timeline.step or float(np.diff(places[shown]).min(initial=np.ptp(places[shown])))
    return {
        "labels": [_label(key) for key in keys.iloc[shown, 0]],
        "places": places[shown].tolist(),
        "period": period,
        # Places that are further apart than this have periods without documents between them.
        "step": step,
        "undated": int(sizes.sum() - sizes[shown].sum()),
        **_figures(by_date, shown),
    }


def trends(found: pd.DataFrame) -> dict[str, Any] | None:
    """A frame from `trends`: its order, and its figures by topic."""
    if found["low"].isna().all():
        return None
    by_topic = found.sort_values("topic")
    return {
        "order": found.dropna(subset="change")["topic"].tolist(),
        "clear": (by_topic["q_value"] < _FALSE_DISCOVERIES).tolist(),
        **{column: short(by_topic[column], _DIGITS) for column in ("change", "low", "high")},
    }


def words_by_span(
    found: pd.DataFrame, spans: periods.Spans, shown_dates: dict[str, Any]
) -> dict[str, Any]:
    """A frame from `words_by`, with each span named after the first and last of `shown_dates`."""
    of_period = spans.numbers(np.array(shown_dates["places"]))
    ends = pd.Series(shown_dates["labels"]).groupby(of_period).agg(["first", "last"])
    words = found.groupby(["topic", "group"])["word"].agg(list).to_dict()
    sizes = pd.Series(shown_dates["documents"])
    sums = pd.DataFrame(shown_dates["shares"]).T.mul(sizes, axis=0).groupby(of_period).sum()
    shares = sums.div(sizes.groupby(of_period).sum(), axis=0)
    is_present = shares >= _PRESENT * shares.max()
    return {
        "labels": [" to ".join(dict.fromkeys(pair)) for pair in ends.itertuples(index=False)],
        "words": [
            [words.get((topic, span), []) if present else [] for span, present in own.items()]
            for topic, own in is_present.items()
        ],
    }


def _keys_and_sizes(frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each group."""
    own = frame[frame["topic"] == 0]
    return own.iloc[:, : -len(_ESTIMATE_COLUMNS)], own["documents"].to_numpy()


def _figures(frame: pd.DataFrame, shown: np.ndarray) -> dict[str, Any]:
    sizes = _keys_and_sizes(frame)[1]
    by_topic = frame.sort_values("topic", kind="stable")
    figures = {
        key: short(by_topic[column].to_numpy(float).reshape(-1, len(sizes))[:, shown], _DIGITS)
        for key, column in {"shares": "share", "low": "low", "high": "high"}.items()
    }
    return {"documents": sizes[shown].tolist(), "enough": periods.ENOUGH_DOCUMENTS, **figures}


def _label(key: Any) -> str:
    if pd.isna(key):
        return "(none)"
    if isinstance(key, pd.Period):
        # pandas writes a week as its first and last days, and a decade as its first year.
        return str(key).partition("/")[0] + "s" * (key.freq.n == 10)
    # A column of whole numbers with a gap in it arrives as floats.
    return f"{key:.15g}" if isinstance(key, float) else str(key)
