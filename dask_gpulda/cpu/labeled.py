"""Gibbs sampling among the topics that a document's labels allow (see `sampling/labels.py`).

A document's allowed topics are listed in order, and a *place* is an index into that list.
"""

from __future__ import annotations

from typing import NamedTuple, final

import numpy as np
from numba import njit

from dask_gpulda.cpu.draw import padded, topic_in_lane
from dask_gpulda.cpu.frozen import FrozenBlock, FrozenChunk
from dask_gpulda.cpu.gibbs import BlockSweep, Gibbs
from dask_gpulda.cpu.prior_rows import Prior, count_tables, fixed_point
from dask_gpulda.cpu.seats import (
    Seats,
    empty_seats,
    move,
    settle,
    still_seated,
    take_pieces,
    throw,
    weight_without,
)
from dask_gpulda.cpu.simd import LANES, U64, inlined, kernel, lane_sums, prefetch
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.sampling.batches import BatchedTokens
from dask_gpulda.sampling.labels import DocumentKind, Labeled, Labels
from dask_gpulda.sampling.methods import topic_type
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.random import below, subkey

F32 = np.float32
Vector = np.ndarray


class _Lists(NamedTuple):
    """Seats whose rows are by place, and more rows like those."""

    seats: Seats
    topics: Vector
    word_counts: Vector
    scale: Vector
    scale_without: Vector
    #: By topic, for the document that was listed last.
    place_of: Vector


def _empty_lists(most_allowed: int, n_topics: int) -> _Lists:
    seats = empty_seats(most_allowed)
    size = len(seats.weights)
    return _Lists(
        seats=seats,
        topics=np.empty(size, np.uint32),
        word_counts=np.empty(size, np.int32),
        scale=np.empty(size, F32),
        scale_without=np.empty(size, F32),
        place_of=np.empty(n_topics, np.uint16),
    )


@inlined
def _list_topics(allowed: Vector, labels: Labels, doc: int) -> int:
    """Write the document's topics, and return their number: 0 if it has no label."""
    size = 0
    for entry in range(labels.starts[doc], labels.starts[doc + 1]):
        column = labels.columns[entry]
        first = column * labels.topics_per_label
        n_topics = labels.topics_per_label if column < labels.n_labels else labels.n_free
        for topic in range(first, first + n_topics):
            allowed[size] = topic
            size += 1
    return size


@inlined
def _list_document(
    lists: _Lists, seat: int, chunk: FrozenChunk, block: FrozenBlock, labels: Labels, alpha: Vector
) -> None:
    """List, count and weigh the topics of the seat's document.

    Until a token of the piece is drawn, `drawn` holds the place of its old topic.
    """
    seats, place_of = lists.seats, lists.place_of
    hand = seats.hands[0]
    doc, long_row, first = hand.doc[seat], hand.long_row[seat], hand.first[seat]
    size = _list_topics(lists.topics[first:], labels, doc)
    end, totals = first + U64(size), first + U64(padded(size))
    hand.first_alpha[seat], hand.n_listed[seat], hand.totals[seat] = first, size, totals
    for at in range(first, end):
        topic = lists.topics[at]
        place_of[topic] = at - first
        seats.doc_topic[at] = chunk.long_counts[long_row, topic] if long_row >= 0 else 0
        seats.alpha[at] = alpha[topic]
        lists.scale[at], lists.scale_without[at] = block.scale[topic], block.scale_without[topic]
    if long_row < 0:
        for token in range(U64(chunk.doc_start[doc]), U64(chunk.doc_start[doc + 1])):
            seats.doc_topic[first + place_of[chunk.topics[token]]] += 1
    for token in range(hand.start[seat], hand.start[seat] + hand.length[seat]):
        chunk.drawn[token] = place_of[chunk.topics[token]]
    for at in range(first, totals):
        weight = (F32(seats.doc_topic[at]) + seats.alpha[at]) * lists.scale[at]
        seats.weights[at] = weight if at < end else 0


@njit(nogil=True, cache=True)
def _first_topics(
    labels: Labels, doc_start: Vector, first_row: int, key: np.uint64, topics: Vector
) -> None:
    allowed = np.empty(labels.n_topics, np.int32)
    for doc in range(len(doc_start) - 1):
        size, doc_key = _list_topics(allowed, labels, doc), subkey(key, first_row + doc)
        for token in range(doc_start[doc], doc_start[doc + 1]):
            place = below(subkey(doc_key, token - doc_start[doc]), size or labels.n_topics)
            topics[token] = allowed[place] if size else np.int32(place)


@kernel
def _draw_batch(
    lists: _Lists,
    pieces: Vector,
    taken: Vector,
    chunk: FrozenChunk,
    block: FrozenBlock,
    key: np.uint64,
    labels: Labels,
    alpha: Vector,
) -> None:
    """Draw a topic for each token of the pieces that this thread takes, by way of `taken`."""
    seats, counts = lists.seats, lists.word_counts
    hand, weights, sums = seats.hands[0], seats.weights, seats.sums
    last_token = U64(len(chunk.words) - 1)
    while True:
        n_seated = take_pieces(hand, seats.n_seats, pieces, taken, chunk, key)
        if not n_seated:
            return
        for seat in range(n_seated):
            _list_document(lists, seat, chunk, block, labels, alpha)
        for step in range(hand.length[0]):
            n_seated = still_seated(hand, n_seated, step)
            for seat in range(n_seated):
                token, first = hand.start[seat] + step, hand.first[seat]
                word = U64(chunk.words[token] - block.first_word)
                next_word = chunk.words[min(token + U64(1), last_token)] - block.first_word
                for at in range(first, first + hand.n_listed[seat]):
                    topic = lists.topics[at]
                    counts[at] = block.word_topic[word, topic]
                    prefetch(block.word_topic, next_word * labels.n_topics + topic, to_write=False)
            for seat in range(n_seated):
                first, old = hand.first[seat], U64(chunk.drawn[hand.start[seat] + step])
                counts[first + old] -= 1
                weights[first + old] = weight_without(seats, seat, old, lists.scale_without[first:])
            for seat in range(n_seated):
                first, size = hand.first[seat], hand.n_listed[seat]
                lane_sums(counts, first, weights, first, sums, first, size, block.beta)
            throw(hand, n_seated, step, sums)
            n_moved = U64(0)
            for seat in range(n_seated):
                first, lane = hand.first[seat], hand.lane[seat] % U64(LANES)
                width = hand.totals[seat] - first
                place = topic_in_lane(sums, first, width, lane, hand.rest[seat])
                new = min(place, hand.n_listed[seat] - U64(1))  # rounding can pass the last place
                chunk.drawn[hand.start[seat] + step] = lists.topics[first + new]
                n_moved = settle(seats, seat, new, n_moved)
            for mover in range(n_moved):
                seat = hand.movers[mover]
                move(seats, seat, lists.scale[hand.first[seat] :])


@njit(nogil=True, cache=True, error_model="numpy")
def _table_sums(
    thread: int,
    n_threads: int,
    labels: Labels,
    alpha: Vector,
    common: Prior,
    doc_start: Vector,
    topics: Vector,
    sums: Vector,
) -> None:
    allowed, counts = np.empty(len(alpha), np.int32), np.empty(len(alpha), np.int32)
    tables = np.empty(len(alpha))
    for doc in range(thread, len(doc_start) - 1, n_threads):
        size, alpha_sum = _list_topics(allowed, labels, doc), 0.0
        if not size:
            continue
        for k in allowed[:size]:
            counts[k], tables[k] = 0, 0.0
            alpha_sum += alpha[k]
        own_topics = topics[doc_start[doc] : doc_start[doc + 1]]
        exposure, gain = count_tables(tables, counts, own_topics, (alpha, alpha_sum), common)
        sums[thread, 2, 0] += fixed_point(gain)
        if size > 1:
            for k in allowed[:size]:
                sums[thread, 0, k] += fixed_point(tables[k])
                sums[thread, 1, k] += fixed_point(exposure)


@final
class Sampler(Labeled, Gibbs):
    def start(self, tokens: BatchedTokens) -> Vector:
        topics: Vector = np.empty(len(tokens.words), topic_type(self.settings.n_topics))
        key = self.settings.key(0)
        _first_topics(self.labels(tokens), tokens.doc_start, tokens.first_row, key, topics)
        return topics

    def sample_visit(
        self, visit: BlockSweep, tokens: BatchedTokens, block: int, priors: Priors
    ) -> None:
        if whole := self.batches(tokens, block, DocumentKind.WHOLE):
            visit.sample(self.row_prior(tokens, priors), whole)
        if listed := self.batches(tokens, block, DocumentKind.LISTED):
            sizes = self.most_allowed(tokens), self.settings.n_topics
            lists = [_empty_lists(*sizes) for _ in range(visit.n_threads)]
            labels, alpha = self.labels(tokens), self.prior.alpha(priors)
            visit.sample_with(_draw_batch, lists, listed, labels, alpha)

    def table_sums(self, tokens: BatchedTokens, state: Vector, priors: Priors) -> Vector:
        threads = Threads(self.settings.n_threads, 16 * len(state))
        sums = np.zeros((threads.count, 3, self.settings.n_topics), np.int64)
        labels, alpha = self.labels(tokens), self.prior.alpha(priors)
        common = priors.for_kernels()[0]
        with_sum = common, common.sum(dtype=np.float64)
        threads.run(_table_sums, labels, alpha, with_sum, tokens.doc_start, state, sums)
        return sums.sum(axis=0)
