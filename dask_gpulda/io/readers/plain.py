"""Plain text: one document a line, or one a file."""

from __future__ import annotations

import pyarrow as pa

from dask_gpulda.io.columns import TEXT
from dask_gpulda.io.filters import Filter
from dask_gpulda.io.lines import Body, LineReader, Lines, first_bytes, first_lines
from dask_gpulda.io.options import option
from dask_gpulda.io.spans import Reader, Span


class LinesReader(LineReader):
    """Blank lines are no documents; the column `line` says where each document stood."""

    def sample(self) -> pa.Table:
        self.body([])  # This refuses what is not text.
        return pa.schema({"text": TEXT, "line": pa.int64()}).empty_table()

    def body(self, names: list[str]) -> Body:
        head = first_lines(self.file, self.options, self.options.skip_rows or 0)
        return Body(head.offset, _parse, numbers_lines="line" in names)


class FilesReader(Reader):
    """Each file is a document, with its own encoding."""

    def sample(self) -> pa.Table:
        return pa.schema({"text": TEXT}).empty_table()

    def spans(self, names: list[str], where: Filter) -> list[Span]:
        # Opening a file costs about as much as reading some kilobytes of it.
        size = min(self.file.size + 2**12, self.options.partition_size)
        return [Span(self.file, size, self._read)]

    def _read(self, schema: pa.Schema) -> pa.Table:
        whole = first_bytes(self.file, self.options, self.options.max_document_size)
        if not whole.is_last:
            advice = f"; for one document a line, set {option('format')} to 'lines'"
            raise self.options.too_long(self.file.url, "the file", advice)
        return pa.table({"text": [whole.utf8().replace(b"\r\n", b"\n").decode().rstrip()]})


def _parse(lines: Lines, schema: pa.Schema) -> pa.Table:
    texts, before = lines.filled()
    return pa.table({"text": texts, "line": before + (lines.first_line or 0)})
