"""The passage of a document that shows a topic best, and the passage around a word."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from dask_gpulda.text.unicode import UNSPACED_RUN

#: The length of a typical passage, and how far at most it starts before its first word of note.
_CHARACTERS, _LEAD = 360, 60
#: An example of a word has about this many characters on each side of it.
_CONTEXT = 75
_SPACES, _NOT_ASCII = re.compile(r"\s+"), re.compile(r"[^\0-\x7f]+")


class Passage(NamedTuple):
    text: str
    #: An ellipsis if the document goes on at that end, and otherwise empty.
    before: str
    after: str


def best_passage(text: str, words: Iterable[Sequence[str]]) -> Passage:
    """The earliest passage with most of some words, each given by its spellings."""
    plain = folded(text)
    found = sorted(
        (start, word)
        for word, spellings in enumerate(words)
        for start, _ in places_of(spellings, plain)
    )
    start, stop = _window(text, found)
    return Passage(text[start:stop], "…" * (start > 0), "…" * (stop < len(text)))


def coloured(
    passage: Passage, tokens: Iterable[tuple[int, int, int]]
) -> list[str | tuple[str, int]]:
    """Plain parts, and words with their topics, from each token's start, end and topic.

    >>> coloured(Passage("The Moon  rose", "", "…"), [(4, 8, 3)])
    ['The ', ('Moon', 3), ' rose', '…']
    """
    text, done = passage.text, 0
    parts: list[str | tuple[str, int]] = [passage.before]
    for start, end, topic in tokens:
        first = max(start, done)  # Pairs of ideographs overlap, as n-grams do.
        if first < end:
            parts += [_spaced(text[done:first]), (_spaced(text[first:end]), topic)]
            done = end
    return [part for part in [*parts, _spaced(text[done:]), passage.after] if part]


def around(text: str, words: Iterable[Sequence[str]]) -> list[str | None]:
    """For each word, given by its spellings, the passage where it first comes, if it is found."""
    plain = folded(text)
    places = (next(places_of(spellings, plain), None) for spellings in words)
    return [None if place is None else _context(text, *place) for place in places]


def folded(text: str) -> str:
    """`text` without case, accents, width or lines, and with every character in its place."""
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda run: "".join(map(_folded_character, run[0])), text)
    return text.lower().replace("\n", " ")


def places_of(spellings: Iterable[str], plain: str) -> Iterator[tuple[int, int]]:
    """Where in `folded` text a word's spellings stand by themselves."""
    for spelling in map(folded, spellings):
        start = -1
        while (start := plain.find(spelling, start + 1)) >= 0:
            end = start + len(spelling)
            before, after = plain[start - 1 : start], plain[end : end + 1]
            is_apart = not (before.isalnum() or after.isalnum())
            if is_apart or (not plain.isascii() and UNSPACED_RUN.search(before + spelling + after)):
                yield start, end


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
    return "…" * (first > 0) + " ".join(text[first:last].split()) + "…" * (last < len(text))


def _window(text: str, found: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """Where the passage starts and stops, between words, from the start of each word found."""
    start = 0
    if found and len(text) > _CHARACTERS:
        starts, words = zip(*found, strict=True)
        ends = [bisect_right(starts, first + _CHARACTERS - 2 * _LEAD) for first in starts]
        n_words = [len(set(words[first:end])) for first, end in enumerate(ends)]
        best = starts[n_words.index(max(n_words))]
        start = max(min(best - _LEAD, len(text) - _CHARACTERS), 0)
        # It begins with a sentence if one begins near enough, or else with a word.
        lead = text[start : min(start + _LEAD, best)] if start else ""
        start += next((lead.find(end) + len(end) for end in (". ", "。", " ") if end in lead), 0)
    stop = start + _CHARACTERS
    if stop >= len(text):
        return start, len(text)
    space = text.rfind(" ", stop - _LEAD // 2, stop)  # Some languages have none.
    return start, space if space > 0 else stop
