"""A formula's design as the rows that the sampler takes: sparse, and each column of one size."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.base import alignment
from dask_gpulda.errors import InputError
from dask_gpulda.findings.design import Design, learn_design
from dask_gpulda.sampling.covariates import CovariatePrior
from dask_gpulda.sampling.regression import Regression

#: The most sums that a step of learning takes: pairs of columns that meet, times topics.
_MOST_SUMS = 1 << 25

#: A new value counts as at most this many units from its centre, so that float32 holds it.
_FARTHEST = 1e6


@dataclasses.dataclass(frozen=True, eq=False)
class ScaledDesign:
    """Rows are `(design - centres) / units`, so that one prior suits every coefficient."""

    design: Design
    centres: np.ndarray
    units: np.ndarray

    def rows(self, frame: pd.DataFrame, new_as_missing: bool = True) -> sparse.csr_matrix:
        """A row with a missing value is empty."""
        matrix, complete = self.design.as_sparse(frame, new_as_missing)
        matrix = matrix - matrix[:, [0]] @ sparse.csr_matrix(self.centres)
        matrix = sparse.diags(complete.astype(np.float64)) @ matrix @ sparse.diags(1 / self.units)
        matrix.data = matrix.data.clip(-_FARTHEST, _FARTHEST)
        matrix = sparse.csr_matrix(matrix, dtype=np.float32)
        matrix.eliminate_zeros()
        return matrix.sorted_indices()

    def raw(self, coefficients: np.ndarray) -> np.ndarray:
        """The coefficients of the design itself, for those of `rows`."""
        raw = coefficients / self.units[:, None]
        raw[0] -= (self.centres[:, None] * raw).sum(axis=0)
        return raw

    def to_annex(self) -> dict[str, Any]:
        return {"design": self.design.to_json(), "centres": self.centres, "units": self.units}

    @classmethod
    def from_annex(cls, annex: Mapping[str, Any]) -> ScaledDesign:
        return cls(Design.from_json(annex["design"]), annex["centres"], annex["units"])


class _Pattern(NamedTuple):
    """Of the rows that are complete."""

    n_rows: int
    #: For each column, its values that are not 0.
    n_entries: np.ndarray
    #: Columns by columns: whether they meet in a row.
    meet: sparse.csr_matrix


def _surveyed(design: Design, frame: pd.DataFrame) -> _Pattern:
    matrix, complete = design.as_sparse(frame)
    present = matrix[complete].astype(bool)
    return _Pattern(present.shape[0], present.getnnz(axis=0), present.T @ present)


def _merged(surveys: Sequence[_Pattern]) -> _Pattern:
    n_rows, n_entries, meet = zip(*surveys, strict=True)
    return _Pattern(sum(n_rows), np.sum(n_entries, axis=0), sum(meet[1:], meet[0]))


def learned(
    formula: str, frame: Any, n_topics: int, deviation: float
) -> tuple[ScaledDesign, CovariatePrior]:
    """The design and the prior for an eager or lazy frame, the same however it is partitioned."""
    design = learn_design(formula, frame)
    if not design.has_intercept:
        raise InputError(f"the formula {formula!r} must keep its intercept, each topic's baseline")
    survey = alignment.fold(frame, partial(_surveyed, design), _merged)
    if not survey.n_rows:
        raise InputError(f"no document has all of the covariates {design.columns}")
    contrasts = tuple(tuple(columns) for columns, has_reference in design.terms if has_reference)
    scaled = _scaled(design, survey, contrasts)

    n_columns, centred = len(design.names), np.flatnonzero(scaled.centres)
    first, second = survey.meet.nonzero()
    first = np.append(first, np.repeat(centred, n_columns))
    second = np.append(second, np.tile(np.arange(n_columns), len(centred)))
    pairs = np.unique(np.minimum(first, second) * np.int64(n_columns) + np.maximum(first, second))
    if len(pairs) * n_topics > _MOST_SUMS:
        raise InputError(
            f"the formula has {len(pairs):,} pairs of columns that meet in a document, but with "
            f"{n_topics:,} topics the most is {_MOST_SUMS // n_topics:,}; use fewer categories"
        )
    regression = Regression(n_columns, pairs, deviation, contrasts)
    return scaled, CovariatePrior(regression, survey.n_entries.sum() / survey.n_rows)


def _scaled(design: Design, survey: _Pattern, contrasts: Sequence[Sequence[int]]) -> ScaledDesign:
    """A category's indicators and a spline's basis stay as they are, and so compare alike.

    A column that is mostly 0 is not centred, which would fill it in, and is in units of its other
    values. Any other is in two standard deviations, the step of an even indicator (Gelman 2008).
    """
    filled = np.maximum(survey.n_entries, 1) / survey.n_rows
    centres = np.where(filled > 0.5, design.means, 0.0)
    units = np.where(
        filled > 0.5, 2 * design.scales, np.hypot(design.means, design.scales) / np.sqrt(filled)
    )
    as_they_are = [0, *(column for group in contrasts for column in group)]
    centres[as_they_are], units[as_they_are] = 0, 1
    return ScaledDesign(design, centres, units)
