"""What a document's terms are. The Python here is the definition, and both devices reproduce it.

Each device finds the plain tokens in bulk, and hands back the *runs* of text, between spaces, that
it cannot judge. Each distinct run is put through `Rules.run_tokens`, once however often it occurs.
No step rests on cuDF's or Arrow's Unicode tables or regular expressions, which are not Python's.
"""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dask_gpulda.errors import InputError
from dask_gpulda.text import markup, unicode
from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.phrases import NO_PHRASES, Phrases

DEFAULT_PATTERN = r"(?u)\b\w\w+\b"

#: Letters of the alphabets that abbreviate with dots.
ABBREVIATING = "[A-Za-zÀ-ÖØ-öø-žΑ-ΡΣ-Ωα-ωА-я]"
_WORD_OR_ABBREVIATION = re.compile(
    rf"\b(?:(?:{ABBREVIATING}{{1,2}}\.)+{ABBREVIATING}{{1,2}}\b\.?|\w\w+)"
)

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
    """All that turns one document into terms. In a list of tokens, None is a gap."""

    decode: Callable[[Any], Any]
    reads_files: bool
    clean: bool
    fold: unicode.Folding
    preprocessor: Callable[[Any], str] | None
    token_pattern: str
    tokenizer: Callable[[Any], Any] | None
    keep_marks: bool
    cjk_bigrams: bool
    drop_numbers: bool
    #: Whether whatever stands between two tokens, white space apart, leaves a gap. No phrase
    #: crosses one.
    with_gaps: bool = False
    phrases: Phrases = NO_PHRASES
    lemmas: Mapping[str, str] = field(default_factory=dict)
    stop_words: frozenset[str] = frozenset()
    ngram_range: tuple[int, int] = (1, 1)
    #: Takes the place of everything above, for character n-grams or a user's function.
    analyzer: Callable[[Any], Any] | None = None
    binary: bool = False

    def preprocess(self, text: Any) -> str:
        """Markup, case, normalisation and accents."""
        if self.preprocessor is not None:
            return self.preprocessor(text)
        return self.fold(markup.clean(text) if self.clean else text)

    def tokenize(self, text: str) -> list[Any]:
        """The tokens of preprocessed text, stop words included."""
        tokens: list[Any]
        if self.tokenizer is not None:
            # spaCy's tokens are objects that print as their text.
            tokens = [str(token) for token in self.tokenizer(text)]
        elif self.cjk_bigrams and not text.isascii():
            tokens = []
            for i, part in enumerate(unicode.UNSPACED_RUN.split(text)):
                tokens += self._cut_unspaced(part) if i % 2 else self._findall(part)
        else:
            tokens = self._findall(text)
        if not self.drop_numbers:
            return tokens
        if self.with_gaps:
            return [token if token and any(map(str.isalpha, token)) else None for token in tokens]
        return [token for token in tokens if token.isalpha() or any(map(str.isalpha, token))]

    def tokens(self, text: Any) -> list[Any]:
        """The tokens of a whole document, stop words included."""
        return self.tokenize(self.preprocess(text))

    def run_tokens(self, run: str) -> list[Any]:
        """The tokens of a run, which has been cleaned already."""
        return self.tokenize(self.fold(run))

    def terms(self, tokens: Sequence[Any]) -> list[str]:
        """What is counted of a document's tokens."""
        if self.phrases:
            tokens = self.phrases.join(tokens)
        if self.lemmas:
            tokens = [self.lemmas.get(token, token) for token in tokens]
        words = [token for token in tokens if token is not None and token not in self.stop_words]
        shortest, longest = self.ngram_range
        if longest == 1:
            return words
        sizes = range(shortest, min(longest, len(words)) + 1)
        return [" ".join(words[i : i + n]) for n in sizes for i in range(len(words) - n + 1)]

    def analyze(self, document: Any) -> list[str]:
        """What is counted of a document that is not a list of tokens."""
        return self.terms_of(self.decode(document))

    def terms_of(self, text: str) -> list[str]:
        return list(self.analyzer(text)) if self.analyzer else self.terms(self.tokens(text))

    def _cut_unspaced(self, run: str) -> list[Any]:
        return unicode.cut_run(run) or [None] * self.with_gaps

    def _findall(self, text: str) -> list[Any]:
        searched = unicode.marks_as_letters(text) if self.keep_marks else text
        if searched is text and not self.with_gaps:
            tokens = self._pattern.findall(text)
        else:
            tokens, end = [], 0
            for match in self._pattern.finditer(searched):
                start, stop = match.span(self._pattern.groups)
                if self.with_gaps and text[end:start].strip():
                    tokens.append(None)
                tokens.append(text[start:stop])
                end = stop
            if self.with_gaps and text[end:].strip():
                tokens.append(None)
        if self.abbreviates and "." in text:
            return [t.rstrip(".") + "." if t and "." in t else t for t in tokens]
        return tokens

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        return _WORD_OR_ABBREVIATION if self.abbreviates else compile_pattern(self.token_pattern)

    @functools.cached_property
    def lemma_columns(self) -> tuple[pa.Array, pa.Array]:
        """The forms that have a lemma, and their lemmas."""
        return to_arrow(list(self.lemmas)), to_arrow(list(self.lemmas.values()))

    @property
    def has_default_pattern(self) -> bool:
        return self.token_pattern == DEFAULT_PATTERN

    @property
    def abbreviates(self) -> bool:
        """Whether "U.S." and "U.S" are the token "u.s."."""
        return self.clean and self.has_default_pattern

    @property
    def makes_pairs(self) -> bool:
        """Whether scripts without spaces are cut into pairs of characters."""
        return self.cjk_bigrams and self.tokenizer is None

    @property
    def separators(self) -> frozenset[str]:
        """The ASCII characters that are in no token; none if the rules need whole documents."""
        return frozenset() if self.has_functions else _separators(self.token_pattern)

    @property
    def has_functions(self) -> bool:
        functions = (self.analyzer, self.tokenizer, self.preprocessor, self.fold.strip_accents)
        return any(map(callable, functions))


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
