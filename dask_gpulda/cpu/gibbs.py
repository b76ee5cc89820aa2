"""Collapsed Gibbs sampling in batches (see `sampling/batches.py`), on CPU threads.

Threads share out a batch's pieces and only read the counts. They then apply the changes by atomic
integer additions, so timing changes no result.
"""

from __future__ import annotations

from typing import final

import numpy as np
from numba import njit

from dask_gpulda.cpu import tokens as token_kernels
from dask_gpulda.cpu.draw import find_lane, find_topic, weigh, workspace
from dask_gpulda.cpu.simd import U64, atomic_add, prefetch
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.sampling.batches import Batched, BatchedTokens
from dask_gpulda.sampling.protocol import Priors
from dask_gpulda.sampling.random import subkey, uniform

F32 = np.float32
Vector = np.ndarray

#: The pieces that a thread samples side by side, a token of each in turn (see `draw.py`). Long rows
#: leave room for fewer in its first cache.
_SLOTS, _SLOTS_IF_LONG = 8, 2

#: Past this many topics a row's trip from memory takes longer than its arithmetic, and sampling
#: reads a copy with a byte a count.
_LONG_ROW = 256

#: How many changes are listed before they are applied, and how far ahead their counts are fetched.
_LISTED, _AHEAD = 4096, 8


@njit(nogil=True, cache=True)
def _narrow(
    thread: int, n_threads: int, word_topic: Vector, narrow: Vector, is_narrow: Vector
) -> None:
    """Copy the counts to bytes, and mark the words for which that is exact."""
    n_words, n_topics = word_topic.shape
    for word in range(U64(thread * n_words // n_threads), U64((thread + 1) * n_words // n_threads)):
        row, bits = word * U64(n_topics), np.int32(0)
        for k in range(n_topics):
            narrow[row + U64(k)] = word_topic[word, k]
            bits = np.int32(bits | word_topic[word, k])
        is_narrow[word] = bits < 256


@njit(nogil=True, cache=True, error_model="numpy")
def _sample(
    thread: int,
    n_threads: int,
    batch: Vector,
    taken: Vector,
    narrow: Vector | None,
    is_narrow: Vector,
    words: Vector,
    doc_start: Vector,
    topics: Vector,
    drawn: Vector,
    long_counts: Vector,
    counts: Vector,
    first_word: int,
    topic_total: Vector,
    alpha: Vector,
    beta: F32,
    beta_sum: float,
    key: np.uint64,
    first_row: int,
) -> None:
    n_topics = len(alpha)
    scale = (1 / (topic_total + beta_sum)).astype(F32)
    scale_without = (1 / (np.maximum(topic_total - 1, 0) + beta_sum)).astype(F32)
    most_slots = _SLOTS if narrow is None else _SLOTS_IF_LONG
    doc_topic = np.empty((most_slots, n_topics), np.int32)
    weights, sums = workspace(most_slots, n_topics)
    starts, ends, firsts, lanes = np.empty((4, most_slots), np.int64)
    rests, keys = np.empty(most_slots, F32), np.empty(most_slots, U64)
    while True:
        first = atomic_add(taken, 0, most_slots)
        n_slots = min(most_slots, len(batch) - first)
        if n_slots <= 0:
            return
        for slot in range(n_slots):
            doc, starts[slot], ends[slot], long_row = batch[first + slot]
            if long_row >= 0:
                for k in range(n_topics):
                    doc_topic[slot, k] = long_counts[long_row, k]
            else:
                for k in range(n_topics):
                    doc_topic[slot, k] = 0
                for token in range(U64(doc_start[doc]), U64(doc_start[doc + 1])):
                    doc_topic[slot, topics[token]] += 1
            for k in range(n_topics):
                weights[slot, k] = (F32(doc_topic[slot, k]) + alpha[k]) * scale[k]
            keys[slot], firsts[slot] = subkey(key, first_row + doc), doc_start[doc]

        for step in range(ends[0] - starts[0]):
            while starts[n_slots - 1] + step == ends[n_slots - 1]:  # the longest come first
                n_slots -= 1
            for slot in range(n_slots):
                token = U64(starts[slot] + step)
                old = topics[token]
                doc_topic[slot, old] -= 1
                # The counts are shared, so the token leaves them by way of its topic's weight.
                word = U64(words[token] - first_word)
                at = word * U64(n_topics) + old
                own = narrow[at] if narrow is not None and is_narrow[word] else counts[at]
                share = (F32(doc_topic[slot, old]) + alpha[old]) * scale_without[old]
                weights[slot, old] = share * (F32(own - 1) + beta) / (F32(own) + beta)
            for slot in range(n_slots):
                token = starts[slot] + step
                word = U64(words[U64(token)] - first_word)
                row = (words[U64(token)] - first_word) * n_topics
                ahead = (words[U64(min(token + 1, ends[slot] - 1))] - first_word) * n_topics
                if narrow is not None and is_narrow[word]:
                    weigh(narrow, row, ahead, n_topics, beta, weights, sums, slot)
                else:
                    weigh(counts, row, ahead, n_topics, beta, weights, sums, slot)
            for slot in range(n_slots):
                u = uniform(subkey(keys[slot], starts[slot] + step - firsts[slot]))
                lanes[slot], rests[slot] = find_lane(sums, slot, u)
            for slot in range(n_slots):
                token = U64(starts[slot] + step)
                old = topics[token]
                topic = find_topic(sums, slot, lanes[slot], rests[slot])
                new = U64(topic if topic < n_topics else np.int64(old))
                weights[slot, old] = (F32(doc_topic[slot, old]) + alpha[old]) * scale[old]
                doc_topic[slot, new] += 1
                weights[slot, new] = (F32(doc_topic[slot, new]) + alpha[new]) * scale[new]
                drawn[token] = new


@njit(nogil=True, cache=True)
def _move(moves: Vector, n_moves: int, counts: Vector, shared: bool) -> None:
    """Each row of `moves` is the offsets of a count that loses one and of a count that gains it."""
    for i in range(n_moves):
        prefetch(counts, moves[i + _AHEAD, 0])
        prefetch(counts, moves[i + _AHEAD, 1])
        if shared:
            atomic_add(counts, moves[i, 0], -1)
            atomic_add(counts, moves[i, 1], 1)
        else:
            counts[U64(moves[i, 0])] -= 1
            counts[U64(moves[i, 1])] += 1


@njit(nogil=True, cache=True)
def _apply(
    thread: int,
    n_threads: int,
    batch: Vector,
    words: Vector,
    topics: Vector,
    drawn: Vector,
    long_counts: Vector,
    counts: Vector,
    first_word: int,
    topic_total: Vector,
) -> None:
    n_topics = len(topic_total)
    changes = np.zeros(n_topics, np.int64)
    longest = batch[0, 2] - batch[0, 1]
    moves, n_moves = np.zeros((_LISTED + longest + _AHEAD, 2), np.int64), 0
    for piece in range(thread, len(batch), n_threads):
        _, start, end, long_row = batch[piece]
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
            _move(moves, n_moves, counts, n_threads > 1)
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
        threads = Threads(settings.n_threads, batch_tokens * max(settings.n_topics, 64))
        alpha, beta = priors.for_kernels()
        key = settings.key(sweep)
        drawn = np.empty_like(state)
        long_counts = np.zeros((tokens.n_long, settings.n_topics), np.int32)
        _count_long(tokens.long_spans, state, long_counts)
        counts = long_counts, word_topic.reshape(-1), settings.block_edges[block], topic_total
        # The copy is exact, so whether it is used changes no result.
        narrowed = settings.n_topics > _LONG_ROW and batch_tokens > 4 * len(word_topic)
        narrow = np.empty(word_topic.size, np.uint8) if narrowed else None
        is_narrow = np.empty(len(word_topic), bool)
        for first, end in batches:
            if narrowed:
                threads.run(_narrow, word_topic, narrow, is_narrow)
            batch, taken = tokens.pieces[first:end], np.zeros(1, np.int64)
            threads.run(
                _sample,
                *(batch, taken, narrow, is_narrow),
                *(tokens.words, tokens.doc_start, state, drawn, *counts),
                *(alpha, beta, float(beta) * settings.n_words, key, tokens.first_row),
            )
            threads.run(_apply, batch, tokens.words, state, drawn, *counts)
