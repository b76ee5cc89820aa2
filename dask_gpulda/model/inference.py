"""Topic shares and held-out likelihood of one partition of documents, under fixed topics.

A document's result depends on that document alone, and no random numbers are drawn.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base.cells import Cells, as_cells, check_counts, wrong_width
from dask_gpulda.base.devices import Array, DeviceName, to_host
from dask_gpulda.sampling.assignments import owners
from dask_gpulda.sampling.protocol import Priors
from dask_gpulda.sampling.random import mix, subkey

#: Steps end when a document's shares move by less than this in all, or after this many.
_TOLERANCE, _MOST_STEPS = 1e-3, 100

#: Documents are taken in groups whose cells, shares and words' rows each have about this many
#: entries at most, since at many topics neither the model nor the shares fit a device whole.
_MOST_ENTRIES = 1 << 28

#: In a larger count, only this many tokens are dealt one by one; the rest are halved.
_DEALT = 1024


@njit(nogil=True, cache=True)
def _hidden_counts(starts: np.ndarray, words: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Deal each token to the hidden half or not, by a hash of its document's content."""
    hidden = np.zeros_like(counts)
    for doc in range(len(starts) - 1):
        content = np.uint64(0)
        for cell in range(starts[doc], starts[doc + 1]):
            if counts[cell] > 0:
                content += subkey(np.float64(counts[cell]).view(np.uint64), words[cell])
        for cell in range(starts[doc], starts[doc + 1]):
            key, dealt = subkey(mix(content), words[cell]), min(counts[cell], _DEALT)
            hidden[cell] = (counts[cell] - dealt) / 2
            for repeat in range(int(np.ceil(dealt))):
                if subkey(key, repeat) >> np.uint64(63):
                    hidden[cell] += min(1, dealt - repeat)
    return hidden


@dataclass(frozen=True)
class Topics:
    """What inference needs of a fitted model. It holds nothing on a device."""

    word_topic: sparse.csr_matrix
    priors: Priors
    device: DeviceName
    n_threads: int | None

    def shares(self, counts: Any, top: int | None = None) -> np.ndarray | sparse.csr_matrix:
        """Each document's topic shares; with `top`, only that many a row, largest first.

        A document with no known word gets `prior_shares`, and with `top` an empty row.
        """
        cells, n_topics = self._cells(counts), self.word_topic.shape[1]
        values = np.empty((cells.n_docs, top or n_topics), np.float32)
        topics = np.empty((cells.n_docs, top or 0), np.int32)
        xp = twin(self.device, "memory").xp
        # A group's result is stored once the next is under way, so that the device does not wait.
        rows, result = slice(0, 0), (values[:0], topics[:0])
        for first, group, word_probs in self._groups(cells):
            done, downloaded = rows, tuple(map(to_host, result))
            shares, rows = self._infer(group, word_probs), slice(first, first + group.n_docs)
            largest = xp.argsort(-shares, axis=1, kind="stable")[:, :top] if top else shares[:, :0]
            result = xp.take_along_axis(shares, largest, 1) if top else shares, largest
            values[done], topics[done] = downloaded
        values[rows], topics[rows] = map(to_host, result)
        starts = to_host(cells.starts)
        known = np.diff(np.searchsorted(np.flatnonzero(to_host(cells.counts)), starts)) > 0
        if not top:
            values[~known] = self.prior_shares()
            return values
        entries = values[known].ravel(), topics[known].ravel(), np.append(0, known.cumsum() * top)
        return sparse.csr_matrix(entries, (len(values), n_topics))

    def prior_shares(self) -> np.ndarray:
        """The shares of a document with no known word."""
        alpha, _ = self.priors.for_kernels()
        return alpha / alpha.sum()

    def completion(self, counts: Any) -> tuple[float, float]:
        """The log-likelihood of the hidden half of each document, and those halves' tokens."""
        cells = self._cells(counts).on_host()
        cells = cells._replace(counts=cells.counts.astype(np.float32))
        hidden = _hidden_counts(*cells)
        log_likelihood = 0.0
        for first, group, word_probs in self._groups(cells._replace(counts=cells.counts - hidden)):
            shares = self._infer(group, word_probs)
            probs = to_host(twin(self.device, "infer").cell_probs(group, word_probs, shares))
            weights = hidden[cells.starts[first] :][: len(probs)]
            log_likelihood += float((np.log(probs, dtype=np.float64) * weights).sum())
        return log_likelihood, float(hidden.sum(dtype=np.float64))

    def _cells(self, counts: Any) -> Cells:
        if counts.shape[1] != self.word_topic.shape[0]:
            raise wrong_width(counts.shape[1], self.word_topic.shape[0])
        twin(self.device, "memory").use_pool()
        return as_cells(counts)

    def _infer(self, group: Cells, word_probs: Array) -> Array:
        alpha, _ = self.priors.for_kernels()
        options = _MOST_STEPS, _TOLERANCE, self.n_threads
        return twin(self.device, "infer").infer(group, word_probs, alpha, *options)

    def _groups(self, cells: Cells) -> Iterator[tuple[int, Cells, Array]]:
        """Each group's first row, its cells on the device, and the rows that they now refer to."""
        n_words, n_topics = self.word_topic.shape
        memory, starts = twin(self.device, "memory"), to_host(cells.starts)
        totals = np.bincount(self.word_topic.indices, self.word_topic.data, n_topics)
        # Few documents, or a large model, are better served by just the rows of their own words.
        room = max(_MOST_ENTRIES, (memory.free_bytes() or 0) // 16)
        whole = n_words * n_topics <= room and len(cells.words) > n_words
        word_probs = self._word_probs(np.arange(n_words), totals) if whole else None
        most_cells = _MOST_ENTRIES // (32 if whole else n_topics)
        first = 0
        while first < cells.n_docs:
            end = int(np.searchsorted(starts, starts[first] + most_cells, side="right")) - 1
            end = max(first + 1, min(end, first + _MOST_ENTRIES // n_topics))
            group = memory.store(cells.rows(first, end), resident=True)
            check_counts(group, n_words)
            group = group._replace(counts=group.counts.astype(np.float32, copy=False))
            if not whole:
                present, words = np.unique(to_host(group.words), return_inverse=True)
                group = group._replace(words=memory.xp.asarray(words, np.int32))
                word_probs = self._word_probs(present, totals)
            yield first, group, word_probs
            first = end

    def _word_probs(self, words: np.ndarray, totals: np.ndarray) -> Array:
        """Each topic's probability of each of `words`, a row a word."""
        n_words, n_topics = self.word_topic.shape
        xp, alignment = twin(self.device, "memory").xp, twin(self.device, "infer").ROW_ALIGNMENT
        _, beta = self.priors.for_kernels()
        rows = self.word_topic if len(words) == n_words else self.word_topic[words]
        probs = xp.zeros((len(words), -(-n_topics // alignment) * alignment), np.float32)
        entries = owners(xp.asarray(rows.indptr), rows.nnz), xp.asarray(rows.indices)
        probs[entries] = xp.asarray(rows.data).astype(np.float32)
        probs[:, :n_topics] += beta
        probs[:, :n_topics] /= xp.asarray((totals + n_words * float(beta)).astype(np.float32))
        return probs
