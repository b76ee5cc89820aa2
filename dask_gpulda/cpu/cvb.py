"""Collapsed variational Bayes (see `sampling/distributions.py`), on CPU threads.

A cell's new distribution is proportional to `a b / c`, where `a`, `b` and `c` are the means of the
document's, the word's and the topic's counts without one of the cell's tokens, each plus its prior.
That is CVB0 (Asuncion et al. 2009). CVB (Teh, Newman and Welling 2006) multiplies it by
`exp((var(c) / c^2 - var(a) / a^2 - var(b) / b^2) / 2)`.
"""

from __future__ import annotations

from typing import final

import numpy as np
from numba import njit

from dask_gpulda.cpu import tokens as token_kernels
from dask_gpulda.cpu.simd import LANES
from dask_gpulda.cpu.threads import Threads
from dask_gpulda.cpu.tiles import AHEAD, fetch_row, run_grid
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.distributions import CODE_OF_LEAST, DROPPED_BITS, Distributions
from dask_gpulda.sampling.protocol import Priors

F32 = np.float32
U64 = np.uint64
Vector = np.ndarray

_compiled = njit(nogil=True, cache=True, error_model="numpy")
_inlined = njit(error_model="numpy", forceinline=True)
_ZERO, _HALF, _ONE = F32(0), F32(0.5), F32(1)
_BITS_OF_2_TO_52 = (1023 + 52) << 52


@_inlined
def _encode(probability: F32) -> np.uint16:
    bits = np.int32(F32(probability).view(np.int32) + (1 << DROPPED_BITS - 1))
    return np.uint16(max(np.int32((bits >> DROPPED_BITS) - CODE_OF_LEAST), np.int32(0)))


@_inlined
def _decode(code: np.uint16) -> F32:
    return np.int32((code + CODE_OF_LEAST) << DROPPED_BITS).view(F32)


@_inlined
def _moment(column: int, p: F32) -> F32:
    """One token's part in a topic's mean (column 0) or variance (column 1)."""
    return p * (_ONE - p) if column else p


@_inlined
def _in_units(units: F32, moment: F32) -> np.int64:
    """Up to 2^52, rounded by way of a float64's bits, since AVX2 converts no 64-bit integers."""
    return np.float64(np.float64(units * moment) + 2.0**52).view(np.int64) - _BITS_OF_2_TO_52


@_inlined
def _in_tokens(units: np.int64, per_unit: F32) -> F32:
    """In two halves, for the same reason."""
    high, low = np.int32(units >> 32), np.int32((units >> 1) & 0x7FFFFFFF)
    return (F32(high) * F32(2**32) + F32(low) * F32(2)) * per_unit


@_inlined
def _larger(a: F32, b: F32) -> F32:
    """One instruction, where `max` also looks for NaN."""
    return a if a > b else b


@_inlined
def _exp(x: F32) -> F32:
    """Within 4e-6, and 0 under 2^-126. Unlike libm's, it vectorises and is the same everywhere."""
    power = -_larger(-_larger(x * F32(1.442695), F32(-127)), F32(-127))
    whole = np.int32(power + F32(127.5))
    y = (power - (F32(whole) - F32(127))) * F32(0.6931472)
    series = _ONE + y * (
        _ONE + y * (_HALF + y * (F32(1 / 6) + y * (F32(1 / 24) + y * F32(1 / 120))))
    )
    return series * np.int32(whole << 23).view(F32)


@_inlined
def _sum(weights: Vector, sums: Vector) -> F32:
    """In a fixed order, lane by lane. `weights` is padded with zeros to whole vectors."""
    for lane in range(LANES):
        sums[lane] = weights[lane]
    for first in range(U64(LANES), U64(len(weights)), U64(LANES)):
        for lane in range(U64(LANES)):
            sums[lane] += weights[first + lane]
    total = _ZERO
    for lane in range(LANES // 4):
        total += (sums[lane] + sums[lane + 4]) + (sums[lane + 8] + sums[lane + 12])
    return total


@_inlined
def _add_variances(moments: Vector, n_topics: np.uint64) -> None:
    """Fill the second half of `moments`, if it has one."""
    for k in range(U64(len(moments)) - n_topics):
        moments[n_topics + k] = _moment(1, moments[k])


@_compiled
def _reweigh(first_order: Vector, exponents: Vector, weights: Vector) -> None:
    """With very small priors the exponents leave float32's range, so the largest is taken out."""
    most = F32(-np.inf)
    for k in range(len(exponents)):
        weights[k] = F32(np.log(np.float64(first_order[k]))) + exponents[k]
        most = max(most, weights[k])
    for k in range(len(exponents)):
        weights[k] = _exp(weights[k] - most)


@_compiled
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
    codes: Vector,
    unit: F32,
) -> None:
    n_topics, per_unit, totals = U64(len(alpha)), _ONE / unit, np.empty_like(topic_total)
    width = U64(len(totals))
    first_order, exponents = np.empty_like(alpha), np.empty_like(alpha)
    weights, sums = np.zeros(-(-len(alpha) // LANES) * LANES, F32), np.empty(LANES, F32)
    # One token's moments, before and after, and the three counts as they would be without it.
    rows = np.empty((5, len(totals)), F32)
    old, new, in_doc, in_word, in_all = rows[0], rows[1], rows[2], rows[3], rows[4]
    for tile in range(thread, len(tile_start) - 1, n_threads):
        for k in range(len(totals)):
            totals[k] = topic_total[k]
        for cell in range(tile_start[tile], tile_start[tile + 1]):
            ahead = min(cell + AHEAD, len(cells) - 1)
            fetch_row(doc_topic, cells[ahead, 0])
            fetch_row(word_topic, cells[ahead, 1])
            fetch_row(codes, cells[ahead, 2])
            doc, word, item = U64(cells[cell, 0]), U64(cells[cell, 1]), U64(cells[cell, 2])
            count = np.int32(cells[cell, 3]).view(F32)
            one, units = min(count, _ONE), count * unit

            for k in range(n_topics):
                old[k] = _decode(codes[item, k])
            _add_variances(old, n_topics)
            for k in range(width):
                in_doc[k] = _larger(doc_topic[doc, k] - one * old[k], _ZERO)
            for k in range(width):
                in_word[k] = _larger(
                    _in_tokens(word_topic[word, k], per_unit) - one * old[k], _ZERO
                )
            for k in range(width):
                in_all[k] = _larger(_in_tokens(totals[k], per_unit) - one * old[k], _ZERO)
            for k in range(n_topics):
                ratio = (in_word[k] + beta) / (in_all[k] + beta_sum)
                weights[k] = first_order[k] = (in_doc[k] + alpha[k]) * ratio
            if width > n_topics:
                for k in range(n_topics):
                    a, b, c = in_doc[k] + alpha[k], in_word[k] + beta, in_all[k] + beta_sum
                    spread = in_doc[n_topics + k] / (a * a) + in_word[n_topics + k] / (b * b)
                    exponents[k] = _HALF * (in_all[n_topics + k] / (c * c) - spread)
                    weights[k] *= _exp(exponents[k])
            total = _sum(weights, sums)
            if width > n_topics and not 1e-20 < total < 1e30:
                _reweigh(first_order, exponents, weights)
                total = _sum(weights, sums)

            per_total = _ONE / total
            for k in range(n_topics):
                codes[item, k] = code = _encode(weights[k] * per_total)
                new[k] = _decode(code)
            _add_variances(new, n_topics)
            for k in range(width):
                change = _in_units(units, new[k]) - _in_units(units, old[k])
                word_topic[word, k] += change
                totals[k] += change
            for k in range(width):
                doc_topic[doc, k] += count * (new[k] - old[k])
        for k in range(len(totals)):
            changes[thread, k] += totals[k] - topic_total[k]


@_compiled
def _sum_docs(
    thread: int, n_threads: int, doc_start: Vector, counts: Vector, codes: Vector, doc_topic: Vector
) -> None:
    n_topics = codes.shape[1]
    for doc in range(thread, len(doc_topic), n_threads):
        for cell in range(U64(doc_start[doc]), U64(doc_start[doc + 1])):
            count = counts[cell]
            for column in range(doc_topic.shape[1] // n_topics):
                at = U64(column * n_topics)
                for k in range(U64(n_topics)):
                    doc_topic[doc, at + k] += count * _moment(column, _decode(codes[cell, k]))


@_compiled
def _add_words(words: Vector, units: Vector, codes: Vector, word_topic: Vector) -> None:
    n_topics = codes.shape[1]
    for cell in range(len(words)):
        word, weight = words[cell], units[cell]
        if 0 <= word < len(word_topic):
            for column in range(word_topic.shape[1] // n_topics):
                at = U64(column * n_topics)
                for k in range(U64(n_topics)):
                    moment = _moment(column, _decode(codes[cell, k]))
                    word_topic[word, at + k] += _in_units(weight, moment)


@final
class Sampler(Distributions):
    token_kernels = token_kernels

    def add_counts(
        self, tokens: tiles.TiledTokens, state: Vector, first_word: int, word_topic: Vector
    ) -> None:
        units = tokens.counts * F32(self.method.unit)
        _add_words(tokens.words - np.int32(first_word), units, state, word_topic)

    def doc_moments(self, tokens: tiles.TiledTokens, state: Vector, first: int, end: int) -> Vector:
        doc_topic = np.zeros((end - first, self.width), F32)
        threads = Threads(self.settings.n_threads, state.size // 4)
        threads.run(_sum_docs, tokens.doc_start[first:], tokens.counts, state, doc_topic)
        return doc_topic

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
        for grid in tokens.grids_of(block):
            doc_topic = self.doc_moments(tokens, state, grid.first_doc, grid.end_doc)
            run_grid(
                _sample,
                self.settings,
                tokens,
                grid,
                topic_total,
                priors,
                doc_topic=doc_topic,
                word_topic=word_topic,
                codes=state,
                unit=F32(self.method.unit),
            )
