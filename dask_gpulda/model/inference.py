"""Topic shares of one partition of documents, under fixed topics.

A document's result depends on that document alone, and no random numbers are drawn.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base.cells import Cells, as_cells, check_counts, wrong_width
from dask_gpulda.base.devices import Array, DeviceName, array_module, to_host
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.sampling.protocol import Priors

#: Steps end when a document's shares move by less than this in all, or after this many.
_TOLERANCE, _MOST_STEPS = 1e-3, 100

#: Documents are taken in slices whose cells, shares and words' rows each have about this many
#: entries at most, since at many topics neither the model nor the shares fit a device whole.
_MOST_ENTRIES = 1 << 28


@dataclass(eq=False)
class Slice:
    """Consecutive documents of a partition. Its arrays are on the device, and made on first use."""

    #: Which rows of the partition these are.
    rows: slice
    cells: Cells
    inference: Inference
    #: Gives every word's probabilities, where those are worth making once for the partition.
    whole_model: Callable[[], Array] | None
    # Before Python 3.12, `cached_property` would let only one thread of a process infer at a time.
    _lengths: Array = None
    _shares: Array = None

    @property
    def with_dropped(self) -> Slice:
        """The same documents under `TopicModel.with_dropped`, for work on single tokens."""
        return self

    @property
    def lengths(self) -> Array:
        """Each document's tokens that the model knows, less those that dropped topics take."""
        if self._lengths is None:
            self._lengths = document_sums(self.cells, self.cells.counts, np.float64)
        return self._lengths

    @property
    def doc_topic(self) -> Array:
        """Each document's expected tokens of each topic, which unlike its shares has no prior."""
        alpha, xp = self.inference.alpha_of(self.rows), array_module(self.shares)
        tokens = self.shares * (self.lengths + xp.asarray(alpha.sum(axis=-1)))[:, None]
        tokens -= xp.asarray(alpha)
        tokens *= (self.lengths > 0)[:, None]
        return tokens.clip(0, None)

    @property
    def shares(self) -> Array:
        """Documents by topics."""
        if self._shares is None:
            self._shares = self._infer(*self._word_probs())
        return self._shares

    def on_host(self) -> Slice:
        """With its shares, for sums that take NumPy less time than CuPy takes to compile them."""
        return replace(self, cells=self.cells.on_host(), _shares=to_host(self.shares))

    def cell_probs(self, seen_counts: np.ndarray | None = None) -> Array:
        """The probability of each cell's word, under `shares` or those of other counts."""
        cells, word_probs = self._word_probs()
        if seen_counts is None:
            shares = self.shares
        else:
            seen = cells._replace(counts=array_module(cells.counts).asarray(seen_counts))
            shares = self._infer(seen, word_probs)
        return twin(self.inference.device).infer.cell_probs(cells, word_probs, shares)

    def _infer(self, cells: Cells, word_probs: Array) -> Array:
        inference, alpha = self.inference, self.inference.alpha_of(self.rows)
        return twin(inference.device).infer.infer(
            cells, word_probs, alpha, _MOST_STEPS, _TOLERANCE, inference.n_threads
        )

    def _word_probs(self) -> tuple[Cells, Array]:
        """The cells, and the rows of probabilities that their words then refer to."""
        cells = self.cells
        if self.whole_model is not None:
            return cells, self.whole_model()
        present = to_host(cells.words)
        if cells.n_docs == 1:  # Its words are in order, and none comes twice.
            words: Array = np.arange(len(present), dtype=np.int32)
        else:
            present, words = np.unique(present, return_inverse=True)
        renumbered = array_module(cells.words).asarray(words, np.int32)
        return Cells(cells.starts, renumbered, cells.counts), self.inference.word_probs(present)


class _VisibleSlice(Slice):
    """What users see of a slice whose model has dropped topics."""

    def __init__(self, whole: Slice, inference: Inference) -> None:
        super().__init__(whole.rows, whole.cells, inference, None)
        self._whole = whole

    @property
    def with_dropped(self) -> Slice:
        return self._whole

    @property
    def lengths(self) -> Array:
        if self._lengths is None:
            tokens = self._whole.doc_topic[:, : len(self.inference.alpha)].sum(axis=1)
            # A document that is all junk has no topic, like one that has no known word.
            self._lengths = tokens * (tokens > self._whole.lengths.clip(0, 1) / 2)
        return self._lengths

    @property
    def shares(self) -> Array:
        if self._shares is None:
            visible = self._whole.shares[:, : len(self.inference.alpha)]
            self._shares = visible / visible.sum(axis=1, keepdims=True)
        return self._shares

    def cell_probs(self, seen_counts: np.ndarray | None = None) -> Array:
        return self._whole.cell_probs(seen_counts)


class Inference:
    """A model, and where it is applied. It holds nothing on a device.

    Counts are checked and put in order, unless they are `trusted`, as a vectorizer's own are.
    """

    def __init__(
        self,
        model: TopicModel,
        device: DeviceName,
        n_threads: int | None = None,
        trusted: bool = False,
    ) -> None:
        self.model, self.device, self.n_threads, self._trusted = model, device, n_threads, trusted
        self.alpha, self._beta = Priors(model.doc_topic_prior, model.topic_word_prior).for_kernels()
        #: The shares of a document with no known word.
        self.prior_shares = self.alpha / self.alpha.sum()
        self._own_alpha: Callable[[slice], np.ndarray] | None = None

    def under(self, own_alpha: Callable[[slice], np.ndarray]) -> Inference:
        """The same for one partition, whose rows have these priors, of dropped topics too."""
        inference = copy.copy(self)
        inference._own_alpha = own_alpha
        return inference

    def alpha_of(self, rows: slice) -> np.ndarray:
        """The prior of some rows of the partition: one vector, or else a row for each."""
        if self._own_alpha is None:
            return self.alpha
        return self._own_alpha(rows)[:, : len(self.alpha)]

    @property
    def with_dropped(self) -> Inference:
        """The same for `TopicModel.with_dropped`."""
        if not self.model.n_dropped:
            return self
        whole = Inference(self.model.with_dropped, self.device, self.n_threads, self._trusted)
        whole._own_alpha = self._own_alpha
        return whole

    def shares(self, counts: Any, normalize: bool = True) -> np.ndarray:
        """Each document's topic shares, or without `normalize` its expected counts plus alpha."""
        shares = np.empty((counts.shape[0], self.model.n_topics), np.float32)
        for documents in self.slices(self.cells(counts)):
            lengths, own = to_host(documents.lengths), shares[documents.rows]
            own[...] = to_host(documents.shares)
            if not normalize:
                own *= (lengths + self.alpha_of(documents.rows).sum(axis=-1))[:, None]
            own[lengths == 0] = self.prior_row(normalize)
        return shares

    def prior_row(self, normalize: bool) -> np.ndarray:
        """What `shares` gives a document that has no topic."""
        return self.prior_shares if normalize else self.alpha

    def top_shares(self, counts: Any, top: int) -> sparse.csr_matrix:
        """Each document's `top` shares, largest first. With no known word, its row is empty."""
        n_documents, largest = counts.shape[0], twin(self.device).infer.largest
        topics = np.empty((n_documents, top), np.int32)
        shares = np.empty((n_documents, top), np.float32)
        known = np.empty(n_documents, bool)
        for documents in self.slices(self.cells(counts)):
            rows = documents.rows
            known[rows] = to_host(documents.lengths) > 0
            shares[rows], topics[rows] = map(to_host, largest(documents.shares, top))
        entries = shares[known].ravel(), topics[known].ravel(), np.append(0, known.cumsum() * top)
        return sparse.csr_matrix(entries, (n_documents, self.model.n_topics))

    def cells(self, counts: Any) -> Cells:
        """A matrix in the model's columns as cells, where it is."""
        if counts.shape[1] != self.model.n_words:
            raise wrong_width(counts.shape[1], self.model.n_words)
        twin(self.device).memory.use_pool()
        if self._trusted:
            return Cells(
                counts.indptr.astype(np.int64),
                counts.indices.astype(np.int32, copy=False),
                counts.data,
            )
        return as_cells(counts)

    def slices(self, cells: Cells) -> Iterator[Slice]:
        """The documents, checked and on the device, as many at a time as fit it."""
        if self.model.n_dropped:
            yield from (_VisibleSlice(whole, self) for whole in self.with_dropped.slices(cells))
            return
        n_words, n_topics = self.model.n_words, self.model.n_topics
        memory, starts = twin(self.device).memory, to_host(cells.starts)
        # Few documents, or a large model, are better served by just the rows of their own words.
        whole_model = None
        if len(cells.words) > n_words:
            room = max(_MOST_ENTRIES, (memory.free_bytes() or 0) // 16)
            if n_words * n_topics <= room:
                whole_model = cache(lambda: self.word_probs(np.arange(n_words)))
        most_cells = _MOST_ENTRIES // (32 if whole_model else n_topics)
        most_documents = _MOST_ENTRIES // max(n_topics, 64)
        first = 0
        while first < cells.n_docs:
            end = int(starts.searchsorted(starts[first] + most_cells, side="right")) - 1
            end = max(first + 1, min(end, first + most_documents))
            own = memory.store(cells.rows(first, end), resident=True)
            if not self._trusted:
                check_counts(own, n_words)
            own = Cells(own.starts, own.words, own.counts.astype(np.float32, copy=False))
            yield Slice(slice(first, end), own, self, whole_model)
            first = end

    def word_probs(self, words: np.ndarray) -> Array:
        """Each topic's probability of each of the ascending `words`, a row a word."""
        model, beta = self.model, self._beta
        totals = (model.topic_totals + model.n_words * float(beta)).astype(np.float32)
        return twin(self.device).infer.word_probs(model.word_topic, words, totals, beta)


def document_sums(cells: Cells, values: Array, dtype: type) -> Array:
    """The sum, for each document, of one value for each cell."""
    running = array_module(values).zeros(len(values) + 1, dtype)
    running[1:] = values.cumsum(dtype=dtype)
    at_starts = running[cells.starts]
    return at_starts[1:] - at_starts[:-1]
