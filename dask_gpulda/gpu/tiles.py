"""Launches the kernels that are built on `tiles.cuh`."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.launch import kernel, least_variant
from dask_gpulda.gpu.priors import PriorCache
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.protocol import Priors, Settings


class Kernels:
    """The variant of one file that suits a fit's topics."""

    def __init__(self, settings: Settings, file: str, **macros: int) -> None:
        topics = least_variant(file, "TOPICS", settings.n_topics)
        self._n_topics, self._file = settings.n_topics, file
        self._macros = {"TOPICS": topics, **macros}
        self._priors = PriorCache(settings.n_words)

    def __getitem__(self, name: str) -> cuda.Kernel:
        return kernel(self._file, name, **self._macros)

    def sample(
        self,
        tokens: tiles.TiledTokens,
        grid: tiles.Grid,
        topic_total: Array,
        priors: Priors,
        **own: Any,
    ) -> None:
        """Run all the epochs of one grid. `own` are the arguments that only this file takes."""
        on_device = self._priors.on_device(priors)
        totals = cupy.zeros((3, len(topic_total)), np.int64)
        totals[0] = topic_total
        self["sample"].launch(
            grid.n_processors,
            cells=tokens.cells,
            tile_start=tokens.tile_start[grid.first_tile :],
            n_processors=grid.n_processors,
            n_topics=self._n_topics,
            totals=totals,
            progress=cupy.zeros((2, 32), np.int32),
            alpha=on_device.alpha,
            beta=on_device.beta,
            beta_sum=on_device.beta_sum,
            **own,
        )
        topic_total[...] = totals[grid.n_processors % 3]
