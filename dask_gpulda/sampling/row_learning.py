"""What the priors that differ between documents share: when they are learned, and their likelihood.

Both learn from expected *tables*, as in the Chinese restaurant: `n` tokens under the prior `a` sit
at `a (digamma(a + n) - digamma(a))` of them. A topic's tables in a document are about Poisson, with
the mean `a` times the document's *exposure*, `digamma(A + N) - digamma(A)` for its `N` tokens and
the sum `A` of its prior (Zhao, Du, Buntine and Liu 2017). So learning takes only sums.

Their samplers have `table_sums`, which gives those in fixed point, with a column for each topic.
One more row sums to the *gain*: what the documents' own priors add to the log-likelihood under the
common one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_gpulda.base.devices import Array, to_host
from dask_gpulda.sampling.averaging import Averaging
from dask_gpulda.sampling.document_prior import DocumentPrior
from dask_gpulda.sampling.hooks import Evidence, PriorUpdate, Survey
from dask_gpulda.sampling.prior_rows import FRACTION_BITS
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.priors import COOLING_SWEEPS, JointLikelihood

#: The name of the column that holds the documents' rows.
ROWS = "labels or covariates"


class _TableSurvey(Survey):
    needs_sums = True

    def of_chunk(
        self, sampler: Any, tokens: Any, state: Array, priors: Priors
    ) -> tuple[np.ndarray, ...]:
        sums = to_host(sampler.table_sums(tokens, state, priors)) * 2.0**-FRACTION_BITS
        return sums[:-1], sums[-1]


class TableUpdate(_TableSurvey, PriorUpdate):
    """One step of learning, when the cooling ends and then whenever a sample is averaged.

    The chain pauses there anyway, and each pause copies the counts.
    """

    def next_sweep(self, sweep: int) -> int | None:
        if sweep < COOLING_SWEEPS:
            return COOLING_SWEEPS
        return Averaging(COOLING_SWEEPS).next_sweep(sweep)


class _RowLikelihood(_TableSurvey, JointLikelihood):
    def of_documents(self, priors: Priors, evidence: Evidence) -> float:
        return super().of_documents(priors, evidence) + float(evidence.sums[1].sum())


@dataclass(frozen=True, eq=False)
class PriorByRow(DocumentPrior):
    """A prior that follows from each document's row of the column `ROWS`."""

    def likelihood(self) -> JointLikelihood:
        return _RowLikelihood()
