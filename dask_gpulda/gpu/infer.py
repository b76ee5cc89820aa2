"""Topic shares of documents under fixed topics, by expectation maximisation."""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.launch import kernel, lanes_for

#: Rows of `word_probs` are padded with zeros to a multiple of this, for 16-byte loads.
ROW_ALIGNMENT = 4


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
    kernel("infer.cu", "infer", LANES=lanes).launch(
        cells.n_docs,
        starts=cells.starts,
        words=cells.words,
        counts=cells.counts,
        word_probs=word_probs,
        alpha=_padded(alpha, stride),
        alpha_sum=alpha.sum(),
        n_topics=n_topics,
        stride=stride,
        most_steps=most_steps,
        tolerance=tolerance,
        ratios=ratios,
        all_shares=shares,
    )
    return shares[:, :n_topics]


def cell_probs(cells: Cells, word_probs: Array, shares: Array) -> Array:
    """The probability of each cell's word in its document."""
    stride = word_probs.shape[1]
    probs = cupy.empty(len(cells.words), np.float32)
    kernel("infer.cu", "cell_probs", LANES=lanes_for(stride)).launch(
        cells.n_docs,
        starts=cells.starts,
        words=cells.words,
        word_probs=word_probs,
        all_shares=_padded(shares, stride),
        stride=stride,
        probs=probs,
    )
    return probs
