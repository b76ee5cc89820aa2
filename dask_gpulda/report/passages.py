"""The passage of a document that shows a topic best, with the topic's words marked."""

from __future__ import annotations

import bisect
import functools
import itertools
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dask_gpulda.text.unicode import UNSPACED_RUN

_CHARACTERS = 360
#: A passage starts up to this far before its first marked word.
_LEAD = 60


class _Mark(NamedTuple):
    start: int
    stop: int
    word: str


class Marker:
    """Finds a model's words in text, whatever case, accents or endings the vectorizer took away.

    Tokenising would give the words but not their places, so text is folded a character at a time.

    Parameters
    ----------
    preprocess : callable
        The vectorizer's preprocessor.
    forms : iterable of (str, str)
        Other spellings, each with the word that it counts as.
    """

    def __init__(
        self, preprocess: Callable[[str], str] = str, forms: Iterable[tuple[str, str]] = ()
    ) -> None:
        @functools.cache
        def fold(character: str) -> str:
            kept = character if character.isascii() else preprocess(character)
            return unicodedata.normalize("NFD", kept.casefold()).replace("ı", "i")

        self._fold = fold
        self._forms: dict[str, list[str]] = {}
        for form, word in forms:
            self._forms.setdefault(word, []).append(form)
        self._spellings = functools.cache(self._folded_spellings)

    def passage(self, text: str, words: Iterable[str]) -> list[str]:
        """The part of `text` with most of `words`, as plain and marked parts in turn.

        >>> Marker().passage("The Moon rose.", ["moon", "ros"])
        ['The ', 'Moon', ' rose.']
        """
        marks = self._marks(text, words)
        start, stop = _window(text, marks)
        edges = [start]
        for mark in marks:
            if mark.start < start or mark.stop > stop:
                continue
            if len(edges) > 1 and mark.start <= edges[-1]:  # Pairs of ideographs overlap.
                edges[-1] = max(edges[-1], mark.stop)
            else:
                edges += [mark.start, mark.stop]
        parts = [text[first:last] for first, last in itertools.pairwise([*edges, stop])]
        parts[0] = "…" * (start > 0) + parts[0]
        parts[-1] += "…" * (stop < len(text))
        return parts

    def _folded_spellings(self, word: str) -> set[str]:
        spellings = [word, *self._forms.get(word, ())]
        return {"".join(map(self._fold, spelling)) for spelling in spellings} - {""}

    def _marks(self, text: str, words: Iterable[str]) -> list[_Mark]:
        if text.isascii():
            return self._find(text.lower(), words)
        folded = list(map(self._fold, text))
        # Folding changes lengths, so places in the folded text are taken back to the text itself.
        starts = list(itertools.accumulate(map(len, folded), initial=0))
        return [
            _Mark(bisect.bisect(starts, start) - 1, bisect.bisect(starts, stop) - 1, word)
            for start, stop, word in self._find("".join(folded), words)
        ]

    def _find(self, folded: str, words: Iterable[str]) -> list[_Mark]:
        marks = []
        for word in words:
            for spelling in self._spellings(word):
                start = folded.find(spelling)
                while start >= 0:
                    stop = start + len(spelling)
                    before, after = folded[start - 1 : start], folded[stop : stop + 1]
                    if not (_joins(before, spelling[0]) or _joins(spelling[-1], after)):
                        marks.append(_Mark(start, stop, word))
                    start = folded.find(spelling, start + 1)
        return sorted(marks)


@functools.lru_cache(maxsize=2**16)
def _joins(first: str, second: str) -> bool:
    """Whether no word can end between two characters. The text's ends are empty strings."""
    if not (first and second):
        return False
    kinds = [unicodedata.category(character)[0] for character in (first, second)]
    spaced = not UNSPACED_RUN.search(first + second) and first not in "\u3099\u309a"
    return kinds[1] == "M" or (spaced and all(kind in "LMN" for kind in kinds))


def _window(text: str, marks: list[_Mark]) -> tuple[int, int]:
    """Where the earliest passage with most distinct words starts and stops, between words."""
    starts, words = [mark.start for mark in marks], [mark.word for mark in marks]

    def n_words(first: int) -> int:
        end = bisect.bisect(starts, starts[first] + _CHARACTERS - 2 * _LEAD)
        return len(set(words[first:end]))

    start = 0
    if marks and len(text) > _CHARACTERS:
        best = starts[max(range(len(marks)), key=n_words)]
        start = max(min(best - _LEAD, len(text) - _CHARACTERS), 0)
        if start:
            opening = text[start : min(start + _LEAD, best)]
            breaks = (
                opening.find(sign) + len(sign) for sign in (". ", "。", " ") if sign in opening
            )
            start += next(breaks, 0)
    stop = start + _CHARACTERS
    if stop >= len(text):
        return start, len(text)
    space = text.rfind(" ", stop - _LEAD // 2, stop)  # Some languages have none.
    return start, space if space > 0 else stop
