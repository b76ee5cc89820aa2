"""What the formats of counts share: from their entries to a Dask array, within limits.

The array has to know each partition's rows, so the workers go through the files once at the start.
That also checks a header against the entries before anything is allocated on its word.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from dask.delayed import Delayed

from dask_gpulda.base.graphs import csr_meta, row_array
from dask_gpulda.errors import InputError
from dask_gpulda.io.lines import Lines
from dask_gpulda.io.options import option
from dask_gpulda.io.tasks import task

#: The largest count, and the most documents or words that no entry accounts for.
MOST = 2**24
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class Triplets(NamedTuple):
    """Cells of a matrix, numbered from 0."""

    doc: np.ndarray
    word: np.ndarray
    value: np.ndarray

    def in_order(self) -> Triplets:
        """The entries sorted by document, as most files already have them."""
        if (self.doc[:-1] <= self.doc[1:]).all():
            return self
        order = np.argsort(self.doc, kind="stable")
        return Triplets(*(values[order] for values in self))


class Tally(NamedTuple):
    """What the client has to know of some entries."""

    n_entries: int
    n_tokens: float
    first_doc: int
    last_doc: int
    last_word: int
    whole_numbers: bool

    @staticmethod
    def of(entries: Triplets) -> Tally:
        """The tally of one partition."""
        doc, word, value = entries
        if not len(doc):
            return Tally(0, 0, 0, -1, -1, True)
        whole = bool((value == np.floor(value)).all())
        return Tally(
            len(doc), float(value.sum()), int(doc.min()), int(doc.max()), int(word.max()), whole
        )

    @staticmethod
    def total(tallies: list[Tally], place: str) -> Tally:
        """The tally of a corpus. Refuses counts whose sum no real corpus of its size has."""
        n_entries, n_tokens, first, last, last_word, whole = zip(*tallies, strict=True)
        total = Tally(
            sum(n_entries), sum(n_tokens), min(first), max(last), max(last_word), all(whole)
        )
        if total.n_tokens > 16 * MOST + 1000 * total.n_entries:
            raise InputError(
                f"{place}: {total.n_entries:,} entries add up to {total.n_tokens:,.0f} tokens, "
                f"past the limit of {16 * MOST:,} and 1,000 an entry; is that column the count?"
            )
        return total

    @property
    def dtype(self) -> type:
        """The type of the matrix."""
        return np.int32 if self.whole_numbers else np.float32

    def overlaps(self, start: int, stop: int) -> bool:
        """Whether any entry may be in this range of documents."""
        return self.first_doc < stop and self.last_doc >= start

    def width(self, words: list[str] | None, place: str) -> int:
        """The number of columns, where no header gives it."""
        if words is None:
            check_size(f"{place}: the largest word number", 0, self.last_word + 1, self.n_entries)
            return self.last_word + 1
        if self.last_word >= len(words):
            raise InputError(
                f"{place} has word number {self.last_word}, counting from 0, and "
                f"{option('vocabulary')} has only {len(words)} words"
            )
        return len(words)


def check_size(what: str, n_docs: int, n_words: int, n_entries: int) -> None:
    """Refuse a shape that would take memory out of all proportion to the entries."""
    for name, size, most in (
        ("documents", n_docs, MOST + n_entries),
        ("words", n_words, min(MOST + n_entries, 2**31 - 1)),
    ):
        if size > most:
            raise InputError(
                f"{what} implies {size:,} {name} for {n_entries:,} entries; the limit is {most:,}"
            )


def check_counts(counts: np.ndarray, place: Callable[[int], str]) -> None:
    """Refuse a count that is negative, no number, or huge; `place` names an entry's line."""
    if len(wrong := np.flatnonzero(~((counts >= 0) & (counts <= MOST)))):
        raise InputError(
            f"{place(wrong[0])}: the count {counts[wrong[0]]:g} is not between 0 and {MOST:,}"
        )


def numbers(lines: Lines, pattern: str, form: str) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers of lines that match `pattern`, and where each line's numbers start."""
    filled = pc.ascii_ltrim_whitespace(lines.filled()[0])
    if (wrong := pc.index(pc.match_substring_regex(filled, f"^{pattern}$"), False).as_py()) >= 0:
        found = filled[wrong].as_py()[:60]
        raise InputError(f"{lines.place_of_filled(wrong)} is {found!r}, not '{form}'")
    fields = pc.ascii_split_whitespace(pc.replace_substring(filled, ":", " "))
    return fields.flatten().cast(pa.float64()).to_numpy(), fields.offsets.to_numpy()


def to_array(ranges: list[tuple[int, int, list[Delayed]]], width: int, dtype: type) -> da.Array:
    """A CSR partition for each range of documents, from the lazy entries that may fall in it."""
    ranges = [(start, stop, held) for start, stop, held in ranges if stop > start] or ranges[:1]
    parts = [task(_csr_rows, start, stop, width, dtype)(*held) for start, stop, held in ranges]
    return row_array(parts, [stop - start for start, stop, _ in ranges], width, csr_meta(dtype))


def _csr_rows(start: int, stop: int, width: int, dtype: type, *parts: Triplets) -> Any:
    """Documents `start` to `stop`, from parts that are `in_order`. Entries of a cell are added."""
    chosen = [Triplets(*np.empty((3, 0), np.int32))]
    for part in parts:
        within = slice(*np.searchsorted(part.doc, [start, stop]))
        chosen.append(Triplets(*(values[within] for values in part)))
    doc, word, value = map(np.concatenate, zip(*chosen, strict=True))
    rows = scipy.sparse.csr_matrix((value, (doc - start, word)), (stop - start, width))
    rows.eliminate_zeros()
    return rows.astype(dtype, copy=False)
