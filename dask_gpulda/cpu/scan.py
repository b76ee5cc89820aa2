"""The passes over bare counts that come before sampling: adding them up, and ordering by block."""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.base.cells import FEWEST_HASHED_WORDS, Cells, Sums, check_counts
from dask_gpulda.sampling.random import GOLDEN, mix, subkey

Vector = np.ndarray


@njit(nogil=True, cache=True)
def _add_up(
    cells: Cells,
    n_hashed: int,
    lengths: Vector,
    frequency: Vector,
    documents: Vector,
    hashes: Vector,
) -> tuple[np.uint64, float, float]:
    starts, words, counts = cells
    fingerprint, power, weight, fraction = np.uint64(0), np.uint64(1), 0.0, 0.0
    for doc in range(len(starts) - 1):
        content, hashed, length, n_distinct = np.uint64(0), np.uint64(0), np.int64(0), 0
        for cell in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
            word, count = words[cell], np.float64(counts[cell])
            if count > 0:
                tokens = np.int64(np.ceil(count))
                content += subkey(count.view(np.uint64), word)
                frequency[np.uint64(word)] += tokens
                documents[np.uint64(word)] += 1
                length += tokens
                weight += count
                if tokens != count:
                    fraction = max(fraction, count)
            # In 32 bits, since counts that were made on a GPU have no more.
            short_count = np.float32(counts[cell])
            if short_count > 0 and word < n_hashed:
                hashed += subkey(np.uint64(short_count.view(np.uint32)), word)
                n_distinct += 1
        lengths[doc] = length
        hashes[doc] = subkey(hashed, 0) if n_distinct >= FEWEST_HASHED_WORDS else np.uint64(0)
        fingerprint += mix(content + GOLDEN) * power
        power *= GOLDEN
    return fingerprint, weight, fraction


def add_up(cells: Cells, n_words: int, n_hashed: int = 0) -> Sums:
    cells = cells.on_host()
    check_counts(cells, n_words)
    lengths, hashes = np.empty(cells.n_docs, np.int64), np.empty(cells.n_docs, np.uint64)
    frequency, documents = np.zeros((2, n_words), np.int64)
    arrays = lengths, frequency, documents, hashes
    fingerprint, weight, fraction = _add_up(cells, n_hashed, *arrays)
    return Sums(*arrays, int(fingerprint), weight, fraction)


@njit(nogil=True, cache=True)
def _regroup(
    cells: Cells,
    blocks: Vector,
    slots: Vector,
    n_blocks: int,
    new_words: Vector,
    new_counts: Vector,
) -> Vector:
    """A counting sort of each document's cells. Returns the segments."""
    starts, words, counts = cells
    segments = np.empty((min(len(words), (len(starts) - 1) * n_blocks), 3), np.int32)
    place, tokens, n_segments = np.empty(n_blocks, np.int64), np.empty(n_blocks, np.int64), 0
    for doc in range(len(starts) - 1):
        place[:], tokens[:] = 0, 0
        for cell in range(starts[doc], starts[doc + 1]):
            place[blocks[words[cell]]] += 1
            tokens[blocks[words[cell]]] += np.int64(np.ceil(counts[cell]))
        at = starts[doc]
        for block in range(n_blocks):
            place[block], at = at, at + place[block]
            if tokens[block]:
                segments[n_segments] = doc, block, tokens[block]
                n_segments += 1
        for cell in range(starts[doc], starts[doc + 1]):
            block = blocks[words[cell]]
            new_words[place[block]], new_counts[place[block]] = slots[words[cell]], counts[cell]
            place[block] += 1
    return segments[:n_segments]


def regroup(cells: Cells, blocks: Vector, slots: Vector, n_blocks: int) -> tuple[Cells, Vector]:
    cells = cells.on_host()
    # Unlike Numba, NumPy asks for huge pages, which are several times quicker to fill.
    words, counts = np.empty_like(cells.words), np.empty_like(cells.counts)
    segments = _regroup(cells, blocks, slots, n_blocks, words, counts)
    return Cells(cells.starts, words, counts), segments
