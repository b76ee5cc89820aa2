"""Plain text: one document a line, or one a file."""

from __future__ import annotations

import pyarrow as pa

from dask_gpulda.io.columns import TEXT
from dask_gpulda.io.lines import Body, LineReader, Lines, first_bytes, first_lines
from dask_gpulda.io.options import Options, option
from dask_gpulda.io.segments import Reader, Request, Segment


class LinesReader(LineReader):
    """Blank lines are no documents; the column `line` says where each document stood."""

    def body(self, options: Options) -> Body:
        return Body(first_lines(self.file, options, options.skip_rows or 0), _parse)

    def sample(self, options: Options) -> pa.Table:
        self.body(options)
        return pa.schema([("text", TEXT), ("line", pa.int64())]).empty_table()

    def numbers_lines(self, request: Request) -> bool:
        return "line" in request.schema.names


class FilesReader(Reader):
    """Each file is a document, with its own encoding."""

    def sample(self, options: Options) -> pa.Table:
        return pa.schema([("text", TEXT)]).empty_table()

    def segments(self, request: Request) -> list[Segment]:
        # Opening a file costs about as much as reading some kilobytes of it.
        return [Segment(self.file, min(self.file.size + 2**12, request.partition_size), self._read)]

    def _read(self, request: Request) -> pa.Table:
        whole = first_bytes(self.file, request.options, request.options.max_document_size)
        if not whole.is_last:
            advice = f"; for one document a line, set {option('format')} to 'lines'"
            raise request.options.too_long(self.file.url, "the file", advice)
        text = whole.utf8().replace(b"\r\n", b"\n").decode().rstrip()
        return pa.table({request.schema.names[0]: pa.array([text], TEXT)})


def _parse(lines: Lines, schema: pa.Schema) -> pa.Table:
    texts, before = lines.filled()
    numbers = before + (lines.first_line or 0)
    return pa.table([texts if field.type == TEXT else numbers for field in schema], schema=schema)
