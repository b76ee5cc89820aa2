"""Gibbs sampling among the topics that a document's labels allow (see `sampling/labels.py`).

A document's allowed topics are listed in order, and a *place* is an index into that list.
"""

from __future__ import annotations

from typing import NamedTuple, final

import numpy as np
from numba import njit

from dask_gpulda.cpu.draw import padded, topic_in_lane
from dask_gpulda.cpu.frozen import Corpus, Factors, Model
from dask_gpulda.cpu.gibbs import BlockSweep, Gibbs
from dask_gpulda.cpu.prior_rows import Prior, count_tables, fixed_point
from dask_gpulda.cpu.simd import (
    LANES,
    U64,
    aligned_zeros,
    atomic_add,
    inlined,
    lane_sums,
    pick_lane,
)
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.sampling.batches import BatchedTokens
from dask_gpulda.sampling.labels import DocumentKind, Labeled, Labels
from dask_gpulda.sampling.methods import topic_type
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.random import below, subkey, uniform

F32 = np.float32
Vector = np.ndarray

#: The pieces that a thread samples side by side, as in `dense.py`.
_SEATS = 8


class _Listed(NamedTuple):
    """The seats' documents, each with a stretch of the first three, by place."""

    topics: Vector
    doc_topic: Vector
    weights: Vector
    #: By topic.
    alpha: Vector
    scale: Vector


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
def _reweigh(seats: _Listed, at: int) -> None:
    topic = seats.topics[at]
    seats.weights[at] = (F32(seats.doc_topic[at]) + seats.alpha[topic]) * seats.scale[topic]


@inlined
def _take_seat(
    seats: _Listed, first: int, piece: Vector, corpus: Corpus, labels: Labels, place_of: Vector
) -> int:
    """List and count a document's topics from `first` on, and return their number.

    Until a token of the piece is drawn, `drawn` holds the place of its old topic.
    """
    doc, start, end, long_row = piece[0], piece[1], piece[2], piece[3]
    size = _list_topics(seats.topics[first:], labels, doc)
    for place in range(U64(size)):
        topic = seats.topics[first + place]
        place_of[topic] = place
        seats.doc_topic[first + place] = corpus.long_counts[long_row, topic] if long_row >= 0 else 0
    if long_row < 0:
        for token in range(U64(corpus.doc_start[doc]), U64(corpus.doc_start[doc + 1])):
            seats.doc_topic[first + place_of[corpus.topics[token]]] += 1
    for token in range(U64(start), U64(end)):
        corpus.drawn[token] = place_of[corpus.topics[token]]
    for place in range(U64(size)):
        _reweigh(seats, first + place)
    for place in range(U64(size), U64(padded(size))):
        seats.weights[first + place] = 0
    return size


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


@njit(nogil=True, cache=True, error_model="numpy")
def _sample_pieces(
    thread: int,
    n_threads: int,
    pieces: Vector,
    taken: Vector,
    corpus: Corpus,
    model: Model,
    factors: Factors,
    key: np.uint64,
    labels: Labels,
    alpha: Vector,
    most_allowed: int,
) -> None:
    """Draw a topic for each token of the pieces that this thread takes, by way of `taken`."""
    words, doc_start, _, drawn, _, first_row = corpus
    word_topic, first_word, beta = model
    width, room = U64(padded(most_allowed)), _SEATS * padded(most_allowed)
    seats = _Listed(
        topics=np.empty(room, np.uint32),
        doc_topic=np.empty(room, np.int32),
        weights=aligned_zeros(room),
        alpha=alpha,
        scale=factors.scale,
    )
    counts, sums = np.empty(room, np.int32), aligned_zeros(room)
    place_of = np.empty(labels.n_topics, np.uint16)
    keys, starts, lengths = np.empty(_SEATS, U64), np.empty(_SEATS, U64), np.empty(_SEATS, U64)
    sizes, lanes, rests = (
        np.empty(_SEATS, np.int64),
        np.empty(_SEATS, np.int32),
        np.empty(_SEATS, F32),
    )

    while True:
        first_piece = atomic_add(taken, 0, _SEATS)
        n_seats = min(_SEATS, len(pieces) - first_piece)
        if n_seats <= 0:
            return
        for seat in range(U64(n_seats)):
            piece = pieces[first_piece + np.int64(seat)]
            doc, start, end, _ = piece
            keys[seat] = subkey(subkey(key, first_row + doc), start - doc_start[doc])
            starts[seat], lengths[seat] = start, end - start
            sizes[seat] = _take_seat(seats, seat * width, piece, corpus, labels, place_of)

        for step in range(lengths[0]):
            while lengths[n_seats - 1] == step:  # the longest come first
                n_seats -= 1
            for seat in range(U64(n_seats)):
                word, first = U64(words[starts[seat] + step] - first_word), seat * width
                for at in range(first, first + U64(sizes[seat])):
                    counts[at] = word_topic[word, seats.topics[at]]
            for seat in range(U64(n_seats)):
                old = seat * width + drawn[starts[seat] + step]
                topic = seats.topics[old]
                counts[old] -= 1
                seats.doc_topic[old] -= 1
                in_document = F32(seats.doc_topic[old]) + alpha[topic]
                seats.weights[old] = in_document * factors.scale_without[topic]
            for seat in range(U64(n_seats)):
                first = seat * width
                lane_sums(counts, first, seats.weights, first, sums, first, sizes[seat], beta)
            for seat in range(U64(n_seats)):
                totals = seat * width + U64(padded(sizes[seat]) - LANES)
                u = uniform(subkey(keys[seat], step))
                lanes[seat], rests[seat], _ = pick_lane(sums, totals, u, 0)
            for seat in range(U64(n_seats)):
                token, first, size = starts[seat] + step, seat * width, sizes[seat]
                place = topic_in_lane(sums, first, padded(size), lanes[seat], rests[seat])
                new = first + min(place, U64(size - 1))  # rounding can pass the last place
                seats.doc_topic[new] += 1
                _reweigh(seats, first + drawn[token])
                _reweigh(seats, new)
                drawn[token] = seats.topics[new]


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
        listed = self.batches(tokens, block, DocumentKind.LISTED)
        labels, alpha = self.labels(tokens), self.prior.alpha(priors)
        visit.sample_with(
            _sample_pieces,
            listed,
            labels=labels,
            alpha=alpha,
            most_allowed=self.most_allowed(tokens),
        )

    def table_sums(self, tokens: BatchedTokens, state: Vector, priors: Priors) -> Vector:
        threads = Threads(self.settings.n_threads, 16 * len(state))
        sums = np.zeros((threads.count, 3, self.settings.n_topics), np.int64)
        labels, alpha = self.labels(tokens), self.prior.alpha(priors)
        common = priors.for_kernels()[0]
        with_sum = common, common.sum(dtype=np.float64)
        threads.run(_table_sums, labels, alpha, with_sum, tokens.doc_start, state, sums)
        return sums.sum(axis=0)
