"""Collapsed variational Bayes (see `sampling/distributions.py`), on the GPU."""

from __future__ import annotations

from typing import final

import cupy
import numpy as np

from dask_gpulda.base.devices import Array
from dask_gpulda.gpu import tokens as token_kernels
from dask_gpulda.gpu.tiles import Kernels
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.distributions import Distributions
from dask_gpulda.sampling.protocol import Priors, Settings


@final
class Sampler(Distributions):
    token_kernels = token_kernels

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._kernels = Kernels(settings, "cvb.cu", COLUMNS=self.method.columns)

    def add_counts(
        self, tokens: tiles.TiledTokens, state: Array, first_word: int, word_topic: Array
    ) -> None:
        self._kernels["add_words"].launch(
            len(state),
            words=tokens.words,
            counts=tokens.counts,
            codes=state,
            n_topics=self.settings.n_topics,
            unit=self.method.unit,
            first_word=first_word,
            n_words=len(word_topic),
            word_topic=word_topic.view(np.uint64),
        )

    def doc_moments(self, tokens: tiles.TiledTokens, state: Array, first: int, end: int) -> Array:
        doc_topic = cupy.empty((end - first, self.width), np.float32)
        self._kernels["sum_docs"].launch(
            end - first,
            doc_start=tokens.doc_start[first:],
            counts=tokens.counts,
            codes=state,
            n_topics=self.settings.n_topics,
            doc_topic=doc_topic,
        )
        return doc_topic

    def sample(
        self,
        tokens: tiles.TiledTokens,
        state: Array,
        block: int,
        word_topic: Array,
        topic_total: Array,
        priors: Priors,
        sweep: int,
    ) -> None:
        for grid in tokens.grids_of(block):
            self._kernels.sample(
                tokens,
                grid,
                topic_total,
                priors,
                doc_topic=self.doc_moments(tokens, state, grid.first_doc, grid.end_doc),
                word_topic=word_topic,
                codes=state,
                unit=self.method.unit,
            )
