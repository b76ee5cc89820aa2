"""Cutting a text file into blocks of whole rows, which workers parse independently.

A plain file is cut by byte ranges. One that has to be read from its start (compressed, UTF-16) is
read by one task, which hands its blocks on, lightly compressed.
"""

from __future__ import annotations

import codecs
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.errors import InputError
from dask_gpulda.io import streams
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.options import Options, option
from dask_gpulda.io.pieces import Piece, Reader, Request, task
from dask_gpulda.io.quoting import Dialect, Scan

_STREAM_BLOCK_SIZE = 2**22
_USUAL_RATIO = 4


@dataclass(frozen=True)
class Layout:
    """Where a file's rows are, and how they are written."""

    file: SourceFile
    options: Options
    storage: streams.Storage
    #: The offset of the first row of data.
    start: int
    #: Set where a row may span lines.
    dialect: Dialect | None = None
    #: What the format found above the rows.
    header: tuple = ()

    def line_at(self, offset: int) -> int:
        """The line that an offset is on. It reads up to there, so it is for messages only."""
        line = 1
        for chunk in streams.stream(self.file, self.storage, self.options):
            line += chunk.count(b"\n", 0, offset)
            if (offset := offset - len(chunk)) <= 0:
                break
        return line

    def too_long(self, offset: int) -> InputError:
        """The error for a row that does not end."""
        advice = f"; if a quote is left open, see {option('quote')}" if self.dialect else ""
        return self.options.too_long(
            f"{self.file.url}, line {self.line_at(offset)}", "a row", advice
        )


@dataclass(frozen=True)
class Block:
    """Whole rows of a file."""

    layout: Layout
    offset: int
    stored: bytes
    first_line: int | None = None

    @functools.cached_property
    def data(self) -> bytes:
        """The rows as UTF-8."""
        try:
            return streams.to_utf8(self.stored, self.layout.storage, self.layout.file)
        except UnicodeDecodeError as error:
            raise streams.undecodable(self.place_at(error.start), error) from None

    def place(self, lines_before: int) -> str:
        """The file and the line, for a message."""
        first = self.first_line or self.layout.line_at(self.offset)
        return f"{self.layout.file.url}, line {first + lines_before}"

    def place_at(self, offset: int) -> str:
        """The file and the line of an offset into the stored rows."""
        return self.place(self.stored.count(b"\n", 0, offset))

    def skip(self, n_lines: int) -> Block:
        """What follows the first `n_lines` lines."""
        rest = b"".join(self.stored.split(b"\n", n_lines)[n_lines:])
        offset = self.offset + len(self.stored) - len(rest)
        return Block(self.layout, offset, rest, self.first_line and self.first_line + n_lines)

    def as_layout(self, **changes: Any) -> Layout:
        """The layout of a file whose data starts with this block."""
        return replace(self.layout, start=self.offset, **changes)

    def lines(self) -> tuple[pa.Array, np.ndarray]:
        """The lines that are not blank, less trailing spaces, and how many precede each."""
        whole = pa.array([self.data], pa.large_binary()).view(pa.large_string())
        lines = pc.utf8_rtrim_whitespace(pc.split_pattern(whole, "\n").flatten())
        filled = np.flatnonzero(pc.binary_length(lines).to_numpy())
        return lines.take(filled), filled


def first_rows(file: SourceFile, options: Options, size: int = 0) -> tuple[Block, bool]:
    """The whole lines at the start of a file, one at least, and whether they are all of it."""
    storage, head, complete = streams.examine(file, options, size)
    layout = Layout(file, options, storage, 3 * head.startswith(codecs.BOM_UTF8))
    if not complete:
        if not head[layout.start : head.rfind(b"\n") + 1].strip():
            if size >= options.max_document_size:
                raise layout.too_long(len(head))
            del head
            return first_rows(file, options, min(max(size, 2**20) * 8, options.max_document_size))
        head = head[: head.rfind(b"\n") + 1]
    return Block(layout, layout.start, head[layout.start :], 1), complete


def one_piece(reader: Reader, file: SourceFile, request: Request) -> list[Piece]:
    """The plan for a file too small to cut, which the client need not open; else empty."""
    guess = file.size * (_USUAL_RATIO if file.compressed else 1)
    return [Piece(reader, file, guess)] if guess <= request.piece_size else []


class BlockReader(ABC):
    """A format of rows of text. A subclass finds the layout, and parses a block."""

    @abstractmethod
    def layout(self, file: SourceFile, options: Options) -> Layout:
        """How `file` is laid out, from its first lines."""

    @abstractmethod
    def parse(self, block: Block, schema: pa.Schema) -> pa.Table:
        """The columns of `schema`."""

    def sample(self, file: SourceFile, options: Options) -> pa.Table:
        """The first rows; none for a format whose columns are fixed."""
        return pa.table({})

    def counts_lines(self, request: Request) -> bool:
        """Whether `parse` needs `Block.first_line`, which only reading from the start gives."""
        return False

    def plan(self, file: SourceFile, request: Request) -> list[Piece]:
        if small := one_piece(self, file, request):
            return small
        layout = self.layout(file, request.options)
        if layout.storage.seekable and not self.counts_lines(request):
            return self._ranges(layout, request.piece_size)
        size = int(file.size * (layout.storage.ratio or 1))
        if size <= request.partition_size:
            return [Piece(self, file, size)]
        n_pieces = math.ceil(size / request.piece_size)
        packed = task(_pack_blocks, layout, request.piece_size, n_pieces)()
        return [
            Piece(self, file, size // n_pieces, (layout, None), packed[i]) for i in range(n_pieces)
        ]

    def read(self, file: SourceFile, part: Any, needed: Any, request: Request) -> pa.Table:
        layout, where = part or (self.layout(file, request.options), None)
        if part is None:
            blocks = cut_stream(layout, _STREAM_BLOCK_SIZE)
        elif where is None:
            blocks = (
                Block(layout, offset, pa.decompress(packed, size, "zstd", asbytes=True), line)
                for offset, line, size, packed in needed
            )
        elif needed is None:
            blocks = iter([_lines_between(layout, *where)])
        else:
            blocks = iter([_rows_between(layout, needed[where], needed[where + 1], request)])
        tables = [self.parse(block, request.schema) for block in blocks if block.stored]
        return pa.concat_tables(tables) if tables else request.schema.empty_table()

    def _ranges(self, layout: Layout, size: int) -> list[Piece]:
        file = layout.file
        ranges = [(at, min(at + size, file.size)) for at in range(layout.start, file.size, size)]
        if layout.dialect is None or len(ranges) == 1:
            return [Piece(self, file, stop - at, (layout, (at, stop))) for at, stop in ranges]
        # Whether a range starts inside quotes depends on all that comes before it.
        scans = [task(_scan_quotes, layout, *edges)() for edges in ranges]
        starts = task(_row_starts, layout)(*scans)
        return [
            Piece(self, file, stop - at, (layout, index), starts)
            for index, (at, stop) in enumerate(ranges)
        ]


def cut_stream(layout: Layout, size: int) -> Iterator[Block]:
    """All the rows of a file in blocks of about `size` bytes, reading it once."""
    limit = layout.options.max_document_size
    buffer, offset, line, wanted = bytearray(), 0, 1, min(size, limit)
    for chunk in streams.stream(layout.file, layout.storage, layout.options):
        skipped = max(min(layout.start - offset, len(chunk)), 0)
        offset, line = offset + skipped, line + chunk.count(b"\n", 0, skipped)
        buffer += chunk[skipped:]
        while len(buffer) > wanted:
            if end := _last_row_end(buffer, wanted + 1, layout.dialect):
                yield Block(layout, offset, bytes(buffer[:end]), line)
                offset, line = offset + end, line + buffer.count(b"\n", 0, end)
                del buffer[:end]
                wanted = min(size, limit)
            elif wanted == limit:
                raise layout.too_long(offset)
            else:
                wanted = min(2 * wanted, limit)
    yield Block(layout, offset, bytes(buffer), line)


def _last_row_end(buffer: bytearray, size: int, dialect: Dialect | None) -> int:
    end = buffer.rfind(b"\n", 0, size) + 1
    if dialect is None or not end:
        return end
    ends = Scan(bytes(buffer[:end]), dialect).unquoted("\n")
    return int(ends[-1]) + 1 if len(ends) else 0


def _pack_blocks(layout: Layout, piece_size: int, n_pieces: int) -> list[list[tuple]]:
    blocks = [
        (b.offset, b.first_line, len(b.stored), pa.compress(b.stored, "zstd", asbytes=True))
        for b in cut_stream(layout, min(piece_size, _STREAM_BLOCK_SIZE))
    ]
    edges = [len(blocks) * piece // n_pieces for piece in range(n_pieces + 1)]
    return [blocks[edges[piece] : edges[piece + 1]] for piece in range(n_pieces)]


def _lines_between(layout: Layout, start: int, stop: int) -> Block:
    """The lines that start in a range of bytes."""
    with layout.file.open() as handle:
        start, stop = (_next_line(handle, layout, offset) for offset in (start, stop))
        handle.seek(start)
        return Block(layout, start, handle.read(stop - start))


def _next_line(handle: Any, layout: Layout, offset: int) -> int:
    if offset in (layout.start, layout.file.size):
        return offset
    handle.seek(position := offset - 1)
    while chunk := handle.read(2**16):
        if b"\n" in chunk:
            return position + chunk.index(b"\n") + 1
        position += len(chunk)
        if position - offset > layout.options.max_document_size:
            raise layout.too_long(offset)
    return position


def _scan_quotes(layout: Layout, start: int, stop: int) -> list[tuple[int | None, bool]]:
    """A range's first row end and last state, if it starts outside quotes and if inside."""
    assert layout.dialect is not None
    block = _lines_between(layout, start, stop)
    outcomes = []
    for inside in (False, True):
        scan = Scan(block.stored, layout.dialect, inside)
        ends = scan.unquoted("\n")
        outcomes.append((block.offset + int(ends[0]) + 1 if len(ends) else None, scan.ends_inside))
    return outcomes


def _row_starts(layout: Layout, *scans: list[tuple[int | None, bool]]) -> list[int]:
    """Where the rows of each range start, and lastly the end of the file."""
    found, inside = [], False
    for outcomes in scans:
        start, inside = outcomes[inside]
        found.append(start)
    starts = [layout.file.size]
    for start in reversed([layout.start, *found[1:]]):
        starts.append(starts[-1] if start is None else start)
    return starts[::-1]


def _rows_between(layout: Layout, start: int, stop: int, request: Request) -> Block:
    if stop - start > 2 * request.piece_size + layout.options.max_document_size:
        # Reading from the start meets the same row, and knows which line it is on.
        for _ in cut_stream(layout, _STREAM_BLOCK_SIZE):
            pass
    with layout.file.open() as handle:
        handle.seek(start)
        return Block(layout, start, handle.read(stop - start))
