"""Documents as arrays of term numbers, on either device, and what is done to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.base.devices import Array, array_module, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.text.documents import STRING, to_arrow
from dask_gpulda.text.markup import BREAK

#: Stands among the tokens for something that is not counted, such as punctuation or a stop word.
GAP = -1


class TermLists(NamedTuple):
    """Document d has the tokens `starts[d]` to `starts[d + 1]`, and token i is `terms[term[i]]`.

    `terms` is on the host, and is far shorter than `term`, though it may hold repeats.
    """

    starts: Array
    term: Array
    terms: pa.Array

    @property
    def n_documents(self) -> int:
        return len(self.starts) - 1

    def renumbered(self, numbers: Array, terms: pa.Array) -> TermLists:
        """The same tokens, with `numbers[t]`, which may be a gap, for each term t."""
        xp = array_module(self.term)
        # A gap's -1 picks the last entry.
        lookup = xp.full(len(numbers) + 1, GAP, np.int32)
        lookup[:-1] = xp.asarray(numbers)
        return TermLists(self.starts, lookup[self.term], terms)

    def without(self, unwanted: np.ndarray) -> TermLists:
        """With a gap for each token whose term is true in `unwanted`."""
        numbers = np.where(unwanted, GAP, (~unwanted).cumsum() - 1)
        return self.renumbered(numbers, self.terms.filter(~unwanted))

    def with_breaks(self) -> TermLists:
        """With the term `BREAK` for each gap, which outlasts `closed_up` and ends n-grams."""
        term = array_module(self.term).where(self.term == GAP, np.int32(len(self.terms)), self.term)
        return TermLists(self.starts, term, pa.concat_arrays([self.terms, to_arrow([BREAK])]))

    def closed_up(self) -> TermLists:
        """With no gaps."""
        kept = (self.term != GAP).nonzero()[0]
        starts = array_module(kept).searchsorted(kept, self.starts)
        return TermLists(starts, self.term[kept], self.terms)

    def tokens_left(self) -> Array:
        """For each token, the number of tokens from it to the end of its document."""
        xp = array_module(self.term)
        places = xp.arange(len(self.term))
        if xp is np:
            return np.repeat(self.starts[1:], np.diff(self.starts)) - places
        return self.starts[xp.searchsorted(self.starts, places, side="right")] - places


def starts_of(sizes: Any) -> np.ndarray:
    """Where each of some stretches begins if they lie end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def encode(strings: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each string's number, or a gap for a null, and the distinct strings."""
    encoded = strings.dictionary_encode()
    numbers = encoded.indices.fill_null(GAP) if strings.null_count else encoded.indices
    return numbers.to_numpy(), encoded.dictionary


def from_arrow(lists: pa.Array) -> TermLists:
    """The tokens in an Arrow array of lists. A null list is empty, and a null token is a gap."""
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    return TermLists(starts_of(sizes), *encode(lists.flatten()))


def from_lists(lists: Sequence[Sequence[Any]]) -> TermLists:
    """The tokens in Python lists."""
    flat = [token for tokens in lists for token in tokens]
    try:
        strings = to_arrow(flat)
    except pa.ArrowException as error:
        odd = next(token for token in flat if not isinstance(token, str | None))
        raise InputError(
            f"a token must be a string, but {odd!r} is {type(odd).__name__}"
        ) from error
    return TermLists(starts_of([len(tokens) for tokens in lists]), *encode(strings))


def stacked(parts: Sequence[TermLists]) -> TermLists:
    """The documents of all `parts`, which are on the host."""
    firsts = starts_of([len(part.terms) for part in parts])
    term = [
        np.where(part.term == GAP, GAP, part.term + first).astype(np.int32)
        for part, first in zip(parts, firsts[:-1], strict=True)
    ]
    sizes = np.concatenate([np.diff(part.starts) for part in parts])
    spelled = pa.concat_arrays([part.terms for part in parts])
    return TermLists(starts_of(sizes), np.concatenate(term), spelled)


def ngrams(lists: TermLists, shortest: int, longest: int, barred: np.ndarray | None) -> TermLists:
    """Every sequence of `shortest` to `longest` tokens in a document, joined by spaces.

    None holds a `BREAK`, and none of several tokens holds a term that is true in `barred`.
    """
    lists = lists.closed_up()
    xp = array_module(lists.term)
    n_terms = max(len(lists.terms), 1)
    left = lists.tokens_left()
    is_word = np.asarray(pc.not_equal(lists.terms, pa.scalar(BREAK, STRING)))
    joins = xp.asarray(is_word if barred is None else is_word & ~barred)[lists.term]
    longest = max(shortest, min(longest, int(left.max()) if len(left) else 0))
    found = xp.full((len(left), longest - shortest + 1), GAP, np.int32)
    # Where each sequence of the present size begins, its number, and how each number is spelled.
    first = xp.asarray(is_word)[lists.term].nonzero()[0]
    gram, spelled = lists.term[first], lists.terms
    terms: list[pa.Array] = []
    for n in range(1, longest + 1):
        if n > 1:
            last = xp.minimum(first + n - 1, len(left) - 1)
            goes_on = (left[first] >= n) & joins[first] & joins[last]
            first = first[goes_on]
            keys = gram[goes_on].astype(np.int64) * n_terms + lists.term[last[goes_on]]
            pairs, gram = xp.unique(keys, return_inverse=True)
            head, tail = np.divmod(to_host(pairs), n_terms)
            spelled = pc.binary_join_element_wise(
                spelled.take(head), lists.terms.take(tail), pa.scalar(" ", STRING)
            )
        if n >= shortest:
            found[first, n - shortest] = gram + sum(map(len, terms))
            terms.append(spelled)
    return TermLists(lists.starts * found.shape[1], found.ravel(), pa.concat_arrays(terms))
