"""What transforms learn from: summaries of a column that merge, and stay small."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

#: Values are counted exactly up to this many distinct ones, and past that are rounded.
_MOST_VALUES = 1 << 14


class ColumnMoments(NamedTuple):
    """For each column of a matrix, less its NaNs: the count, the mean and the squares about it."""

    n_values: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> ColumnMoments:
        count = (~np.isnan(matrix)).sum(axis=0)
        mean = np.nansum(matrix, axis=0) / np.maximum(count, 1)
        return cls(count, mean, np.nansum((matrix - mean) ** 2, axis=0))

    @classmethod
    def merged(cls, parts: Sequence[ColumnMoments]) -> ColumnMoments:
        counts, means, squares = map(np.array, zip(*parts, strict=True))
        count = counts.sum(axis=0)
        mean = (counts * means).sum(axis=0) / np.maximum(count, 1)
        return cls(count, mean, (squares + counts * (means - mean) ** 2).sum(axis=0))

    @property
    def scale(self) -> np.ndarray:
        """The standard deviation, or 1 for a column that is constant but for rounding."""
        deviation = np.sqrt(self.squares / np.maximum(self.n_values - 1, 1))
        return np.where(deviation > 1e-13 * np.abs(self.mean), deviation, 1.0)


class ValueCounts(NamedTuple):
    """The ascending distinct values of a column, less `dropped_bits`, and their counts."""

    values: np.ndarray
    counts: np.ndarray
    dropped_bits: int
    #: Both are exact.
    lowest: float
    highest: float

    @classmethod
    def of(cls, column: np.ndarray) -> ValueCounts:
        values = column[~np.isnan(column)]
        ends = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls.merged([cls(values, np.ones(len(values)), 0, *ends)])

    @classmethod
    def merged(cls, parts: Sequence[ValueCounts]) -> ValueCounts:
        values = np.concatenate([part.values for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        dropped_bits = max(part.dropped_bits for part in parts)
        while True:
            rounded = (values.view(np.int64) >> dropped_bits << dropped_bits).view(np.float64)
            values, places = np.unique(rounded, return_inverse=True)
            counts = np.bincount(places, counts, len(values))
            if len(values) <= _MOST_VALUES:
                break
            dropped_bits += 4
        lowest, highest = min(part.lowest for part in parts), max(part.highest for part in parts)
        return cls(values, counts, dropped_bits, lowest, highest)

    def quantiles(self, fractions: np.ndarray) -> np.ndarray:
        """As `numpy.quantile` of the column."""
        ends = self.counts.cumsum()
        ranks = fractions * (ends[-1] - 1)
        below = self.values[ends.searchsorted(np.floor(ranks), side="right")]
        above = self.values[ends.searchsorted(np.ceil(ranks), side="right")]
        return below + (above - below) * (ranks % 1)
