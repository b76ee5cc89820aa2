"""Collapsed Gibbs sampling in batches (see `sampling/batches.py`), on CPU threads.

Threads share out a batch's pieces and only read the counts. They then apply the changes by atomic
integer additions, so timing changes no result.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, final

import numpy as np

from dask_gpulda.cpu import dense, rejection
from dask_gpulda.cpu import tokens as token_kernels
from dask_gpulda.cpu.frozen import FrozenBlock, FrozenChunk
from dask_gpulda.cpu.heads import fill_heads, mark_words, room_for_heads
from dask_gpulda.cpu.moves import move_tokens
from dask_gpulda.cpu.prior_rows import without_rows
from dask_gpulda.cpu.seats import empty_seats
from dask_gpulda.cpu.simd import kernel
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.sampling.batches import FEW_TOPICS, Batched, BatchedTokens
from dask_gpulda.sampling.prior_rows import RowPrior
from dask_gpulda.sampling.protocol import Priors, Settings

Vector = np.ndarray
Batches = list[tuple[int, int]]

#: A token takes about as long as weighing this many topics, which is how `Threads` counts work.
_TOKEN_WORK = 128

#: Marking a token's word takes as long as searching this many counts for a head.
_MARK_WORK = 32


@kernel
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
        work = batch_tokens * _TOKEN_WORK + word_topic.size
        self._threads = Threads(settings.n_threads, work)
        self.n_threads = self._threads.count
        self._alpha, self._beta = priors.for_kernels()
        self._beta_sum = float(self._beta) * settings.n_words
        self._word_topic, self._first_word = word_topic, settings.block_edges[block]
        self._chunk = FrozenChunk(
            words=tokens.words,
            doc_start=tokens.doc_start,
            topics=state,
            drawn=np.empty_like(state),
            long_counts=np.zeros((tokens.n_long, settings.n_topics), np.int32),
            first_row=tokens.first_row,
        )
        if tokens.n_long:
            _count_long(tokens.long_spans, state, self._chunk.long_counts)

    def sample(self, prior: RowPrior | None = None, batches: Batches | None = None) -> None:
        """Sample the block's batches, or some, with the kernel that suits the number of topics."""
        n_topics, prior = len(self._alpha), prior or without_rows(self._alpha)
        batches = self._batches if batches is None else batches
        seats = [empty_seats(n_topics) for _ in range(self.n_threads)]
        if n_topics <= FEW_TOPICS:
            self.sample_with(dense.draw_batch, seats, batches, prior)
            return
        heads = room_for_heads(self._word_topic)
        for first, end in batches:
            wanted = self._words_of(self._pieces[first:end])
            self._threads.run(fill_heads, self._word_topic, wanted, heads)
            self.sample_with(rejection.draw_batch, seats, [(first, end)], prior, heads)

    def sample_with(
        self, draw_batch: Callable[..., None], seats: list[Any], batches: Batches, *more: Any
    ) -> None:
        """Have a kernel draw each batch's topics, and count them. Each thread has its `seats`."""

        def draw(thread: int, n_threads: int, *arguments: Any) -> None:
            draw_batch(seats[thread], *arguments)

        for first, end in batches:
            pieces, taken, block = self._pieces[first:end], np.zeros(1, np.int64), self._block()
            self._threads.run(draw, pieces, taken, self._chunk, block, self._key, *more)
            self._topic_total += move_tokens(self._threads, pieces, self._chunk, block)

    def _block(self) -> FrozenBlock:
        totals = self._topic_total
        scale = (1 / (totals + self._beta_sum)).astype(np.float32)
        scale_without = (1 / (np.maximum(totals - 1, 0) + self._beta_sum)).astype(np.float32)
        return FrozenBlock(self._word_topic, self._first_word, self._beta, scale, scale_without)

    def _words_of(self, pieces: Vector) -> Vector:
        """The block's words that these pieces have, or all if that is quicker."""
        n_tokens = (pieces[:, 2] - pieces[:, 1]).sum()
        if n_tokens * _MARK_WORK > self._word_topic.size:
            return np.arange(len(self._word_topic))
        marks = np.zeros(len(self._word_topic), bool)
        mark_words(pieces, self._chunk.words, self._first_word, marks)
        return np.flatnonzero(marks)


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
