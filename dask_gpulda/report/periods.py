"""The periods into which the page divides time."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from dask_gpulda.model.timeline import MOST_POINTS, PERIODS, Calendar, Timeline

#: A period or a group with fewer documents makes no headline.
ENOUGH_DOCUMENTS = 10
#: Periods are made longer until the usual one has this many documents, or few periods would remain.
_USUAL_DOCUMENTS, _FEW_PERIODS = 20, 6
#: A topic's words are shown for this many spans of time at most.
_MOST_SPANS = 5


def for_chart(timeline: Timeline) -> Timeline:
    """`timeline` by the shortest period that gives neither too many points nor mere noise."""
    if not isinstance(timeline, Calendar):
        return timeline
    periods = list(PERIODS)
    periods = periods[periods.index(timeline.shortest_period) :]
    for period, longer in pairwise(periods):
        sizes = timeline.sizes(period)
        if len(sizes) <= MOST_POINTS and (
            sizes.median() >= _USUAL_DOCUMENTS or len(timeline.sizes(longer)) < _FEW_PERIODS
        ):
            return timeline.by(period)
    return timeline.by(periods[-1])


def places(keys: object) -> np.ndarray:
    """Periods or numbers as places on an axis, or NaN."""
    index = pd.Index(keys)
    if isinstance(index, pd.PeriodIndex):
        return np.where(index.isna(), np.nan, index.asi8)
    return np.asarray(index, float)


@dataclass(frozen=True, eq=False)
class Spans:
    """Puts dates in a few runs of whole periods."""

    timeline: Timeline
    starts: np.ndarray

    @classmethod
    def of(cls, timeline: Timeline) -> Spans:
        if not isinstance(timeline, Calendar):
            first = timeline.keys(pd.Series([timeline.first]))[0]
            return cls(timeline, np.linspace(first, timeline.last, _MOST_SPANS, endpoint=False))
        runs = np.array_split(places(timeline.sizes(timeline.period).index), _MOST_SPANS)
        return cls(timeline, np.array([run[0] for run in runs if len(run)]))

    def numbers(self, at: np.ndarray) -> np.ndarray:
        """The span of each of some places."""
        return self.starts.searchsorted(at, side="right") - 1

    def keys(self, column: pd.Series) -> np.ndarray:
        """Each row's span, or -1."""
        at = places(self.timeline.keys(column))
        return np.where(np.isnan(at), -1, self.numbers(at))
