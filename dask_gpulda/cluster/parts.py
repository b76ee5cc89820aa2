"""What a worker does with a part of the input: check and sum it, and make chunks of its rows.

Counts stay on the side where they arrive, so those that a GPU has just made never visit the host.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base import sketch
from dask_gpulda.base.cells import LONGEST_DOCUMENT, TOO_LONG, Cells, as_cells, stack
from dask_gpulda.base.devices import DeviceName, to_host
from dask_gpulda.base.rows import take_rows
from dask_gpulda.errors import InputError
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.protocol import GOLDEN, Chunk

Vector = np.ndarray

#: Fractions are summed as whole multiples of 1 / this, which floats add exactly in any order.
_UNIT = 1 << 12


class Summary(NamedTuple):
    """What the client learns of a part. Fractional counts are rounded up in `n_tokens`."""

    n_docs: int
    n_cells: int
    n_tokens: int
    weight: float
    fingerprint: int


class CorpusSums(NamedTuple):
    """What the client learns of some parts together."""

    #: Each word's tokens, the sum of its counts, and the documents that it is in.
    frequency: Vector
    weights: Vector
    documents: Vector
    #: The sketch of the documents, and how many of them have a hash.
    sketch: Vector
    n_hashed: int

    @staticmethod
    def merged(parts: Sequence[CorpusSums]) -> CorpusSums:
        frequency, weights, documents, sketches, n_hashed = zip(*parts, strict=True)
        by_word = (reduce(np.add, arrays) for arrays in (frequency, weights, documents))
        return CorpusSums._make([*by_word, sketch.smallest(sketches), sum(n_hashed)])


class Part(NamedTuple):
    """One partition of the input, or a run of small ones, checked. It stays on a worker."""

    #: Their `starts` are on the host.
    cells: Cells
    #: The running total of the documents' tokens, from 0.
    ends: Vector
    sums: CorpusSums
    summary: Summary


def _cells(matrix: Any, n_words: int, device: DeviceName) -> Cells:
    if matrix.ndim != 2 or matrix.shape[1] != n_words:
        raise InputError(f"a partition has shape {matrix.shape}, but X has {n_words} columns")
    cells = as_cells(matrix)
    return cells.on_host() if device == "cpu" else cells._replace(starts=to_host(cells.starts))


def scan(
    matrices: Sequence[Any], n_words: int, method: str, device: DeviceName, hashed_words: int = 0
) -> Part:
    """Check the counts of consecutive partitions, and sum them by document and by word.

    The documents' sketch is of the first `hashed_words` words.
    """
    cells = stack([_cells(matrix, n_words, device) for matrix in matrices])
    sums = twin(device).scan.add_up(cells, n_words, hashed_words)
    if sums.fraction and not METHODS[method].takes_fractions:
        raise InputError(
            f"learning_method={method!r} needs whole counts, but the data holds "
            f"{sums.fraction:.6g}; for weights such as TF-IDF use learning_method='cvb0'"
        )
    if sums.lengths.max(initial=0) > LONGEST_DOCUMENT:
        raise InputError(TOO_LONG)
    ends = np.zeros(cells.n_docs + 1, np.int64)
    np.cumsum(sums.lengths, out=ends[1:])
    summary = Summary(cells.n_docs, len(cells.words), int(ends[-1]), sums.weight, sums.fingerprint)
    own = CorpusSums(
        frequency=sums.frequency,
        weights=_weights(cells, n_words) if sums.fraction else sums.frequency,
        documents=sums.documents,
        sketch=sketch.smallest([sums.hashes]),
        n_hashed=int(np.count_nonzero(sums.hashes)),
    )
    return Part(cells, ends, own, summary)


def _weights(cells: Cells, n_words: int) -> Vector:
    rounded = np.rint(to_host(cells.counts) * _UNIT) / _UNIT
    return np.bincount(to_host(cells.words), rounded, minlength=n_words)


def taken_rows(cells: Cells, rows: Vector, n_words: int) -> sparse.csr_matrix:
    """Some of the documents, on the host, where their `starts` must be."""
    starts, words, counts = take_rows(cells.starts, rows, cells.words, cells.counts)
    entries = to_host(counts).astype(np.float64), to_host(words), starts
    return sparse.csr_matrix(entries, (len(rows), n_words))


def changed_input() -> InputError:
    return InputError(
        "the input has changed since the fit began, so the tokens of a lost worker cannot be "
        "rebuilt; fit on files that stay the same"
    )


def stretches(first_rows: Sequence[int], first: int, end: int) -> list[tuple[int, int, int]]:
    """Each part that has some of the rows from `first` to `end`, and their range within it."""
    return [
        (part, max(first, low) - low, min(end, high) - low)
        for part, (low, high) in enumerate(pairwise(first_rows))
        if max(first, low) < min(end, high)
    ]


def joint_fingerprint(parts: Sequence[Any]) -> int:
    """The fingerprint of the parts' rows in order, which is the same however they are cut."""
    fingerprint, n_docs = 0, 0
    for part in parts:
        fingerprint += part.fingerprint * pow(GOLDEN, n_docs, 2**64)
        n_docs += part.n_docs
    return fingerprint % 2**64


def make_chunk(
    cells: Cells,
    lengths: Vector,
    first_row: int,
    slots: Vector,
    block_edges: tuple[int, ...],
    device: DeviceName = "cpu",
) -> Chunk:
    """Documents of the given `lengths`, with their words renumbered to `slots` by `device`."""
    n_blocks = len(block_edges) - 1
    if n_blocks == 1:
        docs = np.flatnonzero(lengths)
        segments = np.zeros((len(docs), 3), np.int32, order="F")
        segments[:, 0], segments[:, 2] = docs, lengths.compress(lengths)
    else:
        blocks = np.repeat(np.arange(n_blocks, dtype=np.int32), np.diff(block_edges))[slots]
        cells, segments = twin(device).scan.regroup(cells, blocks, slots, n_blocks)
    return Chunk(cells, first_row, segments)
