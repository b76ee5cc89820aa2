"""The passage of a document that shows a topic best, with the topic's words marked."""

from __future__ import annotations

import functools
import itertools
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable

from dask_gpulda.text.unicode import UNSPACED_RUN

_CHARACTERS = 360
#: A passage starts up to this far before its first marked word.
_LEAD = 60
#: Decomposing takes these marks off their kana.
_VOICING_MARKS = "\u3099\u309a"

#: Where a word starts and stops in a text, and the word.
_Mark = tuple[int, int, str]


class Marker:
    """Finds a model's words in text, whatever case, accents or endings the vectorizer took away.

    Tokenising would give the words but not their places. So text and words alike are folded a
    character at a time, such that a word of the text is whatever lies between two spaces.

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
            letters = unicodedata.normalize("NFD", kept.casefold()).replace("ı", "i")
            return "".join(map(_spaced, letters))

        self._fold = fold
        self._ascii = [fold(chr(code)) for code in range(128)]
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
        for first, last, _ in marks:
            if first < start or last > stop:
                continue
            if len(edges) > 1 and first <= edges[-1]:  # Pairs of ideographs overlap.
                edges[-1] = max(edges[-1], last)
            else:
                edges += [first, last]
        parts = [text[first:last] for first, last in itertools.pairwise([*edges, stop])]
        parts[0] = "…" * (start > 0) + parts[0]
        parts[-1] += "…" * (stop < len(text))
        return parts

    def _folded_spellings(self, word: str) -> set[str]:
        spellings = [word, *self._forms.get(word, ())]
        folded = ("".join(map(self._fold, spelling)).strip() for spelling in spellings)
        return {f" {spelling} " for spelling in folded if spelling}

    def _marks(self, text: str, words: Iterable[str]) -> list[_Mark]:
        text = text.removesuffix("…")  # That of a long document would keep it off the quick path.
        if text.isascii():
            return self._find(text.translate(self._ascii), words)
        folded = list(map(self._fold, text))
        # Folding changes lengths, so places in the folded text are taken back to the text itself.
        starts = list(itertools.accumulate(map(len, folded), initial=0))
        marks = []
        for start, stop, word in self._find("".join(folded), words):
            # A word takes along the characters after it that folded to nothing.
            end = starts[bisect_left(starts, stop)]
            marks.append((bisect_right(starts, start) - 1, bisect_right(starts, end) - 1, word))
        return marks

    def _find(self, folded: str, words: Iterable[str]) -> list[_Mark]:
        padded, marks = f" {folded} ", []
        for word in words:
            for spelling in self._spellings(word):
                start = -1
                while (start := padded.find(spelling, start + 1)) >= 0:
                    marks.append((start, start + len(spelling) - 2, word))
        return sorted(marks)


def _spaced(character: str) -> str:
    """A space for what is in no word, and spaces around a letter of a script that has none."""
    if UNSPACED_RUN.match(character) or character in _VOICING_MARKS:
        return f" {character} "
    return character if unicodedata.category(character)[0] in "LMN" else " "


def _window(text: str, marks: list[_Mark]) -> tuple[int, int]:
    """Where the earliest passage with most distinct words starts and stops, between words."""
    start = 0
    if marks and len(text) > _CHARACTERS:
        starts, _, words = zip(*marks, strict=True)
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
