"""A simulation of several GPUs: real worker processes, comms and blocks, and a sampler that waits.

It waits for a GPU's share of the sweep as measured on one GPU, and in the last row also for what
the cost model says that the blocks add to that, which `ring.cutting` checks.
"""

import ctypes
import time
from functools import partial

import numpy as np

from benchmarks.clusters import nyt_shaped_work
from benchmarks.corpora import NYT_WORDS
from benchmarks.timing import header, row
from benchmarks.workers import forked_workers
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.cluster import costs, visit
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.transports.team import Team
from dask_gpulda.sampling.protocol import Priors, Settings

_TOPICS = 128


class _Waiting:
    """Stands in for a GPU's sampler. Its one chunk is the seconds that an epoch takes."""

    def sample(self, seconds, state, **arguments):
        time.sleep(seconds)


def _simulate_sampling():
    visit.make_sampler = lambda settings: _Waiting()


def _keep_freed_memory():
    """As a GPU's pool does. Under Dask's settings glibc maps every block's pages anew."""
    trim_threshold, mmap_threshold = -1, -3  # from malloc.h
    ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
    ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 25)


def _planted_block(n_tokens, block, n_blocks):
    """Zipfian words, dealt out to the blocks, each with most of its tokens in a few topics."""
    weights = 1 / np.arange(10, NYT_WORDS + 10)
    frequency = (n_tokens * weights / weights.sum())[block::n_blocks]
    shares = np.random.default_rng(block).dirichlet(np.full(_TOPICS, 0.1), len(frequency))
    counts = np.rint(frequency[:, None] * shares).astype(np.int32)
    return visit.Counts(counts, counts.sum(axis=0, dtype=np.int64)).packed()


def _sweep(client, schedule, transport, sampling, sweeps):
    """The seconds of a sweep in which each worker waits for `sampling`, and the bytes it sends."""
    runner, n_blocks, workers = DaskRunner(client), schedule.n_blocks, sorted(client.nthreads())
    sizes = [len(range(block, NYT_WORDS, n_blocks)) for block in range(n_blocks)]
    edges = (0, *np.cumsum(sizes).tolist())
    shards = [visit.Shard([np.zeros(1)], np.zeros((n_blocks, _TOPICS), np.int64))] * len(workers)
    placed = Placed(
        runner=runner,
        settings=Settings("cpu", "gibbs", _TOPICS, NYT_WORDS, 0, edges),
        workers=workers,
        tokens=[[sampling / n_blocks] for _ in workers],
        schedule=schedule,
        team=None if transport == "dask" else Team(runner, workers, "cpu", transport),
    )
    plant = partial(runner.task, _planted_block, schedule.work.n_tokens)
    blocks, _ = runner.run([plant(b, n_blocks, on=w) for b, w in enumerate(placed.block_workers)])
    n_bytes, priors = sum(runner.sizes(blocks)), Priors(np.ones(_TOPICS), 0.01)
    for n_sweeps in (1, sweeps):  # the first opens the connections
        began = time.perf_counter()
        state = placed.advance(State(0, shards, blocks, priors), n_sweeps)
        kept, _ = runner.run([*state.shards, *state.blocks])
        runner.detach(kept, workers + placed.block_workers)
        seconds = (time.perf_counter() - began) / n_sweeps
    runner.reset()
    return seconds, n_bytes


def eight_gpus(n_gpus=8, n_tokens=10**10, sweeps=25):
    """Blocks are packed and unpacked on the CPU here."""
    work = nyt_shaped_work(n_tokens)
    schedule, ideal = work.schedule("diagonal", n_gpus), work.sampling_seconds(n_gpus)
    cut = ideal * work.slowing(schedule.n_blocks)
    cases = (
        ("dask", ideal, False),
        ("peer", ideal, False),
        ("peer", ideal, True),
        ("peer", cut, True),
    )
    sizes = "ms of sampling", "keeps freed memory", "MB sent"
    header("transport", *sizes, "ms a sweep", "model's", "efficiency")
    with forked_workers(n_gpus, preload=__name__) as client:
        client.run(_simulate_sampling)
        for transport, sampling, keeps in cases:
            if keeps:
                client.run(_keep_freed_memory)
            n_sweeps = sweeps if transport == "peer" else 4
            seconds, n_bytes = _sweep(client, schedule, transport, sampling, n_sweeps)
            modelled = schedule.sweep_seconds(ideal * sampling / cut, costs.BYTES_PER_SECOND)
            row(
                transport,
                f"{1e3 * sampling:.0f}",
                keeps,
                f"{n_bytes / 1e6:.0f}",
                f"{1e3 * seconds:.0f}",
                f"{1e3 * modelled:.0f}" if transport == "peer" else "",
                f"{ideal / seconds:.0%}",
            )
