"""Launches `kernels/gibbs_dense.cu`, which weighs every topic for every token."""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.launch import kernel, lanes_for
from dask_gpulda.gpu.priors import as_struct
from dask_gpulda.gpu.visit import BlockWork


def room_for_counts(n_docs: int, n_topics: int) -> Array:
    """Where the kernel can keep the documents' counts, of which it then has none."""
    return cupy.full((n_docs, 16 * lanes_for(n_topics)), 0xFFFF, np.uint16)


def sample_batches(visit: BlockWork) -> None:
    tokens, priors, hot = visit.tokens, visit.priors, visit.hot_rows
    n_words, n_topics = visit.word_topic.shape
    lanes = lanes_for(n_topics)
    macros = {"LANES": lanes, "ROWS": int(visit.prior is not None)}
    snapshot = kernel("gibbs_dense.cu", "snapshot", **macros)
    sample = kernel("gibbs_dense.cu", "sample", **macros)
    rows = cupy.empty((n_words, 16 * lanes), np.uint16)
    factors = cupy.empty((16 * lanes, 4), np.float32)
    long_frozen = cupy.empty_like(visit.long_counts)
    for first, end in visit.batches:
        snapshot.launch(
            max(snapshot.blocks_for(rows.size // 4), cuda.multiprocessors()),
            word_topic=visit.word_topic,
            n_words=n_words,
            n_topics=n_topics,
            rows=rows,
            topic_total=visit.topic_total,
            alpha=priors.alpha,
            beta_sum=priors.beta_sum,
            factors=factors,
            long_counts=visit.long_counts,
            long_frozen=long_frozen,
            n_long=long_frozen.size,
        )
        sample.launch(
            sample.blocks_for(end - first, threads_each=lanes),
            pieces=tokens.pieces,
            first_piece=first,
            end_piece=end,
            words=tokens.words,
            doc_start=tokens.doc_start,
            topics=visit.topics,
            rows=rows,
            all_factors=factors,
            long_frozen=long_frozen,
            long_counts=visit.long_counts,
            kept=visit.kept_counts,
            hot_places=hot and hot.places,
            hot_changes=hot and hot.changes,
            word_topic=visit.word_topic,
            topic_total=visit.topic_total,
            first_word=visit.first_word,
            n_topics=n_topics,
            beta=priors.beta,
            key=visit.key,
            first_row=tokens.first_row,
            prior=as_struct(visit.prior),
        )
        if hot:
            hot.add_to(visit.word_topic)
