"""Launches the kernels that are built on `tiles.cuh`."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from dask_gpulda import tiles
from dask_gpulda.gpu.launch import launcher
from dask_gpulda.hardware import Array
from dask_gpulda.sampler import Priors, Settings

#: The threads of a block, by the most topics that a variant takes; as in `tiles.cuh`.
_THREADS = {32: 32, 128: 128, 256: 256, 1024: 256, 4096: 512, 32768: 1024}


class Kernels:
    """The variant of one file that suits a fit's topics."""

    def __init__(self, settings: Settings, file: str, **macros: int) -> None:
        topics = min(most for most in _THREADS if most >= settings.n_topics)
        self._settings, self._file, self._macros = settings, file, {"TOPICS": topics, **macros}
        self._priors: Priors | None = None

    def launch(self, name: str, n_blocks: int, *args: Any) -> None:
        threads = _THREADS[self._macros["TOPICS"]]
        launcher(self._file, name, **self._macros)(n_blocks, threads, *args)

    def priors(self, priors: Priors) -> tuple[Array, float, float]:
        """Alpha, beta and beta's sum. A copy from the host waits for the device, so it is kept."""
        if priors is not self._priors:
            alpha, beta = priors.for_kernels()
            self._uploaded = cupy.asarray(alpha), float(beta), float(beta) * self._settings.n_words
            self._priors = priors
        return self._uploaded

    def sample(
        self, tokens: tiles.Tokens, grid: tiles.Grid, topic_total: Array, *args: Any
    ) -> None:
        """Run all the epochs of one grid. `args` are the kernel's own."""
        totals = cupy.zeros((3, len(topic_total)), np.int64)
        totals[0] = topic_total
        self.launch(
            *("sample", grid.n_processors, tokens.cells, tokens.tile_start[grid.first_tile :]),
            *(grid.n_processors, self._settings.n_topics, totals, cupy.zeros(64, np.int32), *args),
        )
        topic_total[...] = totals[grid.n_processors % 3]
