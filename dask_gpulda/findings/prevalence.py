"""Each group's mean topic shares, with intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_gpulda.findings import totals
from dask_gpulda.findings.intervals import critical_value, of_clusters
from dask_gpulda.findings.shares import unshrunk
from dask_gpulda.model.group_shares import GroupTotals
from dask_gpulda.model.groups import Grouping, Members, numbered
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.model.topic_model import TopicModel

_MOST_CLUSTERS = 1024


class GroupMeans(NamedTuple):
    """A row for each group that has documents. A unit is a cluster, or else a document."""

    keys: pd.DataFrame
    documents: np.ndarray
    #: The effective number of units.
    units: np.ndarray
    #: Groups by topics: the mean share, and the variance of that mean.
    means: np.ndarray
    variances: np.ndarray
    n_clusters: int | None


@dataclass(frozen=True)
class Prevalence(Question):
    """Asks for each group's shares and their spread. With no `frame_name`, all are one group."""

    #: Which of the partition's frames has the documents' groups.
    frame_name: str | None = None
    grouping: Grouping = field(default_factory=Grouping)
    clustered: bool = False

    def answer(self, documents: Slice, partition: CorpusPart) -> GroupTotals:
        shares = unshrunk(documents)
        if self.frame_name is None:
            members = Members(np.arange(len(shares)), pd.DataFrame({"all": np.ones(len(shares))}))
        else:
            members = self.grouping.members(partition.frame(self.frame_name, documents))
        columns = [shares.any(axis=1, keepdims=True), shares]
        if self.clustered:
            numbers = totals.cluster_numbers(partition.frame("cluster", documents))
            members.keys[totals.CLUSTER] = numbers[members.rows]
        else:
            columns.append(shares * shares)
        return totals.total(members, columns, _MOST_CLUSTERS)

    def merge(self, answers: Sequence[GroupTotals]) -> GroupTotals:
        return totals.merged(answers, _MOST_CLUSTERS)

    def finish(self, found: GroupTotals) -> GroupMeans:
        filled = found.totals[:, 0] > 0
        keys, sums = found.keys[filled], found.totals[filled] * totals.UNIT
        if self.clustered:
            return _of_clusters(keys, sums[:, :1], sums[:, 1:])
        sizes = sums[:, :1]
        means, squares = np.hsplit(sums[:, 1:] / sizes, 2)
        variances = (squares - means**2).clip(0) / np.maximum(sizes - 1, 1)
        return GroupMeans(keys, sizes, sizes, means, variances, None)

    def frame(self, found: GroupMeans, model: TopicModel) -> pd.DataFrame:
        """A row for each group and topic: group, topic, name, documents, share, low and high."""
        if found.n_clusters is not None:
            totals.warn_of_few_clusters(found.n_clusters)
        shares = found.means.clip(0)
        shares /= shares.sum(axis=1, keepdims=True)
        low, high = _interval(shares, found.variances, found.units)
        group, topic = np.indices(shares.shape).reshape(2, -1)
        table = pd.DataFrame(
            {
                "topic": topic,
                "name": np.array(model.names, object)[topic],
                "documents": found.documents[group, 0].astype(np.int64),
                "share": shares.ravel(),
                "low": low.ravel(),
                "high": high.ravel(),
            }
        )
        return table if self.frame_name is None else totals.with_groups(table, 0, found.keys, group)


def _of_clusters(keys: pd.DataFrame, sizes: np.ndarray, sums: np.ndarray) -> GroupMeans:
    """From the documents and the shares of each cluster in each group."""
    group, distinct = numbered(keys.drop(columns=totals.CLUSTER))

    def by_group(values: np.ndarray) -> np.ndarray:
        return pd.DataFrame(values).groupby(group).sum().to_numpy()

    documents = by_group(sizes)
    means = by_group(sums) / documents
    units, visible = of_clusters(sizes, sizes, sizes, sizes / documents[group], by_group)
    variances = by_group((sums - sizes * means[group]) ** 2) / documents**2 / visible.clip(1e-6)
    return GroupMeans(distinct, documents, units, means, variances, keys[totals.CLUSTER].nunique())


def _interval(
    shares: np.ndarray, variances: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval, for as many all-or-nothing documents as would give the same variance.

    A small group that happens to lack a topic shows no spread in it. So each group's spread, as a
    part of the most that it could be, starts from one unit's worth of the topic's in all groups.
    """
    spread = variances * units * (units - 1)
    most_spread = shares * (1 - shares) * (units - 1)
    of_topic = (spread.sum(axis=0) + 1e-6) / (most_spread.sum(axis=0) + 1e-6)
    pull = critical_value(units) ** 2 * (spread + of_topic) / (most_spread + 1) / units
    centre = (shares + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4) / (1 + pull)
    return (centre - reach).clip(0, shares), (centre + reach).clip(shares, 1)
