"""Learns phrases: sequences of two to four words that go together far more often than by chance.

The score is normalised pointwise mutual information (NPMI), as in gensim's Phrases. Stop words may
stand inside a phrase, and count for nothing in its score. A sequence is counted as one 64-bit
number, with 16 bits for each of its words, and so only the commonest words can be in a phrase.

A phrase gives way to a part of it that is far commoner, as "bank of japan governor" does to "bank
of japan". One that nearly always has the same words around it is a piece of a stock sentence.

Nearly all sequences are too rare to be phrases. So they are first counted by hash, in a fixed
number of bins, and then one by one in those bins alone that are full enough to hold a phrase.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.base.devices import Array, to_host
from dask_gpulda.text import unicode
from dask_gpulda.text.documents import contiguous, to_arrow
from dask_gpulda.text.learning.totals import best
from dask_gpulda.text.phrases import LONGEST_LEARNED, WORD_BITS, PhraseMembers
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.stop_words import StopList
from dask_gpulda.text.terms import TermLists
from dask_gpulda.text.twins import TextTwin

LEAST_SCORE = 0.5
LEAST_COUNT = 5
#: A part that has so many times a phrase's tokens takes its place, and needs only this score: the
#: words of a name can both be common, and that alone keeps their score low.
_FAR_COMMONER, _LEAST_SCORE_OF_PART = 2, 0.3
#: A piece of a stock sentence has this share of its tokens in the same window of words.
_NEARLY_ALL = 0.9
#: A phrase occurs at least once in so many tokens, which bounds the sequences that are scored.
_RAREST = 1_000_000
_MOST_PHRASES = 50_000

_MOST_WORDS = (1 << WORD_BITS) - 1


class PhraseCandidates(NamedTuple):
    """The sequences that are phrases unless they lie in a stock sentence. The keys ascend."""

    keys: np.ndarray
    tokens: np.ndarray


def _least_count(n_tokens: int) -> float:
    return max(LEAST_COUNT, n_tokens / _RAREST)


def frequent(table: pa.Table, n_tokens: int) -> pa.Table:
    """The words or sequences that are common enough, in a corpus of `n_tokens`."""
    enough = table["tokens"].to_numpy() >= _least_count(n_tokens)
    return table.select(["term", "tokens"]).filter(enough)


def members(tables: list[pa.Table], rules: Rules, stop_list: StopList) -> PhraseMembers:
    """From the `frequent` words of each bucket."""
    table = pa.concat_tables(tables)
    if rules.makes_pairs:
        # Pairs of characters overlap, so that neighbours always go together.
        unspaced = pc.match_substring_regex(table["term"], unicode.UNSPACED_RUN.pattern)
        table = table.filter(pc.invert(unspaced))
    table = best(table, -table["tokens"].to_numpy(), _MOST_WORDS).sort_by("term")
    words = contiguous(table["term"])
    listed = np.asarray(pc.is_in(words, to_arrow(list(rules.stop_words))))
    # A user's tokenizer may give punctuation as tokens.
    spelled = np.asarray(pc.match_substring_regex(words, r"[\pL\pN]"))
    has_content = ~(stop_list.matches(words) | listed)[spelled]
    return PhraseMembers(words.filter(spelled), table["tokens"].to_numpy()[spelled], has_content)


def bins_for(partition_tokens: int) -> int:
    """Enough bins for few to be full by chance, unless they would outweigh a partition."""
    return 1 << (4 * min(partition_tokens, _RAREST)).bit_length()


def sequence_bins(lists: TermLists, twin: TextTwin, members: PhraseMembers, n_bins: int) -> Array:
    return twin.bin_sequences(twin.bring(lists), members, n_bins)


def full_bins(bins: Array, n_tokens: int) -> Array:
    return bins >= math.ceil(_least_count(n_tokens))


def sequence_totals(
    lists: TermLists, twin: TextTwin, members: PhraseMembers, wanted: Array
) -> pa.Table:
    """The `tokens` of each sequence in the `wanted` bins, by its key."""
    keys, tokens = twin.sequences(twin.bring(lists), members, wanted)
    return pa.table({"term": keys, "tokens": tokens})


def candidates(tables: list[pa.Table], members: PhraseMembers, n_tokens: int) -> PhraseCandidates:
    """From the `frequent` sequences of each bucket."""
    table = pa.concat_tables(tables)
    keys, tokens = table["term"].to_numpy(), table["tokens"].to_numpy()
    # A word is a sequence too. Each part of a frequent sequence is frequent, and so is here.
    keys = np.concatenate([np.arange(1, len(members.words) + 1, dtype=np.uint64), keys])
    order = np.argsort(keys)
    keys, tokens = keys[order], np.concatenate([members.tokens, tokens])[order]
    scores = _scores(keys, tokens, members.has_content, n_tokens)
    is_phrase = _without_extensions(scores, tokens, *_parts(keys, members.has_content))
    is_phrase &= ~_runs_into_commoner(keys, tokens * is_phrase, tokens, members.has_content)
    phrases = np.flatnonzero(is_phrase)
    phrases = np.sort(phrases[np.argsort(-tokens[phrases], kind="stable")[:_MOST_PHRASES]])
    return PhraseCandidates(keys[phrases], tokens[phrases])


def window_bins(
    lists: TermLists, twin: TextTwin, members: PhraseMembers, found: PhraseCandidates
) -> Array:
    return twin.bin_windows(twin.bring(lists), members, found.keys)


def choose(found: PhraseCandidates, windows: Array, members: PhraseMembers) -> list[list[str]]:
    """The words of each phrase, commonest first. `windows` is the sum of `window_bins`."""
    in_one_window = to_host(windows).max(axis=(1, 2))
    phrases = np.flatnonzero(in_one_window < _NEARLY_ALL * found.tokens)
    phrases = phrases[np.argsort(-found.tokens[phrases], kind="stable")]
    words = members.words.to_pylist()
    spelled = _words_of(found.keys[phrases], LONGEST_LEARNED).tolist()
    return [[words[word - 1] for word in row if word] for row in spelled]


def _words_of(keys: np.ndarray, n: int) -> np.ndarray:
    shifts = np.arange(n, dtype=np.uint64)[::-1] * WORD_BITS
    return (keys[:, None] >> shifts & _MOST_WORDS).astype(np.int64)


def _of_size(keys: np.ndarray, n: int) -> np.ndarray:
    """The places of the sequences of `n` words."""
    first_word = keys >> (n - 1) * WORD_BITS
    return np.flatnonzero((first_word > 0) & (first_word <= _MOST_WORDS))


def _stretch(keys: np.ndarray, n: int, first: int, end: int) -> np.ndarray:
    """The keys of the words from `first` up to `end`, in sequences of `n`."""
    return keys >> (n - end) * WORD_BITS & (1 << (end - first) * WORD_BITS) - 1


def _parts(keys: np.ndarray, has_content: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of each sequence and each shorter one in it, as pairs."""
    wholes, parts = [], []
    for n in range(3, LONGEST_LEARNED + 1):
        of_size = _of_size(keys, n)
        content = has_content[_words_of(keys[of_size], n) - 1]
        for first, last in itertools.combinations(range(n), 2):
            if last - first < n - 1:
                rows = of_size[content[:, first] & content[:, last]]
                wholes.append(rows)
                parts.append(np.searchsorted(keys, _stretch(keys[rows], n, first, last + 1)))
    return np.concatenate(wholes), np.concatenate(parts)


def _without_extensions(
    scores: np.ndarray, tokens: np.ndarray, wholes: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """Whether each sequence is a phrase, once far commoner parts have taken their wholes' place."""
    is_phrase = scores >= LEAST_SCORE
    is_far_commoner = tokens[parts] > _FAR_COMMONER * tokens[wholes]
    gives_way = is_phrase[wholes] & is_far_commoner & (scores[parts] >= _LEAST_SCORE_OF_PART)
    is_phrase[parts[gives_way]] = True
    is_phrase[wholes[gives_way]] = False
    return is_phrase


def _runs_into_commoner(
    keys: np.ndarray, as_phrase: np.ndarray, tokens: np.ndarray, has_content: np.ndarray
) -> np.ndarray:
    """Whether each sequence mostly ends on the first word of a far commoner phrase.

    The first of two overlapping phrases wins, so "carry interest" would break up "interest rates".
    `as_phrase` has the tokens of the sequences that are phrases, and 0 for the others.
    """
    overlapping = np.zeros(len(keys))
    for n in range(3, LONGEST_LEARNED + 1):
        of_size = _of_size(keys, n)
        content = has_content[_words_of(keys[of_size], n) - 1]
        for shared in range(1, n - 1):
            rows = of_size[content[:, shared] & ~content[:, shared + 1 : -1].any(axis=1)]
            head = np.searchsorted(keys, _stretch(keys[rows], n, 0, shared + 1))
            tail = np.searchsorted(keys, _stretch(keys[rows], n, shared, n))
            breaks_up = (as_phrase[tail] > _FAR_COMMONER * tokens[head]) & (as_phrase[rows] == 0)
            np.add.at(overlapping, head, tokens[rows] * breaks_up)
    return overlapping > tokens / 2


def _scores(
    keys: np.ndarray, tokens: np.ndarray, has_content: np.ndarray, n_tokens: int
) -> np.ndarray:
    """Each sequence's least NPMI between a head and a tail that only stop words separate."""
    scores = np.where(keys > _MOST_WORDS, 1.0, -1.0)
    for n in range(2, LONGEST_LEARNED + 1):
        of_size = _of_size(keys, n)
        content = has_content[_words_of(keys[of_size], n) - 1]
        for i, j in itertools.combinations(range(n), 2):
            rows = of_size[content[:, i] & content[:, j] & ~content[:, i + 1 : j].any(axis=1)]
            head, tail = _stretch(keys[rows], n, 0, i + 1), _stretch(keys[rows], n, j, n)
            both, of_head, of_tail = (
                np.log(tokens[places] / n_tokens)
                for places in (rows, np.searchsorted(keys, head), np.searchsorted(keys, tail))
            )
            scores[rows] = np.minimum(scores[rows], (of_head + of_tail) / both - 1)
    return scores
