"""Where the table starts in a delimited file, and whether it names its columns."""

from __future__ import annotations

import re
import statistics
import warnings
from collections import Counter

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import count_words, fold, is_text_name, listed, long_columns
from dask_gpulda.io.lines import Lines
from dask_gpulda.io.options import option
from dask_gpulda.io.readers.dialect import MOST_TITLE_ROWS, Row, usual_width

_NUMBER_OR_DATE = re.compile(r"[-+]?[$€£]?\d[\d\s.,:/TZ+%eE-]*")


def find_header(head: Lines, rows: list[Row]) -> tuple[int, list[str]]:
    """How many lines of `head` precede the data, and the names of the columns."""
    options, width = head.options, usual_width(rows)
    settled = options.skip_rows is not None or options.header is False
    top = 0 if settled else _table_top(head, rows, width)
    first, below = rows[top], [row for row in rows[top + 1 :] if len(row.fields) == width]
    if not (_is_header(head, first, below) if options.header is None else options.header):
        if top:
            raise InputError(
                f"{head.place(rows[0].start)} is unlike the rows below it, and no header follows; "
                f"if it is a title, pass over it with {option('skip_rows')}"
            )
        return first.start, [f"column_{index + 1}" for index in range(len(first.fields))]
    trailing = len(first.fields) == width - 1 and not any(row.fields[-1] for row in below)
    names, seen = [], Counter[str]()
    for index, name in enumerate(first.fields + [""] * trailing):
        # A name that comes again is numbered as pandas would.
        names.append(
            f"{name}.{seen[name]}" if name and seen[name] else name or f"column_{index + 1}"
        )
        seen[name] += 1
    return first.end, names


def _table_top(head: Lines, rows: list[Row], width: int) -> int:
    """How many rows stand above the table: titles, comments, names of groups of columns."""
    options = head.options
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
        f"{head.place(rows[named].start)} looks like the header, but rows stand above it; "
        f"settle it with {option('skip_rows')} and {option('header')}"
    )


def _is_header(head: Lines, first: Row, below: list[Row]) -> bool:
    """Whether `first` is a header, by the strongest sign that there is."""
    fields, options = first.fields, head.options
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
    asked = options.text_column is not None and fold(options.text_column) in map(fold, named)
    if named and (heads_text or asked or all(count_words(field) <= 3 for field in fields)):
        return True
    columns = [(name, values) for name, values in columns if name and values]
    if numeric := [name for name, values in columns if all(map(_NUMBER_OR_DATE.fullmatch, values))]:
        return not all(map(_NUMBER_OR_DATE.fullmatch, numeric))
    by_position = re.fullmatch(r"column\d+", fold(options.text_column or ""))
    lone_document = not below and any(count_words(field) > 3 for field in fields)
    if by_position or lone_document or any(name in values for name, values in columns):
        return False
    lengths = [(name, statistics.median(map(count_words, values))) for name, values in columns]
    prose = [(name, typical) for name, typical in lengths if typical >= 3]
    if prose and all(count_words(name) <= min(2, typical / 3) for name, typical in prose):
        warnings.warn(
            f"{head.place(first.start)} is taken to name the columns ({listed(fields)}); if it is "
            f"a short document, say so with {option('header')}",
            stacklevel=1,
        )
        return True
    # A questionnaire's header is its questions, which are as long as the answers.
    as_long = any(count_words(name) >= min(max(typical / 2, 3), 20) for name, typical in prose)
    if as_long and not any(name.endswith(("?", ":")) for name, _ in prose):
        return False
    raise InputError(
        f"{head.place(first.start)} may name the columns or be a document; "
        f"say which with {option('header')}"
    )
