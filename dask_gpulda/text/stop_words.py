"""Stop words by language, and which languages a corpus is in. The lists are stopwordsiso's."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dask_gpulda.errors import InputError
from dask_gpulda.text import unicode
from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.rules import Rules

#: stopwordsiso's English list takes "computer", "state" and "world", so scikit-learn's is used,
#: less its own nouns, and with the fillers and the halves of contractions that it lacks.
_ENGLISH = ENGLISH_STOP_WORDS.difference(
    ["bill", "cry", "fire", "interest", "mill", "system"]
).union(
    ["aren", "couldn", "didn", "doesn", "don", "hadn", "hasn", "haven", "isn", "ll", "shouldn"],
    ["ve", "wasn", "weren", "wouldn", "did", "does", "doing", "got", "having", "just", "let"],
    ["like", "really", "said", "say", "says", "shall"],
)

#: Pairs of characters that straddle words are in no list: those with a Chinese particle, and
#: those in hiragana, which spells Japanese endings. Lone "year", "month" and "day" are from dates.
_PATTERNS = {
    "zh": "^(?:[的了是]\\S|\\S[的了是]|[年月日])$",
    "ja": f"^(?:[{unicode.HIRAGANA}]{{2}}|[年月日])$",
}

#: A language is present if its list explains this share of the tokens, beyond the lists already
#: chosen, with this many distinct words. Chance matches ("die", "war", "son") fall short of it.
_LEAST_SHARE = 0.02
_LEAST_WORDS = 5


def named_languages(codes: str) -> list[str]:
    """The languages in a string such as "de" or "de,fr"."""
    languages = [code.strip().lower() for code in codes.split(",")]
    if not set(languages) <= set(stopwordsiso.langs()):
        raise InputError(
            f"stop_words={codes!r} is not 'english', 'auto', a list of words, or language codes "
            f"such as 'de' or 'de,fr' from among {', '.join(sorted(stopwordsiso.langs()))}"
        )
    return languages


@functools.cache
def _words(language: str) -> frozenset[str]:
    words = _ENGLISH if language == "en" else stopwordsiso.stopwords(language)
    return frozenset(word for word in words if any(map(str.isalpha, word)))


def _spelled(language: str, rules: Rules) -> set[str]:
    """A language's list, as these rules would leave it."""
    words = _words(language)
    if rules.preprocessor is not None:
        return set(words)
    return {word if word.isascii() else rules.preprocess(word) for word in words}


def words_of(languages: Iterable[str], rules: Rules) -> list[str]:
    """The stop words of all `languages`, sorted."""
    return sorted(set().union(*(_spelled(language, rules) for language in languages)))


def evidence(table: pa.Table, rules: Rules) -> dict[str | None, int]:
    """The tokens of each term that is a stop word in any language; of all words, under None."""
    table = table.filter(pc.invert(pc.match_substring(table["term"], " ")))
    listed = pc.is_in(table["term"], to_arrow(words_of(stopwordsiso.langs(), rules)))
    terms, counts = (table[name].filter(listed).to_pylist() for name in ("term", "tokens"))
    return {None: pc.sum(table["tokens"]).as_py() or 0, **dict(zip(terms, counts, strict=True))}


def detect(parts: Iterable[Mapping[str | None, int]], rules: Rules) -> list[str]:
    """The languages of a corpus, from the `evidence` of each part of its vocabulary.

    English is always one: it turns up in text of every language.
    """
    counts: dict[str | None, int] = {}
    total = 0
    for part in parts:
        counts.update(part)
        total += part[None]
    # Lone Latin letters are in many lists, and say nothing of the language.
    seen = {word for word in counts if word and (len(word) > 1 or not word.isascii())}
    unexplained = {code: _spelled(code, rules) & seen for code in sorted(stopwordsiso.langs())}
    chosen, best = [], "en"
    while True:
        chosen.append(best)
        explained = unexplained[best]
        unexplained = {code: words - explained for code, words in unexplained.items()}
        share = {
            code: sum(counts[word] for word in words) / total
            for code, words in unexplained.items()
            if len(words) >= _LEAST_WORDS
        }
        best = max(share, key=share.__getitem__, default="")
        if share.get(best, 0) < _LEAST_SHARE:
            return chosen


def matches(terms: pa.Array, languages: Iterable[str], words: list[str]) -> np.ndarray:
    """Whether each term is a stop word, or an n-gram that holds one."""
    parts = pc.split_pattern(terms, " ")
    tokens = parts.flatten()
    listed = to_arrow(words)
    stopped = pc.or_(pc.is_in(tokens, listed), pc.is_in(pc.utf8_lower(tokens), listed))
    for language in _PATTERNS.keys() & languages:
        stopped = pc.or_(stopped, pc.match_substring_regex(tokens, _PATTERNS[language]))
    result = np.zeros(len(terms), bool)
    result[pc.list_parent_indices(parts).filter(stopped).to_numpy()] = True
    return result
