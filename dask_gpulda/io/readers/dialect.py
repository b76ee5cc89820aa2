"""The punctuation of a delimited file: its grammar, and which of the usual kinds a file is in."""

from __future__ import annotations

import csv
import io
import re
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.io.columns import has_text_name
from dask_gpulda.io.decoding import as_string
from dask_gpulda.io.lines import Lines
from dask_gpulda.io.readers.header import HEAD_ROWS, Row, filled_rows, usual_width

#: Stands for the delimiter of a file of one column; it is not in ordinary text.
NO_DELIMITER = "\x1f"
#: The first is Hive's. Those that are rarer in text come first, and win a tie.
_DELIMITERS = "\x01\t|;,"


class Dialect(NamedTuple):
    """The punctuation of a delimited file. "" stands for none."""

    delimiter: str
    quote: str = '"'
    escape: str = ""
    #: Whether spaces follow each delimiter.
    padded: bool = False

    def reader(self, head: Lines) -> Any:
        """Python's reader, which unlike Arrow's takes rows of any width."""
        csv.field_size_limit(max(csv.field_size_limit(), len(head.raw)))
        return csv.reader(
            io.StringIO(head.utf8().decode(), newline=""),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            escapechar=self.escape or None,
            skipinitialspace=self.padded,
        )

    def first_rows(self, head: Lines, most: int = HEAD_ROWS) -> list[Row]:
        """The first rows that are not blank."""
        reader = self.reader(head)
        rows = ((fields, reader.line_num) for fields in reader)
        return list(islice(filled_rows(rows, head.place), most))

    def sound_size(self, data: bytes, strict: bool = True) -> int:
        """The bytes above the first faulty row. Unless `strict`, text may follow a closed quote.

        Arrow would read past a misplaced quote without a word.
        """
        if not any(mark.encode() in data for mark in self.quote + self.escape):
            return len(data)
        field = " *" * self.padded + self._field(strict)
        rows = rf"(?s)^(?:(?:{field}{_coded(self.delimiter)})*{field}(?:[\r\n]|$))*"
        if pc.match_substring_regex(_binary(data), f"{rows}$")[0].as_py():  # This copies nothing.
            return len(data)
        return len(data) - len(pc.replace_substring_regex(_binary(data), rows, "")[0].as_buffer())

    def row_end(self, data: bytes, starts_a_row: bool = True) -> int:
        """The end of the last row that is sure to end in these lines, or 0."""
        if starts_a_row:
            return self.sound_size(data, strict=False)
        # A quote between a delimiter and text opens a field, whatever came before it.
        d, q = _coded(self.delimiter), _coded(self.quote)
        opening = rf"[{d}\n]{' *' * self.padded}(?={q}[^{q}{d}\r\n ])"
        found = re.search(opening.encode(), data) if q else None
        return found.end() + size if found and (size := self.row_end(data[found.end() :])) else 0

    def unpadded(self, data: bytes) -> bytes:
        """Sound rows less the spaces before their fields, which Arrow would keep."""
        field = rf"(?s) *({self._field(strict=True)}(?:[{_coded(self.delimiter)}\r\n]|$))"
        return pc.replace_substring_regex(_binary(data), field, r"\1")[0].as_py()

    def _field(self, strict: bool) -> str:
        d, q, e = map(_coded, (self.delimiter, self.quote, self.escape))
        or_escaped = f"|{e}." if e else ""
        first = rf"(?:[^{q}{d}{e}\r\n{' ' * self.padded}]{or_escaped})"
        bare = rf"(?:{first}(?:[^{d}{e}\r\n]{or_escaped})*)?"
        quoted = f"{q}(?:[^{q}{e}]|{q}{q}{or_escaped})*{q}" + (" ?" if strict else f" *{bare}")
        return f"(?:{quoted}|{bare})" if q else bare


def _coded(mark: str) -> str:
    return f"\\x{ord(mark):02x}" if mark else ""


def _binary(data: bytes) -> pa.Array:
    """For Arrow's RE2, which takes linear time and frees the GIL."""
    return as_string(data).view(pa.large_binary())


def find_dialect(head: Lines, delimiter: str | None) -> Dialect:
    """Of the usual dialects under which `head` is a table, the one that CleverCSV scores best.

    Its own search would cut a column of prose at the commas, and miss the quotes around it.
    """
    text = head.utf8().decode().strip("\r\n")
    usual = [mark for mark in _DELIMITERS if mark in text and mark != head.options.quote]
    # In prose, a space follows a comma or a semicolon.
    first_line = re.sub('"[^"]*"|[,;] ', "", text.partition("\n")[0])
    likely = [mark for mark in usual if mark in first_line]
    if delimiter is None:
        tables = _tables(head, likely) or _tables(head, usual)
    else:
        tables = _quotings(head, delimiter) if delimiter else []
    if len(tables) < 2:
        return (tables or _quotings(head, NO_DELIMITER))[0]
    from clevercsv.detect_pattern import pattern_score  # The import takes a tenth of a second.
    from clevercsv.dialect import SimpleDialect

    return max(tables, key=lambda one: pattern_score(text, SimpleDialect(*one[:3])))


def _tables(head: Lines, delimiters: list[str]) -> list[Dialect]:
    return [one for mark in delimiters for one in _quotings(head, mark) if _is_table(head, one)]


def _is_table(head: Lines, dialect: Dialect) -> bool:
    """Whether the first row names the text and more, or the rows are more alike than prose."""
    first = [field for row in dialect.first_rows(head, 1) for field in row.fields]
    if has_text_name(first, head.options) and (len(first) > 1 or dialect.padded):
        return len(first) > 1
    rows = dialect.first_rows(head)
    width = usual_width(rows)
    regular = [len(row.fields) == width for row in rows]
    if width < 2 or 2 * sum(regular) < len(rows):
        return False
    return not dialect.padded or sum(regular) >= 0.9 * (len(rows) - regular.index(True))


def _quotings(head: Lines, delimiter: str) -> list[Dialect]:
    """The first way of quoting that `head` keeps to, or else those that are left."""
    quote, escape, data, d = head.options.quote, head.options.escape, head.raw, _coded(delimiter)
    usual = Dialect(delimiter, '"' if quote is None else quote, escape or "")
    spaced = [row[1][:1] == " " for row in islice(usual.reader(head), 50) if row[1:]]
    usual = usual._replace(padded=sum(spaced) > len(spaced) / 2)
    n_sound = usual.sound_size(data)
    has_quoted = re.search(f'[{d}\n] ?"'.encode(), b"\n" + data[:n_sound])
    ways = [usual, usual._replace(escape="\\" if escape is None else escape)]
    # Apostrophes around a field are speech, unless they protect something or the next has them too.
    if quote is None and re.search(f"[{d}\n]'[^']*({d}|''|'{d}')".encode(), b"\n" + data):
        ways.insert(len(ways) if has_quoted else 0, usual._replace(quote="'"))
    for way in ways:
        rest = data[n_sound if way == usual else way.sound_size(data) :]
        if not rest or not (head.is_last or way.row_end(rest)):  # The head may end within a field.
            return [way]
    # TSV is often written unquoted. Elsewhere, a fault below sound quotes is damage to report.
    may_be_bare = quote is None and (delimiter == "\t" or not has_quoted)
    return [usual._replace(quote=""), usual] if may_be_bare else [usual]
