"""From (document, word, count) entries to a Dask array of CSR blocks, within limits."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import dask.array as da
import numpy as np
import scipy.sparse
from dask.delayed import Delayed

from dask_gpulda.errors import InputError
from dask_gpulda.io.options import option

#: The largest count, and the most documents or words that no entry accounts for.
MOST = 2**24


class Entries(NamedTuple):
    """Cells of a matrix, numbered from 0."""

    doc: np.ndarray
    word: np.ndarray
    value: np.ndarray


class Survey(NamedTuple):
    """What the client has to know of some entries."""

    n_entries: int
    n_tokens: float
    first_doc: int
    last_doc: int
    last_word: int
    whole_numbers: bool

    @staticmethod
    def of(entries: Entries) -> Survey:
        """The survey of one partition."""
        doc, word, value = entries
        if not len(doc):
            return Survey(0, 0, 0, -1, -1, True)
        whole = bool((value == np.floor(value)).all())
        return Survey(
            len(doc), float(value.sum()), int(doc.min()), int(doc.max()), int(word.max()), whole
        )

    @staticmethod
    def total(surveys: list[Survey], place: str) -> Survey:
        """The survey of a corpus. Refuses counts whose sum no real corpus of its size has."""
        n_entries, n_tokens, first, last, last_word, whole = zip(*surveys, strict=True)
        total = Survey(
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


def in_order(entries: Entries) -> Entries:
    """The entries sorted by document, as most files already have them."""
    if (entries.doc[:-1] <= entries.doc[1:]).all():
        return entries
    order = np.argsort(entries.doc, kind="stable")
    return Entries(*(values[order] for values in entries))


def csr_block(
    start: int, stop: int, width: int, dtype: type, *parts: Entries
) -> scipy.sparse.csr_matrix:
    """Documents `start` to `stop`, from parts that are `in_order`. Entries of a cell are added."""
    chosen = [Entries(*np.empty((3, 0), np.int32))]
    for part in parts:
        within = slice(*np.searchsorted(part.doc, [start, stop]))
        chosen.append(Entries(*(values[within] for values in part)))
    doc, word, value = map(np.concatenate, zip(*chosen, strict=True))
    block = scipy.sparse.csr_matrix((value, (doc - start, word)), (stop - start, width))
    block.eliminate_zeros()
    return block.astype(dtype, copy=False)


def to_array(blocks: list[tuple[Delayed, int]], width: int, dtype: type) -> da.Array:
    """Lazy CSR blocks, each with its number of rows, as one array."""
    meta = scipy.sparse.csr_matrix((0, 0), dtype=dtype)
    arrays = [da.from_delayed(block, (n_rows, width), meta=meta) for block, n_rows in blocks]
    return da.concatenate([array for array in arrays if array.shape[0]] or arrays[:1])
