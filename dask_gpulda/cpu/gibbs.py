"""Collapsed Gibbs sampling in batches (see `pieces.py`), on CPU threads.

Threads first share out a batch's pieces and only read the counts. They then share out the words,
and each applies the changes to its own rows, so nothing is locked and timing changes no result.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda import pieces
from dask_gpulda.assignments import Assignments
from dask_gpulda.cpu.simd import LANES, lane_sums, pick_lane, prefetch
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.cpu.tokens import expand, first_topics
from dask_gpulda.hashing import subkey, sweep_key, uniform
from dask_gpulda.sampler import Chunk, Priors

F32 = np.float32
Vector = np.ndarray

#: How many tokens ahead the counts that a change touches are fetched.
_AHEAD = 12
_SHORT_ROW = 256


@njit(inline="always")
def draw(
    counts: Vector, row: int, ahead: int, beta: F32, weights: Vector, sums: Vector, u: F32
) -> int:
    """A topic, in proportion to `(counts[row + k] + beta) * weights[k]`. May pass the last one.

    `ahead` is the offset of a row that is needed soon.
    """
    n_topics = np.uint64(len(weights))
    at = np.uint64(row)
    lane_sums(counts, row, beta, weights, ahead, sums)
    tail = n_topics - n_topics % np.uint64(LANES)
    for k in range(tail, n_topics):
        sums[k - tail] += (F32(counts[at + k]) + beta) * weights[k]
    lane, rest = pick_lane(sums, u)
    topic = np.int64(lane)
    # In a short row, counting to the end costs less than a mispredicted stop.
    for k in range(np.uint64(lane), n_topics, np.uint64(LANES)):
        rest -= (F32(counts[at + k]) + beta) * weights[k]
        topic += LANES * (rest >= 0)
        if n_topics > _SHORT_ROW and rest < 0:
            break
    return int(topic)


@njit(nogil=True, cache=True, error_model="numpy")
def _sample(
    thread: int,
    n_threads: int,
    batch: Vector,
    words: Vector,
    doc_start: Vector,
    topics: Vector,
    drawn: Vector,
    long_counts: Vector,
    counts: Vector,
    first_word: int,
    topic_total: Vector,
    alpha: Vector,
    beta: F32,
    beta_sum: float,
    key: np.uint64,
    first_row: int,
) -> None:
    n_topics = len(alpha)
    scale = (1 / (topic_total + beta_sum)).astype(F32)
    scale_without = (1 / (np.maximum(topic_total - 1, 0) + beta_sum)).astype(F32)
    doc_topic = np.empty(n_topics, np.int32)
    weights = np.empty(n_topics, F32)
    sums = np.empty(LANES, F32)
    for piece in range(thread, len(batch), n_threads):
        doc, start, end, long_row = batch[piece]
        if long_row >= 0:
            doc_topic[:] = long_counts[long_row]
        else:
            doc_topic[:] = 0
            for token in range(np.uint64(doc_start[doc]), np.uint64(doc_start[doc + 1])):
                doc_topic[topics[token]] += 1
        for k in range(n_topics):
            weights[k] = (F32(doc_topic[k]) + alpha[k]) * scale[k]
        doc_key, first_token = subkey(key, first_row + doc), doc_start[doc]
        for token in range(start, end):
            ahead = (words[np.uint64(min(token + 2, end - 1))] - first_word) * n_topics
            row = (words[np.uint64(token)] - first_word) * n_topics
            old = topics[np.uint64(token)]
            doc_topic[old] -= 1
            # The counts are shared, so the token leaves them by way of its topic's weight.
            own = counts[np.uint64(row + old)]
            share = F32(doc_topic[old]) + alpha[old]
            weights[old] = share * scale_without[old] * (F32(own - 1) + beta) / (F32(own) + beta)
            u = uniform(subkey(doc_key, token - first_token))
            topic = draw(counts, row, ahead, beta, weights, sums, u)
            new = np.uint64(topic if topic < n_topics else np.int64(old))
            weights[old] = share * scale[old]
            doc_topic[new] += 1
            weights[new] = (F32(doc_topic[new]) + alpha[new]) * scale[new]
            drawn[np.uint64(token)] = new


@njit(nogil=True, cache=True)
def _apply(
    thread: int,
    n_threads: int,
    batch: Vector,
    word_edges: Vector,
    words: Vector,
    topics: Vector,
    drawn: Vector,
    word_topic: Vector,
    first_word: int,
    total_changes: Vector,
) -> None:
    changes = np.zeros(word_topic.shape[1], np.int64)
    for piece in range(len(batch)):
        start, end = batch[piece, 1], batch[piece, 2]
        if n_threads > 1:
            run = words[start:end]
            end = start + np.searchsorted(run, word_edges[thread + 1])
            start += np.searchsorted(run, word_edges[thread])
        for token in range(np.uint64(start), np.uint64(end)):
            ahead = min(token + np.uint64(_AHEAD), np.uint64(end - 1))
            prefetch(word_topic, (words[ahead] - first_word) * len(changes) + topics[ahead])
            prefetch(word_topic, (words[ahead] - first_word) * len(changes) + drawn[ahead])
            row, old, new = np.uint64(words[token] - first_word), topics[token], drawn[token]
            word_topic[row, old] -= 1
            word_topic[row, new] += 1
            changes[old] -= 1
            changes[new] += 1
    total_changes[thread] = changes


@njit(nogil=True, cache=True)
def _adopt(batch: Vector, topics: Vector, drawn: Vector, long_counts: Vector) -> None:
    for piece in range(len(batch)):
        _, start, end, long_row = batch[piece]
        if long_row >= 0:
            for token in range(start, end):
                long_counts[long_row, topics[token]] -= 1
                long_counts[long_row, drawn[token]] += 1
        for token in range(np.uint64(start), np.uint64(end)):
            topics[token] = drawn[token]


@njit(nogil=True, cache=True)
def _count_long(spans: Vector, topics: Vector, long_counts: Vector) -> None:
    for span in range(len(spans)):
        for token in range(spans[span, 1], spans[span, 2]):
            long_counts[spans[span, 3], topics[token]] += 1


def _word_edges(words: Vector, first: int, end: int, n_threads: int) -> Vector:
    """Ranges of the block's words with about equal tokens, judged from a sample."""
    sample = words[:: len(words) // 8192 + 1] if n_threads > 1 else words[:0]
    sample = np.sort(np.append(sample[(sample >= first) & (sample < end)], first))
    return np.append(sample[np.arange(n_threads) * len(sample) // n_threads], end)


class Sampler(Assignments):
    def prepare(self, chunk: Chunk) -> pieces.Tokens:
        return pieces.cut(chunk, self.settings.n_blocks, expand(chunk.cells))

    def loads(self, tokens: pieces.Tokens) -> Vector:
        return np.array(tokens.block_tokens)

    def start(self, tokens: pieces.Tokens) -> Vector:
        return first_topics(self.settings, tokens.doc_start, len(tokens.words), tokens.first_row)

    def sample(
        self,
        tokens: pieces.Tokens,
        state: Vector,
        block: int,
        word_topic: Vector,
        topic_total: Vector,
        priors: Priors,
        sweep: int,
    ) -> None:
        settings, batches = self.settings, tokens.batches(block)
        if not batches:
            return
        first_word, end_word = settings.block_edges[block : block + 2]
        work = tokens.block_tokens[block] // len(batches) * max(settings.n_topics, 64)
        threads = Threads(settings.n_threads, work)
        word_edges = _word_edges(tokens.words, first_word, end_word, threads.count)
        alpha, beta = priors.for_kernels()
        key = sweep_key(settings.seed, sweep)
        drawn = np.empty_like(state)
        changes = np.empty((threads.count, settings.n_topics), np.int64)
        long_counts = np.zeros((tokens.n_long, settings.n_topics), np.int32)
        _count_long(tokens.long_spans, state, long_counts)
        for first, end in batches:
            batch = tokens.pieces[first:end]
            threads.run(
                _sample,
                *(batch, tokens.words, tokens.doc_start, state, drawn, long_counts),
                *(word_topic.reshape(-1), first_word, topic_total),
                *(alpha, beta, float(beta) * settings.n_words, key, tokens.first_row),
            )
            threads.run(
                _apply,
                *(batch, word_edges, tokens.words, state, drawn, word_topic, first_word, changes),
            )
            _adopt(batch, state, drawn, long_counts)
            topic_total += changes.sum(axis=0)
