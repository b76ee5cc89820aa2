"""Which languages a corpus is in, and the stop words that a fit settles on."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from toolz import dissoc, merge

from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.languages import CODES, PATTERNS, stop_words
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.unicode import Folding

#: A language is present if its list explains this share of the tokens, beyond the lists already
#: chosen, with this many distinct words. Chance matches ("die", "war", "son") fall short of it.
_LEAST_SHARE = 0.02
_LEAST_WORDS = 5
#: Rarer terms add next to nothing to a list's share, and are most of a large corpus's terms.
_LEAST_TOKEN_SHARE = 1e-6


class StopList(NamedTuple):
    """What is kept out of a vocabulary. A saved model holds it, and so outlives the lists."""

    languages: list[str]
    words: list[str]
    patterns: list[str]

    def extended(self, languages: Iterable[str], rules: Rules) -> StopList:
        """This list, and those of the `languages` that it does not cover yet."""
        new = [code for code in dict.fromkeys(languages) if code not in self.languages]
        words = set(self.words).union(*(stop_words(code, rules.fold) for code in new))
        patterns = [PATTERNS[code] for code in new if code in PATTERNS and rules.makes_pairs]
        return StopList(self.languages + new, sorted(words - rules.kept), self.patterns + patterns)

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


@functools.lru_cache(maxsize=8)
def _all_words(fold: Folding) -> pa.Array:
    return to_arrow([word for code in CODES for word in stop_words(code, fold)])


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
        code: {word: listed[word] for word in stop_words(code, fold) & present} for code in CODES
    }
    table = table.filter(pc.invert(pc.string_is_ascii(table["term"])))
    for code, pattern in PATTERNS.items():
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
