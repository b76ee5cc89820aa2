"""`split=`: long documents as their paragraphs, or as runs of so many words."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.io.columns import TEXT

#: A line of nothing but spaces, or Unicode's own mark.
_PARAGRAPH_BREAK = r"\n[\t\f\r \x{a0}\x{3000}]*\n|\r\r|\x{2029}"


def parts_of(documents: pa.ChunkedArray, split: str | int) -> tuple[pa.Array, np.ndarray]:
    """The parts, and the row that each is from. Even a null or an empty document has one."""
    column = pa.concat_arrays(documents.chunks or [pa.array([], documents.type)])
    if isinstance(split, str):
        return _paragraphs(column)
    if column.type != TEXT:
        edges = column.offsets.to_numpy()
        edges, rows = _cut(edges, np.arange(edges[-1]), np.ones(edges[-1], np.int8), split)
        return pa.LargeListArray.from_arrays(
            edges, column.values, mask=column.is_null().take(rows)
        ), rows
    if not len(column):
        return column, np.zeros(0, np.int64)
    _, offsets, data = column.buffers()
    edges = np.frombuffer(offsets, np.int64, len(column) + 1)
    starts, halves = _words(np.frombuffer(data, np.uint8, edges[-1]), edges)
    edges, rows = _cut(edges, starts, halves, 2 * split)
    parts = pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(edges), data)
    return pc.if_else(column.is_null().take(rows), None, pc.utf8_trim_whitespace(parts)), rows


def _paragraphs(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    lists = pc.split_pattern_regex(pc.utf8_trim_whitespace(texts.fill_null("")), _PARAGRAPH_BREAK)
    parts, rows = pc.utf8_trim_whitespace(lists.flatten()), pc.list_parent_indices(lists).to_numpy()
    is_kept = (pc.binary_length(parts).to_numpy() > 0) | (np.diff(rows, prepend=-1) > 0)
    parts, rows = parts.filter(is_kept), rows[is_kept]
    return pc.if_else(texts.is_null().take(rows), None, parts), rows


def _words(data: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the words start, and their halves: in a script without spaces, a character is one."""
    is_space = data <= ord(" ")
    is_start = np.append(True, is_space)[:-1]
    is_start[edges[edges < len(data)]] = True
    # By their first two bytes in UTF-8: Thai and Lao, Myanmar, Khmer, and Chinese and Japanese.
    wide = np.flatnonzero(data >= 0xE0)
    lead = data[wide].astype(np.int32) << 8 | data[wide + 1]
    unspaced = wide[
        np.digitize(lead, [0xE0B8, 0xE0BC, 0xE180, 0xE183, 0xE19E, 0xE1A0, 0xE381, 0xEA00]) % 2 == 1
    ]
    halves = 2 * (is_start & ~is_space).view(np.int8)
    halves[unspaced] = 1
    starts = np.flatnonzero(halves)
    return starts, halves[starts]


def _cut(
    edges: np.ndarray, starts: np.ndarray, weights: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The edges of parts that weigh `size` each, cut at `starts`, and the row of each part."""
    firsts = np.searchsorted(starts, edges)
    before = np.append(0, np.cumsum(weights, dtype=np.int64))
    # A row's last unit decides how many parts it has, so that none of them is empty.
    spans = before[np.maximum(firsts[1:] - 1, firsts[:-1])] - before[firsts[:-1]]
    rows = np.repeat(np.arange(len(spans)), spans // min(size, 2**62) + 1)
    numbers = part_numbers(rows)
    cuts, is_later = edges[rows].astype(np.int64), numbers > 0
    wanted = before[firsts[rows[is_later]]] + numbers[is_later] * min(size, 2**62)
    cuts[is_later] = starts[np.searchsorted(before, wanted)]
    return np.append(cuts, edges[-1]), rows


def part_numbers(rows: np.ndarray) -> np.ndarray:
    """For each part, how many parts of its row come before it."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)
