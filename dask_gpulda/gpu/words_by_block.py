"""How the words of a streamed chunk wait on the host: block by block.

Streaming is as fast as the bus. So a visit to one block uploads only that block's words, which
moves each once a sweep. Under `"gibbs"` a word also takes only the bytes that the largest needs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, cast

import cupy
import numpy as np

from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.sampling.batches import BatchedTokens
from dask_gpulda.sampling.protocol import Tokens

if TYPE_CHECKING:
    from dask_gpulda.sampling.tiles import TiledTokens  # it imports Numba


class _Words(NamedTuple):
    """Stands in for `BatchedTokens.words`."""

    #: A row of bytes for each token, piece after piece, and so block after block.
    packed: Array
    #: Where each piece begins among all the chunk's rows, and the first of those that is here.
    starts: Array
    first: int


def _move(name: str, pieces: Array, narrow: _Words, words: Array) -> None:
    move = kernel("words_by_block.cu", name)
    move.launch(
        move.blocks_for(len(pieces), threads_each=32),
        pieces=pieces,
        n_pieces=len(pieces),
        starts=narrow.starts,
        first=narrow.first,
        packed=narrow.packed,
        word_bytes=narrow.packed.shape[1],
        words=words,
    )


def packed(tokens: Tokens) -> Tokens:
    """Resident tokens, ready to go to the host. Those of other methods stay as they are."""
    if not isinstance(tokens, BatchedTokens) or isinstance(tokens.words, _Words):
        return tokens
    lengths = tokens.pieces[:, 2] - tokens.pieces[:, 1]
    word_bytes = ((int(tokens.words.max()) | 1).bit_length() + 7) // 8 if len(lengths) else 1
    narrow = _Words(
        packed=cupy.empty((len(tokens.words), word_bytes), np.uint8),
        starts=cupy.cumsum(lengths, dtype=np.int32) - lengths,
        first=0,
    )
    _move("pack_words", tokens.pieces, narrow, tokens.words)
    return tokens._replace(words=narrow)


def only(tokens: Tokens, block: int | None) -> Tokens:
    """What sampling one block needs of packed tokens, sharing their memory."""
    if block is None:
        return tokens
    if isinstance(tokens, BatchedTokens):
        return _only_pieces(tokens, block)
    return _only_tiles(cast("TiledTokens", tokens), block)


def _only_tiles(tokens: TiledTokens, block: int) -> TiledTokens:
    """The cells name their own words."""
    grids = tokens.grids_of(block)
    first = grids[0].first_tile if grids else 0
    starts = tokens.tile_start[first:][: sum(grid.n_processors**2 + 1 for grid in grids)]
    return tokens._replace(
        words=tokens.words[:0],
        cells=tokens.cells[starts[0] : starts[-1]] if grids else tokens.cells[:0],
        tile_start=starts - starts[:1],
        grids=tuple(grid._replace(first_tile=grid.first_tile - first) for grid in grids),
    )


def _only_pieces(tokens: BatchedTokens, block: int) -> BatchedTokens:
    edges, first = tokens.batch_edges[block], sum(tokens.block_tokens[:block])
    pieces = slice(edges[0], edges[-1])
    rows = tokens.words.packed[first : first + tokens.block_tokens[block]]
    batch_edges: list[tuple[int, ...]] = [()] * len(tokens.batch_edges)
    batch_edges[block] = tuple(edge - edges[0] for edge in edges)
    return tokens._replace(
        words=_Words(rows, tokens.words.starts[pieces], first),
        pieces=tokens.pieces[pieces],
        batch_edges=tuple(batch_edges),
    )


def unpacked(tokens: Tokens) -> Tokens:
    """Uploaded tokens as the sampler made them. Words that `only` left out are undefined."""
    if not isinstance(tokens, BatchedTokens) or not isinstance(tokens.words, _Words):
        return tokens
    words = cupy.empty(sum(tokens.block_tokens), np.int32)
    _move("unpack_words", tokens.pieces, tokens.words, words)
    return tokens._replace(words=words)
