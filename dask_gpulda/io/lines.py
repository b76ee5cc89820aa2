"""Cutting a text file into runs of whole rows, which workers parse independently.

A plain file is cut by byte ranges; where a row may have several lines, one task first finds where
rows end near those cuts. A compressed or recoded file is gone through by one task, which hands it
on lightly compressed.
"""

from __future__ import annotations

import io
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.utils import seek_delimiter

from dask_gpulda.errors import InputError
from dask_gpulda.io.decoding import Decoder, as_string, is_utf8
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.filters import Filter
from dask_gpulda.io.options import ReadOptions, option
from dask_gpulda.io.spans import Needed, Reader, Span
from dask_gpulda.io.tasks import task

_RUN_SIZE = 2**20
_OPEN_QUOTE = f"; if a quote is left open, see {option('quote')}"


@dataclass(frozen=True)
class Lines:
    """A run of whole lines of a file."""

    file: SourceFile
    options: ReadOptions
    raw: bytes
    #: Where they start in the file's text.
    offset: int = 0
    #: None for a range of bytes, whose place only reading from the start would show.
    first_line: int | None = 1
    is_last: bool = False

    def utf8(self) -> bytes:
        """The lines in UTF-8."""
        if is_utf8(self.raw):
            return self.raw
        text = self.raw.decode(errors="surrogateescape")
        start = len(re.split("[\udc80-\udcff]", text, maxsplit=1)[0].encode())
        raise InputError(
            f"{self.after(start).place()}: byte 0x{self.raw[start]:02x} is not valid UTF-8; name "
            f"the file's encoding with {option('encoding')}, such as cp1252, cp1251, shift_jis or "
            "gb18030"
        )

    def place(self, lines_before: int = 0) -> str:
        """The file and the line, for a message."""
        if (first := self.first_line) is None:
            with self.file.open() as handle:
                sizes = np.diff([*range(0, self.offset, _RUN_SIZE), self.offset])
                first = 1 + sum(handle.read(size).count(b"\n") for size in sizes)
        return f"{self.file.url}, line {first + lines_before}"

    def place_of_filled(self, index: int) -> str:
        """The file and the line of one of the `filled` lines."""
        return self.place(self.filled()[1][index])

    def after(self, n_bytes: int) -> Lines:
        """What follows the first `n_bytes`."""
        line = self.first_line and self.first_line + self.raw.count(b"\n", 0, n_bytes)
        return replace(self, raw=self.raw[n_bytes:], offset=self.offset + n_bytes, first_line=line)

    def skip(self, n_lines: int) -> Lines:
        """What follows the first `n_lines` lines."""
        return self.after(len(self.raw) - sum(map(len, self.raw.split(b"\n", n_lines)[n_lines:])))

    def filled(self) -> tuple[pa.Array, np.ndarray]:
        """The lines that are not blank, less trailing spaces, and how many precede each."""
        lines = pc.utf8_rtrim_whitespace(pc.split_pattern(as_string(self.utf8()), "\n").flatten())
        numbers = np.flatnonzero(pc.binary_length(lines).to_numpy())
        return lines.take(numbers), numbers


#: Gives where the last row in some lines ends, or 0 if none is sure to. It is told whether the
#: first line is known to start a row.
RowEnd = Callable[[bytes, bool], int]


def runs(
    file: SourceFile, options: ReadOptions, size: int, start: int = 0, row_end: RowEnd | None = None
) -> Iterator[Lines]:
    """A file's rows from the offset `start`, in runs of about `size` bytes, reading it once."""
    with file.open(2**23 if size >= _RUN_SIZE else 2**19) as handle:
        text = Decoder(handle, file.url, options)
        rest = Lines(file, options, b"", text.offset)
        rest = replace(rest, raw=text.read(start - rest.offset)).after(max(start - rest.offset, 0))
        while not rest.is_last:
            wanted = min(max(size, len(rest.raw)), options.max_document_size + 1 - len(rest.raw))
            if wanted <= 0:
                raise options.too_long(rest.place(), "a row", _OPEN_QUOTE if row_end else "")
            data = text.read(wanted)
            rest = replace(rest, raw=rest.raw + data, is_last=len(data) < wanted)
            end = len(rest.raw) if rest.is_last else rest.raw.rfind(b"\n") + 1
            if row_end and not rest.is_last:
                end = _last_cut(io.BytesIO(rest.raw), 0, end, row_end)
            if end or rest.is_last:
                yield replace(rest, raw=rest.raw[:end])
                rest = rest.after(end)


def first_lines(file: SourceFile, options: ReadOptions, skip: int = 0, size: int = 2**19) -> Lines:
    """About `size` bytes of the lines that follow the first `skip`, and one line at least."""
    rest = (run.skip(max(skip + 1 - (run.first_line or 1), 0)) for run in runs(file, options, size))
    return next(run for run in rest if run.raw.strip() or run.is_last)


def first_bytes(file: SourceFile, options: ReadOptions, size: int) -> Lines:
    """A whole file, or if it has more than `size` bytes, about so many, wherever that may end."""
    with file.open(min(size, 2**24)) as handle:
        text = Decoder(handle, file.url, options)
        raw = text.read(size + 1)
    if len(raw) <= size:
        return Lines(file, options, raw, is_last=True)
    return Lines(file, options, raw.rstrip(bytes(range(128, 256))))  # Half a character goes.


class Body(NamedTuple):
    """What a format has found out about the rows of a file."""

    #: The offset of the first row of data.
    start: int
    #: Gives a table that has at least the columns of a schema.
    parse: Callable[[Lines, pa.Schema], pa.Table]
    #: Given where a row may have several lines.
    row_end: RowEnd | None = None
    #: Whether parsing needs `Lines.first_line`.
    numbers_lines: bool = False


class _Mark(NamedTuple):
    """Where a run is, with its bytes if the file cannot be read from there."""

    offset: int
    first_line: int | None
    size: int
    packed: bytes | None


class LineReader(Reader):
    """A format of rows of text."""

    @abstractmethod
    def body(self, names: list[str]) -> Body:
        """Look at the first lines, in order to read the columns `names`."""

    def spans(self, names: list[str], where: Filter) -> list[Span]:
        file, step = self.file, self.options.span_size
        size = file.size * (4 if file.compressed or file.transcoded else 1)
        if size <= step:  # The client need not open a file too small to cut.
            return [Span(file, size, self.read_all)]
        with file.open() as handle:
            text = Decoder(handle, file.url, self.options)
            is_verbatim = text.is_verbatim and not file.transcoded
            if not (is_verbatim or file.transcoded):
                text.read(2**21)
                size = file.size * text.offset // handle.tell()
        size = file.size if is_verbatim else size
        body = self.body(names)
        if is_verbatim and not body.numbers_lines:
            starts = range(body.start, size, step)
            if body.row_end is None:
                read = partial(self._read_range, body)
                return [Span(file, min(step, size - at), partial(read, at)) for at in starts]
            marks, sizes = task(self._mark_cuts, body)(), [min(step, size - at) for at in starts]
        elif size <= self.options.partition_size:
            return [Span(file, size, self.read_all)]
        else:
            sizes = [step] * math.ceil(size / step)
            marks = task(self._mark_runs, body, len(sizes), is_verbatim)()
        read = partial(self._read_marked, body)
        return [Span(file, n_bytes, read, Needed(marks, i)) for i, n_bytes in enumerate(sizes)]

    def read_all(self, schema: pa.Schema) -> pa.Table:
        """The whole file."""
        body = self.body(schema.names)
        rows = runs(self.file, self.options, _RUN_SIZE, body.start, body.row_end)
        tables = [body.parse(lines, schema) for lines in rows if lines.raw]
        return pa.concat_tables(tables or [schema.empty_table()])

    def _read_range(self, body: Body, start: int, schema: pa.Schema) -> pa.Table:
        """The lines that start after the offset `start`, and at most a span's size after it."""
        stop, edges = min(start + self.options.span_size, self.file.size), []
        with self.file.open() as handle:
            for offset in (start, stop):
                handle.seek(offset)
                if offset > body.start:
                    seek_delimiter(handle, b"\n", 2**16)
                edges.append(handle.tell())
            # The last line is measured from its own start, so that the cuts do not matter.
            handle.seek(max(edges[1] - self.options.max_document_size - 1, edges[0]))
            is_long = edges[1] - edges[0] > self.options.max_document_size
            if is_long and b"\n" not in handle.read(self.options.max_document_size):
                place = Lines(self.file, self.options, b"", stop, None).place()
                raise self.options.too_long(place, "a row")
        return self._read_marked(body, schema, [_Mark(edges[0], None, edges[1] - edges[0], None)])

    def _mark_cuts(self, body: Body) -> list[list[_Mark]]:
        """For each span's range of bytes, the rows that end in it. Few of the bytes are read."""
        step, size, cuts = self.options.span_size, self.file.size, [body.start]
        with self.file.open(2**16) as handle:
            for stop in range(body.start + step, size, step):
                cuts.append(_last_cut(handle, cuts[-1], stop, body.row_end))
                if stop - cuts[-1] > self.options.max_document_size:
                    place = Lines(self.file, self.options, b"", cuts[-1], None).place()
                    raise self.options.too_long(place, "a row", _OPEN_QUOTE)
        return [[_Mark(start, None, end - start, None)] for start, end in pairwise([*cuts, size])]

    def _mark_runs(self, body: Body, count: int, can_seek: bool) -> list[list[_Mark]]:
        """The runs of a file, dealt to `count` spans."""
        size, marks = min(self.options.span_size // 4 + 1, _RUN_SIZE), []
        for run in runs(self.file, self.options, size, body.start, body.row_end):
            packed = None if can_seek else pa.compress(run.raw, "zstd", asbytes=True)
            marks.append(_Mark(run.offset, run.first_line, len(run.raw), packed))
        total = len(marks)
        return [marks[total * i // count : total * (i + 1) // count] for i in range(count)]

    def _read_marked(self, body: Body, schema: pa.Schema, marks: list[_Mark]) -> pa.Table:
        if not marks:
            return schema.empty_table()
        if marks[0].packed is not None:
            raw = b"".join(pa.decompress(mark.packed, mark.size, "zstd") for mark in marks)
        else:
            with self.file.open() as handle:
                handle.seek(marks[0].offset)
                raw = handle.read(sum(mark.size for mark in marks))
        lines = Lines(self.file, self.options, raw, marks[0].offset, marks[0].first_line)
        return body.parse(lines, schema) if raw else schema.empty_table()


def _last_cut(handle: Any, known: int, stop: int, row_end: Any) -> int:
    """The last end of a row before `stop`, looking no further back than to the `known` one."""
    for start in (stop - 2**15, stop - 2**19, known):
        start = max(start, known)
        handle.seek(start)
        data = handle.read(stop - start)
        first = 0 if start == known else data.find(b"\n") + 1
        if end := row_end(data[first : data.rfind(b"\n") + 1], start == known):
            return start + first + end
    return known
