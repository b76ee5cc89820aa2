"""Cells to tokens, their first topics, and the topic counts of long documents."""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.gpu.memory import upload
from dask_gpulda.sampling import batches
from dask_gpulda.sampling.methods import topic_type
from dask_gpulda.sampling.protocol import Settings

xp = cupy


def expand(cells: Cells) -> Array:
    """The word of each token, on the device. The cells may be on either side."""
    ends = upload(cells.counts).astype(np.int32)
    if not len(ends):
        return ends
    cupy.cumsum(ends, out=ends)
    words = cupy.empty(int(ends[-1]), np.int32)
    repeat = kernel("tokens.cu", "expand", TOPIC="uint8")
    repeat.launch(
        repeat.blocks_for(len(ends)),
        cell_words=upload(cells.words),
        cell_ends=ends,
        n_cells=len(ends),
        words=words,
    )
    return words


def first_topics(settings: Settings, doc_start: Array, n_tokens: int, first_row: int) -> Array:
    """A uniformly drawn topic for each token."""
    topics = cupy.empty(n_tokens, topic_type(settings.n_topics))
    draw = kernel("tokens.cu", "first_topics", TOPIC=topics.dtype.name)
    draw.launch(
        draw.blocks_for(n_tokens),
        doc_start=doc_start,
        n_docs=len(doc_start) - 1,
        first_row=first_row,
        key=settings.key(0),
        n_topics=settings.n_topics,
        topics=topics,
    )
    return topics


def count_long(tokens: batches.BatchedTokens, topics: Array, n_topics: int) -> Array:
    """`doc_topic` for the long documents."""
    counts = cupy.zeros((tokens.n_long, n_topics), np.int32)
    kernel("tokens.cu", "count_long", TOPIC=topics.dtype.name).launch(
        len(tokens.long_spans),
        spans=tokens.long_spans,
        topics=topics,
        n_topics=n_topics,
        long_counts=counts,
    )
    return counts
