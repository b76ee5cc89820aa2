"""Collapsed Gibbs sampling in batches (see `sampling/batches.py`), on CPU threads.

Threads share out a batch's pieces and only read the counts. They then apply the changes by atomic
integer additions, so timing changes no result.
"""

from __future__ import annotations

import functools
from typing import final

import numpy as np
from numba import njit

from dask_gpulda.cpu import dense, rejection
from dask_gpulda.cpu import tokens as token_kernels
from dask_gpulda.cpu.frozen import Corpus, Model, topic_factors
from dask_gpulda.cpu.heads import find_heads, room_for_heads
from dask_gpulda.cpu.simd import U64, atomic_add, inlined, prefetch
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.sampling.batches import FEW_TOPICS, Batched, BatchedTokens
from dask_gpulda.sampling.protocol import Priors

Vector = np.ndarray

#: A token takes about as long as weighing this many topics, which is how `Threads` counts work.
_TOKEN_WORK = 128

#: How many changes are listed before they are applied, and how far ahead their counts are fetched.
_LISTED, _AHEAD = 4096, 8


@inlined
def _move(moves: Vector, n_moves: int, counts: Vector, shared: bool) -> None:
    """Each row of `moves` is the offsets of a count that loses one and of a count that gains it."""
    for i in range(n_moves):
        prefetch(counts, moves[i + _AHEAD, 0], to_write=True)
        prefetch(counts, moves[i + _AHEAD, 1], to_write=True)
        if shared:
            atomic_add(counts, moves[i, 0], -1)
            atomic_add(counts, moves[i, 1], 1)
        else:
            counts.flat[U64(moves[i, 0])] -= 1
            counts.flat[U64(moves[i, 1])] += 1


@njit(nogil=True, cache=True)
def _apply(
    thread: int, n_threads: int, batch: Vector, corpus: Corpus, model: Model, topic_total: Vector
) -> None:
    """Take the batch's draws into the topics and the counts."""
    words, _, topics, drawn, long_counts, _ = corpus
    word_topic, first_word, _ = model
    n_topics = len(topic_total)
    changes = np.zeros(n_topics, np.int64)
    longest = batch[0, 2] - batch[0, 1]
    moves, n_moves = np.zeros((_LISTED + longest + _AHEAD, 2), np.int64), 0
    for piece in range(thread, len(batch), n_threads):
        start, end, long_row = batch[piece, 1], batch[piece, 2], batch[piece, 3]
        if long_row >= 0:
            for token in range(U64(start), U64(end)):
                atomic_add(long_counts, long_row * n_topics + topics[token], -1)
                atomic_add(long_counts, long_row * n_topics + drawn[token], 1)
        for token in range(U64(start), U64(end)):
            row, old, new = (words[token] - first_word) * n_topics, topics[token], drawn[token]
            moves[U64(n_moves), 0], moves[U64(n_moves), 1] = row + old, row + new
            n_moves += old != new
            changes[old] -= 1
            changes[new] += 1
            topics[token] = new
        if n_moves > _LISTED or piece + n_threads >= len(batch):
            _move(moves, n_moves, word_topic, n_threads > 1)
            n_moves = 0
    for k in range(n_topics):
        atomic_add(topic_total, k, changes[k])


@njit(nogil=True, cache=True)
def _count_long(spans: Vector, topics: Vector, long_counts: Vector) -> None:
    for span in range(len(spans)):
        for token in range(spans[span, 1], spans[span, 2]):
            long_counts[spans[span, 3], topics[token]] += 1


@final
class Sampler(Batched):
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
        settings, batches = self.settings, tokens.batches(block)
        if not batches:
            return
        batch_tokens = tokens.block_tokens[block] // len(batches)
        threads = Threads(settings.n_threads, batch_tokens * _TOKEN_WORK + word_topic.size)
        alpha, beta = priors.for_kernels()
        corpus = Corpus(
            words=tokens.words,
            doc_start=tokens.doc_start,
            topics=state,
            drawn=np.empty_like(state),
            long_counts=np.zeros((tokens.n_long, settings.n_topics), np.int32),
            first_row=tokens.first_row,
        )
        model = Model(word_topic, settings.block_edges[block], beta)
        key = settings.key(sweep)
        heads = room_for_heads(word_topic) if settings.n_topics > FEW_TOPICS else None
        if tokens.n_long:
            _count_long(tokens.long_spans, state, corpus.long_counts)
        for first, end in batches:
            batch, taken = tokens.pieces[first:end], np.zeros(1, np.int64)
            factors = topic_factors(topic_total, alpha, float(beta) * settings.n_words)
            draw = functools.partial(
                threads.run, pieces=batch, taken=taken, corpus=corpus, model=model, factors=factors
            )
            if heads is None:
                draw(dense.sample_pieces, key=key)
            else:
                threads.run(find_heads, word_topic, heads)
                draw(rejection.sample_pieces, key=key, heads=heads)
            threads.run(_apply, batch, corpus, model, topic_total)
