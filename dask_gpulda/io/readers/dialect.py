"""The punctuation of a delimited file. CleverCSV scores the kinds that people really use."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import count_words, is_text_name
from dask_gpulda.io.lines import Lines
from dask_gpulda.io.options import option

#: Stands for the delimiter of a file of one column; it is not in ordinary text.
NO_DELIMITER = "\x1f"
MOST_TITLE_ROWS = 30
#: The first is Hive's.
DELIMITERS = "\x01\t;|,"


class Row(NamedTuple):
    """One of the first rows, on the lines `start` to `end` of a run."""

    start: int
    end: int
    fields: list[str]


@dataclass(frozen=True)
class Dialect:
    """The punctuation of a delimited file. "" stands for none."""

    delimiter: str
    quote: str = '"'
    escape: str = ""
    #: Whether a space follows each delimiter.
    padded: bool = False

    def _pattern(self, template: str) -> re.Pattern[bytes]:
        """A regular expression, from a template that names this dialect's parts in braces."""
        # d, q and e are the three characters. UTF-8 never has the byte that stands for no quote.
        d, q, e = map(re.escape, (self.delimiter, self.quote or "\xff", self.escape))
        or_escaped = f"|{e}." if e else ""
        # A quote opens a field only at the field's start. Anywhere else it is an inch mark.
        is_first = rf"(?<![^{d}\r\n]{q})" + f"|(?<={d} {q})" * self.padded
        opened = f"{q}(?:{is_first})(?>[^{q}{e}]++|{q}{q}{or_escaped})*+"
        quoted, literal = rf"{opened}{q} ?(?![^{d}\r\n])", f"{q}(?!{is_first}){or_escaped}"
        text = template.format(d=d, q=q, e=e, opened=opened, quoted=quoted, literal=literal)
        return re.compile(text.encode("latin-1"), re.DOTALL)

    def row_end(self, lines: Lines) -> int:
        """The bytes of the whole rows in `lines`.

        Arrow would read past a misplaced quote without a word, and merge the rows up to the next.
        """
        rows = r"(?>(?>[^{q}{e}\n]*+(?:{quoted}|{literal}))*+[^{q}{e}]*[\r\n])*+"
        end = found.end() if (found := self._pattern(rows).match(lines.raw)) else 0
        for start, fault in self._faults(lines, end):
            raise InputError(
                f"{lines.after(start).place()}: {fault}. If quotes are only text in this file, set "
                f"{option('quote')} to 'none'; if a backslash protects them, set "
                f"{option('escape')} to it"
            )
        return len(lines.raw) if lines.is_last else end

    def _faults(self, lines: Lines, start: int = 0) -> Iterator[tuple[int, str]]:
        for field in self._pattern("{quoted}|({opened})({q})?").finditer(lines.raw, start):
            if field[2]:
                yield field.start(), "a quoted field has more text after its closing quote"
            elif field[1] and lines.is_last:
                yield field.start(), "a quote is never closed, or the file is cut short"

    def n_faulty(self, head: Lines) -> int:
        """The number of fields whose quotes are misplaced."""
        return len(list(self._faults(head)))

    def outside_quotes(self, data: bytes) -> tuple[bytes, int]:
        """`data` with its soundly quoted fields emptied, and their number."""
        return self._pattern("{quoted}").subn(b"_", data)

    def spaced(self, head: Lines) -> float:
        """The share of the delimiters that a space follows."""
        outside, mark = self.outside_quotes(head.raw)[0], self.delimiter.encode()
        return outside.count(mark + b" ") / max(outside.count(mark), 1)

    def unpadded(self, data: bytes) -> bytes:
        """`data` without the spaces that follow its delimiters, which Arrow would keep."""
        return self._pattern("({quoted})|(?<={d}) ").sub(rb"\1", data) if self.padded else data

    def first_rows(self, head: Lines) -> list[Row]:
        """The first rows that are not blank, with their fields trimmed."""
        text = head.utf8().decode()
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape or None,
            skipinitialspace=self.padded,
        )
        rows, start = list[Row](), 0
        while len(rows) < 200 and (fields := next(reader, None)) is not None:
            if len(fields) > 100_000:
                raise InputError(f"{head.place(start)}: a row has over 100,000 columns, the limit")
            if any(fields := [field.strip() for field in fields]):
                rows.append(Row(start, reader.line_num, fields))
            start = reader.line_num
        return rows


def usual_width(rows: list[Row]) -> int:
    """The commonest number of fields."""
    tally = Counter(len(row.fields) for row in rows)
    return max(tally, key=lambda width: (tally[width], width), default=0)


def find_dialect(head: Lines, delimiter: str | None) -> Dialect:
    """The dialect that best explains `head`."""
    if delimiter is not None:
        return _with_quoting(head, delimiter or NO_DELIMITER)
    top = re.split("[\r\n]+", head.raw.lstrip()[: 2**14].decode(errors="replace"))[:MOST_TITLE_ROWS]

    def names_columns(line: str, mark: str) -> bool:
        fields = [field.strip().strip("\"'") for field in line.split(mark)]
        others = [field for field in fields if not is_text_name(field, head.options)]
        return len(fields) > max(len(others), 1) and all(count_words(f) <= 3 for f in others)

    def tables(marks: Iterable[str]) -> list[Dialect]:
        dialects = (_with_quoting(head, mark) for mark in marks)
        return [dialect for dialect in dialects if _is_table(head, dialect)]

    marks = [d for d in DELIMITERS if d.encode() in head.raw and d != head.options.quote]
    named = [mark for mark in marks if any(names_columns(line, mark) for line in top)]
    found = tables(named) or tables(marks)
    if is_text_name(top[0].strip().strip("\"'"), head.options):
        # One named column, whatever commas its text has; unless the name is a table's title.
        found = [d for d in found if d.delimiter in named or not (d.delimiter == "," or d.padded)]
    # Two or three rows of prose may have equally many commas by chance.
    found = [d for d in found if d.delimiter not in ",;" or d.spaced(head) <= 0.5] or found
    # Below a clear header, irregular rows are damage to report.
    headed = [mark for mark in named if names_columns(top[0], mark)]
    return _best(head, found or [_with_quoting(head, mark) for mark in headed or [NO_DELIMITER]])


def _is_table(head: Lines, dialect: Dialect) -> bool:
    """Whether the rows are regular enough, since prose has commas too."""
    rows = dialect.first_rows(head)
    width = usual_width(rows)
    regular = [len(row.fields) == width for row in rows]
    if width < 2 or 2 * sum(regular) < len(rows):
        return False
    return sum(regular) >= 0.9 * (len(rows) - regular.index(True)) or dialect.spaced(head) <= 0.5


def _best(head: Lines, dialects: list[Dialect]) -> Dialect:
    """The first of those that give the most consistent rows."""
    if len(dialects) == 1:
        return dialects[0]
    from clevercsv.detect_pattern import pattern_score  # Most files never need this slow import.
    from clevercsv.dialect import SimpleDialect

    def score(dialect: Dialect) -> float:
        text = dialect.unpadded(head.raw).decode(errors="replace").strip("\r\n")
        return pattern_score(text, SimpleDialect(dialect.delimiter, dialect.quote, dialect.escape))

    return max(dialects, key=score)


def _with_quoting(head: Lines, delimiter: str) -> Dialect:
    """The best dialect that has this delimiter."""
    quote, escape = head.options.quote, head.options.escape
    usual = Dialect(delimiter, '"' if quote is None else quote, escape or "", padded=True)
    usual = replace(usual, padded=delimiter != " " and usual.spaced(head) >= 0.9)
    if escape is None and b'\\"' in head.raw:
        faults = {d: d.n_faulty(head) for d in (usual, replace(usual, escape="\\"))}
        usual = _best(head, [d for d in faults if faults[d] == min(faults.values())])
    if quote is not None:
        return usual
    (outside, n_sound), n_faulty = usual.outside_quotes(head.raw), usual.n_faulty(head)
    single, bare, candidates = replace(usual, quote="'"), replace(usual, quote=""), [usual]
    # Where most quotes are sound, the others are damage to report, not to read past.
    if n_faulty and (4 * n_faulty >= n_sound or delimiter == "\t"):
        candidates.insert(0, bare)
    outside, n_single = single.outside_quotes(outside)
    if n_single and not single.n_faulty(head):
        # A few lines in apostrophes are speech; a column of them is quoting.
        many = 2 * n_single >= max(outside.count(b"\n"), 8 * n_sound, 2 if head.is_last else 4)
        candidates = [single] if many else [*candidates, single]
    best = _best(head, candidates)
    # TSV is often written unquoted, and then two stray quotes would swallow the rows between.
    if delimiter == "\t" and best.quote:
        widths = {len(row.fields) for row in bare.first_rows(head)}
        multiline = [row for row in best.first_rows(head)[:100] if row.end > row.start + 1]
        if multiline and len(widths) == 1 and widths != {1}:
            raise InputError(
                f"{head.place(multiline[0].start)}: a quote here may open a field of several "
                f"lines, or be part of the text; set {option('quote')} to '\"' or to 'none'"
            )
    return best
