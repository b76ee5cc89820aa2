"""Stop words by language, and which languages a corpus is in. The lists are stopwordsiso's."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, strip_accents_unicode
from toolz import dissoc, merge

from dask_gpulda.errors import InputError
from dask_gpulda.text import unicode
from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.unicode import Folding

#: stopwordsiso's English list takes "computer", "state" and "world", so scikit-learn's is used,
#: less its own nouns, and with the fillers and the halves of contractions that it lacks.
_ENGLISH = ENGLISH_STOP_WORDS.difference(
    ["bill", "cry", "fire", "interest", "mill", "system"]
).union(
    ["aren", "couldn", "didn", "doesn", "don", "hadn", "hasn", "haven", "isn", "ll", "shouldn"],
    ["ve", "wasn", "weren", "wouldn", "did", "does", "doing", "got", "having", "just", "let"],
    ["like", "really", "said", "say", "says", "shall"],
)

_ABBREVIATIONS = {
    "en": ["e.g.", "i.e."],
    "de": ["d.h.", "u.a.", "z.b."],
    "ru": ["т.д.", "т.е.", "т.к.", "т.п."],
}

#: Letters of a list, and those that text has in their place. Some lists have an older or an
#: optional spelling, and some were once read in the wrong code page.
_RESPELLINGS = {
    "ar": ("أإآ", "ااا"),
    "el": ("∆", "δ"),
    "fa": ("يك", "یک"),
    "hu": ("õ", "ő"),
    "lt": ("àáæèëðøûþ", "ąįęčėšųūž"),
    "ro": ("şţ", "șț"),
    "ru": ("ё", "е"),
    "tr": ("ýþđţ", "ışğş"),
}
#: Letters of a list, any one of which may have a mark in text.
_ACCENTED = {"el": dict(zip("αεηιουω", "άέήίόύώ", strict=True)), "ru": {"е": "ё"}}

#: What no list holds, as regular expressions: pairs of characters that straddle words, because one
#: is a Chinese particle or both are the hiragana of Japanese endings; and lone characters that are
#: parts of dates or stems of common verbs.
_PATTERNS = {
    "zh": r"[^目]的|的\S|\S了|了[^解]|是\S|\S是|[年月日]",
    "ja": f"[{unicode.HIRAGANA}]{{2}}|[年月日行呼受対続持出関言思見後約]",
}

#: A language is present if its list explains this share of the tokens, beyond the lists already
#: chosen, with this many distinct words. Chance matches ("die", "war", "son") fall short of it.
_LEAST_SHARE = 0.02
_LEAST_WORDS = 5
#: Rarer terms add next to nothing to a list's share, and are most of a large corpus's terms.
_LEAST_TOKEN_SHARE = 1e-6

TURKISH = "tr"


class StopList(NamedTuple):
    """What is kept out of a vocabulary. A saved model holds it, and so outlives the lists."""

    languages: list[str]
    words: list[str]
    patterns: list[str]

    def extended(self, languages: Iterable[str], rules: Rules) -> StopList:
        """This list, and those of the `languages` that it does not cover yet."""
        new = [code for code in dict.fromkeys(languages) if code not in self.languages]
        words = set(self.words).union(*(_words(code, rules.fold) for code in new))
        patterns = [_PATTERNS[code] for code in new if code in _PATTERNS and rules.makes_pairs]
        return StopList(self.languages + new, sorted(words), self.patterns + patterns)

    def matches(self, terms: pa.Array) -> np.ndarray:
        """Whether each term, or its lower case, is a stop word."""
        if not self.languages:
            return np.zeros(len(terms), bool)
        listed = to_arrow(self.words)
        stopped = pc.or_(pc.is_in(terms, listed), pc.is_in(pc.utf8_lower(terms), listed))
        for pattern in self.patterns:
            stopped = pc.or_(stopped, pc.match_substring_regex(terms, f"^(?:{pattern})$"))
        return np.asarray(stopped)


NO_STOP_WORDS = StopList([], [], [])


#: For each language, the number of tokens of each of its stop words in some part of a corpus.
Evidence = dict[str, dict[str, int]]


def named_languages(codes: str) -> list[str]:
    """The languages in a string such as "de" or "de,fr"."""
    languages = [code.strip().lower() for code in codes.split(",")]
    if not set(languages) <= set(stopwordsiso.langs()):
        raise InputError(
            f"stop_words={codes!r} is not 'english', 'auto', a list of words, or language codes "
            f"such as 'de' or 'de,fr' from among {', '.join(sorted(stopwordsiso.langs()))}"
        )
    return languages


def _spellings(word: str, language: str) -> set[str]:
    """A listed word, and the ways in which today's text spells it."""
    # The rules cut "aujourd'hui" in two, and Persian words at their non-joiners.
    found = {word, *re.split("['\u200c]", word)}
    if language in _RESPELLINGS:
        found |= {spelling.translate(str.maketrans(*_RESPELLINGS[language])) for spelling in found}
    if language == "ro":
        found |= {re.sub("si$", "și", re.sub("ti$", "ți", spelling)) for spelling in found}
    if language == "el":
        found |= {re.sub("σ$", "ς", strip_accents_unicode(spelling)) for spelling in found}
    accented = _ACCENTED.get(language, {})
    return found | {
        spelling[:i] + accented[letter] + spelling[i + 1 :]
        for spelling in (found if accented else ())
        for i, letter in enumerate(spelling)
        if letter in accented
    }


@functools.lru_cache(maxsize=256)
def _words(language: str, fold: Folding) -> frozenset[str]:
    """A language's list, as `fold` would leave it in lower case."""
    listed = _ENGLISH if language == "en" else stopwordsiso.stopwords(language)
    words = [spelling for word in listed for spelling in _spellings(word, language)]
    text = "\n".join([*words, *_ABBREVIATIONS.get(language, ())])
    # A user's function may not keep the lines apart.
    lines = text.split("\n") if callable(fold.strip_accents) else [text]
    spelled = "\n".join(map(dataclasses.replace(fold, lowercase=True), lines)).split("\n")
    return frozenset(word for word in spelled if word.isalpha() or any(map(str.isalpha, word)))


@functools.lru_cache(maxsize=8)
def _all_words(fold: Folding) -> pa.Array:
    return to_arrow([word for code in stopwordsiso.langs() for word in _words(code, fold)])


def evidence(table: pa.Table, fold: Folding, n_tokens: int) -> Evidence:
    """The evidence in a table of terms, which is a part of a corpus of `n_tokens`."""
    table = table.filter(table["tokens"].to_numpy() >= _LEAST_TOKEN_SHARE * n_tokens)

    def tokens_where(wanted: pa.ChunkedArray) -> dict[str, int]:
        rows = table.filter(wanted)
        pairs = zip(rows["term"].to_pylist(), rows["tokens"].to_pylist(), strict=True)
        # Lone characters are in many lists, and say little of the language.
        return {term: n for term, n in pairs if len(term) > 1}

    listed = tokens_where(pc.is_in(table["term"], _all_words(fold)))
    present = frozenset(listed)
    stopped = {
        code: {word: listed[word] for word in _words(code, fold) & present}
        for code in sorted(stopwordsiso.langs())
    }
    table = table.filter(pc.invert(pc.string_is_ascii(table["term"])))
    for code, pattern in _PATTERNS.items():
        stopped[code] |= tokens_where(pc.match_substring_regex(table["term"], f"^(?:{pattern})$"))
    return stopped


def main_first(languages: list[str], parts: Sequence[Evidence]) -> list[str]:
    """The languages, by the number of tokens that are their stop words."""
    return sorted(languages, key=lambda code: -sum(sum(part[code].values()) for part in parts))


def detect(parts: Sequence[Evidence], n_tokens: int) -> list[str]:
    """The languages of a corpus. English is always one: it turns up in text of every language."""
    least_tokens = _LEAST_SHARE * n_tokens
    unexplained = {code: merge(part[code] for part in parts) for code in parts[0]}
    chosen = ["en"]
    while True:
        explained = unexplained.pop(chosen[-1])
        unexplained = {code: dissoc(words, *explained) for code, words in unexplained.items()}
        candidates = {
            code: sum(words.values())
            for code, words in unexplained.items()
            if len(words) >= _LEAST_WORDS and sum(words.values()) >= least_tokens
        }
        if not candidates:
            return chosen
        chosen.append(max(candidates, key=candidates.__getitem__))
