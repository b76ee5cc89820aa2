"""Samples the pieces of a batch by weighing every topic, which with few topics is the quickest.

Each piece in hand has a seat: a row of its document's `doc_topic`, one of its `alpha`, one of the
weights `(doc_topic + alpha) * scale`, and one of running sums. Rows are padded to whole vectors.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.cpu.draw import padded, topic_in_lane
from dask_gpulda.cpu.frozen import Corpus, Factors, Model
from dask_gpulda.cpu.prior_rows import fill_alpha
from dask_gpulda.cpu.simd import (
    LANES,
    U64,
    aligned_zeros,
    atomic_add,
    inlined,
    lane_sums,
    pick_lane,
    prefetch,
)
from dask_gpulda.sampling.prior_rows import RowPrior
from dask_gpulda.sampling.random import subkey, uniform

F32 = np.float32
Vector = np.ndarray

#: The pieces that a thread samples side by side, a token of each in turn. Each step of a draw waits
#: for the one before, so taking several tokens through a step together keeps the processor busy.
_SEATS = 6


@inlined
def _count_document(doc_topic: Vector, corpus: Corpus, doc: int, long_row: int) -> None:
    for k in range(corpus.long_counts.shape[1]):
        doc_topic[k] = corpus.long_counts[long_row, k] if long_row >= 0 else 0
    if long_row < 0:
        for token in range(U64(corpus.doc_start[doc]), U64(corpus.doc_start[doc + 1])):
            doc_topic[corpus.topics[token]] += 1


@inlined
def _prefetch_row(word_topic: Vector, row: int, n_topics: int) -> None:
    """Loops of a fixed length are written out by the compiler."""
    for line in range(3):
        prefetch(word_topic, row + LANES * line, to_write=False)
    if n_topics > 2 * LANES:
        for line in range(3, 5):
            prefetch(word_topic, row + LANES * line, to_write=False)
    if n_topics > 4 * LANES:
        for line in range(5, 9):
            prefetch(word_topic, row + LANES * line, to_write=False)


@inlined
def _reweigh(
    weights: Vector, doc_topic: Vector, alpha: Vector, first: int, k: int, factors: Factors
) -> None:
    weights[first + k] = (F32(doc_topic[first + k]) + alpha[first + k]) * factors.scale[k]


@njit(nogil=True, cache=True, error_model="numpy")
def sample_pieces(
    thread: int,
    n_threads: int,
    pieces: Vector,
    taken: Vector,
    corpus: Corpus,
    model: Model,
    factors: Factors,
    key: np.uint64,
    prior: RowPrior,
) -> None:
    """Draw a topic for each token of the pieces that this thread takes, by way of `taken`."""
    words, doc_start, topics, drawn, _, first_row = corpus
    word_topic, first_word, beta = model
    n_topics, scale_without = len(factors.alpha), factors.scale_without
    width, last_token = U64(padded(n_topics)), U64(len(words) - 1)
    size = _SEATS * padded(n_topics)
    alpha = aligned_zeros(size)
    doc_topic, weights, sums = np.empty(size, np.int32), aligned_zeros(size), aligned_zeros(size)
    keys, starts, lengths = np.empty(_SEATS, U64), np.empty(_SEATS, U64), np.empty(_SEATS, U64)
    lanes, rests = np.empty(_SEATS, np.int32), np.empty(_SEATS, F32)

    while True:
        first_piece = atomic_add(taken, 0, _SEATS)
        n_seats = min(_SEATS, len(pieces) - first_piece)
        if n_seats <= 0:
            return
        for seat in range(U64(n_seats)):
            doc, start, end, long_row = pieces[first_piece + np.int64(seat)]
            keys[seat] = subkey(subkey(key, first_row + doc), start - doc_start[doc])
            starts[seat], lengths[seat] = start, end - start
            _count_document(doc_topic[seat * width :], corpus, doc, long_row)
            fill_alpha(alpha[seat * width :], prior, doc)
            for k in range(U64(n_topics)):
                _reweigh(weights, doc_topic, alpha, seat * width, k, factors)

        for step in range(lengths[0]):
            while lengths[n_seats - 1] == step:  # the longest come first
                n_seats -= 1
            for seat in range(U64(n_seats)):
                token, first = starts[seat] + step, seat * width
                next_row = (words[min(token + U64(1), last_token)] - first_word) * n_topics
                _prefetch_row(word_topic, next_row, n_topics)
                # The word's row is shared, so the token leaves it by way of its topic's weight.
                old = topics[token]
                count = word_topic[U64(words[token] - first_word), old]
                without = (F32(count - 1) + beta) / (F32(count) + beta) * scale_without[old]
                doc_topic[first + old] -= 1
                weights[first + old] = (F32(doc_topic[first + old]) + alpha[first + old]) * without
            for seat in range(U64(n_seats)):
                row, first = (words[starts[seat] + step] - first_word) * n_topics, seat * width
                lane_sums(word_topic, row, weights, first, sums, first, n_topics, beta)
            for seat in range(U64(n_seats)):
                totals, u = seat * width + width - U64(LANES), uniform(subkey(keys[seat], step))
                lanes[seat], rests[seat], _ = pick_lane(sums, totals, u, 0)
            for seat in range(U64(n_seats)):
                token, first = starts[seat] + step, seat * width
                old = U64(topics[token])
                new = topic_in_lane(sums, first, width, lanes[seat], rests[seat])
                # Rounding can pick a topic that weighs nothing: a forbidden one, or padding.
                drawn[token] = new = new if alpha[first + new] > 0 else old
                doc_topic[first + new] += 1
                _reweigh(weights, doc_topic, alpha, first, old, factors)
                _reweigh(weights, doc_topic, alpha, first, new, factors)
