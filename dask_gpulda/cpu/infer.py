"""Topic shares of documents under fixed topics, by expectation maximisation."""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Sparse
from dask_gpulda.cpu.threads import Threads

F32 = np.float32
Vector = np.ndarray


@njit(nogil=True, cache=True, error_model="numpy")
def _word_probs(
    starts: Vector, topics: Vector, counts: Vector, words: Vector, totals: Vector, beta: F32
) -> Vector:
    probs, unseen = np.empty((len(words), len(totals)), F32), np.empty_like(totals)
    for k in range(len(totals)):
        unseen[k] = beta / totals[k]
    for row, word in enumerate(words):
        for k in range(len(totals)):
            probs[row, k] = unseen[k]
        for entry in range(starts[word], starts[word + 1]):
            probs[row, topics[entry]] = (F32(counts[entry]) + beta) / totals[topics[entry]]
    return probs


def word_probs(word_topic: Sparse, words: Vector, totals: Vector, beta: F32) -> Vector:
    return _word_probs(word_topic.indptr, word_topic.indices, word_topic.data, words, totals, beta)


@njit(inline="always")
def _dot(word_probs: Vector, word: int, shares: Vector) -> F32:
    total = F32(0)
    for k in range(len(shares)):
        total += word_probs[word, k] * shares[k]
    return total


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "nsz"})
def _infer(
    thread: int,
    n_threads: int,
    starts: Vector,
    words: Vector,
    counts: Vector,
    word_probs: Vector,
    alphas: Vector,
    most_steps: int,
    tolerance: float,
    out: Vector,
) -> None:
    shares, gain = np.empty_like(alphas[0]), np.empty_like(alphas[0])
    for doc in range(thread, len(out), n_threads):
        alpha = alphas[min(doc, len(alphas) - 1)]
        shares[:] = 1 / len(alpha)
        for _ in range(most_steps):
            gain[:] = 0
            for cell in range(starts[doc], starts[doc + 1]):
                word = words[cell]
                ratio = counts[cell] / _dot(word_probs, word, shares)
                for k in range(len(gain)):
                    gain[k] += ratio * word_probs[word, k]
            total, change = F32(0), F32(0)
            for k in range(len(gain)):
                gain[k] = gain[k] * shares[k] + alpha[k]
                total += gain[k]
            for k in range(len(gain)):
                change += abs(gain[k] / total - shares[k])
                shares[k] = gain[k] / total
            if change < tolerance:
                break
        out[doc] = shares


def infer(
    cells: Cells,
    word_probs: Vector,
    alpha: Vector,
    most_steps: int,
    tolerance: float,
    n_threads: int | None,
) -> Vector:
    """Each document's topic shares. `word_probs` is words by topics; counts are float32.

    `alpha` is one vector, or has a row for each document.
    """
    shares = np.empty((cells.n_docs, alpha.shape[-1]), F32)
    threads = Threads(n_threads, 8 * len(cells.words) * alpha.shape[-1])
    threads.run(_infer, *cells, word_probs, np.atleast_2d(alpha), most_steps, tolerance, shares)
    return shares


def largest(shares: Vector, top: int) -> tuple[Vector, Vector]:
    """Here a sort costs little beside the steps that found the shares."""
    topics = np.argsort(-shares, axis=1, kind="stable")[:, :top]
    return np.take_along_axis(shares, topics, 1), topics.astype(np.int32)


@njit(nogil=True, cache=True, fastmath={"reassoc", "nsz"})
def _cell_probs(starts: Vector, words: Vector, word_probs: Vector, shares: Vector) -> Vector:
    probs = np.empty(len(words), F32)
    for doc in range(len(shares)):
        for cell in range(starts[doc], starts[doc + 1]):
            probs[cell] = _dot(word_probs, words[cell], shares[doc])
    return probs


def cell_probs(cells: Cells, word_probs: Vector, shares: Vector) -> Vector:
    """The probability of each cell's word in its document."""
    return _cell_probs(cells.starts, cells.words, word_probs, shares)
