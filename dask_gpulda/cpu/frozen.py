"""What the draws of one batch read.

Numba cannot read a function's cache if that names a class which is gone. So whoever renames one of
these, or another tuple that a kernel takes, renames the kernels too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

F32 = np.float32
Vector = np.ndarray


class FrozenChunk(NamedTuple):
    """A chunk during one batch. `topics` stay as they are, and draws go to `drawn`."""

    words: Vector
    doc_start: Vector
    topics: Vector
    drawn: Vector
    long_counts: Vector
    first_row: int


class FrozenBlock(NamedTuple):
    """One block's counts, which stay as they are during a batch."""

    word_topic: Vector
    first_word: int
    beta: F32
    #: For each topic, `1 / (topic_total + V beta)`, and the same without one of its own tokens.
    scale: Vector
    scale_without: Vector
