"""Collapsed Gibbs sampling on live counts (see `sampling/tiles.py`), on CPU threads."""

from __future__ import annotations

from typing import Any, final

import numpy as np
from numba import njit

from dask_gpulda.cpu import tokens as token_kernels
from dask_gpulda.cpu.draw import padded, topic_in_lane
from dask_gpulda.cpu.simd import LANES, U64, aligned_zeros, lane_sums, pick_lane, prefetch
from dask_gpulda.cpu.tiles import AHEAD, fetch_row, run_grid
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.assignments import Assignments
from dask_gpulda.sampling.protocol import Priors
from dask_gpulda.sampling.random import subkey, uniform

F32 = np.float32
I64: Any = np.int64
Vector = np.ndarray


@njit(nogil=True, cache=True, error_model="numpy")
def _sample(
    thread: int,
    n_threads: int,
    cells: Vector,
    tile_start: Vector,
    topic_total: Vector,
    changes: Vector,
    alpha: Vector,
    beta: F32,
    beta_sum: F32,
    doc_topic: Vector,
    word_topic: Vector,
    topics: Vector,
    key: np.uint64,
    first_row: int,
) -> None:
    n_topics, key = len(alpha), subkey(key, first_row)
    totals, scale = np.empty(n_topics, np.int64), np.empty(n_topics, F32)
    width = padded(n_topics)
    weights, sums = aligned_zeros(width), aligned_zeros(width + LANES)

    def count(doc: np.uint64, word: np.uint64, k: np.uint64, change: int) -> None:
        doc_topic[doc, k] += change
        word_topic[word, k] += change
        totals[k] += change
        scale[k] = F32(1) / (F32(max(totals[k], 0)) + beta_sum)
        weights[k] = (F32(doc_topic[doc, k]) + alpha[k]) * scale[k]

    for tile in range(thread, len(tile_start) - 1, n_threads):
        for k in range(n_topics):
            totals[k] = topic_total[k]
            scale[k] = F32(1) / (F32(max(totals[k], 0)) + beta_sum)
        for cell in range(tile_start[tile], tile_start[tile + 1]):
            ahead = min(cell + AHEAD, len(cells) - 1)
            fetch_row(doc_topic, cells[ahead, 0])
            fetch_row(word_topic, cells[ahead, 1])
            prefetch(topics, cells[ahead, 2], to_write=True)
            doc, word, first = np.uint64(cells[cell, 0]), np.uint64(cells[cell, 1]), cells[cell, 2]
            row = cells[cell, 1] * n_topics
            for k in range(n_topics):
                weights[k] = (F32(doc_topic[doc, k]) + alpha[k]) * scale[k]
            for token in range(first, first + cells[cell, 3]):
                old = int(topics[token])
                count(doc, word, np.uint64(old), -1)
                lane_sums(word_topic, row, weights, 0, sums, 0, n_topics, beta)
                lane, rest, _ = pick_lane(sums, width, uniform(subkey(key, token)), 0)
                new: int = I64(topic_in_lane(sums, U64(0), U64(width), lane % LANES, rest))
                topics[token] = new = new if new < n_topics else old
                count(doc, word, np.uint64(new), 1)
        for k in range(n_topics):
            changes[thread, k] += totals[k] - topic_total[k]


@njit(nogil=True, cache=True)
def _count_docs(doc_start: Vector, topics: Vector, doc_topic: Vector) -> None:
    for doc in range(len(doc_topic)):
        for token in range(np.uint64(doc_start[doc]), np.uint64(doc_start[doc + 1])):
            doc_topic[doc, topics[token]] += 1


@final
class Sampler(Assignments[tiles.TiledTokens], tiles.Tiled):
    token_kernels = token_kernels

    def sample(
        self,
        tokens: tiles.TiledTokens,
        state: Vector,
        block: int,
        word_topic: Vector,
        topic_total: Vector,
        priors: Priors,
        sweep: int,
    ) -> None:
        settings = self.settings
        for grid in tokens.grids_of(block):
            doc_topic = np.zeros((grid.end_doc - grid.first_doc, settings.n_topics), np.int32)
            _count_docs(tokens.doc_start[grid.first_doc :], state, doc_topic)
            run_grid(
                _sample,
                settings,
                tokens,
                grid,
                topic_total,
                priors,
                doc_topic=doc_topic,
                word_topic=word_topic,
                topics=state,
                key=settings.key(sweep),
                first_row=tokens.first_row,
            )
