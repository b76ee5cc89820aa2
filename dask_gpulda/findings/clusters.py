"""Documents that are not independent of each other, such as one speaker's."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd

from dask_gpulda.findings.values import as_labels

#: With fewer clusters than this, standard errors are rough.
_FEW = 20

#: Set in every cluster's number, and in no pool's.
_UNPOOLED = np.uint64(1 << 63)


def numbers(frame: pd.DataFrame) -> np.ndarray:
    """A hash of each row, the same in every partition. Missing values are one cluster."""
    hashes = np.zeros(len(frame), np.uint64)
    for _, column in frame.items():
        codes, labels = as_labels(column)
        of_labels = pd.util.hash_array(np.array([*labels, ""], object), categorize=False)
        hashes = pd.util.hash_array(hashes + of_labels[codes])
    return hashes | _UNPOOLED


def pooled(clusters: np.ndarray, most: int) -> np.ndarray:
    """The `numbers` of clusters; or if there are more than `most`, those of `most` pools of them.

    Unions of independent clusters are independent, so pooling keeps a standard error right, and
    costs it only a relative precision of about 1 / sqrt(2 most). It bounds memory. Once a part of
    a corpus is pooled so is the whole, and therefore partitions change nothing.
    """
    if (clusters >= _UNPOOLED).all() and len(pd.unique(clusters)) <= most:
        return clusters
    return clusters % np.uint64(most)


def warn_if_few(n_clusters: int) -> None:
    if 0 < n_clusters < _FEW:
        warnings.warn(
            f"there are only {n_clusters} cluster(s), so standard errors are rough and intervals "
            "wide",
            stacklevel=1,
        )
