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
from dask_gpulda.sampling.prior_rows import DocumentRows
from dask_gpulda.sampling.protocol import Chunk, Settings
from dask_gpulda.sampling.twins import TokenKernels

LONGEST_PIECE = 1024

#: The most topics for either device's dense sampler. Past them the sparse one is the faster.
FEW_TOPICS = 128

#: The batches of a chunk, over all its blocks, if it has fewer than so many tokens.
_BATCHES = ((32, 1 << 15), (8, 1 << 18), (2, np.inf))
#: A chunk of this many tokens is large. The sparse sampler takes it in one batch.
_LARGE_CHUNK = 1 << 23
#: In a large chunk that is cut into pieces this long, a GPU's sparse kernel is the faster for so
#: many topics already.
_LONG_PIECES, _FEWEST_SPARSE = 200, 65
#: Not so if one document has more of its tokens than this: all their changes queue for one row.
_GIANT_SHARE = 0.01

#: So many of a block's commonest words have so many copies of their row (see `gpu/hot_rows.py`).
HOT_WORDS, HOT_COPIES = 64, 16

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
    n_pieces: int
    longest_doc: int
    #: For each block, where each of its batches starts in `pieces`, and where the last ends.
    batch_edges: tuple[tuple[int, ...], ...]
    block_tokens: tuple[int, ...]
    first_row: int
    #: Whether every topic is weighed for every token.
    dense: bool
    #: What each document's own prior is made from, if documents have their own.
    rows: DocumentRows | None = None

    def batches(self, block: int, kind: int = 0, n_kinds: int = 1) -> list[tuple[int, int]]:
        """The ranges of `pieces` that make up the block's batches, without the empty ones."""
        n_batches = (len(self.batch_edges[block]) - 1) // n_kinds
        edges = self.batch_edges[block][kind * n_batches : (kind + 1) * n_batches + 1]
        return [(first, end) for first, end in zip(edges, edges[1:], strict=False) if end > first]


def kept_bytes(n_topics: int) -> int:
    """Of one document's counts, as a GPU's dense kernel keeps them between blocks."""
    return 2 * max(16, 1 << (n_topics - 1).bit_length())


def keeps_counts(n_topics: int, n_tokens: int, n_docs: int) -> bool:
    """Whether it does so. Short documents are counted anew as quickly, and in less memory."""
    return n_topics <= FEW_TOPICS and kept_bytes(n_topics) * n_docs <= 4 * n_tokens


def is_dense(settings: Settings, doc_lengths: np.ndarray) -> bool:
    """Whether a chunk of such documents goes to the dense sampler."""
    n_tokens, n_docs = int(doc_lengths.sum()), len(doc_lengths)
    plain_on_gpu = settings.device == "cuda" and settings.prior.module is None
    long_pieces = n_tokens >= max(_LARGE_CHUNK, _LONG_PIECES * n_docs * settings.n_blocks)
    suits = plain_on_gpu and long_pieces and doc_lengths.max() <= _GIANT_SHARE * n_tokens
    return settings.n_topics < (_FEWEST_SPARSE if suits else FEW_TOPICS + 1)


def batch_shape(n_tokens: int, n_blocks: int, dense: bool) -> tuple[int, int]:
    """The number of batches in each block and the longest piece, for a chunk of `n_tokens`.

    A small corpus needs many batches, or its few documents swap topics back and forth. A larger
    one reaches a lower perplexity with two. Every batch starts with a pass over the model, which
    with many topics is dear. A GPU is full only with tens of thousands of pieces in a batch, and a
    batch lasts as long as its longest piece.
    """
    n_batches = max(1, next(n for n, below in _BATCHES if n_tokens < below) // n_blocks)
    if not dense and n_tokens >= _LARGE_CHUNK:
        n_batches = 1
    filling = n_tokens // (n_blocks * n_batches * 32768)
    return n_batches, int(np.clip(filling, 256 if n_blocks < 8 else 128, LONGEST_PIECE))


def _split(runs: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut evenly those runs of tokens that are too long. `runs` has their edges.

    Gives the parts' edges, and for each new edge the place of the run that it cuts and the rank of
    the part that it begins.
    """
    too_long = np.flatnonzero(np.diff(runs) > longest)
    lengths = (runs[too_long + 1] - runs[too_long]).astype(np.int64)
    n_cuts = (lengths - 1) // longest
    own = np.repeat(np.arange(len(too_long)), n_cuts)
    rank = np.arange(len(own)) - np.searchsorted(own, own) + 1
    cuts = runs[too_long[own]] + lengths[own] * rank // (n_cuts[own] + 1)
    return np.insert(runs, too_long[own] + 1, cuts), too_long[own], rank


def _edges(lengths: np.ndarray) -> np.ndarray:
    edges = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, dtype=np.int32, out=edges[1:])
    return edges


def _long_spans(doc_start: np.ndarray, long_docs: np.ndarray) -> np.ndarray:
    """`BatchedTokens.long_spans`."""
    together = _edges(doc_start[long_docs + 1] - doc_start[long_docs])
    edges = _split(together, _SPAN)[0]
    rows = np.searchsorted(together, edges[:-1], side="right") - 1
    shift = doc_start[long_docs[rows]] - together[rows]
    columns = long_docs[rows], edges[:-1] + shift, edges[1:] + shift, rows
    return np.stack(columns, axis=1, dtype=np.int32)


def cut(
    chunk: Chunk,
    settings: Settings,
    kernels: TokenKernels,
    kinds: np.ndarray | None = None,
    n_kinds: int = 1,
) -> BatchedTokens:
    """Plan the chunk's batches on the host, and put the result on the device.

    If documents are of several `kinds`, for different kernels, each kind has batches of its own.
    """
    # A worker's fresh memory is dear, so this makes few arrays with an entry for each document.
    docs, blocks, lengths = np.ascontiguousarray(chunk.segments.T, np.int32)
    doc_lengths = np.zeros(chunk.cells.n_docs, np.int32)
    block_tokens = np.zeros(settings.n_blocks, np.int32)
    np.add.at(doc_lengths, docs, lengths)
    np.add.at(block_tokens, blocks, lengths)
    doc_start, n_blocks = _edges(doc_lengths), settings.n_blocks
    dense = is_dense(settings, doc_lengths)
    n_batches, longest = batch_shape(int(doc_start[-1]), n_blocks, dense)

    long_docs = np.flatnonzero(doc_lengths > _SPAN)
    if dense:  # the dense kernel overwrites topics within a batch
        long_docs = np.union1d(long_docs, docs[lengths > n_batches * longest])
    long_row = np.full(len(doc_lengths), -1, np.int32)
    long_row[long_docs] = np.arange(len(long_docs))

    token_edges, segment, rank = _split(_edges(lengths), longest)

    def of_pieces(values: np.ndarray, plus: np.ndarray | int = 0) -> np.ndarray:
        """Each segment's value for each of its pieces, and `plus` for those after the first."""
        return np.insert(values, segment + 1, values[segment] + plus)

    # Empty documents are not counted, or a regular pattern of them could leave batches unused.
    batch = of_pieces(_edges(doc_lengths > 0)[1:][docs], rank)
    batch %= n_batches
    group = of_pieces(blocks if kinds is None else blocks * n_kinds + kinds[docs])
    batch += np.multiply(group, n_batches, out=group)
    n_batches *= n_kinds
    keys = batch + 1
    keys *= longest
    keys -= np.diff(token_edges)
    # In 16 bits, which are nearly always enough, NumPy sorts by radix.
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
    pieces = np.empty((len(order), 4), np.int32)
    pieces[:, 0] = of_pieces(docs)[order]
    pieces[:, 1], pieces[:, 2] = token_edges[order], token_edges[1:][order]
    pieces[:, 3] = long_row[pieces[:, 0]]
    all_batches = np.arange(n_blocks * n_batches + 1, dtype=np.int32)
    edges = np.searchsorted(batch[order], all_batches).tolist()
    long_spans = _long_spans(doc_start, long_docs)
    doc_start = kernels.xp.asarray(doc_start)
    return BatchedTokens(
        words=kernels.expand(chunk.cells, doc_start),
        doc_start=doc_start,
        pieces=kernels.xp.asarray(pieces),
        long_spans=kernels.xp.asarray(long_spans),
        n_long=len(long_docs),
        n_pieces=len(pieces),
        longest_doc=int(doc_lengths.max(initial=0)),
        batch_edges=tuple(
            tuple(edges[block * n_batches : (block + 1) * n_batches + 1])
            for block in range(n_blocks)
        ),
        block_tokens=tuple(block_tokens.tolist()),
        first_row=chunk.first_row,
        dense=dense,
    )


class Batched(Assignments[BatchedTokens]):
    """All of `"gibbs"` but the sampling itself."""

    def prepare(self, chunk: Chunk) -> BatchedTokens:
        return cut(chunk, self.settings, self.token_kernels)

    def loads(self, tokens: BatchedTokens) -> np.ndarray:
        return np.array(tokens.block_tokens)

    def start(self, tokens: BatchedTokens) -> Array:
        draw = self.token_kernels.first_topics
        return draw(self.settings, tokens.doc_start, len(tokens.words), tokens.first_row)
