"""Scaling over workers, beside the cost model, and the client's and scheduler's memory."""

import gc
import tempfile
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster
from scipy import sparse

from benchmarks import corpora
from benchmarks.gpu import nyt
from benchmarks.timing import Watcher, header, row, timed_fit
from benchmarks.workers import LOOPBACK, cuda_workers
from dask_gpulda import LDA
from dask_gpulda.cluster.costs import BYTES_PER_SECOND, Work
from dask_gpulda.cluster.schedules import SCHEDULES, make_schedule

_ARRAYS = ("data", "indices", "indptr")


def _read(folder, shape):
    arrays = (np.asarray(np.load(Path(folder, f"{name}.npy"), mmap_mode="r")) for name in _ARRAYS)
    matrix = sparse.csr_matrix(tuple(arrays), shape)
    matrix.has_canonical_format = True
    return matrix


@contextmanager
def on_disk(counts, n_tiles=1):
    """The corpus `n_tiles` times over, as a Dask array that the workers read themselves."""
    with tempfile.TemporaryDirectory() as folder:
        for name in _ARRAYS:
            np.save(Path(folder, name), getattr(counts, name).astype(np.int32))
        parts = [dask.delayed(_read, pure=False)(folder, counts.shape) for _ in range(n_tiles)]
        yield da.concatenate([da.from_delayed(p, counts.shape, meta=counts[:0]) for p in parts])


def _compare(counts, n_tiles, device, sweeps, layouts):
    header("tokens", "schedule", "workers", "s a sweep", "speed-up", "model's s", "totals right")
    sizes = n_tiles * counts.sum(), n_tiles * counts.nnz, n_tiles * counts.shape[0], counts.shape[1]
    frequency, alone = n_tiles * counts.sum(axis=0).T, None
    for _ in range(2):  # so that every worker has compiled, and has its memory pool
        timed_fit(counts[:400], 128, 1, False, device=device, n_shards=layouts[-1][1])
    with on_disk(counts, n_tiles) as corpus:
        for schedule, n_shards in layouts:
            options = {"device": device, "schedule": schedule, "n_shards": n_shards}
            run = timed_fit(corpus, 128, sweeps, False, **options)
            seconds = run.sweep_seconds / sweeps
            alone = alone or seconds
            work = Work(*map(int, sizes), 128, device)
            sampling = work.sampling_seconds(1 if device == "cuda" else n_shards)  # one GPU for all
            plan = make_schedule(schedule, work, n_shards)
            predicted = plan.sweep_seconds(sampling, BYTES_PER_SECOND)
            right = np.array_equal(run.lda.word_topic_.sum(axis=1), frequency)
            figures = f"{seconds:.3f}", f"{alone / seconds:.2f}", f"{predicted:.3f}"
            row(f"{sizes[0]:,}", schedule, n_shards, *figures, right)


def cpu_workers():
    """Eight one-thread workers against one."""
    layouts = [("diagonal", 1), ("diagonal", 8), ("allreduce", 8)]
    with LocalCluster(n_workers=8, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster):
        _compare(nyt().train, 1, "cpu", 5, layouts)


def shared_gpu():
    """Two dask-cuda workers on one GPU against one, on more than 2^31 tokens."""
    layouts = [("diagonal", 1), ("diagonal", 2), ("allreduce", 2)]
    with cuda_workers(2):
        _compare(nyt().train, 22, "cuda", 100, layouts)


def _peak_megabytes(corpus, sweeps):
    process, sizes = psutil.Process(), []
    watcher = Watcher(lambda progress: sizes.append(process.memory_info().rss))
    gc.collect()
    LDA(16, max_iter=sweeps, n_shards=2, device="cpu").set_callbacks(watcher).fit(corpus)
    return round(max(sizes) / 1e6)


def client_memory():
    """The scheduler runs in this process, so one figure covers both."""
    counts = corpora.uci("kos")
    header("documents", "sweeps", "peak MB of client and scheduler")
    # Left alone, the scheduler's own logs fill for their first 100,000 entries.
    logs = {"distributed.admin.low-level-log-length": 1000, "distributed.admin.log-length": 1000}
    with (
        dask.config.set(logs),
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster),
    ):
        for n_tiles, sweeps in ((1, 10), (1, 100), (1, 1000), (10, 10), (100, 10)):
            with on_disk(counts, n_tiles) as corpus:
                row(f"{corpus.shape[0]:,}", sweeps, _peak_megabytes(corpus, sweeps))


def projection():
    """The cost model alone: nothing here is measured."""
    header("tokens", "GPUs", "network GB/s", "ideal s a sweep", *SCHEDULES)
    for n_tokens, n_workers in ((10**10, 1), (10**10, 8), (10**11, 8), (10**11, 64), (10**12, 64)):
        work = Work(n_tokens, n_tokens * 6 // 10, n_tokens // 333, corpora.NYT_WORDS, 128)
        ideal = work.sampling_seconds(n_workers)
        for network in (BYTES_PER_SECOND, 10e9)[: 1 + (n_workers > 1)]:
            plans = [make_schedule(name, work, n_workers) for name in SCHEDULES]
            seconds = [ideal, *(plan.sweep_seconds(ideal, network) for plan in plans)]
            row(f"{n_tokens:.0e}", n_workers, network / 1e9, *(f"{s:.2f}" for s in seconds))
