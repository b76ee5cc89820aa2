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
from benchmarks.timing import Watcher, header, row
from benchmarks.workers import LOOPBACK, forked_workers
from dask_gpulda import LDA
from dask_gpulda.cluster.budget import best_schedule
from dask_gpulda.cluster.costs import BYTES_PER_SECOND, Capacity, Work
from dask_gpulda.cluster.schedule import names

H100 = Capacity(host=10**12, device=80 * 10**9, speed=1)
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


def nyt_shaped_work(n_tokens):
    """The sizes of so many tokens of the NYT-shaped corpus, at 128 topics."""
    return Work(n_tokens, n_tokens * 6 // 10, n_tokens // 333, corpora.NYT_WORDS, 128)


def sweep_seconds(counts, sweeps, **options):
    """Of a real fit at 128 topics, after its first window, with the gaps between its windows."""
    reports, priors = [], {"doc_topic_prior": 50 / 128, "topic_word_prior": 0.01}
    lda = LDA(128, max_iter=sweeps + 1, random_state=0, **priors, **options)
    lda.set_callbacks(Watcher(reports.append)).fit(counts)
    return (reports[-1].seconds - reports[0].seconds) / sweeps


def cpu_workers(n_docs=30_000):
    """Eight one-thread workers against one."""
    counts, alone = nyt().train[:n_docs], None
    work = Work(int(counts.sum()), counts.nnz, *counts.shape, 128, "cpu")
    header("tokens", "schedule", "workers", "ms a sweep", "times as fast", "model's ms")
    with forked_workers(8), on_disk(counts) as corpus:
        for schedule, n_shards in (("diagonal", 1), *((name, 8) for name in names(8))):
            layout = {"schedule": schedule, "n_shards": n_shards}
            seconds = sweep_seconds(corpus, 2 + n_shards, device="cpu", **layout)
            alone, plan = alone or seconds, work.schedule(schedule, n_shards)
            modelled = work.sweep_seconds(plan, work.sampling_seconds(n_shards), BYTES_PER_SECOND)
            figures = f"{1e3 * seconds:.0f}", f"{alone / seconds:.1f}", f"{1e3 * modelled:.0f}"
            row(f"{work.n_tokens:,}", schedule, n_shards, *figures)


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
    asked = "diagonal", "allreduce", "auto"
    header("tokens", "GPUs", "ideal s a sweep", *asked, "its choice", "at 10 GB/s")
    for n_tokens, n_gpus in ((10**10, 2), (10**10, 8), (10**11, 8), (10**11, 64), (10**12, 64)):
        work, rooms = nyt_shaped_work(n_tokens), [H100] * n_gpus
        ideal = work.sampling_seconds(n_gpus)
        plans = [best_schedule(work, name, n_gpus, rooms) for name in asked]
        seconds = [ideal, *(work.sweep_seconds(plan, ideal, BYTES_PER_SECOND) for plan in plans)]
        faster = work.sweep_seconds(plans[-1], ideal, 10e9)
        figures = (f"{figure:.3f}" for figure in seconds)
        row(f"{n_tokens:.0e}", n_gpus, *figures, plans[-1].name, f"{faster:.3f}")
