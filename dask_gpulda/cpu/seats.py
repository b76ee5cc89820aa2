"""What a thread keeps of the documents that it samples: their topic counts, and weights from them.

A topic's weight is `(doc_topic + alpha) * scale`, where `scale = 1 / (topic_total + V beta)`. Each
document has a seat, which is its row in every array here.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda.cpu.frozen import Factors
from dask_gpulda.cpu.prior_rows import fill_alpha
from dask_gpulda.cpu.simd import U64, inlined
from dask_gpulda.sampling.prior_rows import RowPrior

F32 = np.float32
Vector = np.ndarray

#: Adding a token to its group's sum takes as long as adding this many topics.
_TOKEN_COST = 2


class Seats(NamedTuple):
    doc_topic: Vector
    weights: Vector
    #: The sum of each group's weights, and last that of all. In float64, they do not drift.
    group_sums: Vector
    #: A row for each seat, or only the common prior.
    alpha: Vector


@inlined
def alpha_row(seats: Seats, seat: int) -> int:
    return U64(min(seat, len(seats.alpha) - 1))


@inlined
def take_seat(
    seats: Seats,
    seat: int,
    doc: int,
    topics: Vector,
    kept: Vector,
    factors: Factors,
    prior: RowPrior,
) -> None:
    """Count a document's `topics`, unless it is long and its counts were `kept`."""
    doc_topic, weights, group_sums, _ = seats
    _, scale, _, group_bits, group_prior = factors
    n_topics, own_prior = len(scale), len(prior.starts) > 0
    alpha = seats.alpha[alpha_row(seats, seat)]
    if own_prior:
        fill_alpha(alpha, prior, doc)
    if len(kept):
        for k in range(n_topics):
            doc_topic[seat, k] = kept[k]
    else:
        for k in range(n_topics):
            doc_topic[seat, k] = 0
        for k in topics:
            doc_topic[seat, k] += 1
    for k in range(n_topics):
        weights[seat, k] = (F32(doc_topic[seat, k]) + alpha[k]) * scale[k]

    # The groups are summed over the topics or over the tokens, whichever is quicker.
    by_topic = own_prior or _TOKEN_COST * len(topics) > n_topics
    for group in range(len(group_prior)):
        first, end = U64(group << group_bits), U64(min(group + 1 << group_bits, n_topics))
        in_group = 0.0 if own_prior else group_prior[group]
        if own_prior:
            for k in range(first, end):
                in_group += weights[seat, k]
        elif by_topic:
            for k in range(first, end):
                in_group += doc_topic[seat, k] * scale[k]
        group_sums[seat, group] = in_group
    if not by_topic:
        for k in topics:
            group_sums[seat, U64(k >> group_bits)] += scale[k]
    total = 0.0
    for group in range(len(group_prior)):
        total += group_sums[seat, group]
    group_sums[seat, -1] = total


@inlined
def count(seats: Seats, seat: int, topic: int, change: int, factors: Factors) -> None:
    """Add a token to one of the document's topics, or take one away."""
    doc_topic, weights, group_sums, _ = seats
    k = U64(topic)
    scale = factors.scale[k]
    doc_topic[seat, k] += change
    weights[seat, k] = (F32(doc_topic[seat, k]) + seats.alpha[alpha_row(seats, seat), k]) * scale
    group_sums[seat, k >> U64(factors.group_bits)] += change * scale
    group_sums[seat, -1] += change * scale


@inlined
def topic_at(seats: Seats, seat: int, target: float, group_bits: int, beyond: int) -> int:
    """The topic at `target` in the seat's weights, or `beyond` if that is past them all."""
    _, weights, group_sums, _ = seats
    for group in range(group_sums.shape[1] - 1):
        if target < group_sums[seat, group]:
            end = min(group + 1 << group_bits, weights.shape[1])
            for k in range(group << group_bits, end):
                target -= weights[seat, U64(k)]
                if target < 0:
                    return k
            break
        target -= group_sums[seat, group]
    return beyond
