"""Stop words by language, and which languages a corpus is in. The lists are stopwordsiso's."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from toolz import dissoc, merge

from dask_gpulda.errors import InputError
from dask_gpulda.text import unicode
from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.rules import Rules, preprocess

#: stopwordsiso's English list takes "computer", "state" and "world", so scikit-learn's is used,
#: less its own nouns, and with the fillers and the halves of contractions that it lacks.
_ENGLISH = ENGLISH_STOP_WORDS.difference(
    ["bill", "cry", "fire", "interest", "mill", "system"]
).union(
    ["aren", "couldn", "didn", "doesn", "don", "hadn", "hasn", "haven", "isn", "ll", "shouldn"],
    ["ve", "wasn", "weren", "wouldn", "did", "does", "doing", "got", "having", "just", "let"],
    ["like", "really", "said", "say", "says", "shall"],
)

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


class StopList(NamedTuple):
    """What is kept out of a vocabulary. A saved model holds it, and so outlives the lists."""

    languages: list[str]
    words: list[str]
    patterns: list[str]

    def extended(self, languages: Iterable[str], rules: Rules) -> StopList:
        """This list, and those of the `languages` that it does not cover yet."""
        new = [code for code in dict.fromkeys(languages) if code not in self.languages]
        words = set(self.words).union(*(_spelled(code, rules) for code in new))
        patterns = [_PATTERNS[code] for code in new if code in _PATTERNS and rules.makes_pairs]
        return StopList(self.languages + new, sorted(words), self.patterns + patterns)

    def matches(self, terms: pa.Array) -> np.ndarray:
        """Whether each term is a stop word, or an n-gram that holds one."""
        parts = pc.split_pattern(terms, " ")
        tokens, listed = parts.flatten(), to_arrow(self.words)
        stopped = pc.or_(pc.is_in(tokens, listed), pc.is_in(pc.utf8_lower(tokens), listed))
        for pattern in self.patterns:
            stopped = pc.or_(stopped, pc.match_substring_regex(tokens, f"^(?:{pattern})$"))
        result = np.zeros(len(terms), bool)
        result[pc.list_parent_indices(parts).filter(stopped).to_numpy()] = True
        return result


NO_STOP_WORDS = StopList([], [], [])


class Evidence(NamedTuple):
    """What one part of a vocabulary says of the languages of its corpus."""

    n_tokens: int
    #: For each language, the number of tokens of each of its stop words.
    stopped: dict[str, dict[str, int]]


def named_languages(codes: str) -> list[str]:
    """The languages in a string such as "de" or "de,fr"."""
    languages = [code.strip().lower() for code in codes.split(",")]
    if not set(languages) <= set(stopwordsiso.langs()):
        raise InputError(
            f"stop_words={codes!r} is not 'english', 'auto', a list of words, or language codes "
            f"such as 'de' or 'de,fr' from among {', '.join(sorted(stopwordsiso.langs()))}"
        )
    return languages


def _spelled(language: str, rules: Rules) -> frozenset[str]:
    """A language's list, as these rules would leave it."""
    return _words(language, rules.normalize, rules.strip_accents)


@functools.lru_cache(maxsize=256)
def _words(language: str, normalize: bool, strip_accents: Any) -> frozenset[str]:
    words = _ENGLISH if language == "en" else stopwordsiso.stopwords(language)
    spelled = (preprocess(word, True, normalize, strip_accents) for word in words)
    return frozenset(word for word in spelled if any(map(str.isalpha, word)))


def evidence(table: pa.Table, rules: Rules) -> Evidence:
    """The evidence in a table of terms."""

    def tokens_where(wanted: pa.ChunkedArray) -> dict[str, int]:
        rows = table.filter(wanted)
        pairs = zip(rows["term"].to_pylist(), rows["tokens"].to_pylist(), strict=True)
        # Lone characters are in many lists, and say little of the language.
        return {term: n for term, n in pairs if len(term) > 1}

    if rules.ngram_range[1] > 1:
        table = table.filter(pc.invert(pc.match_substring(table["term"], " ")))
    n_tokens = pc.sum(table["tokens"]).as_py() or 0
    lists = {code: _spelled(code, rules) for code in sorted(stopwordsiso.langs())}
    listed = tokens_where(pc.is_in(table["term"], to_arrow([*chain(*lists.values())])))
    stopped = {code: {w: listed[w] for w in words & listed.keys()} for code, words in lists.items()}
    table = table.filter(pc.invert(pc.string_is_ascii(table["term"])))
    for code, pattern in _PATTERNS.items():
        stopped[code] |= tokens_where(pc.match_substring_regex(table["term"], f"^(?:{pattern})$"))
    return Evidence(n_tokens, stopped)


def detect(parts: Sequence[Evidence]) -> list[str]:
    """The languages of a corpus. English is always one: it turns up in text of every language."""
    least_tokens = _LEAST_SHARE * sum(part.n_tokens for part in parts)
    unexplained = {code: merge(part.stopped[code] for part in parts) for code in parts[0].stopped}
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
