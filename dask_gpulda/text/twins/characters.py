"""What the GPU's kernels know of Unicode: two tables, made by asking the rules about characters.

Describing all characters would take seconds, so each is described when it is first met.
"""

from __future__ import annotations

import functools
import re
import threading
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dask_gpulda.text import unicode
from dask_gpulda.text.rules import ABBREVIATING, Rules

#: The tables' last entry, which stands for all higher codes and for bytes that are not UTF-8.
UNLISTED = 0x32000

#: The low bits of a character's traits say what kind of run it belongs to. RAW is the kind of the
#: line feed, which in folded text opens a run that is left to Python.
SPACE, PUNCTUATION, WORD, HAN, HIRAGANA, KATAKANA, SOUTHEAST_ASIAN, RAW = range(1, 9)
KIND_MASK = 0xF
#: What the character folds to depends on its neighbours, or is too long for the table.
HARD = 0x10
#: A token is kept if it has such a character.
KEEPS = 0x20
MARK = 0x40
ABBREVIATES = 0x80
#: Where the combining classes of the first and the last part of the character are, a byte each.
FIRST_CLASS_SHIFT, LAST_CLASS_SHIFT = 8, 16
LEAVES_GAP = 1 << 24
#: What the character folds to ends with a vowel whose tone may move, or starts with one to take it.
GIVES_TONE, TAKES_TONE = 1 << 25, 1 << 26

#: Folded text has this many times the room of its source.
GROWTH = 2
#: About how much of a document one thread takes.
SNIPPET_BYTES = 128

_SCRIPTS = {
    HAN: re.compile(f"[{unicode.HAN}]"),
    HIRAGANA: re.compile(f"[{unicode.HIRAGANA}]"),
    KATAKANA: re.compile(f"[{unicode.KATAKANA}]"),
    SOUTHEAST_ASIAN: re.compile(f"[{unicode.SOUTHEAST_ASIAN}]"),
}
_ABBREVIATING = re.compile(ABBREVIATING)


@dataclass(frozen=True)
class CharacterRules:
    """The rules that bear on single characters."""

    fold: unicode.Folding
    keep_marks: bool
    cjk_bigrams: bool
    drop_numbers: bool
    abbreviates: bool
    gap: re.Pattern[str] | None
    #: Given for a user's own pattern. The kernels then only cut ASCII text at these characters.
    separators: frozenset[str] | None

    @classmethod
    def of(cls, rules: Rules) -> CharacterRules:
        return cls(
            fold=rules.fold,
            keep_marks=rules.keep_marks,
            cjk_bigrams=rules.cjk_bigrams,
            drop_numbers=rules.drop_numbers,
            abbreviates=rules.abbreviates,
            gap=rules.gap,
            separators=None if rules.has_default_pattern else rules.separators,
        )

    def traits_in_folded_text(self, character: str) -> int:
        leaves_gap = self.gap is not None and self.gap.match(character) is not None
        return self._traits_in_tokens(character) | LEAVES_GAP * leaves_gap

    def _traits_in_tokens(self, character: str) -> int:
        if character.isspace() and self.separators is None:
            return RAW if character == "\n" else SPACE
        if self.separators is not None:
            if character not in self.separators:
                return WORD | KEEPS
            return RAW if character == "\n" else SPACE if character.isspace() else PUNCTUATION
        is_mark = unicodedata.category(character)[0] == "M"
        in_words = character.isalnum() or character == "_" or (is_mark and self.keep_marks)
        traits = WORD if in_words else PUNCTUATION
        if self.cjk_bigrams and not character.isascii():
            traits = next((k for k, script in _SCRIPTS.items() if script.match(character)), traits)
        traits |= MARK * is_mark | KEEPS * (character.isalpha() or not self.drop_numbers)
        return traits | ABBREVIATES * bool(self.abbreviates and _ABBREVIATING.match(character))

    def traits_in_source(self, character: str, folded: str) -> int:
        size = len(folded.encode(errors="replace"))
        hard = (
            size > min(8, GROWTH * len(character.encode(errors="replace")))
            or unicodedata.category(character) == "Cs"
            or max(map(ord, folded), default=0) >= UNLISTED
            or "\0" in folded  # A spelling ends at its first zero.
            or (character == "Σ" and self.fold.lowercase)
            or (self.separators is not None and not (character + folded).isascii())
        )
        if self.fold.turkish:
            unstripped = character + unicodedata.normalize("NFKC", character)
            hard |= any(mark in unstripped for mark in unicode.APOSTROPHES + "\u0307")
        traits = HARD * hard
        if self.fold.move_tones and folded:
            traits |= GIVES_TONE * (folded[-1].lower() in unicode.TONED_VOWELS)
            traits |= TAKES_TONE * (folded[0].lower() in unicode.LAST_VOWELS)
        if not self.fold.normalize or character.isascii():
            return traits
        parts = unicodedata.normalize(
            "NFKD", character.lower() if self.fold.lowercase else character
        )
        first, last = unicodedata.combining(parts[0]), unicodedata.combining(parts[-1])
        traits |= HARD * (parts[0] in _composing())
        return traits | first << FIRST_CLASS_SHIFT | last << LAST_CLASS_SHIFT


@functools.cache
def _composing() -> frozenset[str]:
    """The characters that normalisation may merge with the one before them."""
    found = set(map(chr, range(0x1161, 0x11C3)))  # Hangul's vowels and final consonants
    for code in range(0xC0, 0x17000):
        parts = unicodedata.decomposition(chr(code))
        if " " in parts and parts[0] != "<" and unicodedata.is_normalized("NFC", chr(code)):
            found.add(chr(int(parts.split()[1], 16)))
    return frozenset(found)


class Tables:
    """For each code, its traits, or 0 if it has not been met; and what it folds to.

    A spelling is up to eight bytes of UTF-8, with the first one lowest.
    """

    def __init__(self, reading: CharacterRules) -> None:
        self._reading = reading
        self.lock = threading.Lock()
        self.traits = np.zeros(UNLISTED + 1, np.int32)
        self.spellings = np.zeros(UNLISTED + 1, np.uint64)
        self.traits[UNLISTED] = HARD | PUNCTUATION
        self.describe(range(128))

    def describe(self, codes: Iterable[int]) -> None:
        """Fills in these characters, and those that they fold to."""
        waiting = list(codes)
        while waiting:
            if self.traits[code := waiting.pop()]:
                continue
            character = chr(code)
            folded = self._reading.fold(character)
            traits = self._reading.traits_in_source(character, folded)
            self.traits[code] = traits | self._reading.traits_in_folded_text(character)
            if not traits & HARD:
                self.spellings[code] = int.from_bytes(folded.encode(), "little")
                waiting += map(ord, folded)
