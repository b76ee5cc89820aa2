"""Takes a batch's draws into the topics and the counts."""

from __future__ import annotations

import numpy as np

from dask_gpulda.cpu.frozen import FrozenBlock, FrozenChunk
from dask_gpulda.cpu.seats import prefetch_piece
from dask_gpulda.cpu.simd import U64, atomic_add, inlined, kernel, prefetch
from dask_gpulda.cpu.threads import Threads

Vector = np.ndarray

#: How many cells are listed before they are changed, and how far ahead they are fetched.
_LISTED, _AHEAD = 4096, 32

#: How many pieces ahead tokens are fetched.
_PIECES_AHEAD = 4


@inlined
def _add(cells: Vector, n_cells: int, word_topic: Vector, shared: bool) -> None:
    """Take a token from each even cell of `word_topic`, and add it to the next one."""
    for i in range(U64(0), n_cells, U64(2)):
        for j, change in (i, -1), (i + U64(1), 1):
            prefetch(word_topic, cells[j + U64(_AHEAD)], to_write=True)
            if shared:
                atomic_add(word_topic, cells[j], change)
            else:
                word_topic.flat[cells[j]] += change


@kernel
def _move_tokens(
    thread: int,
    n_threads: int,
    pieces: Vector,
    chunk: FrozenChunk,
    block: FrozenBlock,
    changes: Vector,
    room: Vector,
) -> None:
    words, _, topics, drawn, long_counts, _ = chunk
    n_topics, own_changes = len(block.scale), changes[thread]
    moved, cells, n_cells = room[thread, 0], room[thread, 1], U64(0)
    for piece in range(thread, len(pieces), n_threads):
        later = min(piece + _PIECES_AHEAD * n_threads, len(pieces) - 1)
        prefetch_piece(chunk, pieces[later, 1], pieces[later, 2])
        n_moved, long_row = U64(0), pieces[piece, 3]
        for token in range(U64(pieces[piece, 1]), U64(pieces[piece, 2])):
            moved[n_moved] = token
            n_moved += U64(topics[token] != drawn[token])
        for i in range(n_moved):
            token = moved[i]
            old, new = topics[token], drawn[token]
            row = (words[token] - block.first_word) * n_topics
            cells[n_cells], cells[n_cells + U64(1)] = row + old, row + new
            n_cells += U64(2)
            own_changes[old] -= 1
            own_changes[new] += 1
            topics[token] = new
            if long_row >= 0:
                atomic_add(long_counts, long_row * n_topics + old, -1)
                atomic_add(long_counts, long_row * n_topics + new, 1)
        if n_cells > U64(_LISTED) or piece + n_threads >= len(pieces):
            _add(cells, n_cells, block.word_topic, n_threads > 1)
            n_cells = U64(0)


def move_tokens(threads: Threads, pieces: Vector, chunk: FrozenChunk, block: FrozenBlock) -> Vector:
    """Move each token of the pieces to the topic that it drew. Returns the topics' gains."""
    _, start, end, _ = pieces[0]  # the longest
    room = np.empty((threads.count, 2, _LISTED + 2 * (end - start) + _AHEAD), U64)
    # Each thread's row has a spare cache line, so that no two write to the same.
    changes = np.zeros((threads.count, len(block.scale) + 8), np.int64)
    threads.run(_move_tokens, pieces, chunk, block, changes, room)
    return changes.sum(axis=0)[: len(block.scale)]
