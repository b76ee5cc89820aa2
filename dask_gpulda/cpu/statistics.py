"""What is gathered from a chain's counts between sweeps: histograms, and the sum of its samples."""

from __future__ import annotations

import numpy as np

from dask_gpulda.base.devices import Sparse
from dask_gpulda.sampling.averaging import Slab
from dask_gpulda.sampling.histograms import EMPTY, Histogram, Statistics


def _tally(values: np.ndarray) -> Histogram:
    return Histogram(*np.unique(values[values > 0].astype(np.int64), return_counts=True))


def of_documents(doc_topic: Sparse) -> Statistics:
    counts = doc_topic.data.astype(np.int64)
    keys = np.where(counts > 0, counts * doc_topic.shape[1] + doc_topic.indices, 0)
    lengths = np.diff(np.append(0, np.cumsum(counts))[doc_topic.indptr])
    return Statistics(_tally(keys), _tally(lengths), EMPTY)


def of_words(word_topic: np.ndarray) -> Statistics:
    return Statistics(EMPTY, EMPTY, _tally(word_topic))


def add_sample(total: Slab, word_topic: np.ndarray, weight: int) -> Slab:
    counts = word_topic.reshape(-1)
    present = counts > 0
    present[total.where] = True
    where = np.flatnonzero(present)
    values = counts[where].astype(np.float32) * np.float32(weight)
    values[np.searchsorted(where, total.where)] += total.values
    return Slab(where.astype(np.int32), values)
