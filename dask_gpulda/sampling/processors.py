"""Cuts documents and words `n` ways each, so that the tiles of a diagonal take equally long.

In epoch `e`, processor `p` works on the tile of document group `p` and word group `(p + e) mod n`.
An epoch lasts as long as its heaviest tile, and the balance, eta, is the share of the processors'
time that is spent working (Yan, Xu and Qi, NIPS 2009).

Documents and words are first dealt by weight alone. The heaviest are then placed again, one by one
and heaviest first, each where it lengthens the epochs least. Passes over the cells run on the
device that holds them; only the placing, which is bounded, runs on the host.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from dask_gpulda.base.devices import Array, array_module, to_host
from dask_gpulda.sampling import cuts

F32 = np.float32
Vector = np.ndarray

#: The documents or words that are placed in one pass, times the number of groups.
_MOST_ENTRIES = 1 << 23

#: Passes alternate between documents and words until they have cost about this many steps.
_STEPS, _MOST_PASSES = 1 << 28, 16

#: What a tile pays for standing above its epoch's peak, beside its squared load.
_PEAK_PRICE = 0.01


class Entries(NamedTuple):
    """A document, a word and a positive whole weight for each cell, as NumPy or CuPy arrays."""

    docs: Array
    words: Array
    weights: Array


class Partition(NamedTuple):
    """Each document's group and each word's, on the host."""

    doc_groups: Vector
    word_groups: Vector
    n_processors: int

    def tiles(self, entries: Entries) -> Array:
        """Each cell's tile, numbered `epoch * n_processors + processor`."""
        xp, n = array_module(entries.docs), np.int32(self.n_processors)
        processors = xp.asarray(self.doc_groups)[entries.docs]
        return (xp.asarray(self.word_groups)[entries.words] - processors) % n * n + processors

    def loads(self, entries: Entries) -> Vector:
        """Each tile's weight, by epoch and processor."""
        n = self.n_processors
        return to_host(_sums(self.tiles(entries), entries.weights, n * n)).reshape(n, n)

    def balance(self, entries: Entries) -> float:
        """Eta, from `1 / n_processors` to 1."""
        loads = self.loads(entries)
        return float(loads.sum() / self.n_processors / loads.max(axis=1).sum())


def _sums(keys: Array, weights: Array, n_keys: int = 0) -> Array:
    """Whole numbers add up exactly in float64, so the order of a GPU's atomics cannot matter."""
    return array_module(keys).bincount(keys, weights.astype(np.float64), minlength=n_keys)


def most_processors(entries: Entries) -> int:
    """How many groups there can be before one document or one word is more than a group's share."""
    by_doc, by_word = _sums(entries.docs, entries.weights), _sums(entries.words, entries.weights)
    return int(float(by_doc.sum()) / max(float(by_doc.max()), float(by_word.max())))


@njit(nogil=True, cache=True)
def _peak(loads: Vector, lag: int) -> F32:
    peak, n = F32(0), len(loads)
    for other in range(n):
        group = other + lag
        peak = max(peak, loads[other, group - n if group >= n else group])
    return peak


@njit(nogil=True, cache=True)
def _place(profiles: Vector, groups: Vector, loads: Vector, price: F32, afresh: bool) -> None:
    """Move each item in turn to its best group; if `afresh`, after all have been taken out.

    `profiles[item, other]` is an item's weight in each group of the other axis, `loads[other,
    group]` is a tile's, and the tiles of one epoch have the same `lag = (group - other) mod n`.
    """
    n = len(loads)
    if afresh:
        for item in range(len(groups)):
            for each in range(n):
                loads[each, groups[item]] -= profiles[item, each]
    # Twice over, so that the peaks that one row of `loads` meets are a slice.
    peaks, costs = np.empty(2 * n, F32), np.empty(n, F32)
    for lag in range(n):
        peaks[lag] = peaks[lag + n] = _peak(loads, lag)
    for item in range(len(groups)):
        others = np.flatnonzero(profiles[item])
        if not afresh:
            for other in others:
                lag = (groups[item] - other) % n
                was_peak = loads[other, groups[item]] >= peaks[lag]
                loads[other, groups[item]] -= profiles[item, other]
                if was_peak:
                    peaks[lag] = peaks[lag + n] = _peak(loads, lag)
        costs[:] = 0
        for other in others:
            weight, row, met = profiles[item, other], loads[other], peaks[n - other :]
            for group in range(n):
                excess = max(row[group] + weight - met[group], F32(0))
                costs[group] += weight * row[group] + price * excess
        groups[item] = best = int(np.argmin(costs))
        for other in others:
            lag = int(best - other + (n if best < other else 0))
            loads[other, best] += profiles[item, other]
            peaks[lag] = peaks[lag + n] = max(peaks[lag], loads[other, best])


class _Axis:
    """The documents or the words, and their groups so far."""

    def __init__(self, items: Array, weights: Array, n_groups: int) -> None:
        totals = to_host(_sums(items, weights)).astype(np.int64)
        self._items, self._weights, self._n_groups = items, weights, n_groups
        self.groups = cuts.word_blocks(totals, n_groups)
        n_heavy = min(int(np.count_nonzero(totals)), _MOST_ENTRIES // n_groups)
        self._heavy = np.argsort(-totals, kind="stable")[:n_heavy]

    def cell_groups(self) -> Array:
        return array_module(self._items).asarray(self.groups)[self._items]

    def place(self, others: Array, afresh: bool) -> int:
        """Place the heavy items, given each cell's group on the other axis. Returns the steps."""
        xp, n, n_heavy = array_module(others), self._n_groups, len(self._heavy)
        # The light items of a group share one more row, after those of the heavy items.
        rows = self.groups + np.int32(n_heavy)
        rows[self._heavy] = np.arange(n_heavy)
        keys = xp.asarray(rows)[self._items] * np.int32(n) + others
        profiles = _sums(keys, self._weights, (n_heavy + n) * n).reshape(-1, n)[:n_heavy]
        loads = _sums(others * np.int32(n) + self.cell_groups(), self._weights, n * n)
        groups, price = self.groups[self._heavy], F32(_PEAK_PRICE * float(loads.sum()) / n)
        profiles, loads = to_host(profiles.astype(F32)), to_host(loads.astype(F32)).reshape(n, n)
        _place(profiles, groups, loads, price, afresh)
        self.groups[self._heavy] = groups
        return n * int(np.count_nonzero(profiles)) + 16 * len(others)


def partition(entries: Entries, n_processors: int) -> Partition:
    """Groups with a high balance. The same cells give the same groups on any device.

    Parameters
    ----------
    entries : Entries
        At least one cell.
    n_processors : int
        The number of groups of documents, and of words.

    Examples
    --------
    >>> entries = Entries(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), np.array([3, 1, 1, 3]))
    >>> partition(entries, 2).balance(entries)
    1.0
    """
    docs, words = (_Axis(items, entries.weights, n_processors) for items in entries[:2])
    steps = 0
    for turn in range(_MOST_PASSES if n_processors > 1 else 0):
        moving, fixed = (words, docs) if turn % 2 else (docs, words)
        steps += moving.place(fixed.cell_groups(), afresh=turn == 0)
        if steps > _STEPS:
            break
    return Partition(docs.groups, words.groups, n_processors)
