"""How often topics' top words meet in a window that slides over each document.

The counts are gensim's, so that coherences compare with published ones. In particular, a word
leaves the window with the first of its tokens that does, even if it has another inside.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from dask_gpulda.model.quality import Together, numbered

Vector = np.ndarray

_OUTSIDE = -1


def in_windows(
    starts: Vector, columns: Vector, top_columns: Vector, n_words: int, window: int
) -> Together:
    """Count meetings in documents whose tokens are `columns` from `starts`, with -1 for unknown."""
    by_column, by_rank = numbered(top_columns, n_words)
    # Each numbered word's places among the top words, as topic * n_ranks + rank.
    places = np.argsort(by_rank.ravel(), kind="stable")
    first_place = np.searchsorted(by_rank.ravel()[places], np.arange(by_rank.max() + 2))
    pairs = np.zeros((*by_rank.shape, by_rank.shape[1]), np.int64)
    starts = starts.astype(np.int64)
    n_windows = _slide(starts, by_column[columns], window, by_rank, places, first_place, pairs)
    # A pair was counted under whichever of its words left first.
    pairs += np.where(np.eye(by_rank.shape[1], dtype=bool), 0, pairs.transpose(0, 2, 1))
    return Together(n_windows, pairs)


@njit(nogil=True, cache=True)
def _slide(
    starts: Vector,
    words: Vector,
    window: int,
    by_rank: Vector,
    places: Vector,
    first_place: Vector,
    pairs: Vector,
) -> int:
    """Add to `pairs` the windows that two words share, when one leaves. Returns the windows."""
    since = np.full(len(first_place) - 1, _OUTSIDE, np.int64)

    def enter(word: int, now: int) -> None:
        if word and since[word] == _OUTSIDE:
            since[word] = now

    def leave(word: int, now: int) -> None:
        if since[word] != _OUTSIDE:
            for place in places[first_place[word] : first_place[word + 1]]:
                topic, rank = divmod(place, by_rank.shape[1])
                for other_rank in range(by_rank.shape[1]):
                    other_since = since[by_rank[topic, other_rank]]
                    if other_since != _OUTSIDE:
                        pairs[topic, rank, other_rank] += now - max(since[word], other_since)
            since[word] = _OUTSIDE

    now = 0
    for doc in range(len(starts) - 1):
        first, end = starts[doc], starts[doc + 1]
        for token in range(first, end):
            if token - first >= window:
                now += 1
                leave(words[token - window], now)
            enter(words[token], now)
        now += 1
        for token in range(max(first, end - window), end):
            leave(words[token], now)
    return now
