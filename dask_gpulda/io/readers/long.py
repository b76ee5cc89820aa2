"""Long tables of (document, word, count) rows, in any order, from any tabular format.

Each partition numbers its own documents and words. Only those short lists meet, to be numbered
for the corpus, so the rows need no shuffle.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from dask_gpulda.base.client import compute
from dask_gpulda.base.graphs import tree
from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import TEXT
from dask_gpulda.io.matrix import Tally, Triplets, check_counts, to_array
from dask_gpulda.io.spans import Plan, to_pandas
from dask_gpulda.io.tasks import collection, task


class _Numbered(NamedTuple):
    """A partition, with entries that index its own `docs` and `words`."""

    entries: Triplets
    #: The first row of each document, less the word and the count.
    docs: pa.Table
    words: pa.Array


def read_long(
    plan: Plan, schema: pa.Schema, words: list[str] | None, place: str
) -> tuple[da.Array, list[str] | None, dd.DataFrame]:
    """The counts, the vocabulary, and the frame of the documents, by first appearance.

    The first three columns of `schema` are the document, the word and the count.
    """
    parts = list(map(task(_encode, place), plan.partitions(schema)))
    rows = task(_number_documents)(*(task(_identifiers)(part) for part in parts))
    distinct, extents, tallies = compute(
        tree(task(_union), [part.words for part in parts]),
        task(_extents)(rows),
        [task(Tally.of)(part.entries) for part in parts],
    )
    total = Tally.total(tallies, place)
    if not total.n_entries:
        raise InputError(f"{place}: the long table has no rows")
    if pc.all(pc.match_substring_regex(distinct, r"^\d{1,15}$")).as_py():
        numbers = distinct.cast(pa.int64()).to_numpy()
        # R and Julia count from 1, which shows where the last word's number is one too many.
        first = int(words is not None and numbers.min() > 0 and numbers.max() == len(words))
        names: int | Delayed = first
        width = total._replace(last_word=int(numbers.max()) - first).width(words, place)
    else:
        words = words or sorted(distinct.to_pylist())
        names, width = dask.delayed(pa.array(words, TEXT), traverse=False, pure=False), len(words)

    entries = [task(_renumber)(part, rows[index], names) for index, part in enumerate(parts)]
    ranges, columns, start = [], [], 0
    for index, (_, stop) in enumerate(extents):
        if stop > start:
            held = [e for e, (a, b) in zip(entries, extents, strict=True) if a < stop and b > start]
            ranges.append((start, stop, held))
            columns.append(task(_new_documents, start)(parts[index], rows[index]))
            start = stop
    meta = to_pandas(schema.remove(2).remove(1).empty_table())
    return to_array(ranges, width, total.dtype), words, collection(columns, meta)


def _encode(place: str, table: pa.Table) -> _Numbered:
    def entry(row: int) -> str:
        return f"{place}, document {table[0][row].as_py()!r}, word {table[1][row].as_py()!r}"

    for index, name in enumerate(table.column_names[:3]):
        column = table[index]
        missing = column.is_null()
        if column.type == TEXT:
            missing = pc.or_kleene(missing, pc.equal(column, ""))
            table = table.set_column(index, name, pc.ascii_trim_whitespace(column))
        if (row := pc.index(missing, True).as_py()) >= 0:
            raise InputError(f"{entry(row)}: column {name!r} is empty")
    counts = _as_numbers(table[2], entry)
    if table[2].type == TEXT and (row := _with_thousands(table[2])) >= 0:
        warnings.warn(
            f"{entry(row)}: {table[2][row]} is read as {counts[row]:g}; if its point marks "
            "thousands, save the counts without it",
            stacklevel=1,
        )
    check_counts(counts, entry)
    docs, words = (column.combine_chunks().dictionary_encode() for column in table.columns[:2])
    doc = docs.indices.to_numpy()
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(doc), prepend=-1))
    return _Numbered(
        Triplets(doc, words.indices.to_numpy(), counts),
        table.drop_columns(table.column_names[1:3]).take(first_rows),
        words.dictionary.cast(TEXT),
    )


def _as_numbers(count: pa.ChunkedArray, entry: Callable[[int], str]) -> np.ndarray:
    try:
        return count.cast(pa.float64()).to_numpy()
    except pa.ArrowException:
        numbers = pd.to_numeric(count.to_pandas(), errors="coerce").to_numpy(np.float64)
    if len(wrong := np.flatnonzero(np.isnan(numbers))):
        raise InputError(f"{entry(wrong[0])}: the count {count[wrong[0]].as_py()!r} is no number")
    return numbers


def _with_thousands(count: pa.ChunkedArray) -> int:
    """The first row with a point, if all counts are as a German spreadsheet shows whole numbers."""
    row = pc.index(pc.match_substring(count, "."), True).as_py()
    grouped = r"^[1-9]\d{0,2}(\.\d{3})?$"
    return row if row >= 0 and pc.all(pc.match_substring_regex(count, grouped)).as_py() else -1


def _identifiers(part: _Numbered) -> pa.Array:
    return part.docs[0].combine_chunks()


def _number_documents(*identifiers: pa.Array) -> list[np.ndarray]:
    """The row of each partition's documents."""
    rows = pa.concat_arrays(identifiers).dictionary_encode().indices.to_numpy()
    return np.split(rows, np.cumsum([len(part) for part in identifiers])[:-1])


def _extents(rows: list[np.ndarray]) -> list[tuple[int, int]]:
    return [(int(part.min()), int(part.max()) + 1) if len(part) else (0, 0) for part in rows]


def _union(parts: list[pa.Array]) -> pa.Array:
    return pc.unique(pa.chunked_array(parts))


def _renumber(part: _Numbered, rows: np.ndarray, names: pa.Array | int) -> Triplets:
    """The entries in the corpus's numbers. `names` is its words, or the first word's number."""
    if isinstance(names, int):
        columns = part.words.cast(pa.int64()).to_numpy() - names
    else:
        columns = pc.index_in(part.words, names).fill_null(-1).to_numpy()
    doc, word, value = part.entries
    word = columns[word]
    return Triplets(rows[doc[word >= 0]], word[word >= 0], value[word >= 0]).in_order()


def _new_documents(start: int, part: _Numbered, rows: np.ndarray) -> pd.DataFrame:
    return to_pandas(part.docs.filter(rows >= start))
