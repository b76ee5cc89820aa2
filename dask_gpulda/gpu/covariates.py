"""Gibbs sampling under priors that follow from covariates (see `sampling/covariates.py`)."""

from __future__ import annotations

from typing import final

import cupy
import numpy as np

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.gibbs import Gibbs, sample_batches
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.gpu.priors import DevicePriors, as_struct
from dask_gpulda.gpu.rooms import launch_with_rooms
from dask_gpulda.gpu.visit import BlockWork
from dask_gpulda.sampling.batches import FEW_TOPICS, BatchedTokens
from dask_gpulda.sampling.covariates import WithCovariates
from dask_gpulda.sampling.prior_rows import RowPrior
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.protocol import Settings


@final
class Sampler(WithCovariates, Gibbs):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        #: By a chunk's first row, the priors that its envelope was last found for, and that.
        self._envelopes: dict[int, tuple[Priors, DevicePriors]] = {}

    def sample_visit(self, visit: BlockWork, block: int) -> None:
        priors = visit.priors.source
        if priors.coefficients is not None:
            visit = visit._replace(prior=self.row_prior(visit.tokens, priors))
        if visit.prior is not None and self.settings.n_topics > FEW_TOPICS:
            visit = visit._replace(priors=self._envelope(visit.tokens, visit.prior, priors))
        sample_batches(visit)

    def _envelope(self, tokens: BatchedTokens, prior: RowPrior, priors: Priors) -> DevicePriors:
        """Priors that no document of the chunk passes. Finding them waits for the device."""
        found_for, envelope = self._envelopes.get(tokens.first_row, (None, None))
        if envelope is None or found_for is not priors:
            largest = cupy.zeros(self.settings.n_topics, np.float32)
            kernel("covariates.cu", "find_envelope").launch(
                8 * cuda.multiprocessors(),
                prior=as_struct(prior),
                n_docs=len(tokens.doc_start) - 1,
                n_topics=len(largest),
                envelope=largest,
            )
            envelope = DevicePriors(priors._replace(doc_topic=largest.get()), self.settings.n_words)
            self._envelopes[tokens.first_row] = priors, envelope
        return envelope

    def table_sums(self, tokens: BatchedTokens, state: Array, priors: Priors) -> Array:
        regression, n_topics = self.prior.regression, self.settings.n_topics
        sums = cupy.zeros((regression.n_columns + len(regression.pairs) + 1, n_topics), np.int64)
        n_docs = len(tokens.doc_start) - 1
        launch_with_rooms(
            kernel("covariates.cu", "table_sums"),
            n_docs,
            8 * n_topics,
            prior=as_struct(self.row_prior(tokens, priors)),
            common_sum=priors.for_kernels()[0].sum(),
            n_columns=regression.n_columns,
            pairs=cupy.asarray(regression.pairs),
            n_pairs=len(regression.pairs),
            doc_start=tokens.doc_start,
            n_docs=n_docs,
            topics=state,
            topic_bytes=state.itemsize,
            n_topics=n_topics,
            sums=sums,
        )
        return sums
