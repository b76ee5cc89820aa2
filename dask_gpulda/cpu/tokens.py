"""Cells to tokens, their first topics, and the small steps of counting them."""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Sparse
from dask_gpulda.sampling.methods import topic_type
from dask_gpulda.sampling.protocol import Settings
from dask_gpulda.sampling.random import below, subkey

xp = np


def expand(cells: Cells, doc_start: np.ndarray) -> np.ndarray:
    """The word of each token."""
    return np.repeat(cells.words, cells.counts.astype(np.intp, copy=False))


def owners(starts: np.ndarray, n_items: int) -> np.ndarray:
    """For each item, the index of the range of `starts` that it lies in."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def add_sparse(word_topic: np.ndarray, counts: Sparse) -> None:
    """Add the result of `count_pairs` to `word_topic`, in place."""
    word_topic[owners(counts.indptr, counts.nnz), counts.indices] += counts.data


@njit(nogil=True, cache=True)
def _draw(
    doc_start: np.ndarray, first_row: int, key: np.uint64, n_topics: int, topics: np.ndarray
) -> None:
    for doc in range(len(doc_start) - 1):
        doc_key = subkey(key, first_row + doc)
        for token in range(doc_start[doc], doc_start[doc + 1]):
            topics[token] = below(subkey(doc_key, token - doc_start[doc]), n_topics)


def first_topics(
    settings: Settings, doc_start: np.ndarray, n_tokens: int, first_row: int
) -> np.ndarray:
    """A uniformly drawn topic for each token."""
    topics: np.ndarray = np.empty(n_tokens, topic_type(settings.n_topics))
    _draw(doc_start, first_row, settings.key(0), settings.n_topics, topics)
    return topics
