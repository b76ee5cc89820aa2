"""What a thread keeps of the pieces that it samples side by side, each in a *seat*.

Each stage of a draw waits for the one before. So a *step* takes a token from every seat, and all of
them go through one stage before the next, which keeps the processor busy and fills its vectors.

A topic's weight in a document is `(doc_topic + alpha) * scale`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dask_gpulda.cpu.frozen import FrozenChunk
from dask_gpulda.cpu.prior_rows import fill_alpha
from dask_gpulda.cpu.simd import (
    LANES,
    PICKED_AT_ONCE,
    U64,
    aligned_zeros,
    atomic_add,
    inlined,
    pick_lanes,
    prefetch,
)
from dask_gpulda.sampling.prior_rows import RowPrior
from dask_gpulda.sampling.random import subkey, uniform

F32 = np.float32
Vector = np.ndarray

MOST_SEATS = 16

#: `groups.py` keeps a bound on the weights of each group of so many topics.
GROUP = 128

#: There are fewer seats if their rows together would be wider than this, for the caches' sake.
_ALL_ROWS, _FEWEST_SEATS = 8192, 3

_FIELDS = {
    # A seat's piece: its document, its row of long counts or -1, its tokens and its random key.
    "doc": np.int64,
    "long_row": np.int64,
    "start": U64,
    "length": U64,
    "piece_key": U64,
    # Where its rows begin.
    "first": U64,
    "first_alpha": U64,
    # For `labeled.py`, how many topics it lists.
    "n_listed": U64,
    # For `groups.py`, the sum of its bounds, and whether its rows hold the prior alone.
    "all_groups": np.float64,
    "vacant": np.int32,
    # Its token's word and topics, and the old one's weight while the token is counted.
    "word": U64,
    "old": U64,
    "new": U64,
    "counted_weight": F32,
    # Where its lanes' totals are, the weight that lies beyond them, and where its draw fell.
    "totals": U64,
    "beyond": F32,
    "fraction": F32,
    "lane": np.uint32,
    "rest": F32,
    # A list of the seats whose tokens changed their topics.
    "movers": U64,
}

#: One record of short arrays, by seat. Unlike a tuple of them, it takes the kernels one register.
Hand = Any
_HAND = np.dtype([(name, kind, MOST_SEATS) for name, kind in _FIELDS.items()], align=True)


class Seats(NamedTuple):
    #: One `Hand`.
    hands: Vector
    n_seats: int
    #: A row for each seat, padded to whole vectors, end to end.
    doc_topic: Vector
    alpha: Vector
    weights: Vector
    sums: Vector
    #: By seat and group, with a last row for the common prior. In float64, they do not drift.
    group_bounds: Vector


def empty_seats(n_topics: int) -> Seats:
    width = -(-n_topics // LANES) * LANES
    n_seats = min(max(_ALL_ROWS // width, _FEWEST_SEATS), MOST_SEATS)
    hands, size = np.zeros(1, _HAND), n_seats * width
    hands["first"][0, :n_seats] = range(0, size, width)
    # Sums begin a vector late, and those of one group follow the seats'.
    doc_topic, alpha, weights, sums = aligned_zeros(4 * (size + GROUP + 2 * LANES)).reshape(4, -1)
    group_bounds = np.empty((n_seats + 1, -(-n_topics // GROUP)))
    return Seats(hands, n_seats, doc_topic.view(np.int32), alpha, weights, sums, group_bounds)


@inlined
def take_pieces(
    hand: Hand, n_seats: int, pieces: Vector, taken: Vector, chunk: FrozenChunk, key: np.uint64
) -> int:
    """Seat the next pieces that no thread has `taken`, longest first, and return their number."""
    first_piece = atomic_add(taken, 0, n_seats)
    n_taken = max(0, min(n_seats, len(pieces) - first_piece))
    for seat in range(n_taken):
        piece = first_piece + seat
        doc, start, end = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        hand.doc[seat], hand.long_row[seat] = doc, pieces[piece, 3]
        hand.start[seat], hand.length[seat] = start, end - start
        doc_key = subkey(key, chunk.first_row + doc)
        hand.piece_key[seat] = subkey(doc_key, start - chunk.doc_start[doc])
        prefetch_piece(chunk, start, end)
    return U64(n_taken)


@inlined
def prefetch_piece(chunk: FrozenChunk, start: int, end: int) -> None:
    """Pieces are in order of length, so each lies far from the one before."""
    for token in range(start, end + LANES - 1, LANES):
        prefetch(chunk.words, token, to_write=False)
    for token in range(start, end + 4 * LANES - 1, 4 * LANES):
        prefetch(chunk.topics, token, to_write=False)
        prefetch(chunk.drawn, token, to_write=False)


@inlined
def weigh_document(
    seats: Seats, seat: int, chunk: FrozenChunk, scale: Vector, prior: RowPrior
) -> None:
    """Count the topics of the seat's document, unless it is long and they were kept."""
    hand, doc_topic, n_topics = seats.hands[0], seats.doc_topic, U64(len(scale))
    doc, long_row, first = hand.doc[seat], hand.long_row[seat], hand.first[seat]
    # A common prior needs one row.
    hand.first_alpha[seat] = first_alpha = first if len(prior.starts) else U64(0)
    if first_alpha == first:
        fill_alpha(seats.alpha[first:], prior, doc)
    if long_row >= 0:
        for k in range(n_topics):
            doc_topic[first + k] = chunk.long_counts[long_row, k]
    else:
        for k in range(n_topics):
            doc_topic[first + k] = 0
        for token in range(U64(chunk.doc_start[doc]), U64(chunk.doc_start[doc + 1])):
            doc_topic[first + chunk.topics[token]] += 1
    for k in range(n_topics):
        in_document = F32(doc_topic[first + k]) + seats.alpha[first_alpha + k]
        seats.weights[first + k] = in_document * scale[k]


@inlined
def still_seated(hand: Hand, n_seated: int, step: int) -> int:
    """How many of the pieces have a token for this step."""
    while hand.length[n_seated - U64(1)] == step:
        n_seated -= U64(1)
    return n_seated


@inlined
def weight_without(seats: Seats, seat: int, old: int, scale_without: Vector) -> F32:
    """Note the topic of the seat's token, and return its weight without that token."""
    hand = seats.hands[0]
    at = hand.first[seat] + old
    hand.old[seat], hand.counted_weight[seat] = old, seats.weights[at]
    others = F32(np.int32(seats.doc_topic[at] - 1))
    return (others + seats.alpha[hand.first_alpha[seat] + old]) * scale_without[old]


@inlined
def throw(hand: Hand, n_seated: int, step: int, sums: Vector) -> None:
    """Find where a random fraction falls among each seat's lanes, and what lies beyond them."""
    for seat in range(U64(MOST_SEATS)):
        hand.fraction[seat] = uniform(subkey(hand.piece_key[seat], step))
    for seat in range(U64(0), n_seated, U64(PICKED_AT_ONCE)):
        pick_lanes(sums, seat, hand.totals, hand.fraction, hand.beyond, hand.lane, hand.rest)


@inlined
def settle(seats: Seats, seat: int, new: int, n_moved: int) -> int:
    """Note the token's new topic, and return how many of this step's tokens have moved."""
    hand = seats.hands[0]
    old = hand.old[seat]
    seats.weights[hand.first[seat] + old] = hand.counted_weight[seat]
    hand.new[seat], hand.movers[n_moved] = new, seat
    return n_moved + U64(new != old)


@inlined
def count(seats: Seats, seat: int, k: int, change: int, scale: Vector) -> None:
    """Add a token to one of the document's topics, or take one away."""
    hand = seats.hands[0]
    at, alpha = hand.first[seat] + k, seats.alpha[hand.first_alpha[seat] + k]
    seats.doc_topic[at] = in_topic = np.int32(seats.doc_topic[at] + change)
    seats.weights[at] = (F32(in_topic) + alpha) * scale[k]


@inlined
def move(seats: Seats, seat: int, scale: Vector) -> None:
    """Count the seat's token in its new topic."""
    count(seats, seat, seats.hands[0].old[seat], -1, scale)
    count(seats, seat, seats.hands[0].new[seat], 1, scale)
