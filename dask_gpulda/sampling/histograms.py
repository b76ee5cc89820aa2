"""How often each count occurs: all that the priors and the log-likelihood need of a fit's state.

Histograms are small and hold integers, so they merge exactly in any order.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Histogram(NamedTuple):
    """Positive `values` in order, and how many `times` each occurs."""

    values: np.ndarray
    times: np.ndarray


class Statistics(NamedTuple):
    """Histograms of a fit's counts."""

    #: Of `count * n_topics + topic`, over the nonzero entries of `doc_topic`.
    doc_topic: Histogram
    doc_length: Histogram
    word_topic: Histogram


EMPTY = Histogram(np.empty(0, np.int64), np.empty(0, np.int64))
NOTHING = Statistics(EMPTY, EMPTY, EMPTY)


def _merge(parts: list[Histogram]) -> Histogram:
    values, which = np.unique(np.concatenate([p.values for p in parts]), return_inverse=True)
    times = np.zeros(len(values), np.int64)
    np.add.at(times, which, np.concatenate([part.times for part in parts]))
    return Histogram(values.astype(np.int64), times)


def merge(parts: list[Statistics]) -> Statistics:
    return Statistics(*(_merge(list(field)) for field in zip(*parts, strict=True)))
