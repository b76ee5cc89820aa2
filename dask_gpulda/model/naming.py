"""Ranks each topic's words, and makes its name from the most distinctive."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from os.path import commonprefix

import numpy as np
from scipy import sparse

#: The name of a topic that has no tokens.
EMPTY = "(empty)"

_TERMS_IN_A_NAME, _CANDIDATES = 3, 25

#: Each word is taken to have this many more tokens in other topics, so that a rare word is not
#: exclusive by chance.
_ELSEWHERE = 5

#: In a name a phrase counts more than a word, and a term that says little by itself counts less.
_PHRASE, _OPAQUE = 3.0, 0.1
#: A longer phrase is more often a signature or a formula than a subject.
_LONGEST_PHRASE = 3

#: An abbreviation in Latin letters is one or two of them, or consonants alone.
_ABBREVIATION = re.compile(r"[a-z]{1,2}|[bcdfghjklmnpqrstvwxz]+", re.IGNORECASE)
_CODE = re.compile(r"\d|\b_|_\b")

#: Two words are forms of one if they differ only in endings of up to this many letters, after a
#: stem that is one of the two or else is long.
_LONGEST_ENDING, _SHORTEST_STEM, _LONG_STEM = 3, 3, 5


def ranked(scores: sparse.csr_matrix, n_words: int) -> np.ndarray:
    """Topics by ranks: the rows of each topic's highest `scores`, and -1 after its last."""
    by_topic = scores.tocsc()
    by_topic.eliminate_zeros()
    top = np.full((scores.shape[1], n_words), -1, np.intp)
    for topic, (first, end) in enumerate(pairwise(by_topic.indptr)):
        words, values = by_topic.indices[first:end], by_topic.data[first:end]
        if len(words) > n_words:
            kept = values >= np.partition(values, -n_words)[-n_words]
            words, values = words[kept], values[kept]
        best = words[np.lexsort((words, -values))][:n_words]
        top[topic, : len(best)] = best
    return top


def distinctiveness(word_topic: sparse.csr_matrix) -> sparse.csr_matrix:
    """A word's tokens in a topic, times the share of all its tokens that those are.

    Like stm's FREX, it is high only for a word that is both frequent and exclusive.

    Examples
    --------
    >>> said_and_oil = sparse.csr_matrix([[100, 395], [45, 0]])
    >>> distinctiveness(said_and_oil)[:, 0].toarray().ravel().tolist()
    [20.0, 40.5]
    """
    scores = word_topic.astype(np.float64)
    totals = scores @ np.ones(scores.shape[1]) + _ELSEWHERE
    scores.data *= scores.data / np.repeat(totals, np.diff(scores.indptr))
    return scores


def topic_names(
    word_topic: sparse.csr_matrix, words: np.ndarray, given: Mapping[int, str]
) -> list[str]:
    """Each topic's `given` name, or else one of distinctive terms that no other topic has.

    Examples
    --------
    >>> words = np.array(["said", "mln", "oil", "crude oil", "opec", "barrel", "barrels"])
    >>> counts = sparse.csr_matrix([[60, 900], [70, 0], [50, 0], [30, 0], [40, 0], [9, 0], [20, 0]])
    >>> topic_names(counts, words, {1: "Speech"})
    ['crude oil, opec, barrels', 'Speech']
    """
    scores = distinctiveness(word_topic)
    terms = [_telling_terms(own) for own in _candidates(scores, words)]
    names = [", ".join(own) for own in _told_apart(terms)]
    # Given names come first, so that none changes and no made name equals one.
    times = Counter(given.values())
    times.update(name for topic, name in enumerate(names) if topic not in given)
    for topic, name in enumerate(names):
        made = f"{name} ({topic})" if times[name] > 1 else name
        names[topic] = given.get(topic, made if terms[topic] else EMPTY)
    return names


def _candidates(scores: sparse.csr_matrix, words: np.ndarray) -> list[list[str]]:
    """Each topic's most distinctive terms, in the order in which they suit a name."""
    top = ranked(scores, _CANDIDATES)
    topics, ranks = np.nonzero(top >= 0)
    rows = top[topics, ranks]
    distinct, places = np.unique(rows, return_inverse=True)
    appeals = np.array([_appeal(str(word)) for word in words[distinct]])
    merits = np.full(top.shape, -np.inf)
    merits[topics, ranks] = np.ravel(scores[rows, topics]) * appeals[places]
    top = np.take_along_axis(top, np.argsort(-merits, kind="stable"), axis=1)
    return [words[own[own >= 0]].tolist() for own in top]


def _telling_terms(candidates: Iterable[str]) -> list[str]:
    """The first terms that repeat no word: enough for a name, and one more to tell it apart."""
    terms: list[str] = []
    used: list[str] = []
    for term in candidates:
        parts = term.lower().split()
        if not any(_same_word(part, other) for part in parts for other in used):
            terms.append(term)
            used += parts
        if len(terms) > _TERMS_IN_A_NAME:
            break
    return terms


def _appeal(term: str) -> float:
    parts = term.split()
    is_opaque = all(map(_ABBREVIATION.fullmatch, parts)) or _CODE.search(term)
    if is_opaque or len(parts) > _LONGEST_PHRASE:
        return _OPAQUE
    return _PHRASE if len(parts) > 1 else 1.0


def _same_word(word: str, other: str) -> bool:
    if word[:_SHORTEST_STEM] != other[:_SHORTEST_STEM]:
        return False
    stem = commonprefix([word, other])
    endings = word.removeprefix(stem), other.removeprefix(stem)
    has_stem = len(stem) >= (_LONG_STEM if all(endings) else _SHORTEST_STEM)
    are_short = max(map(len, endings)) <= _LONGEST_ENDING and "".join(endings).isalpha()
    return word == other or (has_stem and are_short)


def _told_apart(terms: Sequence[list[str]]) -> list[list[str]]:
    """Each topic's first terms, with one more where another's are the same in any order."""
    times = Counter(frozenset(own[:_TERMS_IN_A_NAME]) for own in terms)
    shared = [times[frozenset(own[:_TERMS_IN_A_NAME])] > 1 for own in terms]
    return [own[: _TERMS_IN_A_NAME + more] for own, more in zip(terms, shared, strict=True)]
