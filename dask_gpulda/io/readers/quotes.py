"""Which parts of a delimited file are in quotes.

Arrow would read past a misplaced quote without a word, and cannot say where a file may be cut.
A run of an even number of quotes changes nothing. An odd run at the start of a field opens it, or
closes the one that is open, which it cannot do if text follows. Any other odd run closes a field or
is an inch mark. So most runs show the state after them whatever came before, and a cut is found
from the bytes near it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.io.decoding import as_string


class Dialect(NamedTuple):
    """The punctuation of a delimited file. "" stands for none."""

    delimiter: str
    quote: str = '"'
    escape: str = ""
    #: Whether a space follows each delimiter.
    padded: bool = False


def are_sound(data: bytes, dialect: Dialect) -> bool:
    """Whether `Quotes` would find no fault in rows that are not padded.

    It is one call, where the many steps of `Quotes` have a task's threads queue for the GIL.
    """
    d, q, e = (f"\\x{ord(mark):02x}" if mark else "" for mark in dialect[:3])
    or_escaped = f"|{e}." if e else ""
    bare = rf"(?:[^{q}{d}{e}\r\n]{or_escaped})(?:[^{d}{e}\r\n]{or_escaped})*"
    field = f"(?:{q}(?:[^{q}{e}]|{q}{q}{or_escaped})*{q} ?|{bare})?"
    rows = rf"(?s)^(?:{field}[{d}\r\n])*{field}$"
    return (
        not q or pc.match_substring_regex(as_string(data).view(pa.large_binary()), rows)[0].as_py()
    )


class Quotes:
    """The runs of quotes in some whole lines, which are taken to start outside quotes."""

    def __init__(self, data: bytes, dialect: Dialect) -> None:
        self._data, self._dialect, self._delimiter = data, dialect, ord(dialect.delimiter)
        self._bytes = np.frombuffer(data, np.uint8)
        if dialect.escape:
            starts, ends = self._runs(dialect.escape)
            escaped = ends[((ends - starts) % 2 == 1) & (ends < len(data))]
            self._bytes = self._bytes.copy()
            self._bytes[escaped] = ord("_")
        self._starts, self._ends = starts, ends = self._runs(dialect.quote)
        is_first = self._is_edge(starts - 1)
        if dialect.padded:
            is_first |= (self._at(starts - 1) == ord(" ")) & self._is_edge(starts - 2)
        is_last = self._is_edge(ends) | ((self._at(ends) == ord(" ")) & self._is_edge(ends + 1))

        is_odd = (ends - starts) % 2 == 1
        self._settles = is_odd & ~is_first
        self._must_open = is_odd & is_first & ~is_last
        n_turns = np.cumsum(is_odd & is_first)
        n_turns -= np.maximum.accumulate(n_turns * self._settles)
        #: Whether a field is open before each run, and after the last.
        self._is_open = np.append(False, n_turns % 2 == 1)
        opens = is_first & ~self._is_open[:-1]
        closes = (opens | self._is_open[:-1]) & ~self._is_open[1:]
        fields, is_sound = starts[opens], is_last[closes]
        self.n_sound = int(is_sound.sum())
        #: Where the fields start that have text after their closing quote, or never close.
        self.overrun, self.unclosed = fields[: len(is_sound)][~is_sound], fields[len(is_sound) :]

    def _places(self, character: str) -> np.ndarray:
        return np.flatnonzero(self._bytes == ord(character))

    def _runs(self, character: str) -> tuple[np.ndarray, np.ndarray]:
        found = self._places(character) if character else np.zeros(0, int)
        return found[np.diff(found, prepend=-2) > 1], found[np.diff(found, append=2**62) > 1] + 1

    def _at(self, places: np.ndarray) -> np.ndarray:
        within = (places >= 0) & (places < len(self._bytes))
        return np.where(within, self._bytes.take(places, mode="clip"), ord("\n"))

    def _is_edge(self, places: np.ndarray) -> np.ndarray:
        found = self._at(places)
        return (found == self._delimiter) | (found == ord("\n")) | (found == ord("\r"))

    def outside(self, character: str) -> np.ndarray:
        """Where `character` stands outside quotes."""
        places = self._places(character)
        return places[~self._is_open[np.searchsorted(self._starts, places)]]

    def row_end(self, starts_a_row: bool = True) -> int:
        """The end of the last row that is sure to end here, or 0."""
        if not starts_a_row and self._must_open.any():
            start = int(self._starts[self._must_open.argmax()])
            end = Quotes(self._data[start:], self._dialect).row_end()
            return end and start + end
        sure = 0 if starts_a_row else self._ends[self._settles].min(initial=len(self._data))
        ends = self.outside("\n")
        # Excel for the Mac ends a row with CR, and a line within a field with LF.
        end = int((ends if len(ends) else self.outside("\r")).max(initial=-1)) + 1
        return end if end > sure else 0

    def spaced(self) -> float:
        """The share of the delimiters that a space follows."""
        following = self._at(self.outside(chr(self._delimiter)) + 1)
        return float((following == ord(" ")).mean()) if len(following) else 0.0

    def unpadded(self) -> bytes:
        """The lines less the spaces that follow their delimiters, which Arrow would keep."""
        following = self.outside(chr(self._delimiter)) + 1
        padding = following[self._at(following) == ord(" ")]
        return np.delete(np.frombuffer(self._data, np.uint8), padding).tobytes()
