"""The passes over bare counts that come before sampling: adding them up, and ordering by block.

Cells may be on either side. They are taken a range of documents at a time, so that counts which do
not fit the device pass through it.
"""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda.base.cells import LONGEST_DOCUMENT, Cells, Sums, check_counts
from dask_gpulda.base.devices import on_gpu
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.gpu.memory import upload
from dask_gpulda.gpu.tokens import owners

#: Sorting these takes about 40 bytes each.
_CELLS_AT_ONCE = 1 << 22

#: As in scan.cu.
_TOTALS = np.dtype([("fingerprint", "u8"), ("weight", "f8"), ("fraction", "f8"), ("faults", "u8")])


def add_up(cells: Cells, n_words: int, n_hashed: int = 0) -> Sums:
    add = kernel("scan.cu", "add_up", COUNT=cells.counts.dtype.name)
    lengths, hashes = cupy.empty(cells.n_docs, np.int64), cupy.empty(cells.n_docs, np.uint64)
    by_word = cupy.zeros((2, n_words), np.uint64)
    totals = cupy.zeros(_TOTALS.itemsize, np.uint8)
    for first, rows in cells.in_ranges(len(cells.words) if on_gpu(cells.words) else _CELLS_AT_ONCE):
        add.launch(
            add.blocks_for(rows.n_docs, threads_each=32),
            starts=upload(rows.starts),
            words=upload(rows.words),
            counts=upload(rows.counts),
            first_doc=first,
            n_docs=rows.n_docs,
            n_words=n_words,
            n_hashed=n_hashed,
            largest_count=LONGEST_DOCUMENT,
            lengths=lengths,
            frequency=by_word[0],
            documents=by_word[1],
            hashes=hashes,
            totals=totals,
        )
    fingerprint, weight, fraction, faults = totals.get().view(_TOTALS).item()
    if faults:
        check_counts(cells.on_host(), n_words)  # names the fault
    frequency, documents = by_word.get().view(np.int64)
    return Sums(lengths.get(), frequency, documents, hashes.get(), fingerprint, weight, fraction)


def regroup(
    cells: Cells, blocks: np.ndarray, slots: np.ndarray, n_blocks: int
) -> tuple[Cells, np.ndarray]:
    block_of, slot_of = upload(blocks), upload(slots)
    words = cupy.empty(len(cells.words), np.int32)
    counts = cupy.empty(len(cells.words), cells.counts.dtype)
    segments = [np.empty((0, 3), np.int32)]
    for first, rows in cells.in_ranges(_CELLS_AT_ONCE):
        if not len(rows.words):
            continue
        here = slice(cells.starts[first], cells.starts[first + rows.n_docs])
        old_words = upload(rows.words)
        docs = owners(upload(rows.starts), len(old_words)).astype(np.int64)
        keys = docs * n_blocks + block_of[old_words]
        order = cupy.argsort(keys, kind="stable")
        words[here], counts[here] = slot_of[old_words[order]], upload(rows.counts)[order]

        # A segment is a run of equal keys.
        keys = keys[order]
        last = cupy.flatnonzero(cupy.diff(keys, append=-1))
        running = cupy.cumsum(cupy.ceil(counts[here].astype(np.float64)).astype(np.int64))
        tokens = np.diff(running[last].get(), prepend=0)
        doc, block = np.divmod(keys[last].get(), n_blocks)
        segments.append(np.stack([first + doc, block, tokens], axis=1, dtype=np.int32)[tokens > 0])
    return Cells(cells.starts, words, counts), np.concatenate(segments)
