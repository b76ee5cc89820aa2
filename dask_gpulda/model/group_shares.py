"""The mean topic shares of groups of documents."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.base.devices import Array, array_module, on_gpu, to_host
from dask_gpulda.model.groups import Grouping, Members, index_of, numbered
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.model.topic_model import TopicModel

#: Shares are summed as whole numbers of this size, so that no sum depends on the partitions. A
#: slice has at most 2^22 documents, so float64 holds its sums exactly.
_UNIT = 2.0**-30


class GroupTotals(NamedTuple):
    #: A row a group, in order.
    keys: pd.DataFrame
    #: For each group: its documents with a known word, its others, and each topic's units.
    totals: np.ndarray


@dataclass(frozen=True)
class ByGroup(Question):
    """Asks for the total shares of each of the partition's "groups"."""

    grouping: Grouping

    def answer(self, documents: Slice, partition: CorpusPart) -> GroupTotals:
        members = self.grouping.members(partition.frame("groups", documents))
        xp, known = array_module(documents.shares), documents.lengths > 0
        units = xp.empty((len(known), documents.shares.shape[1] + 2), np.float64)
        units[:, 0] = known
        units[:, 1] = ~known
        units[:, 2:] = xp.rint(documents.shares / np.float32(_UNIT)) * known[:, None]
        return summed(members, units)

    def merge(self, answers: Sequence[GroupTotals]) -> GroupTotals:
        keys = pd.concat([answer.keys for answer in answers], ignore_index=True)
        totals = np.concatenate([answer.totals for answer in answers])
        return summed(Members(np.arange(len(keys)), keys), totals)

    def frame(self, sums: GroupTotals, model: TopicModel, names: bool) -> pd.DataFrame:
        """A row a group: its `documents`, those `without_topic`, and the former's mean shares."""
        documents, without_topic = sums.totals[:, :2].T
        means = sums.totals[:, 2:] * _UNIT / np.where(documents, documents, np.nan)[:, None]
        sizes = pd.DataFrame({"documents": documents, "without_topic": without_topic})
        topics = model.column_names(names, beside=[*sizes, *sums.keys])
        table = pd.concat([sizes, pd.DataFrame(means, columns=topics)], axis=1)
        return table.set_axis(index_of(sums.keys))


def summed(members: Members, values: Array) -> GroupTotals:
    """The sparse product of groups by documents and documents by values, where the values are."""
    group, keys = numbered(members.keys)
    entries = np.ones(len(group), values.dtype), (group, members.rows)
    membership = sparse.csr_matrix(entries, shape=(len(keys), len(values)))
    if on_gpu(values):
        membership = importlib.import_module("cupyx.scipy.sparse").csr_matrix(membership)
    return GroupTotals(keys, to_host(membership @ values).astype(np.int64))
