"""Where quoted fields and rows begin and end in delimited text, for cutting and checking it.

Arrow parses the fields. It cannot start in the middle of a file, and it takes a misplaced quote
without a word, so this module follows the quotes first, with array operations.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_LF, _CR, _SPACE = b"\n\r "


@dataclass(frozen=True)
class Dialect:
    """The punctuation of a delimited file. "" stands for none."""

    delimiter: str
    quote: str = '"'
    escape: str = ""
    #: Whether a space follows each delimiter.
    padded: bool = False


class Scan:
    """The quoting of `data`, which starts a line, either outside a quoted field or `inside` one.

    Attributes
    ----------
    edges : array
        The positions at which the text enters or leaves quotes.
    faults : array
        The positions of closing quotes that more text follows in the same field.
    ends_inside : bool
        Whether the last quoted field is still open.
    """

    def __init__(self, data: bytes, dialect: Dialect, inside: bool = False) -> None:
        if escape := dialect.escape.encode():
            for escaped in (dialect.escape, dialect.quote, dialect.delimiter, "\n"):
                data = data.replace(escape + escaped.encode(), b"__") if escaped else data
        self.bytes = np.frombuffer(data, np.uint8)
        self.dialect, self.inside = dialect, inside
        self.edges = self.faults = np.empty(0, np.int64)
        if dialect.quote and dialect.quote.encode() in data:
            self._follow_quotes()
        self.ends_inside = bool((len(self.edges) + inside) % 2)

    def unquoted(self, characters: str) -> np.ndarray:
        """The positions of any of `characters` outside quoted fields."""
        found = np.zeros(len(self.bytes), bool)
        for code in characters.encode():
            found |= self.bytes == code
        positions = np.flatnonzero(found)
        return positions[(np.searchsorted(self.edges, positions) + self.inside) % 2 == 0]

    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The start, the end and the number of fields of each row that is not an empty line."""
        ends = np.append(self.unquoted("\r\n"), len(self.bytes))
        starts = np.append(0, ends[:-1] + 1)
        widths = np.diff(np.searchsorted(self.unquoted(self.dialect.delimiter), ends), prepend=0)
        filled = ends > starts
        return starts[filled], ends[filled], widths[filled] + 1

    def padding(self) -> np.ndarray:
        """The positions of the spaces that follow a delimiter."""
        after = self.unquoted(self.dialect.delimiter) + 1
        return after[self._at(after) == _SPACE]

    def _at(self, positions: np.ndarray) -> np.ndarray:
        """The bytes at `positions`, with a line end before and after the data."""
        within = (positions >= 0) & (positions < len(self.bytes))
        return np.where(within, self.bytes.take(positions, mode="clip"), _LF)

    def _follow_quotes(self) -> None:
        quotes = np.flatnonzero(self.bytes == ord(self.dialect.quote))
        breaks = np.flatnonzero(np.diff(quotes) > 1)
        first, last = quotes[np.append(0, breaks + 1)], quotes[np.append(breaks, -1)]
        borders = [_LF, _CR, *self.dialect.delimiter.encode()]
        starts_field = np.isin(self._at(first - 1), borders)
        if self.dialect.padded:
            starts_field |= (self._at(first - 1) == _SPACE) & (self._at(first - 2) == borders[-1])
        # A run of an even number of quotes changes nothing. An odd run flips the state where a
        # field could start. Anywhere else it leaves the text outside, whether it closes a field
        # or is an inch mark. So the state is the parity of the flips since the last such run.
        odd = (last - first) % 2 == 0
        flips = np.cumsum(odd & starts_field) + self.inside
        after = (flips - np.maximum.accumulate(np.where(odd & ~starts_field, flips, 0))) % 2 == 1
        before = np.append(self.inside, after[:-1])
        self.edges = first[before != after]
        closing = last[~after & (before | starts_field)]
        following = self._at(closing + 1)
        following = np.where(following == _SPACE, self._at(closing + 2), following)
        spaced = (self._at(closing + 1) == _SPACE) & (self.dialect.delimiter == " ")
        self.faults = closing[~np.isin(following, borders) & ~spaced]
