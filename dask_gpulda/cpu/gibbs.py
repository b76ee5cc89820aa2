"""Collapsed Gibbs sampling in batches (see `sampling/batches.py`), on CPU threads.

Threads share out a batch's pieces and only read the counts. They then apply the changes by atomic
integer additions, so timing changes no result.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, final

import numpy as np
from numba import njit

from dask_gpulda.cpu import dense, rejection
from dask_gpulda.cpu import tokens as token_kernels
from dask_gpulda.cpu.frozen import Corpus, Model, topic_factors
from dask_gpulda.cpu.heads import find_heads, room_for_heads
from dask_gpulda.cpu.prior_rows import without_rows
from dask_gpulda.cpu.simd import U64, atomic_add, inlined, prefetch
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.sampling.batches import FEW_TOPICS, Batched, BatchedTokens
from dask_gpulda.sampling.prior_rows import RowPrior
from dask_gpulda.sampling.protocol import Priors, Settings

Vector = np.ndarray
Batches = list[tuple[int, int]]

#: A token takes about as long as weighing this many topics, which is how `Threads` counts work.
_TOKEN_WORK = 128

#: How many changes are listed before they are applied, and how far ahead their counts are fetched.
_LISTED, _AHEAD = 2048, 16


@inlined
def _move(
    moved: Vector, n_moved: int, corpus: Corpus, model: Model, changes: Vector, shared: bool
) -> None:
    """Move each of these tokens from its topic to the one that it drew."""
    words, topics, drawn, counts = corpus.words, corpus.topics, corpus.drawn, model.word_topic
    n_topics, first_word = len(changes), model.first_word
    for i in range(U64(n_moved)):
        ahead = moved[i + U64(_AHEAD)]
        row = (words[ahead] - first_word) * n_topics
        prefetch(counts, row + topics[ahead], to_write=True)
        prefetch(counts, row + drawn[ahead], to_write=True)
        token = moved[i]
        row, old, new = (words[token] - first_word) * n_topics, topics[token], drawn[token]
        if shared:
            atomic_add(counts, row + old, -1)
            atomic_add(counts, row + new, 1)
        else:
            counts.flat[U64(row + old)] -= 1
            counts.flat[U64(row + new)] += 1
        changes[old] -= 1
        changes[new] += 1
        topics[token] = new


@njit(nogil=True, cache=True)
def _apply(
    thread: int, n_threads: int, batch: Vector, corpus: Corpus, model: Model, topic_total: Vector
) -> None:
    """Take the batch's draws into the topics and the counts."""
    _, _, topics, drawn, long_counts, _ = corpus
    n_topics = len(topic_total)
    changes = np.zeros(n_topics, np.int64)
    longest = batch[0, 2] - batch[0, 1]
    moved, n_moved = np.zeros(_LISTED + longest + _AHEAD, np.uint32), 0
    for piece in range(thread, len(batch), n_threads):
        start, end, long_row = batch[piece, 1], batch[piece, 2], batch[piece, 3]
        # Pieces are in order of length, so the next ones lie anywhere.
        later = batch[min(piece + 2 * n_threads, len(batch) - 1), 1]
        prefetch(topics, later, to_write=True)
        prefetch(drawn, later, to_write=False)
        first_moved = n_moved
        for token in range(U64(start), U64(end)):
            moved[U64(n_moved)] = token
            n_moved += topics[token] != drawn[token]
        if long_row >= 0:
            for token in moved[first_moved:n_moved]:
                atomic_add(long_counts, long_row * n_topics + topics[token], -1)
                atomic_add(long_counts, long_row * n_topics + drawn[token], 1)
        if n_moved > _LISTED or piece + n_threads >= len(batch):
            _move(moved, n_moved, corpus, model, changes, n_threads > 1)
            n_moved = 0
    for k in range(n_topics):
        atomic_add(topic_total, k, changes[k])


@njit(nogil=True, cache=True)
def _count_long(spans: Vector, topics: Vector, long_counts: Vector) -> None:
    for span in range(len(spans)):
        for token in range(spans[span, 1], spans[span, 2]):
            long_counts[spans[span, 3], topics[token]] += 1


class BlockSweep:
    """One block of one chunk, and all that sampling it needs."""

    def __init__(
        self,
        settings: Settings,
        tokens: BatchedTokens,
        state: Vector,
        block: int,
        word_topic: Vector,
        topic_total: Vector,
        priors: Priors,
        sweep: int,
    ) -> None:
        self._pieces, self._topic_total = tokens.pieces, topic_total
        self._batches, self._key = tokens.batches(block), settings.key(sweep)
        batch_tokens = tokens.block_tokens[block] // len(self._batches)
        self._threads = Threads(settings.n_threads, batch_tokens * _TOKEN_WORK + word_topic.size)
        self._alpha, beta = priors.for_kernels()
        self._beta_sum = float(beta) * settings.n_words
        self._model = Model(word_topic, settings.block_edges[block], beta)
        self._corpus = Corpus(
            words=tokens.words,
            doc_start=tokens.doc_start,
            topics=state,
            drawn=np.empty_like(state),
            long_counts=np.zeros((tokens.n_long, settings.n_topics), np.int32),
            first_row=tokens.first_row,
        )
        if tokens.n_long:
            _count_long(tokens.long_spans, state, self._corpus.long_counts)

    def sample(self, prior: RowPrior | None = None, batches: Batches | None = None) -> None:
        """Sample the block's batches, or some, with the kernel that suits the number of topics."""
        word_topic, prior = self._model.word_topic, prior or without_rows(self._alpha)
        batches = self._batches if batches is None else batches
        if word_topic.shape[1] <= FEW_TOPICS:
            self.sample_with(dense.sample_pieces, batches, prior=prior)
        elif batches:
            heads = room_for_heads(word_topic)
            for batch in batches:
                self._threads.run(find_heads, word_topic, heads)
                self.sample_with(rejection.sample_pieces, [batch], prior=prior, heads=heads)

    def sample_with(self, kernel: Callable[..., None], batches: Batches, **more: Any) -> None:
        """Have `kernel` draw each batch's topics, and take them into the counts."""
        for first, end in batches:
            pieces = self._pieces[first:end]
            self._threads.run(
                kernel,
                pieces=pieces,
                taken=np.zeros(1, np.int64),
                corpus=self._corpus,
                model=self._model,
                factors=topic_factors(self._topic_total, self._alpha, self._beta_sum),
                key=self._key,
                **more,
            )
            self._threads.run(_apply, pieces, self._corpus, self._model, self._topic_total)


class Gibbs(Batched):
    """What the samplers of all document priors share."""

    token_kernels = token_kernels

    def sample(
        self,
        tokens: BatchedTokens,
        state: Vector,
        block: int,
        word_topic: Vector,
        topic_total: Vector,
        priors: Priors,
        sweep: int,
    ) -> None:
        if tokens.block_tokens[block]:
            visit = BlockSweep(
                self.settings, tokens, state, block, word_topic, topic_total, priors, sweep
            )
            self.sample_visit(visit, tokens, block, priors)

    @abstractmethod
    def sample_visit(
        self, visit: BlockSweep, tokens: BatchedTokens, block: int, priors: Priors
    ) -> None:
        """Sample the visit's batches under the documents' priors."""


@final
class Sampler(Gibbs):
    def sample_visit(
        self, visit: BlockSweep, tokens: BatchedTokens, block: int, priors: Priors
    ) -> None:
        visit.sample()
