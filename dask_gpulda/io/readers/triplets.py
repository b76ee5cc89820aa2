"""UCI bag-of-words and Matrix Market: lines of `document word count`, below three sizes."""

from __future__ import annotations

import contextlib
import re
import warnings
from dataclasses import dataclass
from itertools import pairwise

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dask_gpulda.base.client import compute
from dask_gpulda.errors import InputError
from dask_gpulda.io import matrix
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.lines import Body, LineReader, Lines, first_lines
from dask_gpulda.io.matrix import Tally, Triplets
from dask_gpulda.io.options import ReadOptions, option
from dask_gpulda.io.spans import Plan
from dask_gpulda.io.tasks import task

_SCHEMA = pa.schema([("doc", pa.int64()), ("word", pa.int64()), ("count", pa.float64())])
_SIZES = rb"(\d{1,30})\s+(\d{1,30})\s+(\d{1,30})[ \t\r]*(?:\n|\Z)"
#: What each format starts with, as a pattern and in words.
_HEADERS = {
    "uci": (rb"\s*" + _SIZES, "the numbers of documents, words and entries, one a line"),
    "mm": (
        rb"(?i)\s*%%MatrixMarket\s+matrix\s+coordinate\s+(?:real|(?:unsigned-)?integer|pattern)\s+"
        rb"(?:general|symmetric)(?:\s|%[^\n]*\n)+" + _SIZES,
        "'%%MatrixMarket matrix coordinate real general' and a line of three sizes",
    ),
}


@dataclass(frozen=True)
class _TripletReader(LineReader):
    """A file, and what its header says. Documents and words are numbered from 1."""

    start: int
    n_docs: int
    n_words: int
    n_entries: int
    #: The words of Matrix Market's banner, such as "pattern" and "symmetric".
    kinds: list[bytes]

    @staticmethod
    def of(file: SourceFile, format: str, options: ReadOptions) -> _TripletReader:
        (pattern, expected), head = _HEADERS[format], first_lines(file, options)
        if not (found := re.match(pattern, head.raw)):
            raise InputError(
                f"{file.url}, line 1: the file must start with {expected}; see {option('format')}"
            )
        n_docs, n_words, n_entries = map(int, found.groups())
        matrix.check_size(f"{file.url}: the header", n_docs, n_words, n_entries)
        start, kinds = head.offset + found.end(), found[0].lower().split()[3:5]
        return _TripletReader(file, options, start, n_docs, n_words, n_entries, kinds)

    def body(self, names: list[str]) -> Body:
        return Body(self.start, self._parse)

    def _parse(self, lines: Lines, schema: pa.Schema) -> pa.Table:
        doc, word, count = _columns(lines, has_counts=b"pattern" not in self.kinds)
        for name, values, most in (("document", doc, self.n_docs), ("word", word, self.n_words)):
            if len(wrong := np.flatnonzero((values < 1) | (values > most))):
                raise InputError(
                    f"{lines.place_of_filled(wrong[0])}: {name} {values[wrong[0]]} is outside the "
                    f"header's range, 1 to {most}"
                )
        matrix.check_counts(count, lines.place_of_filled)
        return pa.table([doc - 1, word - 1, count], schema=schema)


def read_triplets(
    files: list[SourceFile], words: list[str] | None, options: ReadOptions, format: str
) -> da.Array:
    """The documents of `files`, one after another."""
    readers = [_TripletReader.of(file, format, options) for file in files]
    width = _width(max(reader.n_words for reader in readers), words, format, files[0].url)
    entries, checks = [], []
    for reader in readers:
        tables = Plan.of([reader], _SCHEMA, options).partitions(_SCHEMA)
        entries.append(list(map(task(_entries, b"symmetric" in reader.kinds), tables)))
        checks.append((list(map(task(len), tables)), list(map(task(Tally.of), entries[-1]))))
    ranges, all_tallies = [], []
    for reader, parts, (lengths, tallies) in zip(readers, entries, compute(*checks), strict=True):
        if sum(lengths) != reader.n_entries:
            raise InputError(
                f"{reader.file.url}: the header announces {reader.n_entries} entries, and there "
                f"are {sum(lengths)}; is the file cut short?"
            )
        all_tallies += tallies
        for start, stop in _row_ranges(tallies, reader.n_docs):
            held = [p for p, t in zip(parts, tallies, strict=True) if t.overlaps(start, stop)]
            ranges.append((start, stop, held))
    return matrix.to_array(ranges, width, Tally.total(all_tallies, files[0].url).dtype)


def _width(n_words: int, words: list[str] | None, format: str, url: str) -> int:
    if words is None or len(words) == n_words:
        return n_words
    # gensim's header stops at the last word that occurs, so its list of words may be longer.
    if len(words) > n_words and format == "mm":
        return len(words)
    mismatch = f"{url} has {n_words} words, and {option('vocabulary')} has {len(words)}"
    # Published copies end in a stray line or two. Many more mean the list of another corpus.
    if not n_words < len(words) <= 1.01 * n_words:
        raise InputError(mismatch)
    warnings.warn(f"{mismatch}; the surplus at its end is left out", stacklevel=4)
    return n_words


def _row_ranges(tallies: list[Tally], n_docs: int) -> list[tuple[int, int]]:
    """Ranges that follow the partitions where entries are in order, and are equal otherwise."""
    filled = [tally for tally in tallies if tally.n_entries]
    if all(a.last_doc <= b.first_doc for a, b in pairwise(filled)):
        inner = [tally.first_doc for tally in filled[1:]]
    else:
        inner = [n_docs * index // len(filled) for index in range(len(filled))]
    return list(pairwise(sorted({0, *inner, n_docs}))) or [(0, 0)]


def _columns(lines: Lines, has_counts: bool) -> list[np.ndarray]:
    if has_counts:
        # Tabs, several spaces and mistakes are left to the slower way, which takes or names them.
        with contextlib.suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(lines.raw),
                pyarrow.csv.ReadOptions(column_names=_SCHEMA.names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=_SCHEMA, null_values=[]),
            )
            return [column.to_numpy() for column in table.columns]
    pattern = r"\d{1,15}\s+\d{1,15}" + rf"\s+{matrix.NUMBER}" * has_counts
    rows = matrix.numbers(lines, pattern, "document word count")[0].reshape(-1, 2 + has_counts)
    return [*rows.T[:2].astype(np.int64), rows[:, 2] if has_counts else np.ones(len(rows))]


def _entries(symmetric: bool, table: pa.Table) -> Triplets:
    if symmetric:  # The file has only one half.
        half = table.filter(pc.field("doc") != pc.field("word"))
        table = pa.concat_tables([table, half.select([1, 0, 2]).rename_columns(_SCHEMA.names)])
    return Triplets(*(column.to_numpy() for column in table.columns)).in_order()
