"""The tokens that are new to a vocabulary. Stop words and too common words are not new."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.base.devices import DeviceName, Sparse, to_host
from dask_gpulda.base.rows import take_rows
from dask_gpulda.base.runner import Ref
from dask_gpulda.base.sample import rows_by_part
from dask_gpulda.text import counting, documents, terms
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.stop_words import StopList
from dask_gpulda.text.terms import GAP, TermLists
from dask_gpulda.text.twins import TextTwin, twin_for


class Unknown(NamedTuple):
    """The new tokens of some documents."""

    by_document: np.ndarray
    #: Each `term` and its `tokens`.
    by_term: pa.Table


class TextSample(NamedTuple):
    """Some rows of a corpus, and the new tokens of each, which its counts do not show."""

    rows: np.ndarray
    #: An array, or its future: a cluster counts them while the fit goes on.
    unknown: Ref


class HeldCounts(NamedTuple):
    """A corpus as a fit needs it."""

    counts: Any
    sample: TextSample


class Familiar(NamedTuple):
    """All that a fitted vectorizer has seen."""

    rules: Rules
    words: pa.Array
    stop_list: StopList
    too_common: list[str]

    def unknown(self, lists: TermLists, twin: TextTwin) -> Unknown:
        """The new tokens of one portion."""
        with twin.working():
            lists = counting.to_terms(lists, self.rules, twin, self.stop_list)
            lists = lists.without(to_host(twin.find(lists.terms, self.words)) != GAP)
            common = pc.is_in(lists.terms, documents.to_arrow(self.too_common))
            lists = lists.without(np.asarray(common) | self.stop_list.matches(lists.terms))
            if not len(lists.terms):
                return Unknown(np.zeros(lists.n_documents), _table(lists.terms, np.zeros(0)))
            columns, distinct = twin.encode(lists.terms)
            counts = to_host(twin.count(lists, columns, len(distinct), self.rules.binary))
        by_term = np.ones(lists.n_documents) @ counts
        return Unknown(counts @ np.ones(len(distinct)), _table(distinct, by_term))


def _table(spelled: pa.Array, tokens: np.ndarray) -> pa.Table:
    return pa.table({"term": spelled, "tokens": tokens}).filter(tokens > 0)


def count_with_unknown(
    texts: Any, familiar: Familiar, device: DeviceName, dtype: Any
) -> tuple[Sparse, Unknown]:
    """`counting.count_words`, and from the same tokens what it leaves out as new."""
    twin, found = twin_for(device), []

    def noted(lists: TermLists) -> TermLists:
        found.append(familiar.unknown(lists, twin))
        return lists

    portions = map(noted, counting.tokenize(texts, familiar.rules, twin))
    counts = counting.count_portions(portions, familiar.rules, familiar.words, twin, dtype)
    by_document, tables = zip(*found, strict=True)
    return counts, Unknown(np.concatenate(by_document), summed_terms(tables))


def summed_terms(tables: Sequence[pa.Table]) -> pa.Table:
    """One row for each `term` of the tables, with all its `tokens`."""
    together = pa.concat_tables(tables, promote_options="permissive")
    summed = together.group_by("term", use_threads=False).aggregate([("tokens", "sum")])
    return pa.table({"term": summed["term"], "tokens": summed["tokens_sum"]})


def tokens_of_rows(portions: list[TermLists], rows: np.ndarray) -> TermLists:
    """The tokens of some of a partition's documents, on the host, with only their own terms."""
    found = []
    sizes = [lists.n_documents for lists in portions]
    for lists, own in zip(portions, rows_by_part(rows, sizes), strict=True):
        offsets, numbers = map(to_host, take_rows(to_host(lists.starts), own, lists.term))
        is_unused = np.ones(len(lists.terms) + 1, bool)
        is_unused[numbers] = False  # A gap's -1 picks the last entry.
        found.append(TermLists(offsets, numbers, lists.terms).without(is_unused[:-1]))
    return terms.stacked(found)


def unknown_in_rows(parts: list[TermLists], familiar: Familiar, device: DeviceName) -> np.ndarray:
    """The new tokens of each document, from the `tokens_of_rows` of all partitions."""
    return familiar.unknown(terms.stacked(parts), twin_for(device)).by_document
