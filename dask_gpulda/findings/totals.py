"""Exact totals by group and cluster, and tidy frames of results by group."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dask_gpulda.base.devices import Array, array_module
from dask_gpulda.findings import clusters
from dask_gpulda.model.group_shares import GroupTotals, summed
from dask_gpulda.model.groups import Members, index_of

#: Values are summed as whole numbers of this size, so that no sum depends on the partitions. They
#: are under 8, and a slice has at most 2^22 documents, so float64 holds its sums exactly.
UNIT = 2.0**-28

#: The column of keys that holds `clusters.numbers`.
CLUSTER = "number of the cluster"


def total(members: Members, columns: Sequence[Array], most_clusters: int) -> GroupTotals:
    """The units of some matrices, side by side and with a row a document, summed by key."""
    xp = array_module(columns[0])
    units = xp.concatenate(columns, axis=1, dtype=np.float64)
    units /= UNIT
    return summed(_pooled(members, most_clusters), xp.rint(units, out=units))


def merged(answers: Sequence[GroupTotals], most_clusters: int) -> GroupTotals:
    keys = pd.concat([answer.keys for answer in answers], ignore_index=True)
    members = _pooled(Members(np.arange(len(keys)), keys), most_clusters)
    return summed(members, np.concatenate([answer.totals for answer in answers]))


def _pooled(members: Members, most_clusters: int) -> Members:
    if CLUSTER not in members.keys:
        return members
    pools = clusters.pooled(members.keys[CLUSTER].to_numpy(), most_clusters)
    return Members(members.rows, members.keys.assign(**{CLUSTER: pools}))


def with_groups(
    table: pd.DataFrame, at: int, keys: pd.DataFrame, group: np.ndarray
) -> pd.DataFrame:
    """`table` with each row's `group` before column `at`: as "group", or several by their names."""
    index_of(keys)  # warns of groups that are spelt in two ways
    for offset, (name, column) in enumerate(keys.items()):
        name = f"group_{name}" if name in table else name
        table.insert(at + offset, name if keys.shape[1] > 1 else "group", column.array.take(group))
    return table
