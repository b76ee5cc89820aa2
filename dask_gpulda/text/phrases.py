"""Puts phrases in their words' place. Of overlapping ones the first wins, then the longest."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dask_gpulda.base.devices import Array, array_module
from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.terms import GAP, TermLists


class _Level(NamedTuple):
    """The distinct beginnings, of one length, of the phrases.

    A key is the place of the beginning less its last word in the level before, times the number of
    words, plus that word. The keys ascend.
    """

    keys: np.ndarray
    #: The phrase that each beginning is the whole of, or a gap.
    phrase: np.ndarray


@dataclass(frozen=True)
class Phrases:
    """Sequences of two or more tokens, each with the term that replaces it."""

    names: Mapping[tuple[str, ...], str]

    def __bool__(self) -> bool:
        return bool(self.names)

    def join(self, tokens: Sequence[Any]) -> list[Any]:
        """One document's tokens, with the phrases in place."""
        joined, at = [], 0
        while at < len(tokens):
            term, size = tokens[at], 1
            for n in self._sizes.get(term, ()):
                words = tuple(tokens[at : at + n])
                if words in self.names:
                    term, size = self.names[words], len(words)
                    break
            joined.append(term)
            at += size
        return joined

    def join_all(self, lists: TermLists, word_of_term: Array) -> TermLists:
        """`join` for many documents. `word_of_term` has each term's place in `words`, or a gap."""
        xp = array_module(lists.term)
        first, size, phrase = self._longest_matches(lists.renumbered(word_of_term, self.words))
        taken = _without_overlap(first, size)
        first, size = first[taken], size[taken]
        term = lists.term.copy()
        term[first] = len(lists.terms) + phrase[taken]
        for later in range(1, len(self._levels) + 1):
            term[first[xp.flatnonzero(size > later)] + later] = GAP
        return TermLists(lists.starts, term, pa.concat_arrays([lists.terms, self._terms]))

    def _longest_matches(self, lists: TermLists) -> tuple[Array, Array, Array]:
        """The tokens at which a phrase begins, and the size and number of the longest there."""
        xp, word, left = array_module(lists.term), lists.term, lists.tokens_left()
        size, phrase = xp.zeros(len(word), np.int32), xp.empty(len(word), np.int32)
        first = xp.flatnonzero(word != GAP)
        beginning = word[first].astype(np.int64)
        for n, level in enumerate(self._levels, start=2):
            keys, whole = xp.asarray(level.keys), xp.asarray(level.phrase)
            last = word[xp.minimum(first + n - 1, len(word) - 1)]
            key = beginning * len(self.words) + last
            place = xp.minimum(xp.searchsorted(keys, key), len(keys) - 1)
            goes_on = xp.flatnonzero((keys[place] == key) & (last != GAP) & (left[first] >= n))
            first, beginning = first[goes_on], place[goes_on]
            ends = xp.flatnonzero(whole[beginning] != GAP)
            size[first[ends]], phrase[first[ends]] = n, whole[beginning[ends]]
        first = xp.flatnonzero(size)
        return first, size[first], phrase[first]

    @functools.cached_property
    def words(self) -> pa.Array:
        """The distinct words of the phrases."""
        return to_arrow(sorted({word for words in self.names for word in words}))

    @functools.cached_property
    def _terms(self) -> pa.Array:
        return to_arrow(list(self.names.values()))

    @functools.cached_property
    def _sizes(self) -> dict[str, list[int]]:
        """The sizes of the phrases that each word begins, longest first."""
        sizes: dict[str, set[int]] = {}
        for words in self.names:
            sizes.setdefault(words[0], set()).add(len(words))
        return {word: sorted(found, reverse=True) for word, found in sizes.items()}

    @functools.cached_property
    def _levels(self) -> list[_Level]:
        """A trie of the phrases, from their second words on."""
        number = {word: i for i, word in enumerate(self.words.to_pylist())}
        sizes = np.array([len(words) for words in self.names])
        word = np.array([number[word] for words in self.names for word in words])
        phrase, first = np.arange(len(sizes)), sizes.cumsum() - sizes
        levels, beginning = [], word[first]
        for n in range(2, sizes.max() + 1):
            long_enough = sizes[phrase] >= n
            phrase = phrase[long_enough]
            key = beginning[long_enough] * len(number) + word[first[phrase] + n - 1]
            keys, beginning = np.unique(key, return_inverse=True)
            whole, ends = np.full(len(keys), GAP, np.int32), sizes[phrase] == n
            whole[beginning[ends]] = phrase[ends]
            levels.append(_Level(keys, whole))
        return levels


NO_PHRASES = Phrases({})


def _without_overlap(first: Array, size: Array) -> Array:
    """The matches that a reader takes who goes on from the end of each to the next that begins.

    They are a chain from the first match, and each round doubles the part of it that is known.
    """
    xp, n = array_module(first), len(first)
    following = xp.concatenate([xp.searchsorted(first, first + size), xp.full(1, n)])
    chain = xp.zeros(1, np.int64)
    for _ in range(n.bit_length()):
        chain = xp.concatenate([chain, following[chain]])
        following = following[following]
    return chain[chain < n]
