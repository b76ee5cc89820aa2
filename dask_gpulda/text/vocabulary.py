"""Chooses the words from the partitions' tables of terms (see `counting.count_terms`).

The tables are summed in a tree whose levels also split them by a hash of the term. The raw terms
end up in buckets of bounded size, each bucket is pruned by itself, and only survivors ever meet.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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

    def limits(self, n_documents: int) -> tuple[float, float]:
        """The fewest and the most documents that a word may be in, whatever the outcome."""

        def in_documents(limit: Any, if_auto: int) -> float:
            if limit == "auto":
                return if_auto
            return float(limit if isinstance(limit, Integral) else limit * n_documents)

        return in_documents(self.min_df, 0), in_documents(self.max_df, n_documents)


def choose(table: pa.Table, n_documents: int, pruning: Pruning, rules: Rules) -> Choice:
    """The words of a corpus that has one partition."""
    evidence = [stop_words.evidence(table, rules)] if pruning.detect_languages else []
    stop_list = _stop_list(evidence, pruning, rules)
    return _finish(_prune(table, n_documents, pruning, stop_list), pruning, stop_list, [len(table)])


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
    sizes = [delayed(len)(bucket) for bucket in buckets]
    return delayed(_finish)(survivors[0], shared, stop_list, sizes)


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
    table, spread = table.select(["term", "tokens"]).filter(allowed), spread[allowed]
    standing = np.full(len(table), _WANTED, np.int8)
    if pruning.min_df == "auto":
        standing[spread < _AUTO_MIN_DF] = _RARE
    if pruning.max_df == "auto":
        standing[spread > _AUTO_MAX_DF * n_documents] = _COMMON
    # Most terms are rare, and need no look at their spelling unless the others are too few.
    for looked_at in (standing == _WANTED, standing != _WANTED):
        if stop_list.languages:
            stopped = stop_list.matches(contiguous(table["term"].filter(looked_at)))
            standing[np.flatnonzero(looked_at)[stopped]] = _STOP_WORD
        if (standing == _WANTED).sum() > _ENOUGH_WORDS:
            break
    return _shortlist([table.append_column("standing", pa.array(standing))], pruning)


def _shortlist(tables: list[pa.Table], pruning: Pruning) -> pa.Table:
    """The best terms, by standing, then by number of tokens, then alphabetically."""
    table = pa.concat_tables(tables)
    wanted = table["standing"].to_numpy() == _WANTED
    n_kept = max(int(wanted.sum()), _ENOUGH_WORDS)
    if n_kept > _ENOUGH_WORDS:
        table = table.filter(wanted)
    n_kept = min(n_kept, pruning.max_features or n_kept)
    if len(table) <= n_kept:
        return table
    order = [("standing", "ascending"), ("tokens", "descending"), ("term", "ascending")]
    return table.take(pc.sort_indices(table, order)[:n_kept])


def _finish(table: pa.Table, pruning: Pruning, stop_list: StopList, sizes: list[int]) -> Choice:
    meaningful = table["standing"].to_numpy() != _STOP_WORD
    if meaningful.any() or not pruning.never_empty:
        table = table.filter(meaningful)
    return Choice(contiguous(table["term"]).sort(), stop_list, sum(sizes))


def ordered_words(vocabulary: Any) -> pa.Array:
    """The word of each column, from any form of scikit-learn's `vocabulary`."""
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
