"""Token-balanced document shards and word blocks, and the diagonal order in which they meet.

In epoch `e`, shard `p` samples word block `(m p + e) mod (m P)`, where there are `P` shards and `m`
blocks to a shard. No two shards then share a document or a word (Yan, Xu and Qi, NIPS 2009).
"""

from __future__ import annotations

import heapq

import numpy as np

#: The commonest words are placed one by one. The rest are light enough to be dealt in runs.
_PLACED_SINGLY = 20_000


def even_targets(total: int, n_parts: int) -> list[int]:
    """The running totals at which `total` is cut into equal parts, without 0 and `total`."""
    return [total * part // n_parts for part in range(1, n_parts)]


def nearest_rows(ends: np.ndarray, targets: list[int]) -> list[int]:
    """For each target, the number of documents whose tokens come nearest to it.

    `ends` is the running total of the documents' tokens, starting at 0. Of equally near answers the
    least is given, so that cuts do not depend on how the documents were partitioned.
    """
    wanted = np.asarray(targets, np.int64)
    above = np.searchsorted(ends, wanted)
    below = np.maximum(above - 1, 0)
    return np.where(wanted - ends[below] <= ends[above] - wanted, below, above).tolist()


def word_blocks(frequency: np.ndarray, n_blocks: int) -> np.ndarray:
    """Each word's block, with the blocks' tokens as near equal as greedy placement makes them."""
    blocks = np.zeros(len(frequency), np.int32)
    if n_blocks == 1:
        return blocks
    order = np.argsort(-frequency, kind="stable")
    heavy, light = order[:_PLACED_SINGLY], order[_PLACED_SINGLY:]
    loads = [(0, 0, block) for block in range(n_blocks)]
    for word, tokens in zip(heavy.tolist(), frequency[heavy].tolist(), strict=True):
        load, n_words, blocks[word] = loads[0]
        heapq.heapreplace(loads, (load + tokens, n_words + 1, loads[0][2]))
    # Back and forth, so that no block always gets the commoner word of a run.
    turn = np.arange(len(light)) % (2 * n_blocks)
    blocks[light] = np.minimum(turn, 2 * n_blocks - 1 - turn)
    return blocks


def number_by_block(blocks: np.ndarray, n_blocks: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """New numbers for the words that make each block a range, and the edges of those ranges.

    Within a block the words keep their order.
    """
    slots = np.empty(len(blocks), np.int32)
    slots[np.argsort(blocks, kind="stable")] = np.arange(len(blocks))
    return slots, (0, *np.cumsum(np.bincount(blocks, minlength=n_blocks)).tolist())


def diagonal(epoch: int, n_shards: int, n_blocks: int) -> list[int]:
    """The block that each shard samples in this epoch."""
    return [(shard * (n_blocks // n_shards) + epoch) % n_blocks for shard in range(n_shards)]


def balance(loads: np.ndarray, n_tokens: float | None = None, ring_size: int = 0) -> float:
    """Eta: the share of the shards' time spent sampling, given tokens by shard and block.

    An epoch lasts as long as its largest task. Give `n_tokens` if `loads` counts idle time too,
    and `ring_size` if the shards are not all in one ring.
    """
    n_shards, n_blocks = loads.shape
    shards, ring_size = np.arange(n_shards), ring_size or n_shards
    orders = (np.resize(diagonal(e, ring_size, n_blocks), n_shards) for e in range(n_blocks))
    longest = sum(loads[shards, order].max() for order in orders)
    return float((loads.sum() if n_tokens is None else n_tokens) / n_shards / longest)
