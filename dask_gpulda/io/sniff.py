"""Finding the delimiter, the quote and the header of a delimited file from its first rows."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from dask_gpulda.errors import InputError
from dask_gpulda.io.blocks import Block, Layout, first_rows
from dask_gpulda.io.columns import TEXT_NAMES, count_words, fold, long_columns
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.options import Options, option
from dask_gpulda.io.quoting import Dialect, Scan

#: Stands for the delimiter of a file of one column; it is not in ordinary text.
NO_DELIMITER = "\x1f"
_DELIMITERS = "\t;|,"
_MOST_ROWS = 200
_MOST_TITLE_ROWS = 30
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
        dialect = _find_dialect(head, complete, delimiter)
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


def _place(head: Block, offset: int) -> str:
    return head.place(head.stored.count(b"\n", 0, offset))


def _is_name(cell: str, options: Options) -> bool:
    """Whether `cell` is what a text column is usually called, or what the user called it."""
    asked = options.text_column is not None and fold(cell) == fold(options.text_column)
    return asked or fold(cell) in TEXT_NAMES


@dataclass(frozen=True)
class _Fit:
    """How well a dialect explains the first rows."""

    dialect: Dialect
    width: int
    n_rows: int
    #: Rows of the usual width with no misplaced quote.
    n_good: int
    #: Narrower rows above the first good one.
    n_titles: int
    n_quoted: int
    n_faults: int
    #: Whether a space follows most delimiters, as it does commas in prose.
    spaced: bool

    @property
    def share(self) -> float:
        return self.n_good / max(self.n_rows, 1)

    @property
    def convincing(self) -> bool:
        regular = self.n_good >= 0.9 * (self.n_rows - self.n_titles)
        return self.width > 1 and self.share >= 0.5 and (regular or not self.spaced)


def _fit(data: bytes, complete: bool, dialect: Dialect) -> _Fit:
    scan = Scan(data, dialect)
    starts, ends, widths = scan.rows()
    faults = np.append(scan.faults, scan.edges[-1:] if scan.ends_inside else []).astype(int)
    if scan.ends_inside and not complete:
        starts, ends, widths, faults = starts[:-1], ends[:-1], widths[:-1], faults[:-1]
    sound = np.searchsorted(faults, starts) == np.searchsorted(faults, ends)
    tally = np.bincount(widths, minlength=1)
    width = len(tally) - 1 - int(tally[::-1].argmax())
    good = sound & (widths == width)
    n_titles = int((widths[: good.argmax()] < width).sum()) if good.any() else 0
    spaced = len(scan.padding()) > 0.5 * (widths - 1).sum()
    return _Fit(
        dialect,
        width,
        len(widths),
        int(good.sum()),
        n_titles,
        len(scan.edges) // 2,
        len(faults),
        spaced,
    )


def _best_quoting(head: Block, complete: bool, delimiter: str) -> _Fit:
    options, data = head.layout.options, head.stored
    quotes = ['"', "", "'"] if options.quote is None else [options.quote]
    escapes = [options.escape or ""] + ["\\"] * (options.escape is None and b'\\"' in data)
    mark = delimiter.encode()
    paddings = [False, True] if delimiter != " " and mark + b" " in data else [False]
    fits = [
        _fit(data, complete, Dialect(delimiter, quote, escape, padded))
        for quote in quotes
        for escape in (escapes if quote == quotes[0] else escapes[:1])
        for padded in paddings
    ]
    usual = fits[0]

    def plausible(fit: _Fit) -> bool:
        if fit.dialect.padded:
            scan = Scan(data, fit.dialect)
            if len(scan.padding()) < 0.9 * len(scan.unquoted(delimiter)) or fit.width == 1:
                return False
        if options.quote is None and fit.dialect.quote == "'":
            return fit.n_quoted > 0 and not fit.n_faults
        if options.quote is None and fit.dialect.quote == "":
            # Where most quotes are sound, the others are damage to report, not to read past.
            return usual.n_faults >= 0.2 * usual.n_quoted or delimiter == "\t"
        return True

    def merit(fit: _Fit) -> tuple:
        # A few lines in apostrophes are speech; a column of them is quoting.
        single = fit.dialect.quote == "'" and fit.n_quoted >= 0.5 * fit.n_rows
        return fit.share, single and not usual.n_quoted, fit.dialect.padded

    best = max(filter(plausible, fits), key=merit)
    if delimiter == "\t" and options.quote is None and best.dialect.quote and best.width > 1:
        _check_not_merged(head, best, _fit(data, complete, Dialect(delimiter, "")))
    return best


def _check_not_merged(head: Block, quoted: _Fit, bare: _Fit) -> None:
    """TSV is often written unquoted, and then two stray quotes would swallow the rows between."""
    if bare.share == 1 and bare.n_rows > quoted.n_rows + 1 - (quoted.n_quoted > 0):
        scan = Scan(head.stored, quoted.dialect)
        starts, ends, _ = scan.rows()
        for start, end in zip(starts, ends, strict=True):
            if b"\n" in head.stored[start:end] and not (scan.ends_inside and end == ends[-1]):
                raise InputError(
                    f"{_place(head, start)}: a quote here may open a field of several lines, or "
                    f"be part of the text; set {option('quote')} to '\"' or to 'none'"
                )


def _find_dialect(head: Block, complete: bool, delimiter: str | None) -> Dialect:
    options = head.layout.options
    if delimiter is not None:
        return _best_quoting(head, complete, delimiter or NO_DELIMITER).dialect
    marks = [d for d in _DELIMITERS if d.encode() in head.stored and d != options.quote]
    fits = [_best_quoting(head, complete, mark) for mark in marks]
    fits.sort(key=lambda fit: (fit.width > 1, fit.share, not fit.spaced), reverse=True)
    first = head.stored.lstrip()[:4096].split(b"\n")[0].decode(errors="replace")
    named = [fit for fit in fits if _names_columns(first, fit.dialect.delimiter, options)]
    convincing = [fit for fit in fits if fit.convincing]
    if _is_name(first.strip().strip("\"'"), options):
        # One named column, whatever commas its text has; unless the name is a table's title.
        convincing = [
            fit
            for fit in convincing
            if any(
                _names_columns(line.decode(errors="replace"), fit.dialect.delimiter, options)
                for line in head.stored.split(b"\n", _MOST_TITLE_ROWS)[:_MOST_TITLE_ROWS]
            )
            or (fit.dialect.delimiter != "," and not fit.spaced)
        ]
    if chosen := [fit for fit in named if fit.convincing] or convincing or named:
        return chosen[0].dialect
    return _best_quoting(head, complete, NO_DELIMITER).dialect


def _names_columns(line: str, delimiter: str, options: Options) -> bool:
    cells = [cell.strip().strip("\"'") for cell in line[:4096].split(delimiter)]
    short = all(count_words(cell) <= 3 for cell in cells if not _is_name(cell, options))
    return len(cells) > 1 and short and any(_is_name(cell, options) for cell in cells)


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
            raise InputError(f"{_place(head, start)}: a row has over 100,000 columns, the limit")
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
        has_header = _looks_like_header(first, below, options)
    if has_header is None:
        raise InputError(
            f"{_place(head, first.start)} may name the columns or be a document; "
            f"say which with {option('header')}"
        )
    if not has_header:
        if top:
            raise InputError(
                f"{_place(head, rows[0].start)} is unlike the rows below it, and no header "
                f"follows; if it is a title, pass over it with {option('skip_rows')}"
            )
        return first.start, [f"column_{index + 1}" for index in range(len(first.cells))]
    names = list(first.cells)
    if len(names) == width - 1 and not any(row.cells[-1] for row in below):
        names.append("")
    return first.end, [name or f"column_{index + 1}" for index, name in enumerate(names)]


def _table_top(head: Block, rows: list[_Row], width: int) -> int:
    """How many rows stand above the table: titles, comments, names of groups of columns."""
    options = head.layout.options
    full = [row.cells for row in rows if len(row.cells) == width]
    longest = int(np.argmax([sum(map(len, column)) for column in zip(*full, strict=True)]))

    def names_the_text(row: _Row) -> bool:
        return len(row.cells) == width and _is_name(row.cells[longest], options)

    def is_title(row: _Row) -> bool:
        comment = row.cells[0].startswith("#") and len(row.filled) < max(width, 2)
        if width == 1:
            return comment and any(map(names_the_text, rows[:_MOST_TITLE_ROWS]))
        if len(row.cells) > 1 and any(_is_name(cell, options) for cell in row.cells):
            return False
        return comment or len(row.cells) != width or row.filled == row.cells[:1]

    top = next((i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if not is_title(row)), 0)
    named = next((i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if names_the_text(row)), 0)
    if named <= top or any(_is_name(cell, options) for cell in rows[top].cells):
        return top
    gap = head.stored[rows[named - 1].end : rows[named].start]
    groups = named == top + 1 and len(rows[top].filled) < width
    if gap.count(b"\n") > 1 or groups:
        return named
    if options.header:
        return top
    raise InputError(
        f"{_place(head, rows[named].start)} looks like the header, but rows stand above it; "
        f"settle it with {option('skip_rows')} and {option('header')}"
    )


def _looks_like_header(first: _Row, below: list[_Row], options: Options) -> bool | None:
    """Whether `first` is a header; None if the rows do not show it."""
    cells = first.cells
    columns = [
        [row.cells[index] for row in below if index < len(row.cells) and row.cells[index]]
        for index in range(len(cells))
    ]
    pairs = [(cell, values) for cell, values in zip(cells, columns, strict=True) if cell and values]
    recurring = any(values.count(cell) > 1 for cell, values in pairs)
    if options.text_column is not None and re.fullmatch(r"column\d+", fold(options.text_column)):
        options = replace(options, text_column=None)
    short = all(count_words(cell) <= 3 for cell in cells if not _is_name(cell, options))
    named = any(_is_name(cell, options) for cell in cells) and not recurring
    numbered = len(first.filled) > 1 and first.filled == [str(i) for i in range(len(first.filled))]
    if (named and (short or options.text_column)) or numbered or long_columns(cells):
        return True
    numeric = [
        bool(_NUMBER_OR_DATE.fullmatch(cell))
        for cell, values in pairs
        if all(_NUMBER_OR_DATE.fullmatch(value) for value in values)
    ]
    if numeric:
        return not all(numeric)
    if named or recurring:
        return named
    prose = [
        (cell, typical)
        for cell, values in pairs
        if (typical := np.median([count_words(value) for value in values])) >= 3
    ]
    if not below:
        return None if short else False
    if prose and all(count_words(cell) <= min(2, typical / 3) for cell, typical in prose):
        return True
    questions = any(cell.endswith(("?", ":")) for cell, _ in prose)
    if not questions and any(
        count_words(cell) >= max(3, min(typical / 2, 20)) for cell, typical in prose
    ):
        return False
    return None
