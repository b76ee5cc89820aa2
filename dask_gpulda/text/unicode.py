"""Normalisation, combining marks, and scripts that are written without spaces."""

from __future__ import annotations

import functools
import itertools
import re
import unicodedata

#: Ideographs that no normalisation changes, as inclusive ranges of code points.
STABLE_HAN = {0x3005: 0x3007, 0x3400: 0x4DBF, 0x4E00: 0x9FFF, 0x20000: 0x2F7FF, 0x30000: 0x3FFFF}
#: Ranges that hold all else that can lengthen a run of ideographs, by becoming one or vanishing.
UNSTABLE_BESIDE_HAN = {
    **{0xAD: 0xAD, 0x200D: 0x200D, 0x2060: 0x2060, 0x2E80: 0x2FDF, 0x3038: 0x303A},
    **{0x3192: 0x319F, 0x3220: 0x33FF, 0xF900: 0xFAFF, 0xFE00: 0xFE0F, 0xFEFF: 0xFEFF},
    **{0x1F200: 0x1F2FF, 0x2F800: 0x2FFFF, 0xE0100: 0xE01EF},
}

HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
HIRAGANA = "\u3041-\u3096\u309d\u309e"
_KATAKANA = "\u30a1-\u30fa\u30fc-\u30fe\u31f0-\u31ff"
#: The letters and marks of Thai, Lao, Myanmar and Khmer.
_SOUTHEAST_ASIAN = (
    "\u0e01-\u0e2e\u0e30-\u0e3a\u0e40-\u0e45\u0e47-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
)

#: A run of one script that is written without spaces. The group makes `split` return it.
UNSPACED_RUN = re.compile(f"([{HAN}]+|[{HIRAGANA}]+|[{_KATAKANA}]+|[{_SOUTHEAST_ASIAN}]+)")

#: Soft hyphen, joiners, byte-order mark and variation selectors: unseen, and no end of a word.
_INVISIBLE = re.compile("[\u00ad\u200d\u2060\ufeff\ufe00-\ufe0f\U000e0100-\U000e01ef]")

_HAN_CHARACTER = re.compile(f"[{HAN}]")
_KATAKANA_CHARACTER = re.compile(f"[{_KATAKANA}]")
_LONGEST_KATAKANA_WORD = 16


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


def findall_with_marks(pattern: re.Pattern[str], text: str) -> list[str]:
    """`pattern.findall(text)`, but a combining mark counts as a letter."""
    if text.isascii() or text.isalpha():
        return pattern.findall(text)
    # U+01BB is a letter with no case, in no script's usual range.
    matches = pattern.finditer(_mark().sub("\u01bb", text))
    return [text[slice(*match.span(pattern.groups))] for match in matches]


def cut_run(run: str) -> list[str]:
    """The tokens of one `UNSPACED_RUN`: overlapping pairs of letters, with their marks."""
    if len(run) == 1:
        return [run] if _HAN_CHARACTER.match(run) else []
    # Japanese changes to katakana for one word at a time, and its pairs would be mere syllables.
    if len(run) <= _LONGEST_KATAKANA_WORD and _KATAKANA_CHARACTER.match(run):
        return [run]
    letters = run if run.isalpha() else _letter_with_marks().findall(run)
    return [first + second for first, second in itertools.pairwise(letters)]
