"""What is measured of each document, by which it or its batch is compared with a baseline.

Familiarity is the mean, over a document's tokens, of log(1 + the model's tokens of that word),
which is 0 for an unknown word. It tells other subjects apart as well as the likelihood under the
topics does. Unlike that, it needs no inference, and no merge, split or drop of topics changes it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array, array_module, to_host
from dask_gpulda.model.inference import Slice, document_sums

#: The share of a source's own documents that are outliers.
_FLAGGED = 0.01

#: However few or alike the sampled documents are, no threshold is nearer than this many standard
#: deviations, and no standard deviation is less than this.
_NEAREST_THRESHOLD, _LEAST_DEVIATION = -2.5, 0.05

#: Sums are of whole numbers of 1 / this, so that a document's neighbours change none of its bits.
_UNIT = 1 << 20

#: What is summed of a document beside its topics, each a number from 0 to 1.
WITHOUT_WORDS, UNKNOWN, OUTLIER = range(3)

#: Those numbers are summed as whole multiples of 1 / this, so that partitions change no bit.
_MOMENT_UNIT = 1 << 15


class Familiarity(NamedTuple):
    """For each of some documents. Where one has no token, the last two are NaN."""

    #: Known or not, but without stop words.
    tokens: np.ndarray
    known_share: np.ndarray
    mean_log_count: np.ndarray

    @classmethod
    def of(cls, documents: Slice, unknown: np.ndarray) -> Familiarity:
        """`unknown` has each document's tokens that are outside the model's columns."""
        cells = documents.cells
        totals = documents.inference.model.with_dropped.word_totals
        return cls.of_cells(cells, array_module(cells.words).asarray(totals)[cells.words], unknown)

    @classmethod
    def of_cells(cls, cells: Cells, word_totals: Array, unknown: np.ndarray) -> Familiarity:
        """`word_totals` has, for each cell, the model's tokens of its word."""
        xp, counts = array_module(word_totals), cells.counts.astype(np.float64)

        def summed(values: Array) -> np.ndarray:
            whole = xp.rint(values * _UNIT).astype(np.int64)
            return to_host(document_sums(cells, whole, np.int64)) / _UNIT

        tokens = summed(counts) + unknown
        divisor = np.where(tokens > 0, tokens, np.nan)
        known_share = summed(counts * (word_totals > 0)) / divisor
        return cls(tokens, known_share, summed(counts * xp.log1p(word_totals)) / divisor)


class OutlierRule(NamedTuple):
    """Documents of n tokens vary around `center` with the variance `between + within / n`."""

    center: float
    between: float
    within: float
    #: In standard deviations; negative.
    threshold: float

    @classmethod
    def fitted(cls, sample: Familiarity) -> OutlierRule:
        """The rule for a sample in which at least one document has a token."""
        sample = Familiarity(*(column[sample.tokens > 0] for column in sample))
        center = float(sample.mean_log_count.mean())
        design = np.column_stack([np.ones(len(sample.tokens)), 1 / sample.tokens])
        between, within = np.linalg.lstsq(design, (sample.mean_log_count - center) ** 2)[0].tolist()
        rule = cls(center, max(between, _LEAST_DEVIATION**2), max(within, 0.0), 0.0)
        threshold = np.quantile(rule._deviations(sample), _FLAGGED, method="weibull")
        return rule._replace(threshold=min(float(threshold), _NEAREST_THRESHOLD))

    def flags(self, documents: Familiarity) -> np.ndarray:
        """Whether each document is an outlier. One with no token is not."""
        return self._deviations(documents) < self.threshold

    def mixed(self, other: OutlierRule, weight: float) -> OutlierRule:
        """The rule for a source that has the share `weight` of its documents from `other`'s."""
        mean = OutlierRule(*((1 - weight) * np.array(self) + weight * np.array(other)).tolist())
        apart = weight * (1 - weight) * (self.center - other.center) ** 2
        return mean._replace(between=mean.between + apart)

    def _deviations(self, documents: Familiarity) -> np.ndarray:
        variance = self.between + self.within / np.where(documents.tokens > 0, documents.tokens, 1)
        return (documents.mean_log_count - self.center) / np.sqrt(variance)


class DocumentMoments(NamedTuple):
    """For each of some measures: the documents that have it, its sum, and the sum of squares."""

    documents: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def from_whole(cls, whole: np.ndarray) -> DocumentMoments:
        """From the sum of some results of `whole_moments`."""
        return cls(whole[0].astype(np.float64), whole[1] / _MOMENT_UNIT, whole[2] / _MOMENT_UNIT**2)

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
    whole = xp.rint(xp.where(given, values, 0) * _MOMENT_UNIT).astype(np.int64)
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
