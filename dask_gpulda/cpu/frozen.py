"""What the draws of one batch read, in `dense.py` and in `rejection.py`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

F32 = np.float32
Vector = np.ndarray


class Corpus(NamedTuple):
    """A chunk during one batch. `topics` stay as they are, and draws go to `drawn`."""

    words: Vector
    doc_start: Vector
    topics: Vector
    drawn: Vector
    long_counts: Vector
    first_row: int


class Model(NamedTuple):
    """One block's counts, which stay as they are during a batch."""

    word_topic: Vector
    first_word: int
    beta: F32


class Factors(NamedTuple):
    """The topics' part in the weights, which is fixed for a batch."""

    alpha: Vector
    scale: Vector
    #: The scale without one of the topic's own tokens.
    scale_without: Vector
    #: Topics come in groups of `2 ** group_bits`. Each group's sum of `alpha * scale`.
    group_bits: int
    group_prior: Vector


def topic_factors(topic_total: Vector, alpha: Vector, beta_sum: float) -> Factors:
    scale = (1 / (topic_total + beta_sum)).astype(F32)
    scale_without = (1 / (np.maximum(topic_total - 1, 0) + beta_sum)).astype(F32)
    group_bits = len(alpha).bit_length() // 2
    prior = np.bincount(np.arange(len(alpha)) >> group_bits, alpha * scale.astype(np.float64))
    return Factors(alpha, scale, scale_without, group_bits, prior)
