"""Samples the pieces of a batch, with work for each token that hardly grows with the topics.

A topic weighs `word_topic + beta` times its weight in the document (see `seats.py`), both without
the token itself. What the word's counts have above their floor, its head (see `heads.py`), is
weighed directly. The rest, its tail, is weighed as if every count were the floor, which only takes
the sum of the weights. A draw that falls in the tail picks a topic by weight alone, and keeps it in
proportion to its count, or else starts again. With the usual floor of 0 it is always kept.
`docs/cpu-kernels.md` shows why the draw is exact.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dask_gpulda.cpu.draw import topic_in_lane
from dask_gpulda.cpu.frozen import FrozenBlock, FrozenChunk
from dask_gpulda.cpu.groups import bound_prior, move_bounds, pick_by_weight, sit_down, stand_up
from dask_gpulda.cpu.heads import Heads
from dask_gpulda.cpu.seats import (
    Seats,
    move,
    settle,
    still_seated,
    take_pieces,
    throw,
    weight_without,
)
from dask_gpulda.cpu.simd import (
    HEAD_LINES_AHEAD,
    LANES,
    U64,
    choose,
    head_sums,
    inlined,
    kernel,
    pick_lane,
    prefetch,
)
from dask_gpulda.sampling.prior_rows import RowPrior
from dask_gpulda.sampling.random import subkey, uniform

F32 = np.float32
Vector = np.ndarray

#: After this many failed trials, a token's whole row is weighed.
_MOST_TRIALS = 64


@inlined
def _draw_from_row(seats: Seats, seat: int, word: int, block: FrozenBlock, fraction: F32) -> int:
    """The plain draw over all topics, for the rare token whose trials all fail."""
    hand = seats.hands[0]
    rest: Any = 0.0
    for searching in range(2):  # first for the total, and then for the place in it
        for k in range(U64(len(block.scale))):
            others = block.word_topic[word, k] - (k == hand.old[seat])
            rest += (others + block.beta) * seats.weights[hand.first[seat] + k]
            if searching and rest > 0:
                return k
        rest *= -fraction
    return hand.old[seat]


@inlined
def _new_topic(seats: Seats, seat: int, step: int, block: FrozenBlock, heads: Heads) -> int:
    """Where the seat's throw fell, after as many trials as it takes."""
    hand, n_topics = seats.hands[0], len(block.scale)
    word, first, totals = hand.word[seat], hand.first[seat], hand.totals[seat]
    head, lane, rest = heads.by_word[word], hand.lane[seat], hand.rest[seat]
    n_trials = 0
    while lane == LANES:
        key = subkey(subkey(hand.piece_key[seat], step), n_trials)
        if n_trials == _MOST_TRIALS:
            return _draw_from_row(seats, seat, word, block, uniform(key))
        pick = pick_by_weight(seats, seat, uniform(key), n_topics)
        if pick < U64(n_topics):
            if not head.floor:
                return pick
            others = block.word_topic[word, pick] - (pick == hand.old[seat])
            if uniform(subkey(key, 0)) * (head.floor + block.beta) < others + block.beta:
                return pick
        fraction = uniform(subkey(key, 1))
        lane, rest, _ = pick_lane(seats.sums, totals, fraction, fraction * hand.beyond[seat])
        n_trials += 1
    entry = topic_in_lane(seats.sums, first, totals - first, lane, rest)
    topic = U64(heads.entries[head.first + entry] & ((1 << heads.topic_bits) - 1))
    # Rounding can take that past the head.
    return choose(entry < head.n_entries, topic, hand.old[seat])


@inlined
def _prefetch_head(heads: Heads, word: int) -> None:
    first = heads.by_word[word].first
    for line in range(HEAD_LINES_AHEAD):
        prefetch(heads.entries, first + U64(line * LANES), to_write=False)


@kernel
def draw_batch(
    seats: Seats,
    pieces: Vector,
    taken: Vector,
    chunk: FrozenChunk,
    block: FrozenBlock,
    key: np.uint64,
    prior: RowPrior,
    heads: Heads,
) -> None:
    """Draw a topic for each token of the pieces that this thread takes, by way of `taken`."""
    hand, weights, sums = seats.hands[0], seats.weights, seats.sums
    _, first_word, beta, scale, scale_without = block
    last_token = U64(len(chunk.words) - 1)
    bound_prior(seats, prior.common, scale)
    while True:
        n_seated = n_taken = take_pieces(hand, seats.n_seats, pieces, taken, chunk, key)
        if not n_taken:
            return
        for seat in range(n_taken):
            sit_down(seats, seat, chunk, scale, prior)
        for step in range(hand.length[0]):
            n_seated = still_seated(hand, n_seated, step)
            for seat in range(n_seated):
                token = hand.start[seat] + step
                word, old = U64(chunk.words[token] - first_word), U64(chunk.topics[token])
                hand.word[seat] = word
                _prefetch_head(heads, word)
                next_word = chunk.words[min(token + U64(1), last_token)]
                prefetch(heads.by_word, next_word - first_word, to_write=False)
                own = weight_without(seats, seat, old, scale_without)
                weights[hand.first[seat] + old] = own
                all_weights = F32(hand.all_groups[seat] - hand.counted_weight[seat]) + own
                hand.beyond[seat] = (F32(heads.by_word[word].floor) + beta) * all_weights
            for seat in range(n_seated):
                head, first = heads.by_word[hand.word[seat]], hand.first[seat]
                hand.totals[seat] = head_sums(
                    entries=heads.entries,
                    first_entry=head.first,
                    weights=weights,
                    first_weight=first,
                    sums=sums,
                    first_sum=first,
                    n_entries=head.n_entries,
                    topic_bits=heads.topic_bits,
                    old=hand.old[seat],
                )
            throw(hand, n_seated, step, sums)
            n_moved = U64(0)
            for seat in range(n_seated):
                new = _new_topic(seats, seat, step, block, heads)
                chunk.drawn[hand.start[seat] + step] = new
                n_moved = settle(seats, seat, new, n_moved)
            for mover in range(n_moved):
                move(seats, hand.movers[mover], scale)
                move_bounds(seats, hand.movers[mover], scale)
        for seat in range(n_taken):
            stand_up(seats, seat, chunk, scale, prior)
