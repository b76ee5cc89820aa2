"""Each transport beside "dask"."""

from functools import partial

import numpy as np

from benchmarks.clusters import on_disk, sweep_seconds
from benchmarks.gpu import nyt
from benchmarks.timing import header, row
from benchmarks.workers import cuda_workers, forked_workers


def shared_gpu(schedules=("diagonal", "allreduce"), sweeps=40):
    """100M tokens on 2 and 4 workers that share one GPU, where NCCL can use only sockets."""
    transports = "nccl", "peer", "dask"
    header("schedule", "workers", *(f"{transport}, ms a sweep" for transport in transports))
    with cuda_workers(4), on_disk(nyt().train) as corpus:
        for schedule in schedules:
            for n_shards in (2, 4):
                fit = partial(sweep_seconds, corpus, sweeps, n_shards=n_shards, schedule=schedule)
                row(schedule, n_shards, *(f"{1e3 * fit(transport=t):.1f}" for t in transports))


def tiny():
    """So few tokens on 4 CPU workers that the schedule is all the time."""
    counts = np.random.default_rng(0).poisson(0.1, (200, 200))
    header("schedule", "peer, ms a sweep", "dask, ms a sweep", "times as fast")
    with forked_workers(4):
        for schedule in ("diagonal", "allreduce"):
            fit = partial(sweep_seconds, counts, n_shards=4, schedule=schedule, device="cpu")
            peer, dask = fit(100, transport="peer"), fit(20, transport="dask")
            row(schedule, f"{1e3 * peer:.1f}", f"{1e3 * dask:.1f}", f"{dask / peer:.1f}")
