"""Samples the pieces of a batch by weighing every topic, which with few topics is the quickest."""

from __future__ import annotations

import numpy as np

from dask_gpulda.cpu.draw import padded, topic_in_lane
from dask_gpulda.cpu.frozen import FrozenBlock, FrozenChunk
from dask_gpulda.cpu.seats import (
    Seats,
    move,
    settle,
    still_seated,
    take_pieces,
    throw,
    weigh_document,
    weight_without,
)
from dask_gpulda.cpu.simd import LANES, U64, choose, inlined, kernel, lane_sums, prefetch
from dask_gpulda.sampling.prior_rows import RowPrior

F32 = np.float32
Vector = np.ndarray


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


@kernel
def draw_batch(
    seats: Seats,
    pieces: Vector,
    taken: Vector,
    chunk: FrozenChunk,
    block: FrozenBlock,
    key: np.uint64,
    prior: RowPrior,
) -> None:
    """Draw a topic for each token of the pieces that this thread takes, by way of `taken`."""
    hand, weights, sums = seats.hands[0], seats.weights, seats.sums
    word_topic, first_word, beta, scale, scale_without = block
    words, n_topics = chunk.words, len(scale)
    width, last_token = U64(padded(n_topics)), U64(len(words) - 1)
    for seat in range(seats.n_seats):
        hand.totals[seat] = hand.first[seat] + width

    while True:
        n_seated = take_pieces(hand, seats.n_seats, pieces, taken, chunk, key)
        if not n_seated:
            return
        for seat in range(n_seated):
            weigh_document(seats, seat, chunk, scale, prior)
        for step in range(hand.length[0]):
            n_seated = still_seated(hand, n_seated, step)
            for seat in range(n_seated):
                token = hand.start[seat] + step
                old = U64(chunk.topics[token])
                own = weight_without(seats, seat, old, scale_without)
                # The word's row is shared, so the token leaves it by way of its topic's weight.
                count = word_topic[U64(words[token] - first_word), old]
                without = (F32(np.int32(count - 1)) + beta) / (F32(count) + beta)
                weights[hand.first[seat] + old] = own * without
            for seat in range(n_seated):
                token, first = hand.start[seat] + step, hand.first[seat]
                next_word = words[min(token + U64(1), last_token)]
                _prefetch_row(word_topic, (next_word - first_word) * n_topics, n_topics)
                row = (words[token] - first_word) * n_topics
                lane_sums(word_topic, row, weights, first, sums, first, n_topics, beta)
            throw(hand, n_seated, step, sums)
            n_moved = U64(0)
            for seat in range(n_seated):
                lane = hand.lane[seat] % U64(LANES)
                new = topic_in_lane(sums, hand.first[seat], width, lane, hand.rest[seat])
                # Rounding can pick a topic that weighs nothing: a forbidden one, or padding.
                new = choose(seats.alpha[hand.first_alpha[seat] + new] > 0, new, hand.old[seat])
                chunk.drawn[hand.start[seat] + step] = new
                n_moved = settle(seats, seat, new, n_moved)
            for mover in range(n_moved):
                move(seats, hand.movers[mover], scale)
