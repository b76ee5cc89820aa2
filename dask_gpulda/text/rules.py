"""What a token is. The Python here is the definition, and both devices reproduce it exactly.

They do so in two steps. Text is first cut into *runs*, in bulk, at the ASCII characters that can
be in no token. Then each distinct run that is not already a token is put through `Rules.tokens`,
once however often it occurs. No step rests on cuDF's or Arrow's Unicode tables or regular
expressions, which differ from Python's.
"""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn.feature_extraction.text import strip_accents_ascii, strip_accents_unicode

from dask_gpulda.errors import InputError
from dask_gpulda.text import unicode

DEFAULT_PATTERN = r"(?u)\b\w\w+\b"

_ACCENT_STRIPPERS = {"ascii": strip_accents_ascii, "unicode": strip_accents_unicode}

#: One element of a pattern that neither looks around, nor refers back, nor sets a flag.
_PATTERN_ELEMENT = re.compile(
    r"""
    \\b | \(\?: | \((?!\?) | [)|*+?] | \{\d*,?\d+\} | \{\d+,\}
    | (?P<consumes> \[\^?+\]?+(?:\\.|[^\]\\])*\] | \\[dDsSwW\W] | [^\\\[(^$] )
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Rules:
    """The vectorizer's parameters that turn one document into terms."""

    decode: Callable[[Any], Any]
    reads_files: bool
    lowercase: bool
    normalize: bool
    strip_accents: str | Callable[[str], str] | None
    preprocessor: Callable[[Any], str] | None
    token_pattern: str
    tokenizer: Callable[[Any], Any] | None
    keep_marks: bool
    cjk_bigrams: bool
    drop_numbers: bool
    stop_words: frozenset[str]
    ngram_range: tuple[int, int]
    #: Takes the place of everything above, for character n-grams or a user's function.
    analyzer: Callable[[Any], Any] | None
    binary: bool

    def preprocess(self, text: Any) -> str:
        """Case, normalisation and accents."""
        if self.preprocessor is not None:
            return self.preprocessor(text)
        return preprocess(text, self.lowercase, self.normalize, self.strip_accents)

    def tokenize(self, text: str) -> list[str]:
        """The tokens of preprocessed text, stop words included."""
        if self.tokenizer is not None:
            # spaCy's tokens are objects that print as their text.
            tokens = [str(token) for token in self.tokenizer(text)]
        elif self.cjk_bigrams and not text.isascii():
            tokens = []
            for i, part in enumerate(unicode.UNSPACED_RUN.split(text)):
                tokens += unicode.cut_run(part) if i % 2 else self._findall(part)
        else:
            tokens = self._findall(text)
        if self.drop_numbers:
            return [token for token in tokens if token.isalpha() or any(map(str.isalpha, token))]
        return tokens

    def tokens(self, text: Any) -> list[str]:
        """The tokens of raw text, stop words included."""
        return self.tokenize(self.preprocess(text))

    def _findall(self, text: str) -> list[str]:
        if self.keep_marks:
            return unicode.findall_with_marks(self._pattern, text)
        return self._pattern.findall(text)

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        return compile_pattern(self.token_pattern)

    @functools.cached_property
    def run_table(self) -> bytes | None:
        """For `bytes.translate`: lowers ASCII letters, and makes a space of what ends a run.

        None where these rules need to see whole documents.
        """
        if self.analyzer or self.tokenizer or self.preprocessor or callable(self.strip_accents):
            return None
        if not (separators := _separators(self.token_pattern)):
            return None
        table = bytes(32 if chr(byte) in separators else byte for byte in range(256))
        return table.lower() if self.lowercase else table

    @property
    def uncuttable(self) -> list[str]:
        """Characters that cannot be cut into runs, so that their documents stay whole.

        Capital sigma lowers differently at the end of a word, and U+0338 merges with <, = and >.
        NUL, where a token may hold it, would be lost: cuDF's `translate` deletes it.
        """
        keeps_nul = self.run_table is not None and self.run_table[0] == 0
        return ["Σ"] * self.lowercase + ["\u0338"] * self.normalize + ["\0"] * keeps_nul

    @property
    def makes_pairs(self) -> bool:
        """Whether scripts without spaces are cut into pairs of characters."""
        return self.cjk_bigrams and self.tokenizer is None

    @property
    def pairs_stand_alone(self) -> bool:
        """Whether pairs of ideographs can be taken out of text and counted apart, out of order."""
        return self.makes_pairs and not self.strip_accents and self.ngram_range[1] == 1


def preprocess(text: str, lowercase: bool, normalize: bool, strip_accents: Any) -> str:
    """Lowers, normalises and strips accents, in that order."""
    if lowercase:
        text = text.lower()
    if normalize:
        text = unicode.normalize(text, lowercase)
    if callable(strip_accents):
        return strip_accents(text)
    return _ACCENT_STRIPPERS[strip_accents](text) if strip_accents else text


def compile_pattern(token_pattern: str | None) -> re.Pattern[str]:
    """The compiled pattern, or an error that says what is wrong with it."""
    if token_pattern is None:
        raise InputError("token_pattern is None, so a tokenizer is needed")
    try:
        pattern = re.compile(token_pattern)
    except re.error as error:
        raise InputError(f"token_pattern {token_pattern!r} is not valid: {error}") from error
    if pattern.groups > 1:
        raise InputError(
            f"token_pattern {token_pattern!r} has more than 1 capturing group; write (?:...) "
            "for those that are not the token"
        )
    return pattern


@functools.lru_cache
def _separators(token_pattern: str) -> frozenset[str]:
    """The ASCII characters at which text can be cut without changing the pattern's matches."""
    body = token_pattern.removeprefix("(?u)")
    elements = list(_PATTERN_ELEMENT.finditer(body))
    if "".join(element[0] for element in elements) != body or re.search(token_pattern, "  "):
        return frozenset()
    # Cutting at a word character would make a new \b.
    consumed = [r"\w", *(element[0] for element in elements if element["consumes"])]
    in_token = re.compile("|".join(consumed))
    if in_token.search(string.whitespace):
        return frozenset()
    return frozenset(chr(code) for code in range(128) if not in_token.match(chr(code)))
