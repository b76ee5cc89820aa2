"""Each transport beside "dask"."""

from functools import partial

import numpy as np

from benchmarks.clusters import on_disk, sweep_seconds
from benchmarks.gpu import nyt
from benchmarks.timing import header, row
from benchmarks.workers import cuda_workers, forked_workers
from dask_gpulda.cluster.costs import BYTES_PER_SECOND, Work
from dask_gpulda.cluster.schedule import names


def shared_gpu(sweeps=20):
    """100M tokens on 2 and 4 workers that share one GPU, where NCCL can use only sockets.

    The cost model is told that each worker has its share of the GPU's speed.
    """
    transports, counts = ("nccl", "peer", "dask"), nyt().train
    work = Work(int(counts.sum()), counts.nnz, *counts.shape, 128)
    header("schedule", "workers", *(f"{name}, ms a sweep" for name in (*transports, "model")))
    with cuda_workers(4), on_disk(counts) as corpus:
        for schedule, n_shards in [("diagonal", 2), *((name, 4) for name in names(4))]:
            fit = partial(sweep_seconds, corpus, sweeps, n_shards=n_shards, schedule=schedule)
            plan = work.schedule(schedule, n_shards)
            seconds = [fit(transport=transport) for transport in transports]
            seconds.append(work.sweep_seconds(plan, work.sampling_seconds(1), BYTES_PER_SECOND))
            row(schedule, n_shards, *(f"{1e3 * figure:.1f}" for figure in seconds))


def tiny():
    """So few tokens on 4 CPU workers that the schedule is all the time."""
    counts = np.random.default_rng(0).poisson(0.1, (200, 200))
    header("schedule", "peer, ms a sweep", "dask, ms a sweep", "times as fast")
    with forked_workers(4):
        for schedule in ("diagonal", "allreduce"):
            fit = partial(sweep_seconds, counts, n_shards=4, schedule=schedule, device="cpu")
            peer, dask = fit(100, transport="peer"), fit(20, transport="dask")
            row(schedule, f"{1e3 * peer:.1f}", f"{1e3 * dask:.1f}", f"{dask / peer:.1f}")
