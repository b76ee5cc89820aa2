"""Learns phrases: sequences of two to four words that go together far more often than by chance.

The score is normalised pointwise mutual information (NPMI), as in gensim's Phrases. Stop words may
stand inside a phrase, and count for nothing in its score. A sequence is counted as one 64-bit
number, with 16 bits for each of its words, and so only the commonest words can be in a phrase.

Nearly all sequences are too rare to be phrases. So they are first counted by hash, in a fixed
number of bins, and then one by one in those bins alone that are full enough to hold a phrase.
"""

from __future__ import annotations

import itertools
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.base.devices import Array
from dask_gpulda.text import unicode
from dask_gpulda.text.documents import contiguous, to_arrow
from dask_gpulda.text.learning.totals import best
from dask_gpulda.text.phrases import LONGEST_LEARNED, WORD_BITS, Members
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.stop_words import StopList
from dask_gpulda.text.terms import TermLists
from dask_gpulda.text.twins import Twin

LEAST_SCORE = 0.5
LEAST_COUNT = 5
#: A phrase occurs at least once in so many tokens, which bounds the sequences that are scored.
_RAREST = 1_000_000
_MOST_PHRASES = 50_000

_MOST_WORDS = (1 << WORD_BITS) - 1


def _least_count(n_tokens: int) -> float:
    return max(LEAST_COUNT, n_tokens / _RAREST)


def frequent(table: pa.Table, n_tokens: int) -> pa.Table:
    """The words or sequences that are common enough, in a corpus of `n_tokens`."""
    enough = table["tokens"].to_numpy() >= _least_count(n_tokens)
    return table.select(["term", "tokens"]).filter(enough)


def members(tables: list[pa.Table], rules: Rules, stop_list: StopList) -> Members:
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
    return Members(words.filter(spelled), table["tokens"].to_numpy()[spelled], has_content)


def bins_for(partition_tokens: int) -> int:
    """Enough bins for few to be full by chance, unless they would outweigh a partition."""
    return 1 << (4 * min(partition_tokens, _RAREST)).bit_length()


def sequence_bins(lists: TermLists, twin: Twin, members: Members, n_bins: int) -> Array:
    return twin.bin_sequences(twin.bring(lists), members, n_bins)


def full_bins(bins: Array, n_tokens: int) -> Array:
    return bins >= math.ceil(_least_count(n_tokens))


def sequence_totals(lists: TermLists, twin: Twin, members: Members, wanted: Array) -> pa.Table:
    """The `tokens` of each sequence in the `wanted` bins, by its key."""
    keys, tokens = twin.sequences(twin.bring(lists), members, wanted)
    return pa.table({"term": keys, "tokens": tokens})


def choose(tables: list[pa.Table], members: Members, n_tokens: int) -> list[list[str]]:
    """The words of each phrase, commonest first, from the `frequent` sequences of each bucket."""
    table = pa.concat_tables(tables)
    keys, tokens = table["term"].to_numpy(), table["tokens"].to_numpy()
    # A word is a sequence too. Each part of a frequent sequence is frequent, and so is here.
    keys = np.concatenate([np.arange(1, len(members.words) + 1, dtype=np.uint64), keys])
    order = np.argsort(keys)
    keys, tokens = keys[order], np.concatenate([members.tokens, tokens])[order]
    phrases = np.flatnonzero(_scores(keys, tokens, members.has_content, n_tokens) >= LEAST_SCORE)
    phrases = phrases[np.argsort(-tokens[phrases], kind="stable")[:_MOST_PHRASES]]
    words = members.words.to_pylist()
    spelled = _words_of(keys[phrases], LONGEST_LEARNED).tolist()
    return [[words[word - 1] for word in row if word] for row in spelled]


def _words_of(keys: np.ndarray, n: int) -> np.ndarray:
    shifts = np.arange(n, dtype=np.uint64)[::-1] * WORD_BITS
    return (keys[:, None] >> shifts & _MOST_WORDS).astype(np.int64)


def _scores(
    keys: np.ndarray, tokens: np.ndarray, has_content: np.ndarray, n_tokens: int
) -> np.ndarray:
    """Each sequence's least NPMI between a head and a tail that only stop words separate."""
    scores = np.where(keys > _MOST_WORDS, 1.0, -1.0)
    for n in range(2, LONGEST_LEARNED + 1):
        first_word = keys >> (n - 1) * WORD_BITS
        of_size = np.flatnonzero((first_word > 0) & (first_word <= _MOST_WORDS))
        content = has_content[_words_of(keys[of_size], n) - 1]
        for i, j in itertools.combinations(range(n), 2):
            rows = of_size[content[:, i] & content[:, j] & ~content[:, i + 1 : j].any(axis=1)]
            head = keys[rows] >> (n - 1 - i) * WORD_BITS
            tail = keys[rows] & (1 << (n - j) * WORD_BITS) - 1
            both, of_head, of_tail = (
                np.log(tokens[places] / n_tokens)
                for places in (rows, np.searchsorted(keys, head), np.searchsorted(keys, tail))
            )
            scores[rows] = np.minimum(scores[rows], (of_head + of_tail) / both - 1)
    return scores
