"""CSV and TSV, parsed by Arrow. Every column is text, so `007` and `NA` stay as they are."""

from __future__ import annotations

import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import TEXT
from dask_gpulda.io.lines import Body, LineReader, Lines, first_lines, runs
from dask_gpulda.io.options import option
from dask_gpulda.io.readers.dialect import NO_DELIMITER, Dialect, find_dialect
from dask_gpulda.io.readers.header import HEAD_ROWS, Row, find_header

#: Lines of a lone column that are no documents, unless they are quoted. The last ends a DOS file.
_BLANK_LINES = [*(" " * n for n in range(1, 80)), "\t", "\u00a0", "\x1a"]


class DelimitedReader(LineReader):
    """Each file has its own delimiter, quote and header, and columns are matched by name."""

    def body(self, names: list[str]) -> Body:
        for size in (2**18, 2**24):
            head = first_lines(self.file, self.options, self.options.skip_rows or 0, size)
            delimiter = self.options.delimiter
            if for_excel := re.match(rb'"?sep=([\t -~])"?\r?\n', head.raw):
                head, delimiter = head.skip(1), delimiter or for_excel[1].decode()
            dialect = find_dialect(head, delimiter)
            if len(rows := dialect.first_rows(head)) > 3 or head.is_last:
                break
        if dialect.delimiter == "\t" and dialect.quote and self.options.quote is None:
            _refuse_stray_quotes(head, dialect, rows)
        n_lines, names = (
            find_header(rows, self.options, head.place) if rows else (len(head.raw), [])
        )
        start = head.offset + sum(map(len, head.raw.splitlines(keepends=True)[:n_lines]))
        row_end = dialect.row_end if dialect.quote or dialect.escape else None
        return Body(start, partial(_parse, dialect, names), row_end)

    def sample(self) -> pa.Table:
        body = self.body([])
        head = next(runs(self.file, self.options, 2**17, body.start, body.row_end))
        return body.parse(head, pa.schema([]))


def _refuse_stray_quotes(head: Lines, dialect: Dialect, rows: list[Row]) -> None:
    """In TSV that was written unquoted, two of them would swallow the rows between."""
    widths = {len(row.fields) for row in dialect._replace(quote="").first_rows(head)}
    multiline = [row for row in rows[: HEAD_ROWS // 2] if row.end > row.start + 1]
    if multiline and len(widths) == 1 and widths != {1}:
        raise InputError(
            f"{head.place(multiline[0].start)}: a quote here may open a field of several lines, "
            f"or be part of the text; set {option('quote')} to '\"' or to 'none'"
        )


def _checked(lines: Lines, dialect: Dialect) -> bytes:
    """The rows as Arrow is to get them, if their quotes are sound."""
    data = lines.utf8()
    if (n_sound := dialect.sound_size(data)) < len(data):
        fault = "a quote is never closed, or the file is cut short"
        if dialect.sound_size(data, strict=False) > n_sound:
            fault = "a quoted field has more text after its closing quote"
        raise InputError(
            f"{lines.after(n_sound).place()}: {fault}. If quotes are only text in this file, set "
            f"{option('quote')} to 'none'; if a backslash protects them, set "
            f"{option('escape')} to it"
        )
    data = dialect.unpadded(data) if dialect.padded else data
    # The line end keeps Arrow from refusing empty input, or dropping a leading U+FEFF.
    return b"\n" + data if data[:1] in b"\xef" else data


def _parse(dialect: Dialect, names: list[str], lines: Lines, schema: pa.Schema) -> pa.Table:
    if not names:
        return pa.table({})
    data, ragged = _checked(lines, dialect), []

    def note(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(" \t\u00a0\x1a" + dialect.delimiter):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT),
                check_utf8=False,
                null_values=_BLANK_LINES,
                strings_can_be_null=len(names) == 1,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        data = b"\n" + data
        place = lines.place(data.count(b"\n", 0, data.find(b"\n" + row.text.encode())))
        separated = f" (separated by {dialect.delimiter!r})" * (dialect.delimiter != NO_DELIMITER)
        raise InputError(
            f"{place} has {row.actual_columns} field{'s' * (row.actual_columns > 1)} where the "
            f"table has {len(names)}{separated}. Text that holds the delimiter or a line break "
            f"must be quoted; otherwise set {option('delimiter')}, {option('quote')} or "
            f"{option('skip_rows')}"
        ) from None
    return _without_blank_rows(table)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    """Drop rows of bare delimiters or spaces."""
    if table.num_columns == 1:
        return table.drop_null()
    blank = pa.repeat(True, len(table))
    for column in sorted(table.columns, key=lambda column: column.nbytes):
        blank = pc.and_(blank, pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)))
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))
