"""Gibbs sampling under priors that follow from covariates (see `sampling/covariates.py`)."""

from __future__ import annotations

from typing import final

import numpy as np
from numba import njit

from dask_gpulda.cpu.gibbs import BlockSweep, Gibbs
from dask_gpulda.cpu.prior_rows import count_tables, fill_alpha, fixed_point
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.sampling.batches import BatchedTokens
from dask_gpulda.sampling.covariates import WithCovariates
from dask_gpulda.sampling.prior_rows import RowPrior
from dask_gpulda.sampling.prior_values import Priors

Vector = np.ndarray

#: Each thread has sums of its own, and all of them have at most this many entries.
_MOST_SUMS = 1 << 26


@njit(nogil=True, cache=True, error_model="numpy")
def _table_sums(
    thread: int,
    n_threads: int,
    prior: RowPrior,
    common_sum: float,
    pairs: Vector,
    doc_start: Vector,
    topics: Vector,
    all_sums: Vector,
) -> None:
    sums, (n_columns, n_topics) = all_sums[thread], prior.table.shape
    alpha, counts = np.empty(n_topics, np.float32), np.empty(n_topics, np.int32)
    tables, means = np.empty(n_topics), np.empty(n_topics)
    common = prior.common, common_sum
    for doc in range(thread, len(doc_start) - 1, n_threads):
        fill_alpha(alpha, prior, doc)
        alpha_sum = 0.0
        for k in range(n_topics):
            counts[k], tables[k] = 0, 0.0
            alpha_sum += alpha[k]
        own_topics = topics[doc_start[doc] : doc_start[doc + 1]]
        exposure, gain = count_tables(tables, counts, own_topics, (alpha, alpha_sum), common)
        sums[-1, 0] += fixed_point(gain)
        for k in range(n_topics):
            means[k] = exposure * alpha[k]

        for entry in range(prior.starts[doc], prior.starts[doc + 1]):
            column, value = prior.columns[entry], prior.values[entry]
            for k in range(n_topics):
                sums[column, k] += fixed_point(value * (tables[k] - means[k]))
            for other in range(entry, prior.starts[doc + 1]):
                pair = np.searchsorted(pairs, column * n_columns + prior.columns[other])
                curvature, product = sums[n_columns + pair], value * prior.values[other]
                for k in range(n_topics):
                    curvature[k] += fixed_point(product * means[k])


@final
class Sampler(WithCovariates, Gibbs):
    def sample_visit(
        self, visit: BlockSweep, tokens: BatchedTokens, block: int, priors: Priors
    ) -> None:
        visit.sample(None if priors.coefficients is None else self.row_prior(tokens, priors))

    def table_sums(self, tokens: BatchedTokens, state: Vector, priors: Priors) -> Vector:
        regression, n_topics = self.prior.regression, self.settings.n_topics
        shape = regression.n_columns + len(regression.pairs) + 1, n_topics
        threads = Threads(self.settings.n_threads, 16 * len(state))
        threads.count = max(1, min(threads.count, _MOST_SUMS // (shape[0] * n_topics)))
        sums = np.zeros((threads.count, *shape), np.int64)
        prior = self.row_prior(tokens, priors)
        common_sum = prior.common.sum(dtype=np.float64)
        threads.run(_table_sums, prior, common_sum, regression.pairs, tokens.doc_start, state, sums)
        return sums.sum(axis=0)
