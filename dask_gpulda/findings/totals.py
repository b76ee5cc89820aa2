"""Exact totals by group and by cluster: documents that are not independent, such as a speaker's."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dask_gpulda.base.devices import Array, array_module
from dask_gpulda.findings.values import as_labels
from dask_gpulda.model.group_shares import GroupTotals, summed
from dask_gpulda.model.groups import Members, index_of

#: Values are summed as whole numbers of this size, so that no sum depends on the partitions. They
#: are under 8, and a slice has at most 2^22 documents, so float64 holds its sums exactly.
UNIT = 2.0**-28

#: The column of keys that holds `cluster_numbers`.
CLUSTER = "number of the cluster"

#: With fewer clusters than this, standard errors are rough.
_FEW_CLUSTERS = 20

#: Set in every cluster's number, and in no pool's.
_UNPOOLED = np.uint64(1 << 63)


def cluster_numbers(frame: pd.DataFrame) -> np.ndarray:
    """A hash of each row, the same in every partition. Missing values are one cluster."""
    hashes = np.zeros(len(frame), np.uint64)
    for _, column in frame.items():
        codes, labels = as_labels(column)
        of_labels = pd.util.hash_array(np.array([*labels, ""], object), categorize=False)
        hashes = pd.util.hash_array(hashes + of_labels[codes])
    return hashes | _UNPOOLED


def pooled(clusters: np.ndarray, most: int) -> np.ndarray:
    """The `cluster_numbers`; or if there are more than `most`, those of `most` pools of them.

    Unions of independent clusters are independent, so pooling keeps a standard error right, and
    costs it only a relative precision of about 1 / sqrt(2 most). It bounds memory. Once a part of
    a corpus is pooled so is the whole, and therefore partitions change nothing.
    """
    if (clusters >= _UNPOOLED).all() and len(pd.unique(clusters)) <= most:
        return clusters
    return clusters % np.uint64(most)


def warn_of_few_clusters(n_clusters: int) -> None:
    if 0 < n_clusters < _FEW_CLUSTERS:
        warnings.warn(
            f"there are only {n_clusters} cluster(s), so standard errors are rough and intervals "
            "wide",
            stacklevel=1,
        )


def total(members: Members, columns: Sequence[Array], most_clusters: int) -> GroupTotals:
    """The units of some matrices, side by side and with a row a document, summed by key."""
    xp = array_module(columns[0])
    units = xp.concatenate(columns, axis=1, dtype=np.float64)
    units /= UNIT
    return summed(_with_pools(members, most_clusters), xp.rint(units, out=units))


def merged(answers: Sequence[GroupTotals], most_clusters: int) -> GroupTotals:
    keys = pd.concat([answer.keys for answer in answers], ignore_index=True)
    members = _with_pools(Members(np.arange(len(keys)), keys), most_clusters)
    return summed(members, np.concatenate([answer.totals for answer in answers]))


def _with_pools(members: Members, most_clusters: int) -> Members:
    if CLUSTER not in members.keys:
        return members
    pools = pooled(members.keys[CLUSTER].to_numpy(), most_clusters)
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
