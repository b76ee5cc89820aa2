"""What a thread keeps of the documents that it samples: their topic counts, and weights from them.

A topic's weight is `(doc_topic + alpha) * scale`, where `scale = 1 / (topic_total + V beta)`. Each
document has a seat, which is its row in every array here.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda.cpu.frozen import Factors
from dask_gpulda.cpu.simd import U64, inlined

F32 = np.float32
Vector = np.ndarray

#: Adding a token to its group's sum takes as long as adding this many topics.
_TOKEN_COST = 2


class Seats(NamedTuple):
    doc_topic: Vector
    weights: Vector
    #: The sum of each group's weights, and last that of all. In float64, they do not drift.
    group_sums: Vector


@inlined
def take_seat(seats: Seats, seat: int, topics: Vector, kept: Vector, factors: Factors) -> None:
    """Count a document's `topics`, unless it is long and its counts were `kept`."""
    doc_topic, weights, group_sums = seats
    alpha, scale, _, group_bits, group_prior = factors
    n_topics = len(alpha)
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
    by_topic = _TOKEN_COST * len(topics) > n_topics
    for group in range(len(group_prior)):
        in_group = group_prior[group]
        if by_topic:
            for k in range(U64(group << group_bits), U64(min(group + 1 << group_bits, n_topics))):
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
    doc_topic, weights, group_sums = seats
    k = U64(topic)
    scale = factors.scale[k]
    doc_topic[seat, k] += change
    weights[seat, k] = (F32(doc_topic[seat, k]) + factors.alpha[k]) * scale
    group_sums[seat, k >> U64(factors.group_bits)] += change * scale
    group_sums[seat, -1] += change * scale


@inlined
def topic_at(seats: Seats, seat: int, target: float, group_bits: int, beyond: int) -> int:
    """The topic at `target` in the seat's weights, or `beyond` if that is past them all."""
    _, weights, group_sums = seats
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
