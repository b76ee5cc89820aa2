"""Cutting a text file into runs of whole rows, which workers parse independently.

Where any line end ends a row, a plain file is cut by byte ranges. Any other file is gone through by
one task, which notes where its rows end, and keeps them, lightly compressed, if it cannot seek.
"""

from __future__ import annotations

import codecs
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.utils import seek_delimiter

from dask_gpulda.errors import InputError
from dask_gpulda.io.decoding import Decoder, to_utf8
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.options import Options, option
from dask_gpulda.io.segments import Reader, Request, Segment, task

_RUN_SIZE = 2**22


@dataclass(frozen=True)
class Lines:
    """A run of whole lines of a file."""

    file: SourceFile
    options: Options
    raw: bytes = b""
    #: Where they start in the file's text.
    offset: int = 0
    #: None for a range of bytes, whose place only reading from the start would show.
    first_line: int | None = 1
    is_last: bool = False
    #: As `Decoder.expansion`.
    expansion: float | None = None

    def utf8(self) -> bytes:
        """The lines in UTF-8."""
        try:
            return to_utf8(self.raw, self.file.url, self.options)
        except UnicodeDecodeError as error:
            raise InputError(
                f"{self.place_at(error.start)}: byte 0x{self.raw[error.start]:02x} is not valid "
                f"UTF-8; name the file's encoding with {option('encoding')}, such as cp1252, "
                "cp1251, shift_jis or gb18030"
            ) from None

    def place(self, lines_before: int = 0) -> str:
        """The file and the line, for a message."""
        if self.first_line is not None:
            return f"{self.file.url}, line {self.first_line + lines_before}"
        with self.file.open() as handle:
            sizes = np.diff([*range(0, self.offset, _RUN_SIZE), self.offset])
            first_line = 1 + sum(handle.read(size).count(b"\n") for size in sizes)
        return replace(self, first_line=first_line).place(lines_before)

    def place_at(self, offset: int) -> str:
        """The file and the line of an offset into `raw`."""
        return self.place(self.raw.count(b"\n", 0, offset))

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
        whole = pa.array([self.utf8()], pa.large_binary()).view(pa.large_string())
        lines = pc.utf8_rtrim_whitespace(pc.split_pattern(whole, "\n").flatten())
        numbers = np.flatnonzero(pc.binary_length(lines).to_numpy())
        return lines.take(numbers), numbers


class Body(NamedTuple):
    """What a format has found out about the rows of a file."""

    #: The first lines of data.
    head: Lines
    #: Gives the columns of a schema.
    parse: Callable[[Lines, pa.Schema], pa.Table]
    #: Where rows may span lines, this gives the bytes of the whole rows that some lines start with.
    row_end: Callable[[Lines], int] | None = None

    def runs(self, size: int) -> Iterator[Lines]:
        """All the rows, in runs of about `size` bytes."""
        return cut(self.head.file, self.head.options, size, self.head.offset, self.row_end)


class LineReader(Reader):
    """A format of rows of text."""

    @abstractmethod
    def body(self, options: Options) -> Body:
        """Look at the first lines."""

    def numbers_lines(self, request: Request) -> bool:
        """Whether parsing needs `Lines.first_line`."""
        return False

    def segments(self, request: Request) -> list[Segment]:
        file, size = self.file, self.file.size * (4 if self.file.compressed else 1)
        if size <= request.segment_size:  # The client need not open a file too small to cut.
            return [Segment(file, size, self._read_all)]
        body = self.body(request.options)
        start, step, expansion = body.head.offset, request.segment_size, body.head.expansion
        body = body._replace(head=replace(body.head, raw=b""))
        if expansion is None and body.row_end is None and not self.numbers_lines(request):
            return [
                Segment(file, min(step, file.size - at), partial(_read_range, body, at, at + step))
                for at in range(start, file.size, step)
            ]
        size = int(file.size * (expansion or 1))
        if size <= request.partition_size:
            return [Segment(file, size, self._read_all)]
        count = math.ceil(size / step)
        marks = task(_mark_runs, body, step, count)()
        return [Segment(file, step, partial(_read_marked, body), marks[i]) for i in range(count)]

    def _read_all(self, request: Request) -> pa.Table:
        body = self.body(request.options)
        return _parse_all(body, body.runs(_RUN_SIZE), request)


def cut(
    file: SourceFile,
    options: Options,
    size: int,
    start: int = 0,
    row_end: Callable[[Lines], int] | None = None,
) -> Iterator[Lines]:
    """A file's rows from the offset `start`, in runs of about `size` bytes, reading it once."""
    limit = options.max_document_size
    buffer, lines, wanted = bytearray(), Lines(file, options), min(size, limit)
    with file.open(min(max(2 * size, 2**19), 2**24)) as handle:
        decoder = Decoder(handle, file.url, options)
        for data in decoder:
            if not lines.offset and not buffer and data.startswith(codecs.BOM_UTF8):
                start = max(start, len(codecs.BOM_UTF8))
            if lines.offset < start:
                lines = replace(lines, raw=data).after(min(start - lines.offset, len(data)))
                data = lines.raw
            buffer += data
            while len(buffer) > wanted:
                raw = bytes(memoryview(buffer)[: buffer.rfind(b"\n", 0, wanted + 1) + 1])
                lines = replace(lines, raw=raw, expansion=decoder.expansion)
                if end := row_end(lines) if row_end else len(raw):
                    yield replace(lines, raw=raw[:end])
                    lines, wanted = lines.after(end), min(size, limit)
                    del buffer[:end]
                elif wanted < limit:
                    wanted = min(2 * wanted, limit)
                else:
                    advice = f"; if a quote is left open, see {option('quote')}" if row_end else ""
                    raise options.too_long(lines.place(), "a row", advice)
        lines = replace(lines, raw=bytes(buffer), is_last=True, expansion=decoder.expansion)
    if row_end:
        row_end(lines)  # It raises if the last row is not whole.
    yield lines


def first_lines(file: SourceFile, options: Options, skip: int = 0, size: int = 2**19) -> Lines:
    """About `size` bytes of the lines that follow the first `skip`, and one line at least."""
    runs = (run.skip(max(skip + 1 - (run.first_line or 1), 0)) for run in cut(file, options, size))
    return next(run for run in runs if run.raw.strip() or run.is_last)


def first_bytes(file: SourceFile, options: Options, size: int) -> Lines:
    """A whole file, or if it has more than `size` bytes, about so many, wherever that may end."""
    buffer = bytearray()
    with file.open(min(size, 2**24)) as handle:
        for data in Decoder(handle, file.url, options):
            buffer += data
            if len(buffer) > size:
                return Lines(file, options, bytes(buffer[:size]).rstrip(bytes(range(128, 256))))
    return Lines(file, options, bytes(buffer).removeprefix(codecs.BOM_UTF8), is_last=True)


def _parse_all(body: Body, runs: Iterable[Lines], request: Request) -> pa.Table:
    tables = [body.parse(lines, request.schema) for lines in runs if lines.raw]
    return pa.concat_tables(tables) if tables else request.schema.empty_table()


def _read_range(body: Body, start: int, stop: int, request: Request) -> pa.Table:
    """The lines that start after the offset `start`, and no later than `stop`."""
    head, edges = body.head, []
    with head.file.open() as handle:
        for offset in (start, min(stop, head.file.size)):
            handle.seek(offset)
            if offset > head.offset:
                seek_delimiter(handle, b"\n", 2**16)
            edges.append(handle.tell())
        lines = replace(head, offset=edges[0], first_line=None)
        if edges[1] - stop > head.options.max_document_size:
            raise head.options.too_long(replace(lines, offset=stop).place(), "a row")
        handle.seek(edges[0])
        lines = replace(lines, raw=handle.read(edges[1] - edges[0]))
    return _parse_all(body, [lines], request)


class _Mark(NamedTuple):
    """Where a run is, with its bytes if the file cannot be read from there."""

    offset: int
    first_line: int | None
    size: int
    packed: bytes | None


def _mark_runs(body: Body, size: int, count: int) -> list[list[_Mark]]:
    """The runs of a file, dealt to `count` segments."""
    marks = []
    for run in body.runs(min(size // 4 + 1, _RUN_SIZE)):
        packed = None if run.expansion is None else pa.compress(run.raw, "zstd", asbytes=True)
        marks.append(_Mark(run.offset, run.first_line, len(run.raw), packed))
    return [marks[len(marks) * i // count : len(marks) * (i + 1) // count] for i in range(count)]


def _read_marked(body: Body, request: Request, marks: list[_Mark]) -> pa.Table:
    def fetch(mark: _Mark) -> Lines:
        if mark.packed is not None:
            raw = pa.decompress(mark.packed, mark.size, "zstd", asbytes=True)
        else:
            with body.head.file.open() as handle:
                handle.seek(mark.offset)
                raw = handle.read(mark.size)
        return replace(body.head, raw=raw, offset=mark.offset, first_line=mark.first_line)

    return _parse_all(body, map(fetch, marks), request)
