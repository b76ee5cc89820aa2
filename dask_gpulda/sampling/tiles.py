"""How `"gibbs-strict"`, `"cvb"` and `"cvb0"` cut a chunk into grids of tiles, on either device.

A grid is the cells of one word block, partitioned for its processors (see `processors.py`). The
tiles of one epoch share no document and no word, so they all change the one live copy of
`doc_topic` and `word_topic`. Each starts from the epoch's topic totals and sees only its own
changes to them, which are summed when the epoch ends.

`doc_topic` is dense, so a chunk with very many documents or topics is taken in bands of documents,
each with its own grids. The cut never depends on the device or on the number of threads.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dask_gpulda.base.devices import Array, array_module, to_host
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.processors import Entries, most_processors, partition
from dask_gpulda.sampling.protocol import Chunk, Sampler, Settings
from dask_gpulda.sampling.twins import TokenKernels

#: Of one band's `doc_topic`, at four bytes each.
BAND_ENTRIES = 1 << 26

#: With `n_processors=None` there are no more processors than this, nor a lighter mean tile.
MOST_PROCESSORS, LIGHTEST_TILE = 396, 24


class Grid(NamedTuple):
    block: int
    first_doc: int
    end_doc: int
    n_processors: int
    #: Where its tiles begin in `TiledTokens.tile_start`.
    first_tile: int
    n_tokens: int
    #: Its tokens, plus those that idle processors could have taken.
    load: float


class TiledTokens(NamedTuple):
    """A chunk, ready to sample. An item has a state: it is a token under Gibbs, else a cell."""

    #: Each item's word, in document order, and where each document's items start.
    words: Array
    doc_start: Array
    #: Each item's count, as float32, where items are cells.
    counts: Array
    #: Rows of (document in its band, word in its block, first item, count), tile by tile and word
    #: by word. Where items are cells, the count is the bits of a float32.
    cells: Array
    #: For each grid, where its tiles start in `cells`, epoch by epoch, and where the last ends.
    tile_start: Array
    grids: tuple[Grid, ...]
    first_row: int

    def grids_of(self, block: int) -> list[Grid]:
        return [grid for grid in self.grids if grid.block == block]


def bands(n_docs: int, width: int) -> list[tuple[int, int]]:
    """Ranges of documents whose `doc_topic`, of `width` columns, is held at once."""
    step = max(1, BAND_ENTRIES // width)
    return [(first, min(first + step, n_docs)) for first in range(0, n_docs, step)]


def _automatic(entries: Entries) -> int:
    """More processors would wait for the heaviest word, or spend their time between epochs."""
    by_size = math.isqrt(int(entries.weights.sum()) // LIGHTEST_TILE)
    return max(1, min(most_processors(entries), by_size, MOST_PROCESSORS))


def _arrange(entries: Entries, wanted: int | None) -> tuple[Array, Array, int, float]:
    """The order of one grid's cells, its tiles' starts, its processors, and their balance."""
    xp, n_words = array_module(entries.docs), int(entries.words.max()) + 1
    wanted = wanted or _automatic(entries)
    # Any processors past these would never have a tile.
    n = min(wanted, int(entries.docs[-1]) + 1, n_words)
    groups = partition(entries, n)
    # An epoch's heaviest tiles come first, and so go to the processors that are free first.
    places = np.argsort(np.argsort(-groups.loads(entries), axis=1, kind="stable"), axis=1)
    places += n * np.arange(n)[:, None]
    tiles = xp.asarray(places.ravel().astype(np.int32))[groups.tiles(entries)]
    order = xp.argsort(tiles.astype(np.int64) * n_words + entries.words, kind="stable")
    starts = xp.searchsorted(tiles[order], xp.arange(n * n + 1, dtype=np.int32))
    return order, starts, n, groups.balance(entries) * n / wanted


def cut(chunk: Chunk, settings: Settings, kernels: TokenKernels) -> TiledTokens:
    """Partition the chunk, on the device."""
    xp, method = kernels.xp, METHODS[settings.method]
    n_docs, counts = chunk.cells.n_docs, xp.asarray(chunk.cells.counts)
    present = counts > 0
    docs = kernels.owners(xp.asarray(chunk.cells.starts), len(counts))[present]
    words, counts = xp.asarray(chunk.cells.words)[present], counts[present]
    sizes = xp.ones(len(words), np.int32) if method.by_cell else counts.astype(np.int32)
    items = xp.concatenate([xp.zeros(1, np.int32), xp.cumsum(sizes, dtype=np.int32)])
    cell_start = xp.searchsorted(docs, xp.arange(n_docs + 1, dtype=np.int32))
    stored = counts.astype(np.float32).view(np.int32) if method.by_cell else sizes

    cells, n_placed = xp.empty((len(words), 4), np.int32), 0
    tile_start, grids, n_tiles = [xp.empty(0, np.int32)], [], 0
    for block in range(settings.n_blocks):  # a block's cells lie together, to be streamed alone
        low, high = settings.block_edges[block : block + 2]
        for first_doc, end_doc in bands(n_docs, method.width(settings.n_topics)):
            first, end = to_host(cell_start[xp.asarray([first_doc, end_doc])]).tolist()
            inside = first + xp.flatnonzero((words[first:end] >= low) & (words[first:end] < high))
            if not len(inside):
                continue
            entries = Entries(docs[inside] - first_doc, words[inside] - low, sizes[inside])
            order, starts, n_processors, balance = _arrange(entries, settings.n_processors)
            columns = entries.docs, entries.words, items[inside], stored[inside]
            for column, values in enumerate(columns):
                cells[n_placed : n_placed + len(order), column] = values[order]
            n_tokens = int(xp.ceil(counts[inside]).astype(np.int64).sum())
            grids.append(
                Grid(block, first_doc, end_doc, n_processors, n_tiles, n_tokens, n_tokens / balance)
            )
            tile_start.append((starts + n_placed).astype(np.int32))
            n_placed, n_tiles = n_placed + len(order), n_tiles + len(starts)
    return TiledTokens(
        words=words if method.by_cell else kernels.expand(chunk.cells, items[cell_start]),
        doc_start=items[cell_start],
        counts=stored.view(np.float32) if method.by_cell else xp.empty(0, np.float32),
        cells=cells,
        tile_start=xp.concatenate(tile_start),
        grids=tuple(grids),
        first_row=chunk.first_row,
    )


class Tiled(Sampler[TiledTokens]):
    """The planning half of a sampler that works through tiles."""

    token_kernels: TokenKernels

    def prepare(self, chunk: Chunk) -> TiledTokens:
        return cut(chunk, self.settings, self.token_kernels)

    def loads(self, tokens: TiledTokens) -> np.ndarray:
        loads = np.zeros(self.settings.n_blocks)
        for grid in tokens.grids:
            loads[grid.block] += grid.load
        return loads

    def start(self, tokens: TiledTokens) -> Array:
        """A uniformly drawn topic for each item."""
        draw = self.token_kernels.first_topics
        return draw(self.settings, tokens.doc_start, len(tokens.words), tokens.first_row)
