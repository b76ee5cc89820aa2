"""Long tables of (document, word, count) rows, in any order, from any tabular format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.errors import InputError
from dask_gpulda.io.matrix import Entries, Survey, check_counts, csr_block, to_array
from dask_gpulda.io.pieces import task

_FIRST_SEEN = "__first_seen__"
_ROW_BITS = 40


def read_long(
    frame: dd.DataFrame, words: list[str] | None, place: str
) -> tuple[da.Array, list[str] | None, dd.DataFrame]:
    """The counts, the vocabulary and a row for each document, in order of first appearance.

    The first three columns of `frame` are the document, the word and the count.
    """
    doc, word, count = frame.columns[:3]
    parts = _grouped(frame, doc).to_delayed()
    found = [task(_distinct_words, word, place)(part) for part in parts]
    while len(found) > 1:
        found = [task(_union)(*found[at : at + 8]) for at in range(0, len(found), 8)]
    distinct = found[0].compute()
    numbered = (
        len(distinct) > 0 and pc.all(pc.match_substring_regex(distinct, r"^\d{1,15}$")).as_py()
    )
    if numbered:
        numbers = distinct.cast(pa.int64())
        # R and Julia count from 1, which shows where the last word's number is one too many.
        from_one = words and pc.min(numbers).as_py() > 0 and pc.max(numbers).as_py() == len(words)
        names, first = None, int(bool(from_one))
    else:
        words = words or sorted(distinct.to_pylist())
        names, first = dask.delayed(pa.array(words, pa.large_string()), traverse=False), 0
    entries = [task(_entries, first, place)(part, names) for part in parts]
    rows = [task(_first_rows, doc, [word, count])(part) for part in parts]
    surveys, lengths = dask.compute(
        [task(Survey.of)(e) for e in entries], [task(len)(r) for r in rows]
    )
    total = Survey.total(surveys, place)
    width = total.width(words, place)
    filled = [index for index, length in enumerate(lengths) if length] or [0]
    blocks = [
        (task(csr_block, 0, lengths[i], width, total.dtype)(entries[i]), lengths[i]) for i in filled
    ]
    meta = frame._meta.drop(columns=[word, count])
    columns = dd.from_delayed([rows[i] for i in filled], meta=meta)
    return to_array(blocks, width, total.dtype), words, columns


def _grouped(frame: dd.DataFrame, doc: str) -> dd.DataFrame:
    """Each document's rows in the partition where it first appears, and in order."""
    if frame.npartitions == 1:
        return frame
    meta = frame._meta.assign(**{_FIRST_SEEN: np.int64(0)})
    placed = frame.map_partitions(_with_positions, meta=meta)
    together = placed.shuffle(doc, shuffle_method="tasks").map_partitions(_by_first, doc, meta=meta)
    divisions = [index << _ROW_BITS for index in range(frame.npartitions + 1)]
    return together.set_index(_FIRST_SEEN, divisions=divisions, shuffle_method="tasks")


def _with_positions(part: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
    start = partition_info["number"] << _ROW_BITS
    return part.assign(**{_FIRST_SEEN: np.arange(start, start + len(part))})


def _by_first(part: pd.DataFrame, doc: str) -> pd.DataFrame:
    part = part.sort_values(_FIRST_SEEN, ignore_index=True)
    first = part.groupby(doc, dropna=False, sort=False)[_FIRST_SEEN].transform("min")
    return part.assign(**{_FIRST_SEEN: first})


def _text(column: pd.Series) -> pa.ChunkedArray:
    return pa.chunked_array(pa.table({"": column})[0].cast(pa.large_string()))


def _distinct_words(word: str, place: str, part: pd.DataFrame) -> pa.Array:
    for name in part.columns[:3]:
        if part[name].isna().any():
            raise InputError(f"{place}: column {name!r} of the long table has a missing value")
    return pc.unique(_text(part[word]))


def _union(*parts: pa.Array) -> pa.Array:
    return pc.unique(pa.chunked_array(parts))


def _entries(first: int, place: str, part: pd.DataFrame, names: pa.Array | None) -> Entries:
    doc, word, count = (part[name] for name in part.columns[:3])

    def entry(row: int) -> str:
        return f"{place}, document {doc.iloc[row]!r}, word {word.iloc[row]!r}"

    counts = _as_numbers(count, entry)
    check_counts(counts, entry)
    if names is None:
        columns = _text(word).cast(pa.int64()).to_numpy() - first
    else:
        columns = pc.index_in(_text(word), names).fill_null(-1).to_numpy()
    known = columns >= 0
    return Entries(pd.factorize(doc)[0][known], columns[known], counts[known])


def _as_numbers(count: pd.Series, entry: Callable[[int], str]) -> np.ndarray:
    try:
        return pa.table({"": count})[0].cast(pa.float64()).to_numpy()
    except pa.ArrowException:
        numbers = pd.to_numeric(count.astype(object), errors="coerce").to_numpy(np.float64)
    if len(wrong := np.flatnonzero(np.isnan(numbers))):
        raise InputError(f"{entry(wrong[0])}: the count {count.iloc[wrong[0]]!r} is no number")
    return numbers


def _first_rows(doc: str, dropped: list[str], part: pd.DataFrame) -> pd.DataFrame:
    return part.drop(columns=dropped).drop_duplicates(doc).reset_index(drop=True)
