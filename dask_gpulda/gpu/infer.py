"""Topic shares of documents under fixed topics, by expectation maximisation."""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array, Sparse
from dask_gpulda.gpu.launch import kernel, lanes_for
from dask_gpulda.gpu.memory import upload

#: Rows of `word_probs` are padded with zeros to a multiple of this, for 16-byte loads.
_ALIGNMENT = 4


def word_probs(
    word_topic: Sparse, words: np.ndarray, totals: np.ndarray, beta: np.float32
) -> Array:
    rows = word_topic if len(words) == word_topic.shape[0] else word_topic[words]
    probs = cupy.empty((len(words), -(-len(totals) // _ALIGNMENT) * _ALIGNMENT), np.float32)
    spread = kernel("shares.cu", "word_probs")
    spread.launch(
        spread.blocks_for(len(words), threads_each=32),
        starts=upload(rows.indptr.astype(np.int64)),
        topics=upload(rows.indices.astype(np.int32, copy=False)),
        counts=upload(rows.data.astype(np.float32, copy=False)),
        totals=upload(totals),
        beta=beta,
        n_words=len(words),
        n_topics=len(totals),
        stride=probs.shape[1],
        probs=probs,
    )
    return probs


def infer(
    cells: Cells,
    word_probs: Array,
    alpha: np.ndarray,
    most_steps: int,
    tolerance: float,
    n_threads: int | None,
) -> Array:
    """Each document's topic shares. `word_probs` is words by topics; counts are float32.

    `alpha` is one vector, or has a row for each document.
    """
    n_topics, stride = alpha.shape[-1], word_probs.shape[1]
    lanes = lanes_for(n_topics)
    shares = cupy.empty((cells.n_docs, stride), np.float32)
    ratios = cupy.empty(len(cells.words) if stride > 16 * lanes else 0, np.float32)
    kernel("infer.cu", "infer", LANES=lanes).launch(
        cells.n_docs,
        starts=cells.starts,
        words=cells.words,
        counts=cells.counts,
        word_probs=word_probs,
        alpha=upload(np.pad(np.atleast_2d(alpha), [(0, 0), (0, stride - n_topics)])),
        alpha_sum=alpha.sum(),
        own_sums=upload(alpha.sum(axis=1)) if alpha.ndim == 2 else None,
        n_topics=n_topics,
        stride=stride,
        most_steps=most_steps,
        tolerance=tolerance,
        ratios=ratios,
        all_shares=shares,
    )
    return shares[:, :n_topics]


def largest(shares: Array, top: int) -> tuple[Array, Array]:
    n_docs, n_topics = shares.shape
    values, topics = cupy.empty((n_docs, top), np.float32), cupy.empty((n_docs, top), np.int32)
    select = kernel("shares.cu", "largest")
    select.launch(
        select.blocks_for(n_docs, threads_each=32),
        all_shares=cupy.ascontiguousarray(shares),
        n_docs=n_docs,
        n_topics=n_topics,
        top=top,
        values=values,
        topics=topics,
    )
    return values, topics


def cell_probs(cells: Cells, word_probs: Array, shares: Array) -> Array:
    """The probability of each cell's word in its document."""
    stride = word_probs.shape[1]
    padded = cupy.zeros((len(shares), stride), np.float32)
    padded[:, : shares.shape[1]] = shares
    probs = cupy.empty(len(cells.words), np.float32)
    kernel("infer.cu", "cell_probs", LANES=lanes_for(stride)).launch(
        cells.n_docs,
        starts=cells.starts,
        words=cells.words,
        word_probs=word_probs,
        all_shares=padded,
        stride=stride,
        probs=probs,
    )
    return probs
