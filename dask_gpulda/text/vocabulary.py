"""Chooses the words from the partitions' tables of terms (see `counting.count_terms`).

The tables are summed in a tree whose levels also split them by a hash of the term. The raw terms
end up in buckets of bounded size, each bucket is pruned by itself, and only survivors ever meet.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask import delayed
from dask.delayed import Delayed
from toolz import partition_all

from dask_gpulda.errors import InputError
from dask_gpulda.text import stop_words
from dask_gpulda.text.documents import contiguous, to_arrow
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.stop_words import Evidence, StopList

#: The most tables that one task takes.
_FAN_IN = 8
#: Rows that one task sums, unless `gpulda.text.bucket-terms` says otherwise.
_BUCKET_TERMS = 2_000_000

#: What "auto" asks of `min_df` and `max_df`, while at least `_ENOUGH_WORDS` remain.
_AUTO_MIN_DF = 5
_AUTO_MAX_DF = 0.5
_ENOUGH_WORDS = 1000

#: A term's standing. When words are too few, the better standings are let in first.
_WANTED, _RARE, _COMMON, _STOP_WORD = range(4)


class Choice(NamedTuple):
    """The outcome of pruning."""

    words: pa.Array
    stop_list: StopList
    n_terms: int
    too_common: list[str]


class Seen(NamedTuple):
    """What the fits so far have read, so that an update prunes as they did."""

    n_documents: int
    too_common: list[str]


NOTHING_SEEN = Seen(0, [])


@dataclass(frozen=True)
class Pruning:
    """The vectorizer's parameters that choose words among terms."""

    min_df: float | str
    max_df: float | str
    max_features: int | None
    #: Stop words known beforehand, and whether to add those of the languages found.
    stop_list: StopList
    detect_languages: bool
    #: Whether a corpus of nothing but stop words keeps them.
    never_empty: bool
    #: For an update: the words that the vocabulary has already, and what it was chosen from.
    known: pa.Array = field(default_factory=lambda: to_arrow([]))
    seen: Seen = NOTHING_SEEN

    @property
    def enough(self) -> int:
        """The number of new words up to which "auto" is relaxed."""
        return max(_ENOUGH_WORDS - len(self.known), 0)

    def common_above(self, n_documents: int) -> float:
        """The most documents that a word is in without being too common."""
        if self.max_df == "auto":
            return _AUTO_MAX_DF * (n_documents + self.seen.n_documents)
        return self.limits(n_documents)[1]

    def limits(self, n_documents: int) -> tuple[float, float]:
        """The fewest and the most documents that a word may be in, whatever the outcome."""

        def in_documents(limit: Any, total: int, if_auto: int) -> float:
            if limit == "auto":
                return if_auto
            return float(limit if isinstance(limit, Integral) else limit * total)

        all_documents = n_documents + self.seen.n_documents
        # A share of a small update is less than one document, and would let every typo in.
        floor = min(in_documents(self.min_df, self.seen.n_documents, 0), _AUTO_MIN_DF)
        fewest = max(in_documents(self.min_df, n_documents, 0), floor)
        return fewest, in_documents(self.max_df, all_documents, all_documents)


def choose(table: pa.Table, n_documents: int, pruning: Pruning, rules: Rules) -> Choice:
    """The words of a corpus that has one partition."""
    evidence = [stop_words.evidence(table, rules)] if pruning.detect_languages else []
    stop_list = _stop_list(evidence, pruning, rules)
    survivors = _prune(table, n_documents, pruning, stop_list)
    return _finish(survivors, pruning, stop_list, [_notes(table, n_documents, pruning)])


def choose_lazily(
    tables: Sequence[Delayed], n_rows: int, n_documents: int, pruning: Pruning, rules: Any
) -> Delayed:
    """`choose`, for one table a partition. `n_rows` is the tables' total length."""
    buckets = _sum_in_buckets(tables, n_rows)
    evidence = []
    if pruning.detect_languages:
        evidence = [delayed(stop_words.evidence)(bucket, rules) for bucket in buckets]
    shared = delayed(pruning, traverse=False)
    stop_list = delayed(_stop_list)(evidence, shared, rules)
    survivors = [delayed(_prune)(bucket, n_documents, shared, stop_list) for bucket in buckets]
    while len(survivors) > 1:
        groups = partition_all(_FAN_IN, survivors)
        survivors = [delayed(_shortlist)(list(group), shared) for group in groups]
    notes = [delayed(_notes)(bucket, n_documents, shared) for bucket in buckets]
    return delayed(_finish)(survivors[0], shared, stop_list, notes)


def _sum_in_buckets(tables: Sequence[Delayed], n_rows: int) -> list[Delayed]:
    """Tables of totals, no two of which share a term."""
    limit = dask.config.get("gpulda.text.bucket-terms", _BUCKET_TERMS)
    if n_rows > limit and len(tables) > 1:
        tables = [delayed(_with_hash)(table) for table in tables]
    # Bucket b of n holds the terms whose hash is b modulo n, still spread over several tables.
    buckets = [list(tables)]
    while len(buckets[0]) > 1:
        n = len(buckets)
        if (ways := min(_FAN_IN, -(-n_rows // (n * limit)))) > 1:
            buckets = [
                [delayed(_with_remainder)(table, b, n * ways) for table in buckets[b % n]]
                for b in range(n * ways)
            ]
        buckets = [
            [delayed(_sum)(list(group)) for group in partition_all(_FAN_IN, bucket)]
            for bucket in buckets
        ]
    return [bucket[0] for bucket in buckets]


def _with_hash(table: pa.Table) -> pa.Table:
    # Unlike Python's hash, pandas' is the same in every process.
    hashes = pd.util.hash_array(table["term"].to_numpy(), categorize=False)
    return table.append_column("hash", pa.array(hashes.astype(np.uint32)))


def _with_remainder(table: pa.Table, remainder: int, modulus: int) -> pa.Table:
    return table.filter(table["hash"].to_numpy() % modulus == remainder)


def _sum(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    encoded = contiguous(table["term"]).dictionary_encode()
    term, n_terms = encoded.indices.to_numpy(), len(encoded.dictionary)
    result = {"term": encoded.dictionary}
    for name in ("documents", "tokens"):
        result[name] = np.zeros(n_terms, np.int64)
        np.add.at(result[name], term, table[name].to_numpy())
    if "hash" in table.column_names:
        result["hash"] = np.zeros(n_terms, np.uint32)
        result["hash"][term] = table["hash"].to_numpy()
    return pa.table(result)


def _stop_list(evidence: list[Evidence], pruning: Pruning, rules: Rules) -> StopList:
    return pruning.stop_list.extended(stop_words.detect(evidence) if evidence else [], rules)


def _prune(table: pa.Table, n_documents: int, pruning: Pruning, stop_list: StopList) -> pa.Table:
    """The terms of one bucket that may yet be chosen, each with its `standing`."""
    fewest, most = pruning.limits(n_documents)
    spread = table["documents"].to_numpy()
    allowed = (spread >= max(fewest, 1)) & (spread <= most)
    if len(pruning.known):
        settled = pa.concat_arrays([pruning.known, to_arrow(pruning.seen.too_common)])
        allowed &= ~pc.is_in(table["term"], settled).to_numpy()
    table, spread = table.select(["term", "tokens"]).filter(allowed), spread[allowed]
    standing = np.full(len(table), _WANTED, np.int8)
    if pruning.min_df == "auto":
        standing[spread < _AUTO_MIN_DF] = _RARE
    if pruning.max_df == "auto":
        standing[spread > pruning.common_above(n_documents)] = _COMMON
    # Most terms are rare, and need no look at their spelling unless the others are too few.
    for looked_at in (standing == _WANTED, standing != _WANTED):
        if stop_list.languages:
            stopped = stop_list.matches(contiguous(table["term"].filter(looked_at)))
            standing[np.flatnonzero(looked_at)[stopped]] = _STOP_WORD
        if (standing == _WANTED).sum() > pruning.enough:
            break
    return _shortlist([table.append_column("standing", pa.array(standing))], pruning)


def _shortlist(tables: list[pa.Table], pruning: Pruning) -> pa.Table:
    """The best terms, by standing, then by number of tokens, then alphabetically."""
    table = pa.concat_tables(tables)
    wanted = table["standing"].to_numpy() == _WANTED
    n_kept = max(int(wanted.sum()), pruning.enough)
    if wanted.sum() >= pruning.enough:
        table = table.filter(wanted)
    n_kept = min(n_kept, pruning.max_features or n_kept)
    if len(table) <= n_kept:
        return table
    order = [("standing", "ascending"), ("tokens", "descending"), ("term", "ascending")]
    return table.take(pc.sort_indices(table, order)[:n_kept])


def _notes(table: pa.Table, n_documents: int, pruning: Pruning) -> tuple[int, list[str]]:
    """The number of terms in one bucket, and those of them that are too common."""
    common = table["documents"].to_numpy() > pruning.common_above(n_documents)
    return len(table), table["term"].filter(common).to_pylist()


def _finish(
    table: pa.Table, pruning: Pruning, stop_list: StopList, notes: list[tuple[int, list[str]]]
) -> Choice:
    meaningful = table["standing"].to_numpy() != _STOP_WORD
    if meaningful.any() or not pruning.never_empty:
        table = table.filter(meaningful)
    n_terms = sum(size for size, _ in notes)
    too_common = sorted(term for _, terms in notes for term in terms)
    return Choice(contiguous(table["term"]).sort(), stop_list, n_terms, too_common)


def ordered_words(vocabulary: Any) -> pa.Array:
    """The word of each column, from any form of scikit-learn's `vocabulary`.

    Also takes the reverse of its mapping, from column to word, as gensim's Dictionary is.
    """
    if isinstance(vocabulary, Mapping) and all(isinstance(key, Integral) for key in vocabulary):
        if set(vocabulary) != set(range(len(vocabulary))):
            raise InputError(f"vocabulary must have each of the indices 0 to {len(vocabulary) - 1}")
        vocabulary = [vocabulary[column] for column in range(len(vocabulary))]
    words = list(vocabulary)
    if isinstance(vocabulary, str) or not all(isinstance(word, str) for word in words):
        raise InputError("vocabulary must be a collection of strings")
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(words))):
            raise InputError(f"vocabulary must have each of the indices 0 to {len(words) - 1} once")
        words.sort(key=vocabulary.__getitem__)
    elif isinstance(vocabulary, set | frozenset):
        words.sort()
    if not words:
        raise InputError("an empty vocabulary was given")
    array = to_arrow(words)
    if len(array.unique()) < len(array):
        repeated = next(row["values"] for row in array.value_counts() if row["counts"].as_py() > 1)
        raise InputError(f"duplicate term in vocabulary: {repeated.as_py()!r}")
    return array


def require_words(choice: Choice, n_documents: int, pruning: Pruning) -> None:
    """Says why, if no word was chosen."""
    if len(choice.words):
        return
    if n_documents == 0:
        raise InputError("empty vocabulary: there are no documents")
    if choice.n_terms == 0:
        raise InputError(
            f"empty vocabulary: the {n_documents:,} documents have no token; they are empty, or "
            "hold only stop words, numbers, or nothing that token_pattern matches"
        )
    fewest, most = pruning.limits(n_documents)
    settings = f"min_df={pruning.min_df!r} and max_df={pruning.max_df!r}"
    if most < fewest:
        raise InputError(
            f"no terms remain: max_df corresponds to < documents than min_df, with {settings} "
            f"on {n_documents:,} documents"
        )
    raise InputError(
        f"after pruning, no terms remain of {choice.n_terms:,} in {n_documents:,} documents, with "
        f"{settings}; try a lower min_df, a higher max_df or fewer stop words"
    )
