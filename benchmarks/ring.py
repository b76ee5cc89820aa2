"""Each transport beside "dask", and what the blocks of a ring add to the sampling."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.clusters import on_disk, sweep_seconds
from benchmarks.gpu import nyt
from benchmarks.timing import header, row
from benchmarks.workers import cuda_workers, forked_workers
from dask_gpulda import LDA
from dask_gpulda.cluster import costs
from dask_gpulda.cluster.plan import make_layout
from dask_gpulda.cluster.runner import Runner
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.schedules.single import Single
from dask_gpulda.cluster.shards import Shards, with_counts
from dask_gpulda.cluster.visit import Counts, Visit
from dask_gpulda.estimator.parameters import make_job
from dask_gpulda.sampling.protocol import Priors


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


@dataclass(frozen=True)
class _Cut(Single):
    """One shard in several blocks."""

    n_blocks: int = 1


def _visit(counts, work, n_blocks, n_copies):
    """A shard of so many copies of one chunk, its blocks, and its priors."""
    corpus, job = ScannedCounts(Runner(), counts, "gibbs", "cuda"), make_job(LDA(128), "cuda")
    layout, priors = make_layout(corpus, _Cut(work, 1, n_blocks)), Priors(np.full(128, 0.39), 0.01)
    placed = Shards(Runner(), corpus, job, seed=0, n_shards=1, layout=layout).place()
    state = with_counts(placed, None, 0, priors, None, corpus.weight)
    (tokens,), (shard,) = placed.tokens[0], state.shards
    chunks = [tokens._replace(first_row=copy * work.n_docs) for copy in range(n_copies)]
    shard = shard._replace(states=shard.states * n_copies, totals=shard.totals * n_copies)
    blocks = [Counts(*(array * n_copies for array in Counts.of(b))) for b in state.blocks]
    return Visit(placed.settings, chunks, shard), blocks, priors


def cutting(block_counts=(1, 4, 8, 16, 64), n_copies=4, sweeps=6):
    """What one GPU's sampling alone costs, by the number of blocks that cut each document."""
    import cupy

    counts = nyt().train[:200_000]
    work = costs.Work(int(counts.sum()), counts.nnz, *counts.shape, 128)
    header("blocks", "G tokens/s", "times as long as one block", "model's", "host's share")
    alone = None
    for n_blocks in block_counts:
        visit, blocks, priors = _visit(counts, work, n_blocks, n_copies)
        for first in (1, 1 + sweeps):  # the first sweeps change more topics, and take longer
            began = time.perf_counter()
            for sweep in range(first, first + sweeps):
                for index, block in enumerate(blocks):
                    visit.sample(index, block, [(sweep, priors)])
            queuing = time.perf_counter() - began
            cupy.cuda.get_current_stream().synchronize()
            seconds = time.perf_counter() - began
        alone = alone or seconds
        speed = sweeps * n_copies * work.n_tokens / seconds / 1e9
        figures = speed, seconds / alone, work.slowing(n_blocks), queuing / seconds
        row(n_blocks, *(f"{figure:.2f}" for figure in figures))
