"""Puts phrases in their words' place. Of overlapping ones the first wins, then the longest."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.terms import GAP, encode

#: A sequence that may be learned is counted as one 64-bit key, with so many bits for each word.
LONGEST_LEARNED, WORD_BITS = 4, 16
#: A key's bin is in the high half of its product with this, which depends on all of its words.
BIN_MULTIPLIER = 0x9E3779B97F4A7C15
#: A stock sentence is known by a window of so many words. A phrase can lie at one of `WINDOW - 1`
#: places in a window, and the windows that have it at one place are counted by hash in a few bins.
WINDOW, WINDOW_BINS = 6, 8


class PhraseMembers(NamedTuple):
    """The words that may be in a learned phrase. In a key, a word is its place here plus one."""

    words: pa.Array
    tokens: np.ndarray
    #: Whether each may begin or end a phrase.
    has_content: np.ndarray


class Trie(NamedTuple):
    """The phrases as arrays. Word w is node w, and edge e leads to node `len(words) + e`."""

    words: pa.Array
    #: Each edge's node times the number of words, plus its word. They ascend.
    edges: np.ndarray
    #: The phrase that ends with each edge, or a gap.
    phrase_of_edge: np.ndarray
    names: pa.Array
    longest: int


@dataclass(frozen=True)
class Phrases:
    """Sequences of two or more tokens, each with the term that replaces it."""

    names: Mapping[tuple[str, ...], str]

    def __bool__(self) -> bool:
        return bool(self.names)

    def matches(self, tokens: Sequence[Any]) -> Iterator[tuple[Any, int]]:
        """One document's terms, with the phrases in place, and the number of tokens in each."""
        at = 0
        while at < len(tokens):
            term, size = tokens[at], 1
            for n in self._sizes.get(term, ()):
                words = tuple(tokens[at : at + n])
                if words in self.names:
                    term, size = self.names[words], len(words)
                    break
            yield term, size
            at += size

    @functools.cached_property
    def _sizes(self) -> dict[str, list[int]]:
        """The sizes of the phrases that each word begins, longest first."""
        sizes: dict[str, set[int]] = {}
        for words in self.names:
            sizes.setdefault(words[0], set()).add(len(words))
        return {word: sorted(found, reverse=True) for word, found in sizes.items()}

    @functools.cached_property
    def trie(self) -> Trie:
        numbers, words = encode(to_arrow([word for words in self.names for word in words]))
        sizes = np.array([len(words) for words in self.names])
        phrase, first = np.arange(len(sizes)), sizes.cumsum() - sizes
        node = numbers[first].astype(np.int64)
        edges: list[np.ndarray] = []
        ending = []
        for n in range(2, sizes.max() + 1):
            long_enough = sizes[phrase] >= n
            phrase = phrase[long_enough]
            keys = node[long_enough] * len(words) + numbers[first[phrase] + n - 1]
            distinct, edge = np.unique(keys, return_inverse=True)
            node = len(words) + sum(map(len, edges)) + edge
            edges.append(distinct)
            ending.append(np.full(len(distinct), GAP, np.int32))
            ends = sizes[phrase] == n
            ending[-1][edge[ends]] = phrase[ends]
        names = to_arrow(list(self.names.values()))
        return Trie(words, np.concatenate(edges), np.concatenate(ending), names, int(sizes.max()))


NO_PHRASES = Phrases({})
