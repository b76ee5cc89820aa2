"""Where the table starts in a delimited file or a sheet, and whether it names its columns."""

from __future__ import annotations

import re
import statistics
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import MISSING, count_words, fold, is_text_name, listed, long_columns
from dask_gpulda.io.options import ReadOptions, option

MOST_TITLE_ROWS = 30
_NUMBER_OR_DATE = re.compile(r"[-+]?[$€£]?\d[\d\s.,:/TZ+%eE-]*")

#: Names the file, and the line that so many others precede.
LineNamer = Callable[[int], str]


class Row(NamedTuple):
    """One of the first rows, on the lines `start` to `end`."""

    start: int
    end: int
    fields: list[str]


def filled_rows(rows: Iterable[tuple[list[str], int]], place: LineNamer) -> Iterator[Row]:
    """Of rows, each with the line on which it ends, those that are not blank, trimmed."""
    start = 0
    for fields, end in rows:
        if len(fields) > 100_000:
            raise InputError(f"{place(start)}: a row has over 100,000 columns, the limit")
        if any(fields := list(map(str.strip, fields))):
            yield Row(start, end, fields)
        start = end


def usual_width(rows: list[Row]) -> int:
    """The commonest number of fields."""
    tally = Counter(len(row.fields) for row in rows)
    return max(tally, key=lambda width: (tally[width], width), default=0)


def find_header(rows: list[Row], options: ReadOptions, place: LineNamer) -> tuple[int, list[str]]:
    """How many lines precede the data, and the names of the columns."""
    width = usual_width(rows)
    settled = options.skip_rows is not None or options.header is False
    top = 0 if settled else _table_top(rows, width, options, place)
    first, below = rows[top], [row for row in rows[top + 1 :] if len(row.fields) == width]
    # Qualtrics ends its header with a row of identifiers, in JSON.
    marks = [i for i, row in enumerate(below[:2]) if re.match(r"""\{["']ImportId""", row.fields[0])]
    n_rows = options.header_rows or (marks and marks[0] + 2)
    has_header = True if n_rows else options.header
    if has_header is None:
        has_header = _is_header(first.fields, below, options, lambda: place(first.start))
    if not has_header:
        if top:
            raise InputError(
                f"{place(rows[0].start)} is unlike the rows below it, and no header follows; "
                f"if it is a title, pass over it with {option('skip_rows')}"
            )
        return first.start, [f"column_{index + 1}" for index in range(len(first.fields))]
    trailing = len(first.fields) == width - 1 and not any(row.fields[-1] for row in below)
    names = [name or f"column_{i + 1}" for i, name in enumerate(first.fields + [""] * trailing)]
    if not n_rows and _continues_header(names, [row.fields for row in below]):
        raise InputError(
            f"{place(below[0].start)} is unlike the rows below it, as a second row of the header "
            f"would be; set {option('header_rows')} to the header's rows, or to 1 if it is data"
        )
    return rows[top : top + (n_rows or 1)][-1].end, _numbered(names)


def _numbered(names: list[str]) -> list[str]:
    """Columns of one name become NAME.0, NAME.1, ..., so that the bare name takes neither."""
    tally, seen, numbered = Counter(names), Counter[str](), []
    for name in names:
        numbered.append(f"{name}.{seen[name]}" if tally[name] > 1 else name)
        seen[name] += 1
    return numbered


def _continues_header(names: list[str], rows: list[list[str]]) -> bool:
    """Whether the first of `rows` holds a survey's questions, or units, rather than a record."""
    if len(rows) < 4 or rows[0] == names:
        return False
    first, columns = rows[0], list(zip(*rows[2:], strict=True))
    coded = [
        cell for cell, column in zip(first, columns, strict=True) if all(map(_is_code, column))
    ]
    if any(map(_is_code, coded)):
        return False
    text = max(range(len(first)), key=lambda index: sum(map(len, columns[index])))
    later = columns[text]
    n_questions = sum(cell.endswith("?") for cell in later)
    asks = first[text].endswith(("?", ":")) and 10 * n_questions <= len(later)
    if not coded:
        return asks and _is_code(names[text])
    is_label = count_words(first[text]) <= 3 < statistics.median(map(count_words, later)) / 2
    worded = [fold(cell) for cell in coded if cell.lower() not in MISSING]
    return asks or is_label or len(worded) > 1 or not set(worded).isdisjoint(map(fold, names))


def _is_code(cell: str) -> bool:
    """Whether a cell is a number, a date or an identifier."""
    return bool(re.fullmatch(r"[^\s\d]*\d\S*", cell) or _NUMBER_OR_DATE.fullmatch(cell))


def _table_top(rows: list[Row], width: int, options: ReadOptions, place: LineNamer) -> int:
    """How many rows stand above the table: titles, comments, names of groups of columns."""
    full = [row.fields for row in rows if len(row.fields) == width]
    longest = max(range(width), key=lambda column: sum(len(fields[column]) for fields in full))
    # Rows that follow a blank line, where those are the exception.
    apart = [i for i in range(1, len(rows)) if rows[i].start > rows[i - 1].end]

    def is_header(index: int) -> bool:
        fields = rows[index].fields
        if len(fields) == width and is_text_name(fields[longest], options):
            return True
        # Above a lone column, a title has the width of the data, and only the gap shows it.
        short = count_words(fields[0]) <= 2 < count_words(rows[-1].fields[0])
        return width == 1 and apart == [index] and short

    def is_title(fields: list[str]) -> bool:
        comment = fields[0].startswith("#") and sum(map(bool, fields)) < max(width, 2)
        if width == 1:
            return comment and named > 0
        if len(fields) > 1 and any(is_text_name(field, options) for field in fields):
            return False
        lone = not any(fields[1:]) and not _NUMBER_OR_DATE.fullmatch(fields[0])
        return comment or len(fields) != width or lone

    candidates = range(min(len(rows), MOST_TITLE_ROWS))
    named = next(filter(is_header, candidates), 0)
    top = next((index for index in candidates if not is_title(rows[index].fields)), 0)
    if named <= top or any(is_text_name(field, options) for field in rows[top].fields):
        return top
    if named in apart or (named == top + 1 and not all(rows[top].fields)):
        return named
    if options.header:
        return top
    raise InputError(
        f"{place(rows[named].start)} looks like the header, but rows stand above it; "
        f"settle it with {option('skip_rows')} and {option('header')}"
    )


def _is_header(
    fields: list[str], below: list[Row], options: ReadOptions, place: Callable[[], str]
) -> bool:
    """Whether `fields` are a header, by the strongest sign that there is."""
    # Files that were joined end to end repeat their whole header.
    if any(is_text_name(field, options) for field in fields):
        below = [row for row in below if row.fields != fields]
    columns = [
        (field, [value for row in below for value in row.fields[index : index + 1] if value])
        for index, field in enumerate(fields)
    ]
    filled = [field for field in fields if field]
    if long_columns(fields) or (len(filled) > 1 and filled == list(map(str, range(len(filled))))):
        return True  # The numbers are the names that pandas gives.
    named = [name for name, values in columns if is_text_name(name, options) and name not in values]
    # "review" beside a long field may be a document's label, unless it heads the text or was named.
    heads_text = max(columns, key=lambda column: sum(map(len, column[1])))[0] in named
    asked = set(map(fold, options.text_columns)) & set(map(fold, named))
    if named and (heads_text or asked or all(count_words(field) <= 3 for field in fields)):
        return True
    columns = [(name, values) for name, values in columns if name and values]
    if numeric := [name for name, values in columns if all(map(_NUMBER_OR_DATE.fullmatch, values))]:
        return not all(map(_NUMBER_OR_DATE.fullmatch, numeric))
    by_position = any(re.fullmatch(r"column\d+", fold(name)) for name in options.text_columns)
    lone_document = not below and any(count_words(field) > 3 for field in fields)
    if by_position or lone_document or any(name in values for name, values in columns):
        return False
    lengths = [(name, statistics.median(map(count_words, values))) for name, values in columns]
    prose = [(name, typical) for name, typical in lengths if typical >= 3]
    if prose and all(count_words(name) <= min(2, typical / 3) for name, typical in prose):
        warnings.warn(
            f"{place()} is taken to name the columns ({listed(fields)}); if it is "
            f"a short document, say so with {option('header')}",
            stacklevel=1,
        )
        return True
    # A questionnaire's header is its questions, which are as long as the answers.
    as_long = any(count_words(name) >= min(max(typical / 2, 3), 20) for name, typical in prose)
    if as_long and not any(name.endswith(("?", ":")) for name, _ in prose):
        return False
    raise InputError(
        f"{place()} may name the columns or be a document; say which with {option('header')}"
    )
