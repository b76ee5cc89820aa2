"""Count matrices in UCI bag-of-words, Matrix Market and LDA-C files.

A Dask array has to know its chunks, so the workers go through the files once at the start. That
also checks a header against the entries before anything is allocated on its word.
"""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from dask.delayed import Delayed

from dask_gpulda.errors import InputError
from dask_gpulda.io.blocks import Block, BlockReader, Layout, first_rows
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.matrix import (
    Entries,
    Survey,
    check_counts,
    check_size,
    csr_block,
    in_order,
    to_array,
)
from dask_gpulda.io.options import Options, option
from dask_gpulda.io.pieces import Request, partitions, task

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_TRIPLETS = pa.schema([("doc", pa.int64()), ("word", pa.int64()), ("count", pa.float64())])
_LISTS = pa.schema([("words", pa.large_list(pa.int64())), ("counts", pa.large_list(pa.float64()))])


@dataclass(frozen=True)
class TripletReader(BlockReader):
    """Lines of `document word count`, numbered from 1, below a header of three sizes."""

    format: str

    def layout(self, file: SourceFile, options: Options) -> Layout:
        head = first_rows(file, options)[0]
        if self.format == "uci":
            found = re.match(rb"\s*(\d+)\s+(\d+)\s+(\d+)[ \t\r]*(\n|$)", head.stored)
            banner = b""
            expected = "the numbers of documents, words and entries, one a line"
        else:
            found = re.match(
                rb"(?i)\s*%%MatrixMarket\s+matrix\s+coordinate\s+"
                rb"(?:real|double|(?:unsigned-)?integer|pattern)\s+(?:general|symmetric)"
                rb"(?:\s|%[^\n]*\n)+(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t\r]*(\n|$)",
                head.stored,
            )
            banner = head.stored.lstrip().partition(b"\n")[0].lower()
            expected = "'%%MatrixMarket matrix coordinate real general' and a line of three sizes"
        if not found or len(b"".join(found.groups())) > 100:
            raise InputError(
                f"{file.url}, line 1: the file must start with {expected}; see {option('format')}"
            )
        n_docs, n_words, n_entries = map(int, found.groups()[:3])
        check_size(f"{file.url}: the header", n_docs, n_words, n_entries)
        rows = head.skip(found[0].count(b"\n") + (not found[4]))
        return rows.as_layout(
            header=(n_docs, n_words, n_entries, b"pattern" not in banner, b"symmetric" in banner)
        )

    def parse(self, block: Block, schema: pa.Schema) -> pa.Table:
        n_docs, n_words, _, has_counts, _ = block.layout.header
        doc, word, count = _triplets(block, has_counts)
        for name, values, most in (("document", doc, n_docs), ("word", word, n_words)):
            if len(wrong := np.flatnonzero((values < 1) | (values > most))):
                raise InputError(
                    f"{_place(block, wrong[0])}: {name} {values[wrong[0]]} is outside the "
                    f"header's range, 1 to {most}"
                )
        check_counts(count, lambda entry: _place(block, entry))
        return pa.table([doc - 1, word - 1, count], schema=schema)


class LdaCReader(BlockReader):
    """A document a line: `n word:count ...`, with words numbered from 0."""

    def layout(self, file: SourceFile, options: Options) -> Layout:
        return first_rows(file, options)[0].layout

    def parse(self, block: Block, schema: pa.Schema) -> pa.Table:
        numbers, edges = _numbers(
            block, rf"\d{{1,15}}(\s+\d{{1,15}}:{_NUMBER})*", "n word:count ..."
        )
        declared, lengths = numbers[edges[:-1]], np.diff(edges) // 2
        if len(wrong := np.flatnonzero(declared != lengths)):
            raise InputError(
                f"{_place(block, wrong[0])} announces {declared[wrong[0]]:.0f} words and has "
                f"{lengths[wrong[0]]}; is the line cut short?"
            )
        words, counts = np.delete(numbers, edges[:-1]).reshape(-1, 2).T
        offsets = np.append(0, np.cumsum(lengths))
        check_counts(
            counts, lambda entry: _place(block, int(np.searchsorted(offsets, entry, "right")) - 1)
        )
        lists = [
            pa.LargeListArray.from_arrays(offsets, v) for v in (words.astype(np.int64), counts)
        ]
        return pa.table(lists, schema=schema)


def read_counts(
    files: list[SourceFile], format: str, words: list[str] | None, options: Options, size: int
) -> da.Array:
    """The documents of `files`, one after another, as CSR blocks."""
    if format == "ldac":
        return _read_ldac(files, words, Request(options, _LISTS, size))
    reader, request = TripletReader(format), Request(options, _TRIPLETS, size)
    headers = [reader.layout(file, options).header for file in files]
    width = _width(max(header[1] for header in headers), words, format, files[0].url)
    tables = [partitions([(file, reader)], request) for file in files]
    entries = [[task(_triplet_entries)(table) for table in parts] for parts in tables]
    (surveys,) = dask.compute([[task(Survey.of)(part) for part in parts] for parts in entries])
    total = Survey.total([survey for found in surveys for survey in found], files[0].url)
    blocks = []
    for file, header, parts, found in zip(files, headers, entries, surveys, strict=True):
        if (n_entries := sum(survey.n_entries for survey in found)) != header[2]:
            raise InputError(
                f"{file.url}: the header announces {header[2]} entries, and there are "
                f"{n_entries}; is the file cut short?"
            )
        if header[4]:
            parts += [task(_mirrored)(part) for part in parts]
            found = dask.compute([task(Survey.of)(part) for part in parts])[0]
        for start, stop in _row_ranges(found, header[0]):
            holding = [p for p, s in zip(parts, found, strict=True) if s.overlaps(start, stop)]
            blocks.append(
                (task(csr_block, start, stop, width, total.dtype)(*holding), stop - start)
            )
    return to_array(blocks, width, total.dtype)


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


def _read_ldac(files: list[SourceFile], words: list[str] | None, request: Request) -> da.Array:
    tables: list[Delayed] = partitions([(file, LdaCReader()) for file in files], request)
    entries = [task(_list_entries)(table) for table in tables]
    surveys, lengths = dask.compute(
        [task(Survey.of)(part) for part in entries], [task(len)(table) for table in tables]
    )
    total = Survey.total(surveys, files[0].url)
    width = total.width(words, files[0].url)
    blocks = [
        (task(csr_block, 0, length, width, total.dtype)(part), length)
        for part, length in zip(entries, lengths, strict=True)
    ]
    return to_array(blocks, width, total.dtype)


def _row_ranges(surveys: list[Survey], n_docs: int) -> list[tuple[int, int]]:
    """Blocks that follow the partitions where entries are in order, and are equal otherwise."""
    filled = [survey for survey in surveys if survey.n_entries]
    if all(a.last_doc <= b.first_doc for a, b in zip(filled, filled[1:], strict=False)):
        inner = [survey.first_doc for survey in filled[1:]]
    else:
        inner = [n_docs * index // len(filled) for index in range(len(filled))]
    edges = sorted({0, *inner, n_docs})
    return list(zip(edges, edges[1:], strict=False)) or [(0, 0)]


def _place(block: Block, row: int) -> str:
    return block.place(block.lines()[1][row])


def _triplets(block: Block, has_counts: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if has_counts:
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block.data),
                pyarrow.csv.ReadOptions(column_names=_TRIPLETS.names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=_TRIPLETS, null_values=[]),
            )
            return table[0].to_numpy(), table[1].to_numpy(), table[2].to_numpy()
        except pa.ArrowInvalid:
            pass  # Tabs, several spaces, or a mistake: the slower way takes or names them.
    pattern = r"\d{1,15}\s+\d{1,15}" + rf"\s+{_NUMBER}" * has_counts
    rows = _numbers(block, pattern, "document word count")[0].reshape(-1, 2 + has_counts)
    counts = rows[:, 2] if has_counts else np.ones(len(rows))
    return rows[:, 0].astype(np.int64), rows[:, 1].astype(np.int64), counts


def _numbers(block: Block, pattern: str, form: str) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers of lines that match `pattern`, and where each line's numbers start."""
    lines = pc.ascii_ltrim_whitespace(block.lines()[0])
    wrong = pc.index(pc.match_substring_regex(lines, f"^{pattern}$"), False).as_py()
    if wrong >= 0:
        raise InputError(f"{_place(block, wrong)} is {lines[wrong].as_py()[:60]!r}, not '{form}'")
    fields = pc.ascii_split_whitespace(pc.replace_substring(lines, ":", " "))
    return fields.flatten().cast(pa.float64()).to_numpy(), fields.offsets.to_numpy()


def _triplet_entries(table: pa.Table) -> Entries:
    return in_order(Entries(*(column.to_numpy() for column in table.columns)))


def _mirrored(entries: Entries) -> Entries:
    """The entries that a symmetric matrix leaves out."""
    doc, word, value = (values[entries.doc != entries.word] for values in entries)
    return in_order(Entries(word, doc, value))


def _list_entries(table: pa.Table) -> Entries:
    doc = np.repeat(np.arange(len(table)), pc.list_value_length(table["words"]).to_numpy())
    return Entries(doc, *(pc.list_flatten(column).to_numpy() for column in table.columns))
