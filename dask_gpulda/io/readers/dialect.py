"""The punctuation of a delimited file. CleverCSV scores the kinds that people really use."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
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
        text = template.format(
            d=d,
            q=q,
            e=e,
            opened=f"{q}(?:{is_first})(?>[^{q}{e}]++|{q}{q}{or_escaped})*+",
            closing=rf"{q} ?(?![^{d}\r\n])",
            literal=f"{q}(?!{is_first}){or_escaped}",
        )
        return re.compile(text.encode("latin-1"), re.DOTALL)

    def row_end(self, lines: Lines) -> int:
        """The bytes of the whole rows in `lines`.

        Arrow would read past a misplaced quote without a word, and merge the rows up to the next.
        """
        rows = r"(?>(?>[^{q}{e}\n]*+(?:{opened}{closing}|{literal}))*+[^{q}{e}]*[\r\n])*+"
        end = found.end() if (found := self._pattern(rows).match(lines.raw)) else 0
        for start, fault in self._quoted_fields(lines, end):
            if fault:
                raise InputError(
                    f"{lines.place_at(start)}: {fault}. If quotes are only text in this file, set "
                    f"{option('quote')} to 'none'; if a backslash protects them, set "
                    f"{option('escape')} to it"
                )
        return end

    def _quoted_fields(self, lines: Lines, start: int = 0) -> list[tuple[int, str]]:
        """The offset of each quoted field, and what is wrong with it, if anything."""
        faults = {
            1: "",
            2: "a quoted field has more text after its closing quote",
            None: "a quote is never closed, or the file is cut short" * lines.is_last,
        }
        found = self._pattern("{opened}(?:({closing})|({q}))?").finditer(lines.raw, start)
        return [(field.start(), faults[field.lastindex]) for field in found]

    def count_quoted(self, lines: Lines) -> tuple[int, int]:
        """The numbers of sound and of faulty quoted fields."""
        faulty = [bool(fault) for _, fault in self._quoted_fields(lines)]
        return faulty.count(False), faulty.count(True)

    def count_rows(self, lines: Lines) -> int:
        """The number of line ends outside quotes."""
        return self._pattern(r"{opened}{closing}|(\n)").findall(lines.raw).count(b"\n")

    def spaced(self, lines: Lines) -> float:
        """The share of the delimiters that a space follows."""
        marks = Counter(self._pattern("{opened}{closing}|({d} ?)").findall(lines.raw))
        n_spaced = marks[f"{self.delimiter} ".encode()]
        return n_spaced / max(n_spaced + marks[self.delimiter.encode()], 1)

    def unpadded(self, data: bytes) -> bytes:
        """`data` without the spaces that follow its delimiters."""
        pattern = self._pattern("({opened}{closing})|(?<={d}) ")
        return pattern.sub(rb"\1", data) if self.padded else data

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
    marks = [d for d in DELIMITERS if d.encode() in head.raw and d != head.options.quote]

    def names_columns(line: str, mark: str) -> bool:
        fields = [field.strip().strip("\"'") for field in line.split(mark)]
        others = [field for field in fields if not is_text_name(field, head.options)]
        short = all(count_words(field) <= 3 for field in others)
        return short and len(fields) > max(len(others), 1)

    named = [_with_quoting(head, mark) for mark in marks if names_columns(top[0], mark)]
    tables = [dialect for dialect in named if _is_table(head, dialect)]
    tables = tables or [d for mark in marks if _is_table(head, d := _with_quoting(head, mark))]
    if is_text_name(top[0].strip().strip("\"'"), head.options):
        # One named column, whatever commas its text has; unless the name is a table's title.
        tables = [
            dialect
            for dialect in tables
            if any(names_columns(line, dialect.delimiter) for line in top)
            or (dialect.delimiter != "," and not dialect.padded)
        ]
    # Two or three rows of prose may have equally many commas by chance.
    tables = [dialect for dialect in tables if dialect.spaced(head) <= 0.5] or tables
    return _best(head, tables or named or [_with_quoting(head, NO_DELIMITER)])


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
    options = head.options
    usual = Dialect(
        delimiter, '"' if options.quote is None else options.quote, options.escape or ""
    )
    if delimiter != " " and replace(usual, padded=True).spaced(head) >= 0.9:
        usual = replace(usual, padded=True)
    if options.escape is None and b'\\"' in head.raw:
        faults = {d: d.count_quoted(head)[1] for d in (usual, replace(usual, escape="\\"))}
        usual = _best(head, [d for d in faults if faults[d] == min(faults.values())])
    if options.quote is not None:
        return usual
    (n_sound, n_faulty), candidates = usual.count_quoted(head), [usual]
    single, bare = replace(usual, quote="'"), replace(usual, quote="")
    # Where most quotes are sound, the others are damage to report, not to read past.
    if n_faulty and (4 * n_faulty >= n_sound or delimiter == "\t"):
        candidates.insert(0, bare)
    n_single, n_broken = single.count_quoted(head)
    if n_single and not n_broken:
        # A few lines in apostrophes are speech; a column of them is quoting.
        n_rows = single.count_rows(head)
        many = 2 * n_single >= max(n_rows, 2 if head.is_last else 4) and not n_sound
        candidates = [single] if many else [*candidates, single]
    best = _best(head, candidates)
    if delimiter == "\t" and best.quote:
        _check_not_merged(head, best)
    return best


def _check_not_merged(head: Lines, dialect: Dialect) -> None:
    """TSV is often written unquoted, and then two stray quotes would swallow the rows between."""
    widths = {len(row.fields) for row in replace(dialect, quote="").first_rows(head)}
    spanning = [row for row in dialect.first_rows(head)[:100] if row.end > row.start + 1]
    if spanning and len(widths) == 1 and widths != {1}:
        raise InputError(
            f"{head.place(spanning[0].start)}: a quote here may open a field of several lines, or "
            f"be part of the text; set {option('quote')} to '\"' or to 'none'"
        )
