"""One sheet of an Excel workbook, streamed by openpyxl. Every column is text, as in CSV."""

from __future__ import annotations

import contextlib
import datetime
import operator
import statistics
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, compress, count, islice, repeat
from typing import Any

import pyarrow as pa

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import TEXT, count_words, has_text_name, listed, match, require
from dask_gpulda.io.decoding import HARMLESS
from dask_gpulda.io.filters import Filter
from dask_gpulda.io.options import option
from dask_gpulda.io.readers.header import HEAD_ROWS, MOST_TITLE_ROWS, Row, filled_rows, find_header
from dask_gpulda.io.spans import Reader, Span

#: Excel's own limit.
_MOST_ROWS = 2**20
#: About what zipping makes of text.
_RATIO = 3


class ExcelReader(Reader):
    """A workbook cannot be cut, so one task reads it."""

    def sample(self) -> pa.Table:
        return self._table(None, n_rows=200)

    def spans(self, names: list[str], where: Filter) -> list[Span]:
        return [Span(self.file, _RATIO * self.file.size, self._read)]

    def _read(self, schema: pa.Schema) -> pa.Table:
        return self._table(schema.names, n_rows=None)

    def _table(self, wanted: list[str] | None, n_rows: int | None) -> pa.Table:
        with self._workbook() as workbook:
            if (sheet := self._sheet(workbook)) is None:
                return pa.table({})
            rows = self._rows(sheet)
            if not (head := list(islice(rows, HEAD_ROWS))):
                return pa.table({})
            # The table need not start in column A, and a stray note may stand far to its right.
            used = sorted({i for row in head for i in compress(count(), row.fields)})
            cropped = [row._replace(fields=_cells(row, used)) for row in head]
            start, names = find_header(cropped, self.options, lambda n: self._place(sheet, n))
            own = names if wanted is None else [require(n, names, self.file.url) for n in wanted]
            places = [used[names.index(name)] for name in own]
            body = (row for row in chain(head, rows) if row.start >= start)
            cells = [_cells(row, places) for row in islice(body, n_rows)]
        columns = list(zip(*cells, strict=True)) or [()] * len(own)
        return pa.table([pa.array(column, TEXT) for column in columns], names=own)

    @contextlib.contextmanager
    def _workbook(self) -> Iterator[Any]:
        url = self.file.url
        try:
            import openpyxl
        except ImportError:
            raise InputError(
                f"{url} is a workbook, which needs openpyxl: pip install 'dask-gpulda[excel]'"
            ) from None
        with self.file.open() as handle:
            if handle.read(4) == b"\xd0\xcf\x11\xe0":
                raise InputError(f"{url} has a password, or is an old .xls; save it as .xlsx")
            # Python's zipfile gives no more bytes of a member than the archive declares.
            expanded = sum(member.file_size for member in zipfile.ZipFile(handle).infolist())
            self.options.check_expansion(url, self.file.size, expanded, HARMLESS)
            self.options.check_read_whole(url, "a workbook", expanded, "save it as CSV")
            # What openpyxl warns of is styles and extensions that it would drop on saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            workbook = openpyxl.load_workbook(
                handle, read_only=True, data_only=True, keep_links=False
            )
            with contextlib.closing(workbook):
                yield workbook

    def _sheet(self, workbook: Any) -> Any:
        """The sheet that was named, or else the one that is clearly the documents'."""
        sheets, wanted = {sheet.title: sheet for sheet in workbook.worksheets}, self.options.sheet
        if isinstance(wanted, int) and wanted < len(sheets):
            return workbook.worksheets[wanted]
        if wanted is not None:
            if (name := match(str(wanted), sheets, self.file.url)) is None:
                raise InputError(
                    f"{self.file.url} has no sheet {wanted!r}, only {listed(list(sheets))}; see "
                    f"{option('sheet')}"
                )
            return sheets[name]
        promise = {
            name: self._promise(head)
            for name, sheet in sheets.items()
            if sheet.sheet_state == "visible"
            if (head := list(islice(self._rows(sheet), 2 * MOST_TITLE_ROWS)))
        }
        best = [name for name in promise if promise[name] == max(promise.values())]
        if len(best) > 1:
            raise InputError(
                f"{self.file.url}: the documents may be in any of the sheets {listed(best)}; name "
                f"one with {option('sheet')}"
            )
        return sheets[best[0]] if best else None

    def _promise(self, head: list[Row]) -> tuple[bool, bool]:
        """Whether a sheet names a text column, and whether it is a table that has prose."""
        filled = [list(filter(None, row.fields)) for row in head]
        names_text = has_text_name(chain(*filled), self.options)
        n_words = statistics.mean(max(map(count_words, cells)) for cells in filled)
        return names_text, n_words > 3 and statistics.median(map(len, filled)) > 1

    def _place(self, sheet: Any, rows_before: int) -> str:
        return f"{self.file.url}, sheet {sheet.title!r}, row {rows_before + 1}"

    def _rows(self, sheet: Any) -> Iterator[Row]:
        """The rows that are not blank. Many cells can share one text, so their sum is checked."""

        def numbered() -> Iterator[tuple[list[str], int]]:
            expanded = 0
            for end, values in enumerate(sheet.iter_rows(values_only=True), 1):
                if end > _MOST_ROWS:
                    raise InputError(f"{self._place(sheet, end - 1)} is past Excel's last row")
                # Formatting can stretch a row to the last column.
                cells = _as_texts(values) if values.count(None) < len(values) else []
                if cells:
                    expanded += 8 * len(cells) + len("".join(cells))
                    self.options.check_expansion(self.file.url, self.file.size, expanded, HARMLESS)
                yield (cells if end > (self.options.skip_rows or 0) else []), end

        sheet.reset_dimensions()  # Many programs declare a wrong size, to which rows would be cut.
        return filled_rows(numbered(), lambda n: self._place(sheet, n))


def _cells(row: Row, places: Any) -> list[str]:
    return [row.fields[place] if place < len(row.fields) else "" for place in places]


def _as_texts(values: tuple[Any, ...]) -> list[str]:
    places = list(compress(count(), map(operator.is_not, values, repeat(None))))
    cells = [""] * (places[-1] + 1)
    for place in places:
        cells[place] = _as_text(values[place])
    return cells


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    # Excel stores a carriage return, which XML would lose, as this.
    return str(value).replace("_x000D_", "\r")
