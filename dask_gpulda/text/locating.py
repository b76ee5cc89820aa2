"""Finds where each of a text's terms came from, though cleaning and folding change its length.

The text goes through the same steps as in `Rules`, and each character carries its origin along.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from dask_gpulda.text import markup
from dask_gpulda.text.config import Learned
from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.unicode import Folding

Status = Literal["known", "stop word", "too common", "unknown"]

#: From a character up to another.
_Span = tuple[int, int]

#: Folding sees no further than ASCII's white space, and keeps the length of ASCII.
_FOLDED_ALONE = re.compile(r"(?<!\S)\S*?[^\0-\x7f]\S*", re.ASCII)
_RUN = re.compile(r"\S+", re.ASCII)
_WORD_OR_SIGN = re.compile(r"\w+|\W")
_WORD = re.compile(r"\w+")
_SURROGATE = re.compile("[\ud800-\udfff]")

#: A user's function may stem. Words are taken for the same if they share so many first letters.
_STEM = 3


class Located(NamedTuple):
    """A term, which came from `text[start:end]`."""

    start: int
    end: int
    term: str
    status: Status


class _Traced(NamedTuple):
    """A text, and where each of its characters was in the original."""

    text: str
    origins: list[_Span]

    def part(self, start: int, end: int) -> _Traced:
        return _Traced(self.text[start:end], self.origins[start:end])

    def becomes(self, text: str) -> _Traced:
        """Another text, each character of which comes from all of this one."""
        return _Traced(text, [_whole(self.origins)] * len(text))

    def changed(self, changes: Iterable[tuple[_Span, _Traced]]) -> _Traced:
        """With other texts in the place of some stretches, which are in order."""
        parts, done = [], 0
        for (start, end), part in changes:
            parts += [self.part(done, start), part]
            done = end
        return _joined([*parts, self.part(done, len(self.text))])


def _whole(spans: Sequence[_Span]) -> _Span:
    return spans[0][0], spans[-1][1]


def _joined(parts: list[_Traced]) -> _Traced:
    origins = [origin for part in parts for origin in part.origins]
    return _Traced("".join(part.text for part in parts), origins)


def _matched(origins: list[_Span], before: Sequence[str], after: Sequence[str]) -> list[_Span]:
    """The origin of each item of `after`, which some function has made of the items `before`."""
    found: list[_Span] = []
    for _, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
        if end - start == last - first:
            found += origins[start:end]
        else:
            # What is put in belongs to its neighbour.
            sources = origins[start:end] or origins[max(start - 1, 0) :][:1] or [(0, 0)]
            found += [_whole(sources)] * (last - first)
    return found


def _cleaned(traced: _Traced, cleaning: markup.Cleaning) -> _Traced:
    for step in markup.replacements(cleaning):
        if step.may_match(traced.text):
            changes = []
            for match in step.pattern.finditer(traced.text):
                new = step.by if isinstance(step.by, str) else step.by(match)
                changes.append((match.span(), traced.part(*match.span()).becomes(new)))
            traced = traced.changed(changes)
    return traced


def _folded_run(run: _Traced, fold: Folding) -> _Traced:
    folded = fold(run.text)
    spellings = {character: fold(character) for character in set(run.text)}
    singly = "".join(map(spellings.__getitem__, run.text))
    origins = [o for c, o in zip(run.text, run.origins, strict=True) for _ in spellings[c]]
    return _Traced(folded, origins if singly == folded else _matched(origins, singly, folded))


def _folded(traced: _Traced, fold: Folding) -> _Traced:
    if callable(fold.strip_accents):
        return _rewritten(traced, fold(traced.text))
    # Turkish drops endings, of ASCII words too.
    runs = (_RUN if fold.turkish else _FOLDED_ALONE).finditer(traced.text)
    changes = [(run.span(), _folded_run(traced.part(*run.span()), fold)) for run in runs]
    origins = traced.changed(changes).origins
    return _Traced(fold(traced.text), origins)


def _stems(words: Iterable[str]) -> list[str]:
    return [word[:_STEM].lower() for word in words]


def _origins_of_words(traced: _Traced, pattern: re.Pattern[str], new: list[str]) -> list[_Span]:
    old = list(pattern.finditer(traced.text))
    origins = [_whole(traced.part(*word.span()).origins) for word in old]
    return _matched(origins, _stems(word[0] for word in old), _stems(new))


def _rewritten(traced: _Traced, text: str) -> _Traced:
    """What a user's function has made of a text."""
    if len(text) == len(traced.text):
        return _Traced(text, traced.origins)
    words = _WORD_OR_SIGN.findall(text)
    pairs = zip(words, _origins_of_words(traced, _WORD_OR_SIGN, words), strict=True)
    return _Traced(text, [origin for word, origin in pairs for _ in word])


def _origins_of_tokens(traced: _Traced, tokens: list[str]) -> list[_Span]:
    """For the tokens of a user's function: pieces of the text in order, or else like its words."""
    origins, at = [], 0
    for token in tokens:
        at = traced.text.find(token, at)
        if at < 0 or not token:
            return _origins_of_words(traced, _WORD, tokens)
        origins.append(_whole(traced.origins[at : at + len(token)]))
        at += len(token)
    return origins


def _tokens(text: str, rules: Rules) -> tuple[list[Any], list[_Span]]:
    """`Rules.tokens`, and where each was. A gap has an empty span."""
    traced = _Traced(text, [(at, at + 1) for at in range(len(text))])
    if rules.analyzer is not None:
        terms = list(rules.analyzer(text))
        return terms, _origins_of_tokens(traced, terms)
    if rules.preprocessor is not None:
        traced = _rewritten(traced, rules.preprocessor(text))
    traced = _cleaned(traced, rules.cleaning)
    if rules.preprocessor is None:
        traced = _folded(traced, rules.fold)
    tokens = rules.tokenize(traced.text)
    if rules.tokenizer is None:
        spans = rules.token_spans(traced.text)
        origins = [_whole(traced.origins[start:end] or [(0, 0)]) for start, end in spans]
    else:
        origins = _origins_of_tokens(traced, [token for token in tokens if token is not None])
    remaining = iter(origins)
    return tokens, [(0, 0) if token is None else next(remaining) for token in tokens]


def _terms(tokens: list[Any], spans: list[_Span], rules: Rules) -> Iterator[tuple[_Span, str, int]]:
    """Each word or phrase, and each longer n-gram: where it is, its term, and its n."""
    words, places, at = [], [], 0
    for term, size in rules.phrases.matches(tokens):
        words.append(rules.lemmas.get(term, term))
        places.append(_whole(spans[at : at + size]))
        at += size
    for word, place in zip(words, places, strict=True):
        if word is not None:
            yield place, word, 1
    for gram in rules.ngram_places(words) if rules.ngram_range[1] > 1 else ():
        if len(gram) > 1:
            yield _whole([places[i] for i in gram]), " ".join([words[i] for i in gram]), len(gram)


def locate(text: str, rules: Rules, vocabulary: Container[str], learned: Learned) -> list[Located]:
    """Each word or phrase of `text`, and each n-gram that is counted, in order."""
    text = _SURROGATE.sub("\ufffd", text)
    terms = list(_terms(*_tokens(text, rules), rules)) if text else []
    is_listed = learned.stop_list.matches(to_arrow([term for _, term, _ in terms]))
    too_common = set(learned.seen.too_common)
    found = []
    for ((start, end), term, n), listed in zip(terms, is_listed, strict=True):
        status: Status = "unknown"
        is_stopped = n == 1 and term in rules.stop_words
        if term in vocabulary and n >= rules.ngram_range[0] and not is_stopped:
            status = "known"
        elif n > 1:
            continue
        elif listed or is_stopped:
            status = "stop word"
        elif term in too_common:
            status = "too common"
        # Folding may have dropped a letter's marks.
        while end < len(text) and unicodedata.combining(text[end]):
            end += 1
        found.append(Located(start, end, term, status))
    return sorted(found, key=lambda term: term[:2])
