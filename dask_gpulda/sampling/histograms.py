"""How often each count occurs: all that the priors and the log-likelihood need of a fit's state.

Histograms are small and hold integers, so they merge exactly in any order.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda.base.devices import Array, Sparse, array_module, to_host
from dask_gpulda.sampling.assignments import owners

#: Values below this are tallied in an array; the few above it are sorted.
_DIRECT = 1 << 22


class Histogram(NamedTuple):
    """Positive `values` in order, and how many `times` each occurs."""

    values: np.ndarray
    times: np.ndarray


class Statistics(NamedTuple):
    """Histograms of a fit's counts."""

    #: Of `count * n_topics + topic`, over the nonzero entries of `doc_topic`.
    doc_topic: Histogram
    doc_length: Histogram
    word_topic: Histogram


EMPTY = Histogram(np.empty(0, np.int64), np.empty(0, np.int64))
NOTHING = Statistics(EMPTY, EMPTY, EMPTY)


def tally(values: Array) -> Histogram:
    """The histogram of the positive entries of an integer array, on either device."""
    xp, values = array_module(values), values.reshape(-1)
    values = values[values > 0]
    if not len(values):
        return EMPTY
    large = EMPTY
    if int(values.max()) >= _DIRECT:
        large = Histogram(*np.unique(to_host(values[values >= _DIRECT]), return_counts=True))
        values = values[values < _DIRECT]
    times = xp.bincount(values) if len(values) else values
    seen = xp.flatnonzero(times)
    return _merge([Histogram(to_host(seen), to_host(times[seen])), large])


def of_documents(doc_topic: Sparse) -> Statistics:
    """The statistics of a CSR matrix of tokens by document and topic."""
    xp, (n_docs, n_topics) = array_module(doc_topic), doc_topic.shape
    counts = doc_topic.data.astype(np.int64)
    lengths = xp.zeros(n_docs, np.uint64)
    xp.add.at(lengths, owners(doc_topic.indptr, len(counts)), counts.view(np.uint64))
    keys = xp.where(counts > 0, counts * n_topics + doc_topic.indices, 0)
    return Statistics(tally(keys), tally(lengths.view(np.int64)), EMPTY)


def of_words(word_topic: Array) -> Statistics:
    """The statistics of a block of whole counts by word and topic."""
    return Statistics(EMPTY, EMPTY, tally(word_topic))


def _merge(parts: list[Histogram]) -> Histogram:
    values, which = np.unique(np.concatenate([p.values for p in parts]), return_inverse=True)
    times = np.zeros(len(values), np.int64)
    np.add.at(times, which, np.concatenate([part.times for part in parts]))
    return Histogram(values.astype(np.int64), times)


def merge(parts: list[Statistics]) -> Statistics:
    return Statistics(*(_merge(list(field)) for field in zip(*parts, strict=True)))
