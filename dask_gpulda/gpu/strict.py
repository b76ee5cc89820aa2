"""Collapsed Gibbs sampling on live counts (see `sampling/tiles.py`), on the GPU."""

from __future__ import annotations

from typing import final

import cupy
import numpy as np

from dask_gpulda.base.devices import Array
from dask_gpulda.gpu import tokens as token_kernels
from dask_gpulda.gpu.tiles import Kernels
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.assignments import Assignments
from dask_gpulda.sampling.protocol import Priors, Settings


@final
class Sampler(Assignments[tiles.TiledTokens], tiles.Tiled):
    token_kernels = token_kernels

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._kernels = Kernels(settings, "strict.cu")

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
        kernels, n_topics = self._kernels, self.settings.n_topics
        for grid in tokens.grids_of(block):
            doc_topic = cupy.zeros((grid.end_doc - grid.first_doc, n_topics), np.int32)
            kernels["count_docs"].launch(
                len(doc_topic),
                doc_start=tokens.doc_start[grid.first_doc :],
                topics=state,
                n_topics=n_topics,
                doc_topic=doc_topic,
            )
            kernels.sample(
                tokens,
                grid,
                topic_total,
                priors,
                doc_topic=doc_topic,
                word_topic=word_topic,
                topics=state,
                key=self.settings.key(sweep),
                first_row=tokens.first_row,
            )
