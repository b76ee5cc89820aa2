"""Finding where the table starts in a delimited file, and whether it names its columns."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from dask_gpulda.errors import InputError
from dask_gpulda.io.blocks import Block, Layout, first_rows
from dask_gpulda.io.columns import count_words, fold, is_text_name, listed, long_columns
from dask_gpulda.io.dialect import MOST_TITLE_ROWS, find_dialect
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.options import Options, option
from dask_gpulda.io.quoting import Dialect, Scan

_MOST_ROWS = 200
_NUMBER_OR_DATE = re.compile(r"[-+]?[$€£]?\d[\d\s.,:/TZ+%eE-]*")


@dataclass(frozen=True)
class _Row:
    start: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def find_layout(file: SourceFile, options: Options) -> Layout:
    """The layout of a CSV or TSV file, with the column names as its header."""
    size = 0
    while True:
        head, complete = first_rows(file, options, size)
        head, delimiter = head.skip(options.skip_rows or 0), options.delimiter
        if for_excel := re.match(rb'"?sep=([\t -~])"?\r?\n', head.stored):
            head, delimiter = head.skip(1), delimiter or for_excel[1].decode()
        dialect = find_dialect(head, complete, delimiter)
        rows = _rows(head, dialect, complete)
        if complete or len(rows) >= 3 or (rows and size >= options.max_document_size):
            break
        if size >= options.max_document_size:
            raise replace(head.layout, dialect=dialect).too_long(head.offset)
        size = min(max(size, 2**20) * 8, options.max_document_size)
    if not rows:
        return replace(head.layout, start=head.offset + len(head.stored), dialect=dialect)
    start, names = _find_header(head, rows)
    return replace(head.layout, start=head.offset + start, dialect=dialect, header=tuple(names))


def _rows(head: Block, dialect: Dialect, complete: bool) -> list[_Row]:
    """The first rows that are not blank, with the start of each cell as text."""
    scan = Scan(head.stored, dialect)
    starts, ends, _ = scan.rows()
    if scan.ends_inside and not complete:
        starts, ends = starts[:-1], ends[:-1]
    delimiters, rows = scan.unquoted(dialect.delimiter), []
    for start, end in zip(starts[:_MOST_ROWS].tolist(), ends.tolist(), strict=False):
        low, high = np.searchsorted(delimiters, [start, end])
        if high - low > 100_000:
            raise InputError(f"{head.place_at(start)}: a row has over 100,000 columns, the limit")
        cuts = [start - 1, *delimiters[low:high].tolist(), end]
        cells = [
            head.stored[a + 1 : min(b, a + 1000)] for a, b in zip(cuts, cuts[1:], strict=False)
        ]
        rows.append(_Row(start, end, [_unquoted(cell, dialect) for cell in cells]))
    return [row for row in rows if row.filled]


def _unquoted(cell: bytes, dialect: Dialect) -> str:
    try:
        text = cell.decode().strip()
    except UnicodeDecodeError as error:
        cut_short = error.end == len(cell) and len(cell) > 990
        text = cell.decode("utf-8" if cut_short else "cp1252", "replace").strip()
    quote = dialect.quote
    if quote and len(text) > 1 and text[0] == text[-1] == quote:
        return text[1:-1].replace(2 * quote, quote).strip()
    return text


def _find_header(head: Block, rows: list[_Row]) -> tuple[int, list[str]]:
    """The offset of the first row of data, and the names of the columns."""
    options = head.layout.options
    tally = Counter(len(row.cells) for row in rows)
    width = max(tally, key=lambda n_cells: (tally[n_cells], n_cells))
    settled = options.skip_rows is not None or options.header is False
    top = 0 if settled else _table_top(head, rows, width)
    first, below = rows[top], [row for row in rows[top + 1 :] if len(row.cells) == width]
    has_header = options.header
    if has_header is None:
        has_header = _looks_like_header(head, first, below)
    if has_header is None:
        raise InputError(
            f"{head.place_at(first.start)} may name the columns or be a document; "
            f"say which with {option('header')}"
        )
    if not has_header:
        if top:
            raise InputError(
                f"{head.place_at(rows[0].start)} is unlike the rows below it, and no header "
                f"follows; if it is a title, pass over it with {option('skip_rows')}"
            )
        return first.start, [f"column_{index + 1}" for index in range(len(first.cells))]
    names = list(first.cells)
    if len(names) == width - 1 and not any(row.cells[-1] for row in below):
        names.append("")
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        # A name that comes again is numbered as pandas would.
        names[index] = (
            f"{name}.{seen[name]}" if name and seen[name] else name or f"column_{index + 1}"
        )
        seen[name] += 1
    return first.end, names


def _table_top(head: Block, rows: list[_Row], width: int) -> int:
    """How many rows stand above the table: titles, comments, names of groups of columns."""
    options = head.layout.options
    full = [row.cells for row in rows if len(row.cells) == width]
    longest = int(np.argmax([sum(map(len, column)) for column in zip(*full, strict=True)]))

    def names_the_text(row: _Row) -> bool:
        return len(row.cells) == width and is_text_name(row.cells[longest], options)

    def is_title(row: _Row) -> bool:
        comment = row.cells[0].startswith("#") and len(row.filled) < max(width, 2)
        if width == 1:
            return comment and any(map(names_the_text, rows[:MOST_TITLE_ROWS]))
        if len(row.cells) > 1 and any(is_text_name(cell, options) for cell in row.cells):
            return False
        lone = row.filled == row.cells[:1] and not _NUMBER_OR_DATE.fullmatch(row.cells[0])
        return comment or len(row.cells) != width or lone

    top = next((i for i, row in enumerate(rows[:MOST_TITLE_ROWS]) if not is_title(row)), 0)
    named = next((i for i, row in enumerate(rows[:MOST_TITLE_ROWS]) if names_the_text(row)), 0)
    if named <= top or any(is_text_name(cell, options) for cell in rows[top].cells):
        return top
    gap = head.stored[rows[named - 1].end : rows[named].start]
    groups = named == top + 1 and len(rows[top].filled) < width
    if gap.count(b"\n") > 1 or groups:
        return named
    if options.header:
        return top
    raise InputError(
        f"{head.place_at(rows[named].start)} looks like the header, but rows stand above it; "
        f"settle it with {option('skip_rows')} and {option('header')}"
    )


def _looks_like_header(head: Block, first: _Row, below: list[_Row]) -> bool | None:
    """Whether `first` is a header, by the strongest sign that there is; None if there is none."""
    cells, options = first.cells, head.layout.options
    # Files that were joined end to end repeat their whole header.
    if any(is_text_name(cell, options) for cell in cells):
        below = [row for row in below if row.cells != cells]
    columns = [
        (cell, [value for row in below for value in row.cells[index : index + 1] if value])
        for index, cell in enumerate(cells)
    ]
    if _has_known_names(columns, options):
        return True
    columns = [(cell, values) for cell, values in columns if cell and values]
    numeric = [
        bool(_NUMBER_OR_DATE.fullmatch(cell))
        for cell, values in columns
        if all(map(_NUMBER_OR_DATE.fullmatch, values))
    ]
    if numeric:
        return not all(numeric)
    by_position = re.fullmatch(r"column\d+", fold(options.text_column or ""))
    if by_position or any(cell in values for cell, values in columns):
        return False
    if not below:
        return False if any(count_words(cell) > 3 for cell in cells) else None
    lengths = [(cell, np.median(list(map(count_words, values)))) for cell, values in columns]
    prose = [(cell, typical) for cell, typical in lengths if typical >= 3]
    if prose and all(count_words(cell) <= min(2, typical / 3) for cell, typical in prose):
        warnings.warn(
            f"{head.place_at(first.start)} is taken to name the columns ({listed(cells)}); if it "
            f"is a short document, say so with {option('header')}",
            stacklevel=1,
        )
        return True
    # A survey's header is its questions, which are as long as the answers.
    asks = any(cell.endswith(("?", ":")) for cell, _ in prose)
    as_long = any(count_words(cell) >= np.clip(typical / 2, 3, 20) for cell, typical in prose)
    return False if as_long and not asks else None


def _has_known_names(columns: list[tuple[str, list[str]]], options: Options) -> bool:
    cells = [cell for cell, _ in columns]
    filled = [cell for cell in cells if cell]
    by_pandas = len(filled) > 1 and filled == [str(index) for index in range(len(filled))]
    if by_pandas or long_columns(cells):
        return True
    named = [cell for cell, values in columns if is_text_name(cell, options) and cell not in values]
    # "review" beside a long cell may be a document's label, unless it heads the text or was named.
    heads_text = max(columns, key=lambda column: sum(map(len, column[1])))[0] in named
    short = all(count_words(cell) <= 3 for cell in cells)
    asked = options.text_column is not None and fold(options.text_column) in map(fold, named)
    return bool(named) and (short or heads_text or asked)
