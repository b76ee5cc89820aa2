"""Collapsed Gibbs sampling in batches (see `sampling/batches.py`), on the GPU."""

from __future__ import annotations

from typing import NamedTuple, final

import cupy
import numpy as np

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu import tokens as token_kernels
from dask_gpulda.gpu.launch import kernel, lanes_for
from dask_gpulda.gpu.priors import DevicePriors, PriorCache
from dask_gpulda.gpu.tokens import count_long
from dask_gpulda.sampling.batches import FEW_TOPICS, LONGEST_PIECE, Batched, BatchedTokens
from dask_gpulda.sampling.protocol import Priors, Settings

#: The sparse kernel's head, for up to so many topics. A longer one takes longer to weigh, and
#: leaves fewer trials to make.
_HEADS = ((64, 1536), (128, 4096), (256, 14_000), (512, np.inf))
#: Room for the `Level` of the longest head.
_LEVEL_FLOATS = 20

#: The sparse kernel's shared memory, apart from the topic counts.
_PIECE_BYTES = 2 * LONGEST_PIECE


class _Visit(NamedTuple):
    """What either kernel needs to sample one block of one chunk."""

    tokens: BatchedTokens
    batches: list[tuple[int, int]]
    topics: Array
    long_counts: Array
    word_topic: Array
    first_word: int
    topic_total: Array
    priors: DevicePriors
    key: np.uint64


def _sample_dense(visit: _Visit) -> None:
    tokens, priors = visit.tokens, visit.priors
    n_words, n_topics = visit.word_topic.shape
    lanes = lanes_for(n_topics)
    snapshot = kernel("gibbs_dense.cu", "snapshot", LANES=lanes)
    sample = kernel("gibbs_dense.cu", "sample", LANES=lanes)
    rows = cupy.empty((n_words, 16 * lanes), np.uint16)
    terms = cupy.empty((16 * lanes, 4), np.float32)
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
            terms=terms,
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
            all_terms=terms,
            long_frozen=long_frozen,
            long_counts=visit.long_counts,
            word_topic=visit.word_topic,
            topic_total=visit.topic_total,
            first_word=visit.first_word,
            n_topics=n_topics,
            beta=priors.beta,
            key=visit.key,
            first_row=tokens.first_row,
        )


def _sample_sparse(visit: _Visit) -> None:
    tokens, word_topic, priors = visit.tokens, visit.word_topic, visit.priors
    n_words, n_topics = word_topic.shape
    head = next(size for size, most in _HEADS if n_topics <= most)
    count_bytes, topic_mask = 16 * -(-n_topics // 8), (2 << (n_topics - 1).bit_length()) - 2
    in_shared = count_bytes + _PIECE_BYTES <= cuda.shared_bytes()
    freeze, find_heads, sample, apply = (
        kernel("gibbs_sparse.cu", name, HEAD=head, COUNTS_IN_SHARED=int(in_shared))
        for name in ("freeze", "find_heads", "sample", "apply")
    )
    # With counts in global memory each block needs its own scratch, so few blocks take turns.
    most_blocks = 2**31 if in_shared else 4 * cuda.multiprocessors()
    scratch = None if in_shared else cupy.empty(most_blocks * count_bytes // 2, np.uint16)
    terms, scales = cupy.empty((n_topics, 4), np.float32), cupy.empty(n_topics, np.float32)
    rows, heads = cupy.empty_like(word_topic, np.uint16), cupy.empty((n_words, head), np.uint32)
    levels = cupy.empty((n_words, _LEVEL_FLOATS), np.float32)
    drawn = cupy.empty_like(visit.topics)
    for first, end in visit.batches:
        freeze.launch(
            freeze.blocks_for(n_topics),
            topic_total=visit.topic_total,
            alpha=priors.alpha,
            beta_sum=priors.beta_sum,
            n_topics=n_topics,
            terms=terms,
            scales=scales,
        )
        find_heads.launch(
            find_heads.blocks_for(n_words, threads_each=32),
            word_topic=word_topic,
            n_words=n_words,
            n_topics=n_topics,
            topic_mask=topic_mask,
            scales=scales,
            alphas=priors.alpha,
            beta=priors.beta,
            rows=rows,
            heads=heads,
            levels=levels,
        )
        sample.launch(
            min(end - first, most_blocks),
            shared_bytes=in_shared * count_bytes,
            pieces=tokens.pieces,
            first_piece=first,
            end_piece=end,
            all_words=tokens.words,
            doc_start=tokens.doc_start,
            topics=visit.topics,
            drawn=drawn,
            word_topic=word_topic,
            rows=rows,
            heads=heads,
            levels=levels,
            terms=terms,
            alphas=priors.alpha,
            aliases=priors.aliases,
            alpha_sum=priors.alpha_sum,
            beta=priors.beta,
            n_topics=n_topics,
            topic_mask=topic_mask,
            long_counts=visit.long_counts,
            scratch=scratch,
            first_word=visit.first_word,
            key=visit.key,
            first_row=tokens.first_row,
        )
        apply.launch(
            min(apply.blocks_for(end - first, threads_each=32), 4 * cuda.multiprocessors()),
            pieces=tokens.pieces,
            first_piece=first,
            end_piece=end,
            topics=visit.topics,
            drawn=drawn,
            topic_total=visit.topic_total,
            long_counts=visit.long_counts,
            n_topics=n_topics,
        )


@final
class Sampler(Batched):
    token_kernels = token_kernels

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._priors = PriorCache(settings.n_words)

    def sample(
        self,
        tokens: BatchedTokens,
        state: Array,
        block: int,
        word_topic: Array,
        topic_total: Array,
        priors: Priors,
        sweep: int,
    ) -> None:
        settings = self.settings
        visit = _Visit(
            tokens=tokens,
            batches=tokens.batches(block),
            topics=state,
            long_counts=count_long(tokens, state, settings.n_topics),
            word_topic=word_topic,
            first_word=settings.block_edges[block],
            topic_total=topic_total,
            priors=self._priors.on_device(priors),
            key=settings.key(sweep),
        )
        (_sample_dense if settings.n_topics <= FEW_TOPICS else _sample_sparse)(visit)
