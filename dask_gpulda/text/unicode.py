"""Case, normalisation, combining marks, and scripts that are written without spaces."""

from __future__ import annotations

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sklearn.feature_extraction.text import strip_accents_ascii, strip_accents_unicode

HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
HIRAGANA = "\u3041-\u3096\u309d\u309e"
KATAKANA = "\u30a1-\u30fa\u30fc-\u30fe\u31f0-\u31ff"
#: The letters and marks of Thai, Lao, Myanmar and Khmer.
SOUTHEAST_ASIAN = (
    "\u0e01-\u0e2e\u0e30-\u0e3a\u0e40-\u0e45\u0e47-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
)

#: A run of one script that is written without spaces. The group makes `split` return it.
UNSPACED_RUN = re.compile(f"([{HAN}]+|[{HIRAGANA}]+|[{KATAKANA}]+|[{SOUTHEAST_ASIAN}]+)")

#: Soft hyphen, joiners, byte-order mark and variation selectors: unseen, and no end of a word.
_INVISIBLE = re.compile("[\u00ad\u200d\u2060\ufeff\ufe00-\ufe0f\U000e0100-\U000e01ef]")

_HAN_CHARACTER = re.compile(f"[{HAN}]")
_KATAKANA_CHARACTER = re.compile(f"[{KATAKANA}]")
LONGEST_KATAKANA_WORD = 16


#: What writers mostly leave out: Arabic's vowel and recitation marks and its stretching stroke,
#: Hebrew's points and cantillation, and the stress mark of Cyrillic.
_OPTIONAL_MARKS = re.compile(
    "[\u0610-\u061a\u0640\u064b-\u0653\u0656-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed"
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7]|\u0301(?<=[А-яёіїє]\u0301)"
)

#: The apostrophe, and what is typed for it.
APOSTROPHES = "'’‘`´ʼ"
_APOSTROPHE = re.compile(f"[{APOSTROPHES}]")
_TURKISH_ENDING = re.compile(r"(?<=\w)'\w+")

#: A Vietnamese syllable that ends in oa, oe or uy has its tone on either vowel: hòa or hoà.
TONED_VOWELS, LAST_VOWELS = "òóỏõọùúủũụ", "aey"
_TONE_ON_FIRST_VOWEL = re.compile(
    r"\b(ch|gh?|kh|ngh?|nh|ph|th|tr|[bcdđhklmnqrstvx]|)([òóỏõọ][ae]|[ùúủũụ]y)\b", re.IGNORECASE
)
_TONED_VOWEL = re.compile(f"[{TONED_VOWELS}{TONED_VOWELS.upper()}]")

_ACCENT_STRIPPERS = {"ascii": strip_accents_ascii, "unicode": strip_accents_unicode}


@dataclass(frozen=True)
class Folding:
    """A function that brings the spellings of a word to one."""

    lowercase: bool
    normalize: bool
    strip_accents: str | Callable[[str], str] | None
    drop_signs: bool = False
    drop_optional_marks: bool = False
    #: The small form of I is dotless, and what follows an apostrophe is a name's ending.
    turkish: bool = False
    move_tones: bool = False

    def __call__(self, text: str) -> str:
        if self.turkish:
            text = _APOSTROPHE.sub("'", text)
        if self.drop_signs and not text.isascii():
            text = _sign().sub(" ", text)
        if self.lowercase and self.turkish:
            text = text.replace("I\u0307", "i").replace("İ", "i").replace("I", "ı")
        if self.lowercase:
            text = text.lower()
        if self.normalize:
            text = normalize(text, self.lowercase)
        if self.drop_optional_marks and not text.isascii():
            text = _OPTIONAL_MARKS.sub("", text)
        if self.move_tones and not text.isascii() and _TONED_VOWEL.search(text):
            text = _TONE_ON_FIRST_VOWEL.sub(_with_tone_last, text)
        if self.turkish:
            text = _TURKISH_ENDING.sub("", text)
        if callable(self.strip_accents):
            return self.strip_accents(text)
        return _ACCENT_STRIPPERS[self.strip_accents](text) if self.strip_accents else text


def _with_tone_last(syllable: re.Match[str]) -> str:
    first, tone, last = list(unicodedata.normalize("NFD", syllable[2]))
    return syllable[1] + first + unicodedata.normalize("NFC", last + tone)


@functools.cache
def _sign() -> re.Pattern[str]:
    """What NFKC would join to the word beside it: ™, №, ², ½, ①, and an accent typed alone."""

    def spells_letters(character: str) -> bool:
        spelled = unicodedata.normalize("NFKC", character)
        return len(spelled) > 1 and any(map(str.isalpha, spelled))

    codes = itertools.chain(range(0x2000, 0x3400), range(0xFDFC, 0xFDFD), range(0x1F100, 0x1F300))
    symbols = (chr(code) for code in codes if unicodedata.category(chr(code)) in ("So", "Sc"))
    return re.compile(f"[{''.join(filter(spells_letters, symbols))}⁰¹²³⁴-⁹¼-¾⅐-⅟①-⒛¨¯´¸˘-˝΄]")


def normalize(text: str, lowercase: bool) -> str:
    """NFKC without invisible characters. `lowercase` lowers the capitals that NFKC brings out."""
    if text.isascii():
        return text
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    if not lowercase:
        return text
    # Sigma's lower case would depend on its neighbours, and Turkish İ's has two dots.
    return text.replace("Σ", "σ").lower().replace("i\u0307", "i")


@functools.cache
def _marks() -> str:
    """All combining marks, as the inside of a character class."""
    codes = itertools.chain(range(0x300, 0x20000), range(0xE0100, 0xE01F0))
    marks = [code for code in codes if unicodedata.category(chr(code))[0] == "M"]
    runs = itertools.groupby(enumerate(marks), key=lambda pair: pair[1] - pair[0])
    ranges = ([code for _, code in run] for _, run in runs)
    return "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in ranges)


@functools.cache
def _mark() -> re.Pattern[str]:
    return re.compile(f"[{_marks()}]")


@functools.cache
def _letter_with_marks() -> re.Pattern[str]:
    return re.compile(f".[{_marks()}]*")


def marks_as_letters(text: str) -> str:
    """The text with a letter in the place of each combining mark, for a pattern to search."""
    # U+01BB is a letter with no case, in no script's usual range.
    return text if text.isascii() or text.isalpha() else _mark().sub("\u01bb", text)


def cut_run(run: str) -> list[str]:
    """The tokens of one `UNSPACED_RUN`: overlapping pairs of letters, with their marks."""
    if len(run) == 1:
        return [run] if _HAN_CHARACTER.match(run) else []
    # Japanese changes to katakana for one word at a time, and its pairs would be mere syllables.
    if len(run) <= LONGEST_KATAKANA_WORD and _KATAKANA_CHARACTER.match(run):
        return [run]
    letters = run if run.isalpha() else _letter_with_marks().findall(run)
    return [first + second for first, second in itertools.pairwise(letters)]


def spans_in_run(run: str) -> Iterator[tuple[int, int]]:
    """Where each of `cut_run`'s tokens lies."""
    start = -1
    for token in cut_run(run):
        start = run.index(token, start + 1)
        yield start, start + len(token)
