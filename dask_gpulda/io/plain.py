"""Plain text: one document a line, or one a file."""

from __future__ import annotations

import codecs
from typing import Any

import pyarrow as pa

from dask_gpulda.io import streams
from dask_gpulda.io.blocks import Block, BlockReader, Layout, first_rows
from dask_gpulda.io.columns import TEXT
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.options import Options, option
from dask_gpulda.io.pieces import Piece, Request


class LinesReader(BlockReader):
    """Blank lines are no documents; the column `line` says where each document stood."""

    def layout(self, file: SourceFile, options: Options) -> Layout:
        return first_rows(file, options)[0].skip(options.skip_rows or 0).as_layout()

    def sample(self, file: SourceFile, options: Options) -> pa.Table:
        self.layout(file, options)
        return pa.schema([("text", TEXT), ("line", pa.int64())]).empty_table()

    def counts_lines(self, request: Request) -> bool:
        return "line" in request.schema.names

    def parse(self, block: Block, schema: pa.Schema) -> pa.Table:
        lines, before = block.lines()
        table = pa.table({"text": lines, "line": before + (block.first_line or 0)})
        return table.select(
            ["text" if field.type == TEXT else "line" for field in schema]
        ).rename_columns(schema.names)


class FilesReader:
    """Each file is a document, with its own encoding."""

    def sample(self, file: SourceFile, options: Options) -> pa.Table:
        return pa.schema([("text", TEXT)]).empty_table()

    def plan(self, file: SourceFile, request: Request) -> list[Piece]:
        # Opening a file costs about as much as reading some kilobytes of it.
        return [Piece(self, file, file.size + 2**12)]

    def read(self, file: SourceFile, part: Any, needed: Any, request: Request) -> pa.Table:
        options = request.options
        storage, data, complete = streams.examine(file, options, options.max_document_size)
        if not complete or len(data) > options.max_document_size:
            advice = f"; for one document a line, set {option('format')} to 'lines'"
            raise options.too_long(file.url, "the file", advice)
        block = Block(Layout(file, options, storage, 0), 0, data.removeprefix(codecs.BOM_UTF8), 1)
        text = block.data.replace(b"\r\n", b"\n").decode().rstrip()
        return pa.table({request.schema.names[0]: pa.array([text], TEXT)})
