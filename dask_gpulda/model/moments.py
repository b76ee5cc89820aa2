"""The sums over documents by which a batch is compared with a baseline."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda.base.devices import Array, array_module, to_host
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.outliers import Familiarity, OutlierRule

#: What is summed of a document beside its topics, each a number from 0 to 1.
WITHOUT_WORDS, UNKNOWN, OUTLIER = range(3)

#: Those numbers are summed as whole multiples of 1 / this, so that partitions change no bit.
_UNIT = 1 << 15


class DocumentMoments(NamedTuple):
    """For each of some measures: the documents that have it, its sum, and the sum of squares."""

    documents: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def from_whole(cls, whole: np.ndarray) -> DocumentMoments:
        """From the sum of some results of `whole_moments`."""
        return cls(whole[0].astype(np.float64), whole[1] / _UNIT, whole[2] / _UNIT**2)

    @property
    def means(self) -> np.ndarray:
        return np.divide(self.sums, self.documents, np.zeros(len(self.sums)), where=self.sums > 0)

    def mixed(self, other: DocumentMoments, weight: float) -> DocumentMoments:
        """Those of one sample that says as much of a mixture as these two say of its parts."""
        mine, theirs = (
            share / np.maximum(one.documents, 1) * (one.documents > 0)
            for share, one in ((1 - weight, self), (weight, other))
        )
        # Kish's effective sample size, for documents that have these weights.
        total = mine * self.documents + theirs * other.documents
        scale = total / (mine**2 * self.documents + theirs**2 * other.documents).clip(1e-300)
        return DocumentMoments(*(scale * (mine * np.array(self) + theirs * np.array(other))))


def whole_moments(values: Array) -> np.ndarray:
    """The `DocumentMoments` of documents by measures, as integers. NaN is no value."""
    xp = array_module(values)
    given = ~xp.isnan(values)
    whole = xp.rint(xp.where(given, values, 0) * _UNIT).astype(np.int64)
    return np.array([to_host(part.sum(axis=0)) for part in (given, whole, whole * whole)])


def signals(familiarity: Familiarity, rule: OutlierRule) -> np.ndarray:
    """Documents by `WITHOUT_WORDS`, `UNKNOWN` and `OUTLIER`."""
    known_share = familiarity.known_share
    return np.column_stack([~(known_share > 0), 1 - known_share, rule.flags(familiarity)])


def topic_fractions(documents: Slice) -> Array:
    """Each topic's part of each document's known tokens, dropped topics too; NaN if it has none."""
    whole = documents.with_dropped
    lengths = array_module(whole.lengths).where(whole.lengths > 0, whole.lengths, np.nan)
    return whole.doc_topic / lengths[:, None]
