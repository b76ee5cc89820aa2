"""Spreads the changes to a block's commonest words over several copies of their rows.

Atomic additions to one address take turns. In one of 16 blocks, a word with a 200th of all tokens
has a twelfth of the block's, and its row would hold up the whole kernel.
"""

from __future__ import annotations

import cupy
import numpy as np

from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.sampling.batches import HOT_COPIES, HOT_WORDS


class HotRows:
    """Those of one block. Sums are exact, so which words are chosen changes no result."""

    def __init__(self, word_topic: Array) -> None:
        n_words, n_topics = word_topic.shape
        self._words = cupy.argsort(word_topic.sum(axis=1))[-HOT_WORDS:].astype(np.int32)
        #: For each word, its place among the hot ones from 1, or else 0.
        self.places = cupy.zeros(n_words, np.uint8)
        self.places[self._words] = cupy.arange(1, len(self._words) + 1, dtype=np.uint8)
        self.changes = cupy.zeros((len(self._words), HOT_COPIES, n_topics), np.int32)

    def add_to(self, word_topic: Array) -> None:
        """Move the changes into the block's counts."""
        kernel("tokens.cu", "add_hot_rows").launch(
            len(self._words),
            hot_words=self._words,
            changes=self.changes,
            n_topics=word_topic.shape[1],
            word_topic=word_topic,
        )
