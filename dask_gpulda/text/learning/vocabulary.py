"""Chooses the words among the terms. Each bucket is pruned alone, and only survivors ever meet."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.base import graphs
from dask_gpulda.base.runner import Ref, Runner
from dask_gpulda.errors import InputError
from dask_gpulda.text.documents import contiguous, to_arrow
from dask_gpulda.text.learning.totals import best
from dask_gpulda.text.stop_words import StopList

#: What "auto" asks of `min_df` and `max_df`, while at least `_ENOUGH_WORDS` remain.
_AUTO_MIN_DF = 5
_AUTO_MAX_DF = 0.5
_ENOUGH_WORDS = 1000

#: The longer documents are, the more of them hold their very subject. So the share that is too
#: common rises with their mean length, from half at 250 tokens to all of them at this one.
_LONG_DOCUMENT = 500
#: By chance, a word that is in half the documents has 1.39 tokens in each of those. One that has
#: fewer than this is stamped on them, as a footer is, however long they are.
_STAMPED = 1.2

#: A term's standing. When words are too few, the better standings are let in first.
_KEPT, _WANTED, _RARE, _COMMON, _STOP_WORD = range(5)


class ChosenWords(NamedTuple):
    """The outcome of pruning."""

    words: pa.Array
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
    #: Whether a corpus of nothing but stop words keeps them.
    never_empty: bool
    #: For an update: the words that the vocabulary has already, and what it was chosen from.
    known: pa.Array = field(default_factory=lambda: to_arrow([]))
    seen: Seen = NOTHING_SEEN
    #: The terms that pass whatever their counts.
    kept: frozenset[str] = frozenset()
    #: The tokens of the mean document.
    mean_length: float = 0

    @property
    def enough(self) -> int:
        """The number of new words up to which "auto" is relaxed."""
        return max(_ENOUGH_WORDS - len(self.known), 0)

    def is_kept(self, table: pa.Table) -> np.ndarray:
        if not self.kept:
            return np.zeros(len(table), bool)
        return pc.is_in(table["term"], to_arrow(list(self.kept))).to_numpy()

    def is_common(self, table: pa.Table, n_documents: int) -> np.ndarray:
        """Whether each term is in too many documents."""
        spread, tokens = table["documents"].to_numpy(), table["tokens"].to_numpy()
        if self.max_df != "auto":
            return spread > self.limits(n_documents)[1]
        share = spread / max(n_documents + self.seen.n_documents, 1)
        is_stamped = tokens < _STAMPED * spread
        return (share > _AUTO_MAX_DF) & (is_stamped | (share > self.mean_length / _LONG_DOCUMENT))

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


def choose(
    runner: Runner, buckets: list[Ref], n_documents: int, pruning: Pruning, stop_list: StopList
) -> ChosenWords:
    """The words, from the buckets of the terms' totals."""
    task = runner.task
    shared, stopped = runner.share(pruning), runner.share(stop_list)
    survivors = [task(_prune, bucket, n_documents, shared, stopped) for bucket in buckets]
    shortlist = graphs.tree(lambda tables: task(_shortlist, tables, shared), survivors)
    notes = [task(_notes, bucket, n_documents, shared) for bucket in buckets]
    return runner.fetch([task(_finish, shortlist, shared, notes)])[0]


def _prune(table: pa.Table, n_documents: int, pruning: Pruning, stop_list: StopList) -> pa.Table:
    """The terms of one bucket that may yet be chosen, each with its `standing`."""
    fewest, most = pruning.limits(n_documents)
    spread, tokens = table["documents"].to_numpy(), table["tokens"].to_numpy()
    is_kept = pruning.is_kept(table)
    allowed = is_kept | ((spread >= fewest) & (spread <= most))
    if len(pruning.known):
        settled = pa.concat_arrays([pruning.known, to_arrow(pruning.seen.too_common)])
        allowed &= ~pc.is_in(table["term"], settled).to_numpy()
    standing = np.full(len(table), _WANTED, np.int8)
    if pruning.min_df == "auto":
        standing[spread < _AUTO_MIN_DF] = _RARE
    if pruning.max_df == "auto":
        standing[pruning.is_common(table, n_documents)] = _COMMON
    standing[is_kept] = _KEPT
    table = table.select(["term", "tokens"])

    # Looking at spellings is the slow part, so the few terms that may well be enough go first.
    wanted = allowed & (standing <= _WANTED)
    attempts = [(wanted, pruning.enough), (allowed, 0)]
    cap = pruning.max_features or 0
    spare = cap + cap // 4
    if 0 < spare < wanted.sum():
        fewest_tokens = np.partition(tokens[wanted], -spare)[-spare]
        attempts.insert(0, (wanted & (is_kept | (tokens >= fewest_tokens)), cap))
    for looked_at, needed in attempts:
        rows, standings = table.filter(looked_at), standing[looked_at]
        standings[stop_list.matches(contiguous(rows["term"])) & (standings != _KEPT)] = _STOP_WORD
        if (standings <= _WANTED).sum() >= needed:
            break
    return _shortlist([rows.append_column("standing", pa.array(standings))], pruning)


def _shortlist(tables: list[pa.Table], pruning: Pruning) -> pa.Table:
    """The best terms, by standing, then by number of tokens, then alphabetically."""
    table = pa.concat_tables(tables)
    standing = table["standing"].to_numpy().astype(np.int64)
    n_kept = max(int((standing <= _WANTED).sum()), pruning.enough)
    rank = (standing << 56) - table["tokens"].to_numpy()
    return best(table, rank, min(n_kept, pruning.max_features or n_kept))


def _notes(table: pa.Table, n_documents: int, pruning: Pruning) -> tuple[int, list[str]]:
    """The number of terms in one bucket, and those of them that are too common."""
    common = pruning.is_common(table, n_documents) & ~pruning.is_kept(table)
    return len(table), table["term"].filter(common).to_pylist()


def _finish(table: pa.Table, pruning: Pruning, notes: list[tuple[int, list[str]]]) -> ChosenWords:
    meaningful = table["standing"].to_numpy() != _STOP_WORD
    if meaningful.any() or not pruning.never_empty:
        table = table.filter(meaningful)
    n_terms = sum(size for size, _ in notes)
    too_common = sorted(term for _, terms in notes for term in terms)
    return ChosenWords(contiguous(table["term"]).sort(), n_terms, too_common)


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


def require_words(choice: ChosenWords, n_documents: int, pruning: Pruning) -> None:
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
