"""A simulation of several GPUs: real worker processes, schedules and comms, and GPUs that wait.

A worker waits for as long as the cost model says that its GPU is busy, which `cutting.py` checks on
one GPU. That includes the passes over the counts, so none is made here: a CPU would take a hundred
times as long. Each message has the size that planted counts, or their changes, have when packed.
"""

import ctypes
import functools
import time

import numpy as np

from benchmarks.clusters import H100, nyt_shaped_work
from benchmarks.corpora import NYT_WORDS
from benchmarks.timing import header, row
from benchmarks.workers import forked_workers
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.cluster import costs, tasks, visit, window, wire
from dask_gpulda.cluster.budget import best_schedule
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.transports.team import Team
from dask_gpulda.sampling.protocol import Priors, Settings

_TOPICS = 128
_TOTAL = np.zeros(_TOPICS, np.int64)


class _Waiting:
    """Stands in for a GPU's sampler. Its one chunk is the seconds that an epoch takes."""

    def __init__(self, settings):
        pass

    def follow(self, seconds, state):
        pass

    def sample(self, seconds, state, **others):
        time.sleep(seconds)


def _packed_bytes(counts):
    return sum(array.nbytes for array in wire.pack(counts.astype(np.int32))[:3]) / len(counts)


def _bytes_of_a_word(n_tokens, n_rings):
    """Of its counts, and of a ring's changes to them if half of its tokens change their topic.

    Words are Zipfian, each with most of its tokens in a few topics.
    """
    rng, weights = np.random.default_rng(0), 1 / np.arange(10, NYT_WORDS + 10)
    frequency = (n_tokens * weights / weights.sum())[::16]
    counts = frequency[:, None] * rng.dirichlet(np.full(_TOPICS, 0.1), len(frequency))
    changes = rng.normal(0, np.sqrt(counts / n_rings))
    return _packed_bytes(np.rint(counts)), _packed_bytes(np.rint(changes))


@functools.cache
def _message(n_words, bytes_of_a_word):
    low, nothing = np.ones(int(n_words * bytes_of_a_word), np.uint8), np.empty(0, np.int32)
    return visit.Block(wire.Packed(low, nothing, nothing, (n_words, 0)), _TOTAL)


def _simulate(block_words, of_counts, of_changes):
    """On a worker: counts have no columns, and what is sent for them has the right size."""

    def packed(counts):
        n_words = len(counts.word_topic)  # Changes travel in parts of a block.
        return _message(n_words, of_counts if n_words >= block_words else of_changes)

    visit.make_sampler = _Waiting
    visit.Counts.empty = staticmethod(
        lambda n_words, like: visit.Counts(np.empty((n_words, 0), np.int32), _TOTAL.copy())
    )
    visit.Counts.fill = lambda counts, block: None
    visit.Counts.packed = visit.Counts.wrapped = packed
    tasks.add = lambda parts: parts[0]
    # A GPU's pool keeps freed memory. Under Dask's settings glibc maps every block's pages anew.
    trim_threshold, mmap_threshold = -1, -3  # from malloc.h
    ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
    ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 25)


def _sweep_seconds(client, work, schedule, busy, sweeps):
    """Of a sweep in which each worker waits for `busy`."""
    runner, n_blocks, workers = DaskRunner(client), schedule.n_blocks, sorted(client.nthreads())
    n_words = NYT_WORDS // n_blocks
    sizes = _bytes_of_a_word(work.n_tokens, schedule.n_rings)
    client.run(_simulate, n_words, *sizes)
    edges = tuple(n_words * block for block in range(n_blocks + 1))
    placed = Placed(
        runner=runner,
        settings=Settings("cpu", "gibbs", _TOPICS, edges[-1], 0, edges),
        schedule=schedule,
        workers=workers,
        tokens=[[busy / n_blocks] for _ in workers],
        team=Team(runner, workers, "cpu", "peer"),
    )
    blocks, _ = runner.run(placed.on_blocks(_message, [n_words] * n_blocks, sizes[:1] * n_blocks))
    shards = [visit.Shard([np.zeros(1)], np.zeros((n_blocks, _TOPICS), np.int64))] * len(workers)
    first = State(0, shards, blocks, Priors(np.ones(_TOPICS), 0.01))
    for n_sweeps in (2, sweeps):  # the first opens the connections
        began = time.perf_counter()
        state = window.advance(placed, [], first, n_sweeps)
        kept, _ = runner.run([*state.shards, *state.blocks])
        runner.detach(kept, workers + placed.block_workers)
        seconds = (time.perf_counter() - began) / n_sweeps
    runner.reset()
    return seconds


def eight_gpus(schedules=("auto", "diagonal", "2x4"), n_gpus=8, n_tokens=10**10, sweeps=50):
    """By the "peer" transport, in a window of about the length that a fit takes."""
    work = nyt_shaped_work(n_tokens)
    ideal = work.sampling_seconds(n_gpus)
    header("asked for", "schedule", "blocks", "ms busy", "ms a sweep", "model's", "efficiency")
    with forked_workers(n_gpus, preload=__name__) as client:
        for name in schedules:
            schedule = best_schedule(work, name, n_gpus, [H100] * n_gpus)
            busy = ideal * work.slowing(schedule.n_blocks) + work.handling_seconds
            seconds = _sweep_seconds(client, work, schedule, busy, sweeps)
            modelled = work.sweep_seconds(schedule, ideal, costs.BYTES_PER_SECOND)
            times = (f"{1e3 * figure:.0f}" for figure in (busy, seconds, modelled))
            row(name, schedule.name, schedule.n_blocks, *times, f"{ideal / seconds:.0%}")
