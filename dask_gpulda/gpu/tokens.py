"""Cells to tokens, their first topics, and the topic counts of long documents."""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda import pieces
from dask_gpulda.assignments import topic_type
from dask_gpulda.cells import Cells
from dask_gpulda.gpu.launch import blocks_for, launcher
from dask_gpulda.hardware import Array
from dask_gpulda.hashing import START, sweep_key
from dask_gpulda.sampler import Settings

_THREADS = 256


def expand(cells: Cells) -> Array:
    """The word of each token, on the device."""
    ends = cupy.asarray(cells.counts).astype(np.int32, copy=False)
    if not len(ends):
        return ends
    cupy.cumsum(ends, out=ends)
    words = cupy.empty(int(ends[-1]), np.int32)
    launcher("tokens.cu", "expand", TOPIC="uint8")(
        blocks_for(len(ends), _THREADS), _THREADS, cupy.asarray(cells.words), ends, len(ends), words
    )
    return words


def first_topics(settings: Settings, doc_start: Array, n_tokens: int, first_row: int) -> Array:
    """A uniformly drawn topic for each token."""
    topics = cupy.empty(n_tokens, topic_type(settings.n_topics))
    launcher("tokens.cu", "first_topics", TOPIC=topics.dtype.name)(
        *(blocks_for(n_tokens, _THREADS), _THREADS, doc_start, len(doc_start) - 1),
        *(np.int64(first_row), sweep_key(settings.seed, START), settings.n_topics, topics),
    )
    return topics


def count_long(tokens: pieces.Tokens, topics: Array, n_topics: int) -> Array:
    """`doc_topic` for the long documents."""
    counts = cupy.zeros((tokens.n_long, n_topics), np.int32)
    launcher("tokens.cu", "count_long", TOPIC=topics.dtype.name)(
        len(tokens.long_spans), _THREADS, tokens.long_spans, topics, n_topics, counts
    )
    return counts
