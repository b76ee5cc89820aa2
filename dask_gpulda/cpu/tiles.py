"""Works through one grid (see `sampling/tiles.py`). Threads share out each epoch's tiles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from dask_gpulda.cpu.simd import prefetch
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.protocol import Priors, Settings

#: How many cells ahead rows are fetched.
AHEAD = 3


@njit(inline="always")
def fetch_row(rows: np.ndarray, row: int) -> None:
    """Start loading a row's first cache lines. The processor follows on."""
    width = rows.shape[1]
    for column in range(0, min(width, 128), 64 // rows.itemsize):
        prefetch(rows, row * width + column, to_write=True)


def run_grid(
    kernel: Callable[..., None],
    settings: Settings,
    tokens: tiles.TiledTokens,
    grid: tiles.Grid,
    topic_total: np.ndarray,
    priors: Priors,
    **own: Any,
) -> None:
    """Call `kernel` for each epoch and thread. It adds its tiles' changes to its row of totals.

    `own` are the arguments that only this kernel takes.
    """
    n, (alpha, beta) = grid.n_processors, priors.for_kernels()
    threads = Threads(settings.n_threads, grid.n_tokens // n * max(len(topic_total), 64))
    threads.count = min(threads.count, n)
    beta_sum = np.float32(float(beta) * settings.n_words)
    for first in range(grid.first_tile, grid.first_tile + n * n, n):
        changes = np.zeros((threads.count, len(topic_total)), np.int64)
        threads.run(
            kernel,
            cells=tokens.cells,
            tile_start=tokens.tile_start[first : first + n + 1],
            topic_total=topic_total,
            changes=changes,
            alpha=alpha,
            beta=beta,
            beta_sum=beta_sum,
            **own,
        )
        topic_total += changes.sum(axis=0)
