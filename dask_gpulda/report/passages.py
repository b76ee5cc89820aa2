"""The passage of a document that shows a topic best, and the passage around a word."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from dask_gpulda.text.unicode import UNSPACED_RUN

#: The length of a typical passage, and how far at most it starts before its first word of note.
_CHARACTERS, _LEAD = 360, 60
#: An example of a word has about this many characters on each side of it.
_CONTEXT = 75
_SPACES = re.compile(r"\s+")


class PlacedToken(NamedTuple):
    start: int
    end: int
    term: str
    topic: int


def coloured(text: str, tokens: Sequence[PlacedToken], topic: int) -> list[str | tuple[str, int]]:
    """The part of `text` with most distinct words of `topic`: plain parts, and words with topics.

    >>> coloured("The Moon  rose.", [PlacedToken(4, 8, "moon", 3)], 3)
    ['The ', ('Moon', 3), ' rose.']
    """
    start, stop = _window(text, [token for token in tokens if token.topic == topic])
    parts: list[str | tuple[str, int]] = []
    done = start
    for token in tokens:
        first = max(token.start, done)  # Pairs of ideographs overlap, as n-grams do.
        if token.start >= start and first < token.end <= stop:
            parts += [_spaced(text[done:first]), (_spaced(text[first : token.end]), token.topic)]
            done = token.end
    parts = ["…" * (start > 0), *parts, _spaced(text[done:stop]), "…" * (stop < len(text))]
    return [part for part in parts if part]


def around(text: str, words: Iterable[Sequence[str]]) -> list[str | None]:
    """For each word, given by its spellings, the passage where it first comes, if it is found."""
    text = _spaced(text)
    plain = folded(text)
    places = (place_of(spellings, plain) for spellings in words)
    return [None if place is None else _context(text, *place) for place in places]


def folded(text: str) -> str:
    """`text` without case, accents or width, and with every character still in its place."""
    return text.lower() if text.isascii() else "".join(map(_folded_character, text))


def place_of(spellings: Iterable[str], plain: str) -> tuple[int, int] | None:
    """Where in `folded` text one of a word's spellings stands by itself."""
    for spelling in map(folded, spellings):
        start = -1
        while (start := plain.find(spelling, start + 1)) >= 0:
            end = start + len(spelling)
            edges = plain[start - 1 : start] + plain[end : end + 1]
            if not any(map(str.isalnum, edges)) or UNSPACED_RUN.search(spelling + edges):
                return start, end
    return None


@cache
def _folded_character(character: str) -> str:
    return unicodedata.normalize("NFKD", character.lower().replace("’", "'"))[0]


def _spaced(text: str) -> str:
    return _SPACES.sub(" ", text)


def _context(text: str, start: int, end: int) -> str:
    """Cut between words, if the language has spaces."""
    first, last = max(start - _CONTEXT, 0), end + _CONTEXT
    if first > 0:
        first = max(first, text.find(" ", first, start) + 1)
    if last < len(text) and " " in text[end:last]:
        last = text.rfind(" ", end, last)
    return "…" * (first > 0) + text[first:last].strip() + "…" * (last < len(text))


def _window(text: str, tokens: Sequence[PlacedToken]) -> tuple[int, int]:
    """Where the earliest passage with most distinct terms starts and stops, between words."""
    start = 0
    if tokens and len(text) > _CHARACTERS:
        starts, _, terms, _ = zip(*tokens, strict=True)
        ends = [bisect_right(starts, first + _CHARACTERS - 2 * _LEAD) for first in starts]
        n_terms = [len(set(terms[first:end])) for first, end in enumerate(ends)]
        best = starts[n_terms.index(max(n_terms))]
        start = max(min(best - _LEAD, len(text) - _CHARACTERS), 0)
        # It begins with a sentence if one begins near enough, or else with a word.
        lead = text[start : min(start + _LEAD, best)] if start else ""
        start += next((lead.find(end) + len(end) for end in (". ", "。", " ") if end in lead), 0)
    stop = start + _CHARACTERS
    if stop >= len(text):
        return start, len(text)
    space = text.rfind(" ", stop - _LEAD // 2, stop)  # Some languages have none.
    return start, space if space > 0 else stop
