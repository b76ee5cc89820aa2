"""A prior that is the exponential of a document's covariates times `Priors.coefficients`.

This is Dirichlet-multinomial regression (Mimno and McCallum 2008). The first column of the rows is
the intercept. A document with an empty row has the common prior, and no say in the coefficients.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_gpulda.sampling.batches import Batched, BatchedTokens
from dask_gpulda.sampling.hooks import Evidence, Hook
from dask_gpulda.sampling.prior_rows import RowPrior, document_rows
from dask_gpulda.sampling.prior_values import GivenPriors, Priors
from dask_gpulda.sampling.protocol import Chunk
from dask_gpulda.sampling.regression import Regression
from dask_gpulda.sampling.row_learning import ROWS, PriorByRow, TableUpdate

#: The steps of learning that follow a chain's last sweep, which may be before any other step.
_LAST_STEPS = 8


@dataclass(frozen=True, eq=False)
class CovariatePrior(PriorByRow):
    module = "covariates"

    regression: Regression
    #: The mean entries of a row.
    n_entries: float = 1.0

    def coefficients(self, priors: Priors) -> np.ndarray:
        """Columns by topics. Until they are learned, they give every document the common prior."""
        if priors.coefficients is not None:
            return priors.coefficients
        coefficients = np.zeros((self.regression.n_columns, len(priors.doc_topic)), np.float32)
        coefficients[0] = np.log(priors.doc_topic)
        return coefficients

    def hooks(self, given: GivenPriors) -> list[Hook]:
        last = [_LastCoefficientLearning(self)] * _LAST_STEPS
        return [*super().hooks(given), _CoefficientLearning(self), *last]

    def document_bytes(self, n_topics: int) -> int:
        return round(8 + 8 * self.n_entries)

    def fingerprint(self) -> list[Any]:
        regression = self.regression
        pairs = hashlib.sha256(regression.pairs.tobytes()).hexdigest()
        return ["covariates", pairs, regression.deviation, regression.contrasts]


@dataclass(frozen=True)
class _CoefficientLearning(TableUpdate):
    prior: CovariatePrior

    def learned(self, priors: Priors, evidence: Evidence) -> Priors:
        regression, before = self.prior.regression, self.prior.coefficients(priors)
        gradient, curvature = np.split(evidence.sums[0], [regression.n_columns])
        return priors._replace(coefficients=regression.stepped(before, gradient, curvature))


class _LastCoefficientLearning(_CoefficientLearning):
    def next_sweep(self, sweep: int) -> None:
        return None


class WithCovariates(Batched):
    """What the two devices' samplers share.

    Their `table_sums` has a row of the regression's gradient for each column of the design, and
    then one of its curvature for each of `Regression.pairs`.
    """

    @property
    def prior(self) -> CovariatePrior:
        assert isinstance(self.settings.prior, CovariatePrior)
        return self.settings.prior

    def prepare(self, chunk: Chunk) -> BatchedTokens:
        rows = document_rows(chunk.columns[ROWS], self.token_kernels.xp)
        return super().prepare(chunk)._replace(rows=rows)

    def row_prior(self, tokens: Any, priors: Priors) -> RowPrior:
        table, common = self.prior.coefficients(priors), priors.for_kernels()[0]
        return tokens.rows.prior(table, common, exponential=True)
