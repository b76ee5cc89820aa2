"""What a worker does with a part of the input: check and sum it, and make chunks of its rows.

Counts stay on the side where they arrive, so those that a GPU has just made never visit the host.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dask_gpulda.backend import twin
from dask_gpulda.base.cells import LONGEST_DOCUMENT, TOO_LONG, Cells, as_cells, stack
from dask_gpulda.base.devices import DeviceName, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.protocol import GOLDEN, Chunk

Vector = np.ndarray


class Summary(NamedTuple):
    """What the client learns of a part. Fractional counts are rounded up in `n_tokens`."""

    n_docs: int
    n_cells: int
    n_tokens: int
    weight: float
    fingerprint: int


class Part(NamedTuple):
    """One partition of the input, or a run of small ones, checked. It stays on a worker."""

    #: Their `starts` are on the host.
    cells: Cells
    #: The running total of the documents' tokens, from 0.
    ends: Vector
    frequency: Vector
    summary: Summary


def _cells(matrix: Any, n_words: int, device: DeviceName) -> Cells:
    if matrix.ndim != 2 or matrix.shape[1] != n_words:
        raise InputError(f"a partition has shape {matrix.shape}, but X has {n_words} columns")
    cells = as_cells(matrix)
    return cells.on_host() if device == "cpu" else cells._replace(starts=to_host(cells.starts))


def scan(matrices: Sequence[Any], n_words: int, method: str, device: DeviceName) -> Part:
    """Check the counts of consecutive partitions, and sum them by document and by word."""
    cells = stack([_cells(matrix, n_words, device) for matrix in matrices])
    sums = twin(device).scan.add_up(cells, n_words)
    if sums.fraction and not METHODS[method].takes_fractions:
        raise InputError(
            f"learning_method={method!r} needs whole counts, but the data holds "
            f"{sums.fraction:.6g}; for weights such as TF-IDF use learning_method='cvb0'"
        )
    if sums.lengths.max(initial=0) > LONGEST_DOCUMENT:
        raise InputError(TOO_LONG)
    ends = np.append(0, np.cumsum(sums.lengths))
    summary = Summary(cells.n_docs, len(cells.words), int(ends[-1]), sums.weight, sums.fingerprint)
    return Part(cells, ends, sums.frequency, summary)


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
        segments = np.stack([docs, np.zeros_like(docs), lengths[docs]], axis=1, dtype=np.int32)
    else:
        blocks = np.repeat(np.arange(n_blocks, dtype=np.int32), np.diff(block_edges))[slots]
        cells, segments = twin(device).scan.regroup(cells, blocks, slots, n_blocks)
    return Chunk(cells, first_row, segments)
