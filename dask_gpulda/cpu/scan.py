"""The passes over bare counts that come before sampling: adding them up, and ordering by block."""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.base.cells import FEWEST_HASHED_WORDS, Cells, Sums, check_counts
from dask_gpulda.sampling.random import GOLDEN, mix, subkey

Vector = np.ndarray


@njit(nogil=True, cache=True)
def _add_up(
    starts: Vector, words: Vector, counts: Vector, lengths: Vector, frequency: Vector
) -> tuple[np.uint64, float, float]:
    fingerprint, power, weight, fraction = np.uint64(0), np.uint64(1), 0.0, 0.0
    for doc in range(len(starts) - 1):
        content, length = np.uint64(0), np.int64(0)
        for cell in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
            count = np.float64(counts[cell])
            if count > 0:
                tokens = np.int64(np.ceil(count))
                content += subkey(count.view(np.uint64), words[cell])
                frequency[np.uint64(words[cell])] += tokens
                length += tokens
                weight += count
                if tokens != count:
                    fraction = max(fraction, count)
        lengths[doc] = length
        fingerprint += mix(content + GOLDEN) * power
        power *= GOLDEN
    return fingerprint, weight, fraction


def add_up(cells: Cells, n_words: int) -> Sums:
    cells = cells.on_host()
    check_counts(cells, n_words)
    lengths, frequency = np.empty(cells.n_docs, np.int64), np.zeros(n_words, np.int64)
    fingerprint, weight, fraction = _add_up(*cells, lengths, frequency)
    return Sums(lengths, frequency, int(fingerprint), weight, fraction)


@njit(nogil=True, cache=True)
def _hash(starts: Vector, words: Vector, counts: Vector, n_words: int, hashes: Vector) -> None:
    for doc in range(len(starts) - 1):
        content, n_distinct = np.uint64(0), 0
        for cell in range(np.uint64(starts[doc]), np.uint64(starts[doc + 1])):
            # In 32 bits, since counts that were made on a GPU have no more.
            count = np.float32(counts[cell])
            if count > 0 and words[cell] < n_words:
                content += subkey(np.uint64(count.view(np.uint32)), words[cell])
                n_distinct += 1
        hashes[doc] = subkey(content, 0) if n_distinct >= FEWEST_HASHED_WORDS else np.uint64(0)


def hash_documents(cells: Cells, n_words: int) -> Vector:
    hashes = np.empty(cells.n_docs, np.uint64)
    _hash(*cells.on_host(), n_words, hashes)
    return hashes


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
