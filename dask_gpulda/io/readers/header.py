"""Where the table starts in a delimited file or a sheet, and whether it names its columns.

The header tests of `csv` and CleverCSV go by types and fixed lengths, which text does not have.
"""

from __future__ import annotations

import re
import statistics
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import MISSING, count_words, fold, has_text_name, listed, long_columns
from dask_gpulda.io.options import ReadOptions, option

HEAD_ROWS, MOST_TITLE_ROWS = 200, 30
_is_number = re.compile(r"[-+]?[$€£]?\d[\d\s.,:/TZ+%eE-]*").fullmatch
_is_code = re.compile(r"[^\s\d]*\d(\S*|[\d\s.,:/T+-]*)").fullmatch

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
    return max(statistics.multimode(len(row.fields) for row in rows), default=0)


def find_header(rows: list[Row], options: ReadOptions, place: LineNamer) -> tuple[int, list[str]]:
    """How many lines precede the data, and the names of the columns."""
    width = usual_width(rows)
    full = [row.fields for row in rows if len(row.fields) == width]
    text = max(range(width), key=lambda column: sum(len(fields[column]) for fields in full))
    is_settled = options.skip_rows is not None or options.header is False
    top = 0 if is_settled else _table_top(rows, width, text, options, place)
    first, below = rows[top], [row.fields for row in rows[top + 1 :] if len(row.fields) == width]
    trailing = len(first.fields) == width - 1 and not any(fields[-1] for fields in below)
    names = first.fields + [""] * trailing
    # Qualtrics ends its header with a row of identifiers, in JSON.
    marks = (n + 2 for n, fields in enumerate(below[:2]) if fields[0].startswith("ImportId", 2))
    n_rows = options.header_rows or next(marks, None)
    has_header = True if n_rows else options.header
    if has_header is None:
        has_header = _is_header(names, below, options, place(first.start))
    if top and not has_header:
        raise InputError(
            f"{place(rows[0].start)} is unlike the rows below it, and no header follows; "
            f"if it is a title, pass over it with {option('skip_rows')}"
        )
    if has_header and not n_rows and _continues_header(names, below, text):
        raise InputError(
            f"{place(rows[top + 1].start)} is unlike the rows below it, as a second row of the "
            f"header would be; set {option('header_rows')} to the header's rows, or to 1 if it is "
            "data"
        )
    names = [name if name and has_header else f"column_{n}" for n, name in enumerate(names, 1)]
    return rows[: top + (n_rows or 1)][-1].end if has_header else first.start, _numbered(names)


def _numbered(names: list[str]) -> list[str]:
    """Columns of one name become NAME.0, NAME.1, ..., so that the bare name takes neither."""
    numbers = {name: count() for name, n_columns in Counter(names).items() if n_columns > 1}
    return [f"{name}.{next(numbers[name])}" if name in numbers else name for name in names]


def _continues_header(names: list[str], rows: list[list[str]], text: int) -> bool:
    """Whether the first of `rows` holds a survey's questions, or units, rather than a record."""
    if len(rows) < 4 or rows[0] == names:
        return False
    columns = zip(rows[0], *rows[2:], strict=True)
    coded = [first for first, *cells in columns if all(map(_is_code, cells))]
    if any(map(_is_code, coded)) or not (coded or _is_code(names[text])):
        return False
    asks = [row[text].endswith(("?", ":")) for row in rows]
    labels = [bool(coded) and count_words(row[text]) <= 3 for row in rows]
    stands_out = any(first and 10 * sum(later) <= len(later) for first, _, *later in (asks, labels))
    return stands_out or sum(cell.lower() not in MISSING for cell in coded) > 1


def _table_top(
    rows: list[Row], width: int, text: int, options: ReadOptions, place: LineNamer
) -> int:
    """How many rows stand above the table: titles, comments, names of groups of columns."""
    after_gaps = [n for n in range(1, len(rows)) if rows[n].start > rows[n - 1].end]
    head = [row.fields for row in rows[:MOST_TITLE_ROWS]]
    n_comments = next((n for n, fields in enumerate(head) if fields[0][:2] != "# "), 0)
    ends_in_prose = max(map(count_words, rows[-1].fields)) > 2

    def is_title(fields: list[str]) -> bool:
        if len(fields) > 1 and has_text_name(fields, options):
            return False
        return len(fields) != width or not (width == 1 or any(fields[1:]) or _is_number(fields[0]))

    def is_header(n: int) -> bool:
        # A title that has the width of the data shows only by a gap, or as a comment.
        is_apart = after_gaps == [n] or n == n_comments > 0
        entries = [row[text] for row in head[top if width > 1 else n : n + 1] if row[text:]]
        is_label = is_apart and ends_in_prose and all(count_words(one) <= 2 for one in entries)
        return len(head[n]) == width and (is_label or has_text_name([head[n][text]], options))

    top = next((n for n, fields in enumerate(head) if not is_title(fields)), 0)
    named = next(filter(is_header, range(top, len(head))), top)
    if has_text_name(head[top], options):
        return top
    if named in after_gaps or all("" in row or row[0][0] == "#" for row in head[top:named]):
        return named
    if options.header:
        return top
    raise InputError(
        f"{place(rows[named].start)} looks like the header, but rows stand above it; "
        f"settle it with {option('skip_rows')} and {option('header')}"
    )


def _is_header(fields: list[str], below: list[list[str]], options: ReadOptions, place: str) -> bool:
    """Whether `fields` are a header, by the strongest sign that there is."""
    if has_text_name(fields, options):  # Files that were joined end to end repeat their header.
        below = [row for row in below if row != fields]
    columns = [
        (top, list(filter(None, cells))) for top, *cells in zip(fields, *below, strict=False)
    ]
    first, texts = max(columns, key=lambda column: len(column[0]) + sum(map(len, column[1])))
    n_words = count_words(first)
    # "review" beside a long field, or above another "review", is a document's label.
    unique = [top for top, cells in columns if top not in cells]
    if has_text_name([first], options) or (n_words <= 3 and has_text_name(unique, options)):
        return True
    filled = list(filter(None, fields))
    if long_columns(fields) or (fields[1:] and filled == list(map(str, range(len(filled))))):
        return True  # The numbers are the names that pandas gives.
    if numeric := [
        top
        for top, cells in columns
        if top.lower() not in MISSING and cells and all(map(_is_number, cells))
    ]:
        return not all(map(_is_number, numeric))
    by_position = any(re.fullmatch(r"column\d+", fold(name)) for name in options.text_columns)
    if by_position or len(unique) < len(columns):
        return False
    usual = statistics.median(map(count_words, texts or [first]))
    if usual >= 3 and n_words <= min(2, usual / 3):
        advice = f"if it is a short document, say so with {option('header')}"
        warnings.warn(
            f"{place} is taken to name the columns ({listed(fields)}); {advice}", stacklevel=1
        )
        return True
    # A questionnaire's header is its questions, which are as long as the answers.
    if usual >= 3 and n_words >= min(max(usual / 2, 3), 20) and not first.endswith(("?", ":")):
        return False
    raise InputError(
        f"{place} may name the columns or be a document; say which with {option('header')}"
    )
