"""The punctuation of a delimited file: the best, by CleverCSV's score, of the kinds in use.

CleverCSV's own search takes the commas of prose for a table's, and misses quotes around it.
"""

from __future__ import annotations

import csv
import io
from itertools import islice

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import count_words, is_text_name
from dask_gpulda.io.lines import Lines
from dask_gpulda.io.options import option
from dask_gpulda.io.readers.header import MOST_TITLE_ROWS, Row, filled_rows, usual_width
from dask_gpulda.io.readers.quotes import Dialect, Quotes

#: Stands for the delimiter of a file of one column; it is not in ordinary text.
NO_DELIMITER = "\x1f"
#: The first is Hive's.
_DELIMITERS = "\x01\t;|,"


def first_rows(head: Lines, dialect: Dialect) -> list[Row]:
    """The first rows that are not blank."""
    text = head.utf8().decode()
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
        skipinitialspace=dialect.padded,
    )
    return list(islice(filled_rows(((row, reader.line_num) for row in reader), head.place), 200))


def find_dialect(head: Lines, delimiter: str | None) -> Dialect:
    """The dialect that best explains `head`."""
    if delimiter is not None:
        return _with_quoting(head, delimiter or NO_DELIMITER)
    top = head.raw.lstrip()[: 2**14].decode(errors="replace").splitlines()[:MOST_TITLE_ROWS]

    def names_text(line: str, mark: str) -> bool:
        fields = [field.strip().strip("\"'") for field in line.split(mark)]
        others = [field for field in fields if not is_text_name(field, head.options)]
        return len(others) < len(fields) and all(count_words(field) <= 3 for field in others)

    marks = [d for d in _DELIMITERS if d.encode() in head.raw and d != head.options.quote]
    # A first line that names the text settles it, and irregular rows below are damage to report.
    headed = [d for d in [NO_DELIMITER, *marks] if top and names_text(top[0], d)]
    if headed and NO_DELIMITER not in headed:
        return _best(head, [_with_quoting(head, mark) for mark in headed])
    named = [d for d in marks if any(d in line and names_text(line, d) for line in top)]
    tables = [_with_quoting(head, mark) for mark in named or marks]
    tables = [dialect for dialect in tables if _is_table(head, dialect)]
    # Two or three rows of prose may have equally many commas by chance.
    tight = [d for d in tables if d.delimiter not in ",;" or Quotes(head.raw, d).spaced() <= 0.5]
    if headed and not named:
        tables = tight = [dialect for dialect in tight if dialect.delimiter != ","]
    return _best(head, tight or tables or [_with_quoting(head, NO_DELIMITER)])


def _is_table(head: Lines, dialect: Dialect) -> bool:
    """Whether the rows are regular enough, since prose has commas too."""
    rows = first_rows(head, dialect)
    width = usual_width(rows)
    regular = [len(row.fields) == width for row in rows]
    if width < 2 or 2 * sum(regular) < len(rows):
        return False
    n_below_titles = len(rows) - regular.index(True)
    return sum(regular) >= 0.9 * n_below_titles or Quotes(head.raw, dialect).spaced() <= 0.5


def _best(head: Lines, dialects: list[Dialect]) -> Dialect:
    """The first of those that give the most consistent rows."""
    if len(dialects) == 1:
        return dialects[0]
    from clevercsv.detect_pattern import pattern_score  # Most files never need this slow import.
    from clevercsv.dialect import SimpleDialect

    def score(dialect: Dialect) -> float:
        data = Quotes(head.raw, dialect).unpadded() if dialect.padded else head.raw
        text = data.decode(errors="replace").strip("\r\n")
        return pattern_score(text, SimpleDialect(dialect.delimiter, dialect.quote, dialect.escape))

    return max(dialects, key=score)


def _with_quoting(head: Lines, delimiter: str) -> Dialect:
    """The best dialect that has this delimiter."""

    def n_faulty(dialect: Dialect) -> int:
        quotes = Quotes(head.raw, dialect)
        return len(quotes.overrun) + len(quotes.unclosed) * head.is_last

    quote, escape = head.options.quote, head.options.escape
    usual = Dialect(delimiter, '"' if quote is None else quote, escape or "", padded=True)
    usual = usual._replace(padded=delimiter != " " and Quotes(head.raw, usual).spaced() >= 0.9)
    if escape is None and b'\\"' in head.raw:
        faults = {d: n_faulty(d) for d in (usual, usual._replace(escape="\\"))}
        usual = _best(head, [d for d in faults if faults[d] == min(faults.values())])
    if quote is not None:
        return usual
    single, bare = usual._replace(quote="'"), usual._replace(quote="")
    doubles, singles = Quotes(head.raw, usual), Quotes(head.raw, single)
    # A few lines in apostrophes are speech; a column of them is quoting.
    least = max(len(singles.outside("\n")), 8 * doubles.n_sound, 2 if head.is_last else 4)
    if 2 * singles.n_sound >= least and not n_faulty(single):
        return single
    # Where most quotes are sound, the others are damage to report, not to read past.
    may_be_bare = (n := n_faulty(usual)) and (4 * n >= doubles.n_sound or delimiter == "\t")
    may_be_single = singles.n_sound > doubles.n_sound and not n_faulty(single)
    best = _best(head, [*[bare] * bool(may_be_bare), usual, *[single] * may_be_single])
    # TSV is often written unquoted, and then two stray quotes would swallow the rows between.
    if delimiter == "\t" and best.quote:
        widths = {len(row.fields) for row in first_rows(head, bare)}
        multiline = [row for row in first_rows(head, best)[:100] if row.end > row.start + 1]
        if multiline and len(widths) == 1 and widths != {1}:
            raise InputError(
                f"{head.place(multiline[0].start)}: a quote here may open a field of several "
                f"lines, or be part of the text; set {option('quote')} to '\"' or to 'none'"
            )
    return best
