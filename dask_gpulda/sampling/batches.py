"""How `"gibbs"` cuts a chunk into batches and pieces, on either device.

A piece is a run of one document's tokens within one block, sampled in order. The pieces of a batch
are sampled together, against the word-topic counts as they stood when the batch began.

A document's pieces go to successive batches, so each sees the changes of those before it. Only one
with more pieces than there are batches has several in one batch; each then sees the document's
counts from the batch's start plus its own changes.

A piece counts its document's topics anew, unless the document is *long*; then its counts are kept.

The cut depends on the chunk alone, never on the device's size or on the number of threads.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda.base.devices import Array
from dask_gpulda.sampling.assignments import Assignments
from dask_gpulda.sampling.protocol import Chunk, Settings
from dask_gpulda.sampling.twins import TokenKernels

#: The sparse kernel keeps a piece's topics in shared memory.
LONGEST_PIECE = 1024

#: The most topics for the dense kernel. Past them the sparse one is the faster, and a topic takes
#: the two bytes that it expects.
FEW_TOPICS = 256

#: The batches of a chunk, over all its blocks, if it has fewer than so many tokens.
_BATCHES = ((32, 1 << 15), (8, 1 << 18), (2, np.inf))
#: With more than a few topics, a chunk of this many tokens is one batch.
_ONE_BATCH = 1 << 24

#: The most tokens that are counted in one go, so a document with more is long.
_SPAN = 4096


class BatchedTokens(NamedTuple):
    """A chunk, ready to sample."""

    words: Array
    doc_start: Array
    #: Rows of (document, first token, end token, long document or -1), longest first in a batch.
    pieces: Array
    #: Rows like those of `pieces` that cover the long documents whole.
    long_spans: Array
    n_long: int
    #: For each block, where each of its batches starts in `pieces`, and where the last ends.
    batch_edges: tuple[tuple[int, ...], ...]
    block_tokens: tuple[int, ...]
    first_row: int

    def batches(self, block: int) -> list[tuple[int, int]]:
        """The ranges of `pieces` that make up the block's batches, without the empty ones."""
        edges = self.batch_edges[block]
        return [(first, end) for first, end in zip(edges, edges[1:], strict=False) if end > first]


def batch_shape(n_tokens: int, n_blocks: int, n_topics: int) -> tuple[int, int]:
    """The number of batches in each block and the longest piece, for a chunk of `n_tokens`.

    A small corpus needs many batches, or its few documents swap topics back and forth. A larger
    one reaches a lower perplexity with two. Every batch starts with a pass over the model, which
    with many topics is dear. A GPU is full only with tens of thousands of pieces in a batch, and a
    batch lasts as long as its longest piece.
    """
    n_batches = max(1, next(n for n, below in _BATCHES if n_tokens < below) // n_blocks)
    if n_topics > FEW_TOPICS and n_tokens >= _ONE_BATCH:
        n_batches = 1
    return n_batches, int(np.clip(n_tokens // (n_blocks * n_batches * 32768), 256, LONGEST_PIECE))


def _split(starts: np.ndarray, lengths: np.ndarray, longest: int) -> tuple[np.ndarray, ...]:
    """Cut each range evenly. Returns each part's range, its rank in that range, start and end."""
    n_parts = -(-lengths // longest)
    owner = np.repeat(np.arange(len(lengths)), n_parts)
    rank = np.arange(len(owner)) - (np.cumsum(n_parts) - n_parts)[owner]
    starts, lengths, n_parts = starts[owner], lengths[owner], n_parts[owner]
    return owner, rank, starts + lengths * rank // n_parts, starts + lengths * (rank + 1) // n_parts


def cut(chunk: Chunk, settings: Settings, kernels: TokenKernels) -> BatchedTokens:
    """Plan the chunk's batches on the host, and put the result on the device."""
    docs, blocks, lengths = chunk.segments.astype(np.int64).T
    doc_lengths = np.bincount(docs, lengths, chunk.cells.n_docs).astype(np.int64)
    doc_start = np.concatenate([[0], np.cumsum(doc_lengths)])
    n_blocks = settings.n_blocks
    n_batches, longest = batch_shape(int(doc_start[-1]), n_blocks, settings.n_topics)

    long_docs = np.flatnonzero(doc_lengths > _SPAN)
    if settings.n_topics <= FEW_TOPICS:  # the dense kernel overwrites topics within a batch
        long_docs = np.union1d(long_docs, docs[lengths > n_batches * longest])
    long_row = np.full(len(doc_lengths), -1)
    long_row[long_docs] = np.arange(len(long_docs))
    row, _, start, end = _split(doc_start[long_docs], doc_lengths[long_docs], _SPAN)
    long_spans = np.stack([long_docs[row], start, end, row], axis=1, dtype=np.int32)

    segment, rank, start, end = _split(np.cumsum(lengths) - lengths, lengths, longest)
    doc = docs[segment]
    # Empty documents are not counted, or a regular pattern of them could leave batches unused.
    turn = np.cumsum(doc_lengths > 0)[doc] + rank
    batch = blocks[segment] * n_batches + turn % n_batches
    # In 16 bits, which are nearly always enough, NumPy sorts by radix.
    keys = batch * longest + longest - (end - start)
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
    pieces = np.stack([doc, start, end, long_row[doc]], axis=1, dtype=np.int32).take(order, axis=0)
    edges = np.searchsorted(batch[order], np.arange(n_blocks * n_batches + 1)).tolist()
    return BatchedTokens(
        words=kernels.expand(chunk.cells),
        doc_start=kernels.xp.asarray(doc_start.astype(np.int32)),
        pieces=kernels.xp.asarray(pieces),
        long_spans=kernels.xp.asarray(long_spans),
        n_long=len(long_docs),
        batch_edges=tuple(
            tuple(edges[block * n_batches : (block + 1) * n_batches + 1])
            for block in range(n_blocks)
        ),
        block_tokens=tuple(np.bincount(blocks, lengths, n_blocks).astype(np.int64).tolist()),
        first_row=chunk.first_row,
    )


class Batched(Assignments[BatchedTokens]):
    """All of `"gibbs"` but the sampling itself."""

    token_kernels: TokenKernels

    def prepare(self, chunk: Chunk) -> BatchedTokens:
        return cut(chunk, self.settings, self.token_kernels)

    def loads(self, tokens: BatchedTokens) -> np.ndarray:
        return np.array(tokens.block_tokens)

    def start(self, tokens: BatchedTokens) -> Array:
        draw = self.token_kernels.first_topics
        return draw(self.settings, tokens.doc_start, len(tokens.words), tokens.first_row)
