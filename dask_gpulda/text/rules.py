"""What a document's terms are. The Python here is the definition, and both devices reproduce it.

Each device finds the plain tokens in bulk, and hands back the *runs* of text, between spaces, that
it cannot judge. Each distinct run is put through `Rules.run_tokens`, once however often it occurs.
No step rests on cuDF's or Arrow's Unicode tables or regular expressions, which are not Python's.
"""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dask_gpulda.errors import InputError
from dask_gpulda.text import markup, unicode
from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.phrases import NO_PHRASES, Phrases

DEFAULT_PATTERN = r"(?u)\b\w\w+\b"

#: Between two tokens, these leave a gap: all but white space, which ends a phrase; or what ends a
#: sentence or a block, and so an n-gram.
NOT_SPACE = re.compile(r"\S")
NOT_SPACE_OR_BREAK = re.compile(rf"[\S{markup.BREAK}]")
SENTENCE_END = re.compile(f"[.!?;:…。｡．！？；：؟؛۔։।॥።។။•{markup.BREAK}]")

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
    #: Whether the marks of PDF and Excel are cleaned too.
    mends_exports: bool = False
    #: The characters that leave a gap where they stand between two tokens. No phrase crosses one.
    gap: re.Pattern[str] | None = None
    phrases: Phrases = NO_PHRASES
    lemmas: Mapping[str, str] = field(default_factory=dict)
    stop_words: frozenset[str] = frozenset()
    #: What no stop list, lemma or pruning may take away.
    kept: frozenset[str] = frozenset()
    ngram_range: tuple[int, int] = (1, 1)
    #: Takes the place of everything above, for character n-grams or a user's function.
    analyzer: Callable[[Any], Any] | None = None
    binary: bool = False

    def preprocess(self, text: Any) -> str:
        """Markup, case, normalisation and accents."""
        if self.preprocessor is not None:
            return self.cleaning(self.preprocessor(text))
        return self.fold(self.cleaning(text))

    def tokenize(self, text: str) -> list[Any]:
        """The tokens of preprocessed text, stop words included."""
        tokens: list[Any] = []
        if self.tokenizer is not None:
            for block in text.split(markup.BREAK) if self.breaks else [text]:
                # spaCy's tokens are objects that print as their text.
                tokens += [*map(str, self.tokenizer(block)), None]
            tokens.pop()
        elif self.cjk_bigrams and not text.isascii():
            for i, part in enumerate(unicode.UNSPACED_RUN.split(text)):
                tokens += self._cut_unspaced(part) if i % 2 else self._findall(part)
        else:
            tokens = self._findall(text)
        if not self.drop_numbers:
            return tokens
        if self.gap is None:
            return [token for token in tokens if token.isalpha() or _has_letter(token)]
        if self.gap == SENTENCE_END:
            tokens = [t for t in tokens if t is None or _has_letter(t) or SENTENCE_END.search(t)]
        return [token if token and _has_letter(token) else None for token in tokens]

    def token_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where `tokenize` finds each token that is not a gap, unless there is a tokenizer."""
        first = 0
        for i, part in enumerate(unicode.UNSPACED_RUN.split(text) if self.cjk_bigrams else [text]):
            for start, stop in unicode.spans_in_run(part) if i % 2 else self._spans(part):
                if not self.drop_numbers or _has_letter(part[start:stop]):
                    yield first + start, first + stop
            first += len(part)

    def tokens(self, text: Any) -> list[Any]:
        """The tokens of a whole document, stop words included."""
        return self.tokenize(self.preprocess(text))

    def run_tokens(self, run: str) -> list[Any]:
        """The tokens of a run, which has been cleaned already."""
        return self.tokenize(self.fold(run))

    def terms(self, tokens: Sequence[Any]) -> list[str]:
        """What is counted of a document's tokens."""
        if self.phrases:
            tokens = [term for term, _ in self.phrases.matches(tokens)]
        if self.lemmas:
            tokens = [self.lemmas.get(token, token) for token in tokens]
        if self.ngram_range[1] == 1:
            return [token for token in tokens if token is not None and token not in self.stop_words]
        return [" ".join([tokens[i] for i in places]) for places in self.ngram_places(tokens)]

    def ngram_places(self, words: Sequence[Any]) -> Iterator[list[int]]:
        """The places of each n-gram's words, among words that may be gaps or stop words."""
        places = [i for i, word in enumerate(words) if word not in self.stop_words]
        if not self.breaks:
            places = [i for i in places if words[i] is not None]
        shortest, longest = self.ngram_range
        for n in range(shortest, min(longest, len(places)) + 1):
            grams = (places[first : first + n] for first in range(len(places) - n + 1))
            yield from (gram for gram in grams if all(words[i] is not None for i in gram))

    def analyze(self, document: Any) -> list[str]:
        """What is counted of a document that is not a list of tokens."""
        return self.terms_of(self.decode(document))

    def terms_of(self, text: str) -> list[str]:
        return list(self.analyzer(text)) if self.analyzer else self.terms(self.tokens(text))

    def _cut_unspaced(self, run: str) -> list[Any]:
        return unicode.cut_run(run) or ([None] if self.gap and self.gap.search(run) else [])

    def _spans(self, text: str) -> list[tuple[int, int]]:
        searched = unicode.marks_as_letters(text) if self.keep_marks else text
        return [match.span(self._pattern.groups) for match in self._pattern.finditer(searched)]

    def _findall(self, text: str) -> list[Any]:
        gap = self.gap
        if gap is None and (not self.keep_marks or unicode.marks_as_letters(text) is text):
            tokens = self._pattern.findall(text)
        else:
            tokens, end = [], 0
            for start, stop in self._spans(text):
                if gap and gap.search(text, end, start):
                    tokens.append(None)
                tokens.append(text[start:stop])
                end = stop
            if gap and gap.search(text, end):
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

    @functools.cached_property
    def cleaning(self) -> markup.Cleaning:
        """What is done before folding, or after a user's preprocessor."""
        cleans = self.clean and self.preprocessor is None
        return markup.Cleaning(cleans, cleans and self.mends_exports, self.breaks)

    @property
    def breaks(self) -> bool:
        """Whether the end of a block leaves a gap, and no n-gram crosses a gap."""
        return self.gap in (NOT_SPACE_OR_BREAK, SENTENCE_END)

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


def _has_letter(token: str) -> bool:
    return any(map(str.isalpha, token))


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
