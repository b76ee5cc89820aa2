"""Collapsed variational Bayes (see `distributions.py`), with a thread block for a processor."""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda import tiles
from dask_gpulda.distributions import Distributions
from dask_gpulda.gpu.tiles import Kernels
from dask_gpulda.hardware import Array
from dask_gpulda.sampler import Priors, Settings


class Sampler(Distributions):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._kernels = Kernels(settings, "cvb.cu", COLUMNS=self.method.columns)

    def add_counts(
        self, tokens: tiles.Tokens, state: Array, first_word: int, word_topic: Array
    ) -> None:
        self._kernels.launch(
            *("add_words", len(state), tokens.words, tokens.counts, state, self.settings.n_topics),
            *(float(self.method.unit), first_word, len(word_topic), word_topic),
        )

    def doc_moments(self, tokens: tiles.Tokens, state: Array, first: int, end: int) -> Array:
        doc_topic = cupy.empty((end - first, self.width), np.float32)
        self._kernels.launch(
            *("sum_docs", end - first, tokens.doc_start[first:], tokens.counts, state),
            *(self.settings.n_topics, doc_topic),
        )
        return doc_topic

    def sample(
        self,
        tokens: tiles.Tokens,
        state: Array,
        block: int,
        word_topic: Array,
        topic_total: Array,
        priors: Priors,
        sweep: int,
    ) -> None:
        for grid in tokens.grids_of(block):
            doc_topic = self.doc_moments(tokens, state, grid.first_doc, grid.end_doc)
            self._kernels.sample(
                *(tokens, grid, topic_total, doc_topic, word_topic, state),
                *(*self._kernels.priors(priors), float(self.method.unit)),
            )
