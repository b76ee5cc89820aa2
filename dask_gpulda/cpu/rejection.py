"""Samples the pieces of a batch, with work for each token that hardly grows with the topics.

A topic weighs `word_topic + beta` times its weight in the document (see `seats.py`), both without
the token itself. What the word's counts have above their floor, its head (see `heads.py`), is
weighed directly. The rest, its tail, is weighed as if every count were the floor, which only takes
the sum of the weights. A draw that falls in the tail picks a topic by weight alone, and keeps it in
proportion to its count, or else starts again. With the usual floor of 0 it is always kept.
`docs/kernels.md` shows why the draw is exact.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from dask_gpulda.cpu.frozen import Corpus, Factors, Model
from dask_gpulda.cpu.heads import FIRST, FLOOR, SIZE, Heads
from dask_gpulda.cpu.seats import Seats, alpha_row, count, take_seat, topic_at
from dask_gpulda.cpu.simd import (
    LANES,
    U64,
    aligned_zeros,
    atomic_add,
    choose,
    head_sums,
    inlined,
    pick_lane,
    prefetch,
)
from dask_gpulda.sampling.prior_rows import RowPrior
from dask_gpulda.sampling.random import subkey, uniform

F32 = np.float32
Vector = np.ndarray

#: The pieces that a thread samples side by side, a token of each in turn. Each step of a draw waits
#: for the one before, so taking several tokens through a step together keeps the processor busy.
#: With many topics, fewer documents' weights fit the first cache.
_SEATS, _MANY_TOPICS = (8, 3), 256

#: After this many failed trials, a token's whole row is weighed.
_MOST_TRIALS = 64

#: A seat's token, on its way through the steps of a draw.
_DRAW = np.dtype(
    [
        # Its piece's key and end, and its own place, word and topic.
        ("piece_key", U64),
        ("end", U64),
        ("token", U64),
        ("word", U64),
        ("old", np.int64),
        # Its word's head, and where the totals of the head's lanes are in `sums`.
        ("first", np.int64),
        ("size", np.int64),
        ("totals", np.int64),
        # Its old topic's weight, the sum of all weights, and the tail's part in the draw.
        ("own_weight", F32),
        ("all_weights", F32),
        ("tail", F32),
        # Its random bits, and where they fall.
        ("key", U64),
        ("lane", np.int32),
        ("rest", F32),
        ("in_head", bool),
    ],
    align=True,
)
Draw = Any


@inlined
def _take_out(
    draw: Draw,
    seat: int,
    corpus: Corpus,
    model: Model,
    factors: Factors,
    heads: Heads,
    seats: Seats,
) -> None:
    """Take the seat's next token out of its document's counts, and look up its word."""
    by_word, token = heads.by_word, draw.token
    word, old = U64(corpus.words[token] - model.first_word), corpus.topics[token]
    draw.word, draw.old = word, old
    draw.first, draw.size = by_word[word, FIRST], by_word[word, SIZE]
    next_word = corpus.words[min(token + U64(1), draw.end - U64(1))] - model.first_word
    prefetch(by_word, by_word.shape[1] * next_word, to_write=False)
    prefetch(heads.topics, draw.first, to_write=False)
    prefetch(heads.excess, draw.first, to_write=False)

    count(seats, seat, old, -1, factors)
    in_document = F32(seats.doc_topic[seat, old]) + seats.alpha[alpha_row(seats, seat), old]
    own = in_document * factors.scale_without[old]
    draw.own_weight = own
    draw.all_weights = F32(seats.group_sums[seat, -1]) + (own - seats.weights[seat, old])
    draw.tail = (F32(by_word[word, FLOOR]) + model.beta) * draw.all_weights


@inlined
def _throw(draw: Draw, sums: Vector) -> None:
    """Find where the draw's key falls among the lanes of the head, and the tail."""
    draw.lane, draw.rest, draw.in_head = pick_lane(sums, draw.totals, uniform(draw.key), draw.tail)


@inlined
def _topic_in_head(draw: Draw, sums: Vector, heads: Heads) -> int:
    """The topic in the lane that was hit. Rounding can take that past the head."""
    entry, n_before = draw.lane, (draw.size - 1) >> 4
    for vector in range(n_before):
        entry += LANES * (sums[U64(draw.totals - LANES * (vector + 1) + draw.lane)] <= draw.rest)
    return choose(entry < draw.size, np.int64(heads.topics[U64(draw.first + entry)]), draw.old)


@inlined
def _draw_from_row(draw: Draw, seat: int, model: Model, seats: Seats) -> int:
    """The plain draw over all topics, for the rare token whose trials all fail."""
    rest: Any = 0.0
    for searching in range(2):  # first for the total, and then for the place in it
        for k in range(model.word_topic.shape[1]):
            weight = draw.own_weight if k == draw.old else seats.weights[seat, k]
            rest += (model.word_topic[draw.word, k] - (k == draw.old) + model.beta) * weight
            if searching and rest > 0:
                return k
        rest *= -uniform(subkey(draw.key, 0))
    return draw.old


@inlined
def _settle(
    draw: Draw, seat: int, model: Model, group_bits: int, heads: Heads, seats: Seats, sums: Vector
) -> int:
    """The new topic, after as many trials as it takes."""
    for _ in range(_MOST_TRIALS):
        if draw.in_head:
            return _topic_in_head(draw, sums, heads)
        # The old topic weighs a little more than its seat says, and that lies past all the others.
        target = np.float64(uniform(subkey(draw.key, 0))) * draw.all_weights
        pick = topic_at(seats, seat, target, group_bits, draw.old)
        floor = heads.by_word[draw.word, FLOOR]
        if not floor:
            return pick
        others = model.word_topic[draw.word, pick] - (pick == draw.old)
        if uniform(subkey(draw.key, 1)) * (floor + model.beta) < others + model.beta:
            return pick
        draw.key = subkey(draw.key, 2)
        _throw(draw, sums)
    return _draw_from_row(draw, seat, model, seats)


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
    heads: Heads,
) -> None:
    """Draw a topic for each token of the pieces that this thread takes, by way of `taken`."""
    n_topics = len(factors.alpha)
    most_seats = _SEATS[int(n_topics > _MANY_TOPICS)]
    alpha = np.empty((most_seats if len(prior.starts) else 1, n_topics), F32)
    for k in range(n_topics):
        alpha[0, k] = factors.alpha[k]
    seats = Seats(
        doc_topic=np.empty((most_seats, n_topics), np.int32),
        weights=np.empty((most_seats, n_topics), F32),
        group_sums=np.empty((most_seats, len(factors.group_prior) + 1)),
        alpha=alpha,
    )
    seat_sums = (n_topics // LANES + 1) * LANES
    sums, draws = aligned_zeros(most_seats * seat_sums), np.empty(most_seats, _DRAW)
    all_kept = corpus.long_counts
    while True:
        first_piece = atomic_add(taken, 0, most_seats)
        n_seats = min(most_seats, len(pieces) - first_piece)
        if n_seats <= 0:
            return
        for seat in range(n_seats):
            piece, draw = pieces[first_piece + seat], draws[seat]
            doc, draw.token, draw.end, long_row = piece[0], piece[1], piece[2], piece[3]
            first, end = corpus.doc_start[doc], corpus.doc_start[doc + 1]
            draw.piece_key = subkey(subkey(key, corpus.first_row + doc), piece[1] - first)
            kept = all_kept[long_row] if long_row >= 0 else seats.doc_topic[0, :0]
            take_seat(seats, seat, doc, corpus.topics[first:end], kept, factors, prior)

        for step in range(draws[0].end - draws[0].token):
            while draws[n_seats - 1].token == draws[n_seats - 1].end:  # the longest come first
                n_seats -= 1
            for seat in range(n_seats):
                draws[seat].key = subkey(draws[seat].piece_key, step)
                _take_out(draws[seat], seat, corpus, model, factors, heads, seats)
            for seat in range(n_seats):
                draw = draws[seat]
                draw.totals = head_sums(
                    topics=heads.topics,
                    excess=heads.excess,
                    first=draw.first,
                    size=draw.size,
                    weights=seats.weights,
                    first_weight=seat * n_topics,
                    old=draw.old,
                    own_weight=draw.own_weight,
                    sums=sums,
                    first_sum=seat * seat_sums,
                )
            for seat in range(n_seats):
                _throw(draws[seat], sums)
            for seat in range(n_seats):
                draw = draws[seat]
                topic = _settle(draw, seat, model, factors.group_bits, heads, seats, sums)
                count(seats, seat, topic, 1, factors)
                corpus.drawn[draw.token] = topic
                draw.token += U64(1)
