"""One pass over a part of the corpus, on the host, and its regrouping by word block."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from dask_gpulda.base.cells import LONGEST_DOCUMENT, TOO_LONG, Cells, as_cells, check_counts
from dask_gpulda.errors import InputError
from dask_gpulda.sampling.protocol import Chunk
from dask_gpulda.sampling.random import GOLDEN, mix, subkey

Vector = np.ndarray


class Summary(NamedTuple):
    """What the client learns of a part. Fractional counts are rounded up in `n_tokens`."""

    n_docs: int
    n_cells: int
    n_tokens: int
    weight: float
    fingerprint: int


class Part(NamedTuple):
    """One partition of the input, checked. It stays on a worker."""

    cells: Cells
    #: The running total of the documents' tokens, from 0.
    ends: Vector
    frequency: Vector
    summary: Summary


@njit(nogil=True, cache=True)
def _scan(
    starts: Vector, words: Vector, counts: Vector, ends: Vector, frequency: Vector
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
                    fraction = count
        ends[doc + 1] = ends[doc] + length
        fingerprint += mix(content + GOLDEN) * power
        power *= GOLDEN
    return fingerprint, weight, fraction


def survey(matrix: Any, n_words: int, method: str, takes_fractions: bool) -> Part:
    """Check one partition's counts, and sum them by document and by word."""
    if matrix.ndim != 2 or matrix.shape[1] != n_words:
        raise InputError(f"a partition has shape {matrix.shape}, but X has {n_words} columns")
    cells = as_cells(matrix).on_host()
    check_counts(cells, n_words)
    ends, frequency = np.zeros(cells.n_docs + 1, np.int64), np.zeros(n_words, np.int64)
    fingerprint, weight, fraction = _scan(*cells, ends, frequency)
    if fraction and not takes_fractions:
        raise InputError(
            f"learning_method={method!r} needs whole counts, but the data holds {fraction:.6g}; "
            "for weights such as TF-IDF use learning_method='cvb0'"
        )
    if np.diff(ends).max(initial=0) > LONGEST_DOCUMENT:
        raise InputError(TOO_LONG)
    summary = Summary(cells.n_docs, len(cells.words), int(ends[-1]), weight, int(fingerprint))
    return Part(cells, ends, frequency, summary)


def joint_fingerprint(parts: list[Summary]) -> int:
    """The fingerprint of the parts' rows in order, which is the same however they are cut."""
    fingerprint, n_docs = 0, 0
    for part in parts:
        fingerprint += part.fingerprint * pow(int(GOLDEN), n_docs, 2**64)
        n_docs += part.n_docs
    return fingerprint % 2**64


@njit(nogil=True, cache=True)
def _regroup(
    cells: Cells,
    blocks: Vector,
    slots: Vector,
    n_blocks: int,
    new_words: Vector,
    new_counts: Vector,
) -> Vector:
    """Renumber the words and put each document's cells in block order, by a counting sort.

    Returns `Chunk.segments`.
    """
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


def make_chunk(
    cells: Cells, lengths: Vector, first_row: int, slots: Vector, block_edges: tuple[int, ...]
) -> Chunk:
    """Documents of the given `lengths`, with their words renumbered to `slots`."""
    n_blocks = len(block_edges) - 1
    if n_blocks == 1:
        docs = np.flatnonzero(lengths)
        segments = np.stack([docs, np.zeros_like(docs), lengths[docs]], axis=1, dtype=np.int32)
        return Chunk(cells, first_row, segments)
    blocks = np.repeat(np.arange(n_blocks, dtype=np.int32), np.diff(block_edges))[slots]
    # Unlike Numba, NumPy asks for huge pages, which are several times quicker to fill.
    words, counts = np.empty_like(cells.words), np.empty_like(cells.counts)
    segments = _regroup(cells, blocks, slots, n_blocks, words, counts)
    return Chunk(Cells(cells.starts, words, counts), first_row, segments)
