"""Keeps a bound on the weights of each group of a seat's topics, to pick a topic by weight alone.

A short document among many topics is not worth a pass over its seat's rows. It finds them *vacant*,
with the common prior's weights alone, changes them token by token, and leaves them vacant again.
"""

from __future__ import annotations

import numpy as np

from dask_gpulda.cpu.draw import padded, topic_in_lane
from dask_gpulda.cpu.frozen import FrozenChunk
from dask_gpulda.cpu.seats import GROUP, Seats, count, weigh_document
from dask_gpulda.cpu.simd import LANES, U64, inlined, pick_lane, weight_sums
from dask_gpulda.sampling.prior_rows import RowPrior

F32 = np.float32
Vector = np.ndarray

#: A bound starts this far above its sum, so that it holds when a large weight is taken from it.
_MARGIN = 1 + 2.0**-17

#: Counting a token into a vacant seat, and out again, takes as long as weighing this many topics.
_TOKEN_WORK = 24


@inlined
def _sum_group(seats: Seats, seat: int, group: int, n_topics: int) -> tuple[int, int]:
    """Write a group's running sums past those of the seats. Returns their start and width."""
    start, first_sum = group * U64(GROUP), U64(len(seats.sums) - GROUP - LANES)
    width = min(U64(GROUP), U64(padded(n_topics)) - start)
    weight_sums(seats.weights, seats.hands[0].first[seat] + start, seats.sums, first_sum, width)
    return first_sum, width


@inlined
def bound_prior(seats: Seats, alpha: Vector, scale: Vector) -> None:
    """Begin a batch, whose scales are new: no seat is vacant, and the prior has new bounds."""
    for seat in range(seats.n_seats):
        seats.hands[0].vacant[seat] = False
    for group in range(seats.group_bounds.shape[1]):
        total = 0.0
        for k in range(group * GROUP, min((group + 1) * GROUP, len(scale))):
            total += alpha[k] * scale[k]
        seats.group_bounds[seats.n_seats, group] = total * _MARGIN


@inlined
def _is_short(chunk: FrozenChunk, doc: int, prior: RowPrior) -> bool:
    length = chunk.doc_start[doc + 1] - chunk.doc_start[doc]
    return len(prior.starts) == 0 and length * _TOKEN_WORK < len(prior.common)


@inlined
def sit_down(seats: Seats, seat: int, chunk: FrozenChunk, scale: Vector, prior: RowPrior) -> None:
    """Weigh the seat's document, and bound its groups. Neither depends on who sat there before."""
    hand, bounds = seats.hands[0], seats.group_bounds[seat]
    doc = hand.doc[seat]
    short = _is_short(chunk, doc, prior)
    by_token = short and hand.vacant[seat]
    if not by_token:
        weigh_document(seats, seat, chunk, scale, prior)
    if short:
        for group in range(len(bounds)):
            bounds[group] = seats.group_bounds[seats.n_seats, group]
        for token in range(U64(chunk.doc_start[doc]), U64(chunk.doc_start[doc + 1])):
            k = U64(chunk.topics[token])
            bounds[k // U64(GROUP)] += scale[k] * _MARGIN
            if by_token:
                count(seats, seat, k, 1, scale)
    else:
        for group in range(U64(len(bounds))):
            first_sum, width = _sum_group(seats, seat, group, len(scale))
            _, _, total = pick_lane(seats.sums, first_sum + width, 0, 0)
            bounds[group] = total * _MARGIN
    all_groups = 0.0
    for group in range(len(bounds)):
        all_groups += bounds[group]
    hand.all_groups[seat] = all_groups


@inlined
def stand_up(seats: Seats, seat: int, chunk: FrozenChunk, scale: Vector, prior: RowPrior) -> None:
    """Leave the seat vacant, if that is quick."""
    hand = seats.hands[0]
    doc, start = hand.doc[seat], hand.start[seat]
    hand.vacant[seat] = _is_short(chunk, doc, prior)
    if hand.vacant[seat]:
        for token in range(U64(chunk.doc_start[doc]), U64(chunk.doc_start[doc + 1])):
            in_piece = start <= token < start + hand.length[seat]
            k = chunk.drawn[token] if in_piece else chunk.topics[token]
            count(seats, seat, U64(k), -1, scale)


@inlined
def move_bounds(seats: Seats, seat: int, scale: Vector) -> None:
    """Follow `seats.move`."""
    hand = seats.hands[0]
    old, new = hand.old[seat], hand.new[seat]
    seats.group_bounds[seat, old // U64(GROUP)] -= scale[old]
    seats.group_bounds[seat, new // U64(GROUP)] += scale[new]
    hand.all_groups[seat] += np.float64(scale[new]) - scale[old]


@inlined
def pick_by_weight(seats: Seats, seat: int, fraction: F32, n_topics: int) -> int:
    """The topic at this fraction of the groups' bounds, or `n_topics` if it falls on none."""
    hand = seats.hands[0]
    old = hand.old[seat]
    change = np.float64(seats.weights[hand.first[seat] + old]) - hand.counted_weight[seat]
    target = fraction * (hand.all_groups[seat] + change)
    for group in range(U64(seats.group_bounds.shape[1])):
        bound = seats.group_bounds[seat, group] + change * (group == old // U64(GROUP))
        if target < bound:
            first_sum, width = _sum_group(seats, seat, group, n_topics)
            lane, rest, _ = pick_lane(seats.sums, first_sum + width, 0, F32(target))
            if lane < LANES:
                return group * U64(GROUP) + topic_in_lane(seats.sums, first_sum, width, lane, rest)
            break
        target -= bound
    return U64(n_topics)
