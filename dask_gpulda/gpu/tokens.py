"""Cells to tokens, their first topics, and the small steps of counting them."""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array, Sparse, to_host
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.gpu.memory import upload
from dask_gpulda.sampling import batches
from dask_gpulda.sampling.methods import topic_type
from dask_gpulda.sampling.protocol import Settings

xp = cupy


def expand(cells: Cells, doc_start: Array) -> Array:
    """The word of each token, on the device. The cells may be on either side."""
    words, repeat = cupy.empty(int(doc_start[-1]), np.int32), kernel("tokens.cu", "expand")
    repeat.launch(
        repeat.blocks_for(cells.n_docs, threads_each=32),
        cell_start=upload(to_host(cells.starts).astype(np.int32)),
        cell_words=upload(cells.words),
        counts=upload(cells.counts).astype(np.int32, copy=False),
        doc_start=doc_start,
        n_docs=cells.n_docs,
        words=words,
    )
    return words


def owners(starts: Array, n_items: int) -> Array:
    """For each item, the index of the range of `starts` that it lies in."""
    found, find = cupy.empty(n_items, np.int32), kernel("tokens.cu", "find_owners")
    find.launch(
        find.blocks_for(n_items),
        starts=starts.astype(np.int32, copy=False),
        n_ranges=len(starts) - 1,
        n_items=n_items,
        owners=found,
    )
    return found


def add_sparse(word_topic: Array, counts: Sparse) -> None:
    """Add the result of `count_pairs` to `word_topic`, in place."""
    add = kernel("tokens.cu", "add_sparse")
    add.launch(
        add.blocks_for(len(word_topic), threads_each=32),
        starts=counts.indptr,
        topics=counts.indices,
        counts=counts.data,
        n_words=len(word_topic),
        n_topics=word_topic.shape[1],
        word_topic=word_topic,
    )


def first_topics(settings: Settings, doc_start: Array, n_tokens: int, first_row: int) -> Array:
    """A uniformly drawn topic for each token."""
    topics = cupy.empty(n_tokens, topic_type(settings.n_topics))
    draw = kernel("tokens.cu", "first_topics")
    draw.launch(
        draw.blocks_for(n_tokens),
        doc_start=doc_start,
        n_docs=len(doc_start) - 1,
        first_row=first_row,
        key=settings.key(0),
        n_topics=settings.n_topics,
        topics=topics,
        topic_bytes=topics.itemsize,
    )
    return topics


def count_long(tokens: batches.BatchedTokens, topics: Array, n_topics: int) -> Array:
    """`doc_topic` for the long documents."""
    counts = cupy.zeros((tokens.n_long, n_topics), np.int32)
    kernel("tokens.cu", "count_long").launch(
        len(tokens.long_spans),
        spans=tokens.long_spans,
        topics=topics,
        topic_bytes=topics.itemsize,
        n_topics=n_topics,
        long_counts=counts,
    )
    return counts
