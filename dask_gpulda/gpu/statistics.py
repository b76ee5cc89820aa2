"""What is gathered from a chain's counts between sweeps: histograms, and the sum of its samples.

CuPy would compile some thirty kernels of its own for the same work, during a worker's first fit.
"""

from __future__ import annotations

import functools

import cupy
import numpy as np

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array, Sparse
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.sampling.averaging import STRETCH, Slab
from dask_gpulda.sampling.histograms import EMPTY, Histogram, Statistics

#: Values below this are tallied in an array, and the few others are listed.
_DIRECT = 1 << 17


def _tally(values: Array, room: int = 1 << 14) -> Histogram:
    count = kernel("statistics.cu", "tally")
    times, listed = cupy.zeros(_DIRECT + 1, np.uint64), cupy.empty(room, np.int64)
    count.launch(
        min(count.blocks_for(values.size), 4 * cuda.multiprocessors()),
        values=cupy.ascontiguousarray(values),
        value_bytes=values.itemsize,
        n_values=values.size,
        n_direct=_DIRECT,
        times=times,
        listed=listed,
        room=room,
    )
    times = times.get().view(np.int64)
    if (n_listed := int(times[-1])) > room:
        return _tally(values, n_listed)
    seen = np.flatnonzero(times[:-1])
    large, large_times = np.unique(listed.get()[:n_listed], return_counts=True)
    return Histogram(np.append(seen, large), np.append(times[seen], large_times))


def of_documents(doc_topic: Sparse) -> Statistics:
    n_docs, n_topics = doc_topic.shape
    keys, lengths = cupy.empty(len(doc_topic.data), np.int64), cupy.empty(n_docs, np.int64)
    describe = kernel("statistics.cu", "describe_documents")
    describe.launch(
        describe.blocks_for(n_docs, threads_each=32),
        starts=doc_topic.indptr,
        topics=doc_topic.indices,
        counts=doc_topic.data,
        n_docs=n_docs,
        n_topics=n_topics,
        keys=keys,
        lengths=lengths,
    )
    return Statistics(_tally(keys), _tally(lengths), EMPTY)


def of_words(word_topic: Array) -> Statistics:
    return Statistics(EMPTY, EMPTY, _tally(word_topic))


def add_sample(total: Slab, word_topic: Array, weight: int) -> Slab:
    add, n_stretches = kernel("statistics.cu", "add_sample"), -(-word_topic.size // STRETCH)
    sizes = cupy.empty(n_stretches, np.int32)
    launch = functools.partial(
        add.launch,
        add.blocks_for(n_stretches, threads_each=32),
        counts=word_topic,
        n_counts=word_topic.size,
        weight=weight,
        old_where=cupy.asarray(total.where),
        old_values=cupy.asarray(total.values),
        n_old=len(total.where),
        sizes=sizes,
    )
    launch(starts=None, where=None, values=None)
    starts = np.append(0, sizes.get()).cumsum(dtype=np.int32)
    where, values = cupy.empty(int(starts[-1]), np.int32), cupy.empty(int(starts[-1]), np.float32)
    launch(starts=cupy.asarray(starts), where=where, values=values)
    return Slab(where, values)
