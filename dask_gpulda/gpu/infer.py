"""Topic shares of documents under fixed topics, by expectation maximisation."""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda.cells import Cells
from dask_gpulda.gpu.launch import lanes_for, launcher
from dask_gpulda.hardware import Array

#: Rows of `word_probs` are padded with zeros to a multiple of this, for 16-byte loads.
ROW_ALIGNMENT = 4

_THREADS = 256


def _padded(rows: Array, stride: int) -> Array:
    padded = cupy.zeros((*rows.shape[:-1], stride), np.float32)
    padded[..., : rows.shape[-1]] = cupy.asarray(rows)
    return padded


def infer(
    cells: Cells,
    word_probs: Array,
    alpha: np.ndarray,
    most_steps: int,
    tolerance: float,
    n_threads: int | None,
) -> Array:
    """Each document's topic shares. `word_probs` is words by topics; counts are float32."""
    n_topics, stride = len(alpha), word_probs.shape[1]
    lanes = lanes_for(n_topics)
    shares = cupy.empty((cells.n_docs, stride), np.float32)
    ratios = cupy.empty(len(cells.words) if stride > 16 * lanes else 0, np.float32)
    launcher("infer.cu", "infer", LANES=lanes)(
        *(cells.n_docs, _THREADS, *cells, word_probs, _padded(alpha, stride), float(alpha.sum())),
        *(n_topics, stride, most_steps, tolerance, ratios, shares),
    )
    return shares[:, :n_topics]


def cell_probs(cells: Cells, word_probs: Array, shares: Array) -> Array:
    """The probability of each cell's word in its document."""
    stride = word_probs.shape[1]
    probs = cupy.empty(len(cells.words), np.float32)
    launcher("infer.cu", "cell_probs", LANES=lanes_for(stride))(
        *(cells.n_docs, _THREADS, cells.starts, cells.words, word_probs),
        *(_padded(shares, stride), stride, probs),
    )
    return probs
