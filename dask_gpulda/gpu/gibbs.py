"""Collapsed Gibbs sampling in batches (see `pieces.py`), by a dense or a sparse kernel."""

from __future__ import annotations

from typing import NamedTuple

import cupy
import numpy as np

from dask_gpulda import cuda, pieces
from dask_gpulda.aliases import alias_table
from dask_gpulda.assignments import Assignments
from dask_gpulda.gpu import memory
from dask_gpulda.gpu.launch import blocks_for, lanes_for, launcher
from dask_gpulda.gpu.tokens import count_long, expand, first_topics
from dask_gpulda.hardware import Array
from dask_gpulda.hashing import sweep_key
from dask_gpulda.sampler import Chunk, Priors, Settings

#: The sparse kernel's head, for up to so many topics. A longer one takes longer to weigh, and
#: leaves fewer trials to make.
_HEADS = ((64, 1536), (128, 4096), (256, 14_000), (512, np.inf))
#: Room for the `Level` of the longest head.
_LEVEL_FLOATS = 20

#: The sparse kernel's shared memory, apart from the topic counts.
_PIECE_BYTES = 2 * pieces.LONGEST_PIECE


class _DevicePriors(NamedTuple):
    source: Priors
    alpha: Array
    #: Alpha's alias table, or a null pointer where all topics have the same.
    aliases: Array
    alpha_sum: float
    beta: float


class _Visit(NamedTuple):
    """What either kernel needs to sample one block of one chunk."""

    tokens: pieces.Tokens
    batches: list[tuple[int, int]]
    topics: Array
    long_counts: Array
    word_topic: Array
    first_word: int
    topic_total: Array
    priors: _DevicePriors
    beta_sum: float
    key: np.uint64


def _sample_dense(visit: _Visit) -> None:
    tokens, word_topic, long_counts = visit.tokens, visit.word_topic, visit.long_counts
    n_words, n_topics = word_topic.shape
    lanes = lanes_for(n_topics)
    snapshot = launcher("gibbs_dense.cu", "snapshot", LANES=lanes)
    sample = launcher("gibbs_dense.cu", "sample", LANES=lanes)
    rows = cupy.empty((n_words, 16 * lanes), np.uint16)
    terms = cupy.empty((16 * lanes, 4), np.float32)
    long_frozen = cupy.empty_like(long_counts)
    for first, end in visit.batches:
        snapshot(
            *(max(blocks_for(rows.size // 4, 256), cuda.multiprocessors()), 256),
            *(word_topic, n_words, n_topics, rows, visit.topic_total, visit.priors.alpha),
            *(visit.beta_sum, terms, long_counts, long_frozen, np.int64(long_counts.size)),
        )
        sample(
            *(blocks_for(end - first, 128 // lanes), 128, tokens.pieces, first, end, tokens.words),
            *(tokens.doc_start, visit.topics, rows, terms, long_frozen, long_counts, word_topic),
            *(visit.topic_total, visit.first_word, n_topics, visit.priors.beta, visit.key),
            np.int64(tokens.first_row),
        )


def _sample_sparse(visit: _Visit) -> None:
    tokens, word_topic, priors = visit.tokens, visit.word_topic, visit.priors
    n_words, n_topics = word_topic.shape
    head = next(size for size, most in _HEADS if n_topics <= most)
    count_bytes, topic_mask = 16 * blocks_for(n_topics, 8), (2 << (n_topics - 1).bit_length()) - 2
    in_shared = count_bytes + _PIECE_BYTES <= cuda.shared_bytes()
    freeze, find_heads, sample, apply = (
        launcher("gibbs_sparse.cu", name, HEAD=head, COUNTS_IN_SHARED=int(in_shared))
        for name in ("freeze", "find_heads", "sample", "apply")
    )
    # With counts in global memory each block needs its own scratch, so few blocks take turns.
    most_blocks = 2**31 if in_shared else 4 * cuda.multiprocessors()
    scratch = cupy.empty(0 if in_shared else most_blocks * count_bytes, np.uint8)
    terms, scales = cupy.empty((n_topics, 4), np.float32), cupy.empty(n_topics, np.float32)
    rows, heads = cupy.empty_like(word_topic, np.uint16), cupy.empty((n_words, head), np.uint32)
    levels = cupy.empty((n_words, _LEVEL_FLOATS), np.float32)
    drawn = cupy.empty_like(visit.topics)
    for first, end in visit.batches:
        freeze(
            *(blocks_for(n_topics, 256), 256),
            *(visit.topic_total, priors.alpha, visit.beta_sum, n_topics, terms, scales),
        )
        find_heads(
            *(blocks_for(n_words, 4), 128, word_topic, n_words, n_topics, topic_mask),
            *(scales, priors.alpha, priors.beta, rows, heads, levels),
        )
        sample(
            *(min(end - first, most_blocks), head // 2),
            *(tokens.pieces, first, end, tokens.words, tokens.doc_start, visit.topics, drawn),
            *(word_topic, rows, heads, levels, terms, priors.alpha, priors.aliases),
            *(priors.alpha_sum, priors.beta, n_topics, topic_mask, visit.long_counts, scratch),
            *(visit.first_word, visit.key, np.int64(tokens.first_row)),
            shared=in_shared * count_bytes,
        )
        apply(
            *(min(blocks_for(end - first, 16), 4 * cuda.multiprocessors()), 512),
            *(tokens.pieces, first, end, visit.topics, drawn),
            *(visit.topic_total, visit.long_counts, n_topics),
        )


class Sampler(Assignments):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._priors: _DevicePriors | None = None

    def prepare(self, chunk: Chunk) -> pieces.Tokens:
        tokens = pieces.cut(chunk, self.settings, expand(chunk.cells))
        return memory.store(tokens, resident=True)

    def loads(self, tokens: pieces.Tokens) -> np.ndarray:
        return np.array(tokens.block_tokens)

    def start(self, tokens: pieces.Tokens) -> Array:
        return first_topics(self.settings, tokens.doc_start, len(tokens.words), tokens.first_row)

    def sample(
        self,
        tokens: pieces.Tokens,
        state: Array,
        block: int,
        word_topic: Array,
        topic_total: Array,
        priors: Priors,
        sweep: int,
    ) -> None:
        settings, on_device = self.settings, self._upload(priors)
        visit = _Visit(
            tokens=tokens,
            batches=tokens.batches(block),
            topics=state,
            long_counts=count_long(tokens, state, settings.n_topics),
            word_topic=word_topic,
            first_word=settings.block_edges[block],
            topic_total=topic_total,
            priors=on_device,
            beta_sum=on_device.beta * settings.n_words,
            key=sweep_key(settings.seed, sweep),
        )
        (_sample_dense if settings.n_topics <= pieces.FEW_TOPICS else _sample_sparse)(visit)

    def _upload(self, priors: Priors) -> _DevicePriors:
        """Once for many sweeps, because a copy from the host waits for the kernels before it."""
        if self._priors is None or self._priors.source is not priors:
            alpha, beta = priors.for_kernels()
            aliases = cupy.asarray(alias_table(alpha)) if np.ptp(alpha) else np.uint64(0)
            alpha_sum = float(alpha.sum(dtype=np.float64))
            self._priors = _DevicePriors(
                priors, cupy.asarray(alpha), aliases, alpha_sum, float(beta)
            )
        return self._priors
