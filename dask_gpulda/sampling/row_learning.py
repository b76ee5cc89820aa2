"""What the priors that differ between documents share: when they are learned, and their likelihood.

Both learn from expected *tables*, as in the Chinese restaurant: `n` tokens under the prior `a` sit
at `a (digamma(a + n) - digamma(a))` of them. A topic's tables in a document are about Poisson, with
the mean `a` times the document's *exposure*, `digamma(A + N) - digamma(A)` for its `N` tokens and
the sum `A` of its prior (Zhao, Du, Buntine and Liu 2017). So learning takes only sums.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from dask_gpulda.base.devices import Array, to_host
from dask_gpulda.sampling.batches import BatchedTokens
from dask_gpulda.sampling.document_prior import DocumentPrior
from dask_gpulda.sampling.hooks import Evidence, PriorUpdate
from dask_gpulda.sampling.prior_rows import FRACTION_BITS
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.priors import COOLING_SWEEPS, JointLikelihood

_LEARN_EVERY = 10


class TableUpdate(PriorUpdate):
    """One step of learning from the sampler's `table_sums`, every few sweeps after the cooling."""

    needs_sums = True

    def next_sweep(self, sweep: int) -> int | None:
        return max(COOLING_SWEEPS, (sweep // _LEARN_EVERY + 1) * _LEARN_EVERY)

    def of_chunk(
        self, sampler: Any, tokens: BatchedTokens, state: Array, priors: Priors
    ) -> tuple[np.ndarray, ...]:
        return (to_host(sampler.table_sums(tokens, state, priors)) * 2.0**-FRACTION_BITS,)


@dataclass(frozen=True, eq=False)
class PriorByRow(DocumentPrior, ABC):
    """A prior that follows from each document's row of the column `ROWS`."""

    @abstractmethod
    def at_counts(
        self, rows: sparse.csr_matrix, doc_topic: sparse.csr_matrix, priors: Priors
    ) -> tuple[np.ndarray, np.ndarray]:
        """The prior at each entry of `doc_topic`, and its sum in each document. No row is empty."""

    def likelihood(self) -> JointLikelihood:
        return _RowLikelihood()


#: The name of the column that holds the documents' rows.
ROWS = "prior rows"


class _RowLikelihood(JointLikelihood):
    needs_sums = True

    def of_chunk(
        self, sampler: Any, tokens: Any, state: Array, priors: Priors
    ) -> tuple[np.ndarray, ...]:
        """What the documents' own priors add to the log-likelihood under the common one."""
        starts, columns, values = map(to_host, tokens.rows[:3])
        with_rows = np.flatnonzero(np.diff(starts))
        if not len(with_rows):
            return (np.zeros(1),)
        rows = sparse.csr_matrix((values, columns, starts))[with_rows]
        doc_topic = sparse.csr_matrix(to_host(sampler.doc_topic(tokens, state)))[with_rows]
        own = _log_likelihood(doc_topic, *sampler.settings.prior.at_counts(rows, doc_topic, priors))
        alpha = priors.doc_topic
        return (
            np.array([own - _log_likelihood(doc_topic, alpha[doc_topic.indices], alpha.sum())]),
        )

    def of_documents(self, priors: Priors, evidence: Evidence) -> float:
        return super().of_documents(priors, evidence) + evidence.sums[0].item()


def _log_likelihood(doc_topic: sparse.csr_matrix, alpha: np.ndarray, alpha_sums: Any) -> float:
    lengths = doc_topic @ np.ones(doc_topic.shape[1])
    of_counts = gammaln(doc_topic.data + alpha) - gammaln(alpha)
    return float(of_counts.sum() - (gammaln(lengths + alpha_sums) - gammaln(alpha_sums)).sum())
