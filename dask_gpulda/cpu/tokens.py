"""Cells to tokens, and their first topics."""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.base.cells import Cells
from dask_gpulda.sampling.methods import topic_type
from dask_gpulda.sampling.protocol import Settings
from dask_gpulda.sampling.random import below, subkey

xp = np


def expand(cells: Cells) -> np.ndarray:
    """The word of each token."""
    return np.repeat(cells.words, cells.counts.astype(np.intp, copy=False))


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
