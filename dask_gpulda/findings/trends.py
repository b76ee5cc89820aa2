"""The straight line that each topic's share follows in time, with an interval for its change."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dask_gpulda.base.devices import array_module
from dask_gpulda.errors import InputError
from dask_gpulda.findings import totals
from dask_gpulda.findings.intervals import Support, effective_units, of_clusters, tested
from dask_gpulda.findings.shares import unshrunk
from dask_gpulda.model.group_shares import GroupTotals
from dask_gpulda.model.groups import Members
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.model.timeline import Timeline
from dask_gpulda.model.topic_model import TopicModel

_MOST_CLUSTERS = 4096

#: With fewer dates, they are what is compared rather than a sample, and documents are the units.
_FEWEST_DATES = 10


@dataclass(frozen=True)
class Trends(Question):
    """Asks for the sums of a regression on time.

    Unless clusters are given, the documents of one date are one: they speak of the same events.
    """

    timeline: Timeline
    clustered: bool = False

    def answer(self, documents: Slice, partition: CorpusPart) -> GroupTotals:
        times = self.timeline.times(partition.frame("dates", documents).iloc[:, 0])
        first, last = self.timeline.first, self.timeline.last
        elapsed = (times - first) / (last - first if last > first else 1) - 0.5
        by = partition.frame("cluster", documents) if self.clustered else pd.DataFrame(times)
        numbers = totals.cluster_numbers(by)
        xp = array_module(documents.cells.counts)
        shares = unshrunk(documents) * xp.asarray(~np.isnan(times))[:, None]
        counted = shares.any(axis=1, keepdims=True)
        time = xp.asarray(np.nan_to_num(elapsed))[:, None] * counted
        columns = [counted, time, time * time, shares, time * shares, shares * shares]
        members = Members(np.arange(len(times)), pd.DataFrame({totals.CLUSTER: numbers}))
        return totals.total(members, columns, _MOST_CLUSTERS)

    def merge(self, answers: Sequence[GroupTotals]) -> GroupTotals:
        return totals.merged(answers, _MOST_CLUSTERS)

    def frame(self, found: GroupTotals, model: TopicModel) -> pd.DataFrame:
        """topic, name, change, low, high, p_value and q_value, with the largest rise first."""
        sums = found.totals[found.totals[:, 0] > 0] * totals.UNIT
        sizes, times, time_squares = np.hsplit(sums[:, :3], 3)
        shares, products, squares = np.hsplit(sums[:, 3:], 3)
        n_documents, n_clusters = sizes.sum(), len(sizes)
        middle = times.sum() / max(n_documents, 1)
        # From here, times are counted from the middle.
        time_squares = time_squares - 2 * middle * times + middle**2 * sizes
        times, products = times - middle * sizes, products - middle * shares
        if (spread := time_squares.sum()) <= 4 * totals.UNIT * n_documents:
            raise InputError("a trend needs documents that have known words on at least two dates")
        means, change = shares.sum(axis=0) / n_documents, products.sum(axis=0) / spread
        if not self.clustered and n_clusters < _FEWEST_DATES:
            fitted = means + change * times / sizes
            residual_squares = squares - 2 * fitted * shares + sizes * fitted**2
            scores = (time_squares / sizes * residual_squares).sum(axis=0)
            units = effective_units(spread, (time_squares**2 / sizes).sum())
            support = Support(units, 1 - 2 / n_documents)
        else:
            scores = ((products - means * times - change * time_squares) ** 2).sum(axis=0)
            leverages = sizes / n_documents + times**2 / sizes / spread
            support = of_clusters(times, time_squares, sizes, leverages, np.sum)
        if not support.is_enough:
            warnings.warn(
                "the trend rests on two or fewer dates, clusters or documents, such as one whose "
                "date is far from the rest, and so has no interval",
                stacklevel=2,
            )
        elif self.clustered:
            totals.warn_of_few_clusters(n_clusters)
        scores *= squares.sum(axis=0) > n_documents * means**2  # A constant has only rounding.
        table = tested(model, change, scores / spread**2, support)
        table = table.rename(columns={"estimate": "change"}).drop(columns="std_error")
        return table.sort_values("change", ascending=False, kind="stable", ignore_index=True)
