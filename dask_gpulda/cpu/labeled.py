"""Gibbs sampling among the topics that a document's labels allow (see `sampling/labels.py`).

A document's allowed topics are listed in order, and a *place* is an index into that list.
"""

from __future__ import annotations

from typing import final

import numpy as np
from numba import njit

from dask_gpulda.cpu.frozen import Corpus, Factors, Model
from dask_gpulda.cpu.gibbs import BlockSweep, Gibbs
from dask_gpulda.cpu.prior_rows import Prior, count_tables, fixed_point
from dask_gpulda.cpu.simd import U64, atomic_add, inlined, prefetch
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.sampling.batches import BatchedTokens
from dask_gpulda.sampling.labels import DocumentKind, Labeled, Labels
from dask_gpulda.sampling.methods import topic_type
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.random import below, subkey, uniform

F32 = np.float32
Vector = np.ndarray

#: How many tokens ahead a word's counts are fetched, at the first place and at the last.
_AHEAD = 4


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
) -> None:
    """Draw a topic for each token of the pieces that this thread takes, by way of `taken`."""
    words, doc_start, topics, drawn, long_counts, first_row = corpus
    word_topic, first_word, beta = model
    n_topics, scale = labels.n_topics, factors.scale
    # The list and the running sums are by place; the counts and their weights are by topic.
    allowed, sums = np.empty(n_topics, np.uint32), np.empty(n_topics, F32)
    doc_topic, weights = np.empty(n_topics, np.int32), np.empty(n_topics, F32)
    while True:
        piece = atomic_add(taken, 0, 1)
        if piece >= len(pieces):
            return
        doc, start, end, long_row = pieces[piece]
        size = U64(_list_topics(allowed, labels, doc))
        for k in allowed[:size]:
            doc_topic[k] = long_counts[long_row, k] if long_row >= 0 else 0
        if long_row < 0:
            for token in range(U64(doc_start[doc]), U64(doc_start[doc + 1])):
                doc_topic[topics[token]] += 1
        for k in allowed[:size]:
            weights[k] = (F32(doc_topic[k]) + alpha[k]) * scale[k]

        piece_key = subkey(subkey(key, first_row + doc), start - doc_start[doc])
        for token in range(start, end):
            ahead = (words[min(token + _AHEAD, end - 1)] - first_word) * n_topics
            prefetch(word_topic, ahead + allowed[0], to_write=False)
            prefetch(word_topic, ahead + allowed[size - U64(1)], to_write=False)
            # The word's row is shared, so the token leaves it by way of its topic's weight.
            word, old = U64(words[token] - first_word), topics[token]
            count = word_topic[word, old]
            without = (F32(count - 1) + beta) / (F32(count) + beta) * factors.scale_without[old]
            doc_topic[old] -= 1
            weights[old] = (F32(doc_topic[old]) + alpha[old]) * without
            total = F32(0)
            for place in range(size):
                total += (F32(word_topic[word, allowed[place]]) + beta) * weights[allowed[place]]
                sums[place] = total
            # The last sum is left out, so a target that rounds past it falls on the last place.
            target, n_passed = uniform(subkey(piece_key, token - start)) * total, 0
            for place in range(size - U64(1)):
                n_passed += sums[place] <= target
            drawn[token] = new = allowed[U64(n_passed)]
            doc_topic[new] += 1
            weights[old] = (F32(doc_topic[old]) + alpha[old]) * scale[old]
            weights[new] = (F32(doc_topic[new]) + alpha[new]) * scale[new]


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
    most_listed = 12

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
        visit.sample_with(_sample_pieces, listed, labels=labels, alpha=alpha)

    def table_sums(self, tokens: BatchedTokens, state: Vector, priors: Priors) -> Vector:
        threads = Threads(self.settings.n_threads, 16 * len(state))
        sums = np.zeros((threads.count, 3, self.settings.n_topics), np.int64)
        labels, alpha = self.labels(tokens), self.prior.alpha(priors)
        common = priors.for_kernels()[0]
        with_sum = common, common.sum(dtype=np.float64)
        threads.run(_table_sums, labels, alpha, with_sum, tokens.doc_start, state, sums)
        return sums.sum(axis=0)
