"""A simulation of several GPUs: real worker processes, comms and blocks, and a sampler that waits.

It waits for a GPU's share of the sweep, times what the blocks add to that. Both are the cost
model's, which `cutting.py` checks on one GPU. The blocks are packed, summed and unpacked for real:
on the one GPU if there is one, and otherwise on the CPU, which takes far longer.
"""

import functools
import time
from typing import NamedTuple

import numpy as np

from benchmarks.clusters import H100, nyt_shaped_work
from benchmarks.corpora import NYT_WORDS
from benchmarks.timing import header, row
from benchmarks.workers import forked_workers
from dask_gpulda.backend import twin
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.base.devices import gpu_problem
from dask_gpulda.cluster import costs, visit, window
from dask_gpulda.cluster.budget import best_schedule
from dask_gpulda.cluster.schedule import Schedule
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.transports.team import Team
from dask_gpulda.sampling.protocol import Priors, Settings

_TOPICS = 128


class _Chunk(NamedTuple):
    """Stands in for a shard's tokens."""

    epoch_seconds: float
    n_tokens: int
    schedule: Schedule
    shard: int
    #: A twin takes a chunk with an array on its device to be resident.
    marker: object


@functools.cache
def _planted(n_tokens, block, n_blocks):
    """Zipfian words, dealt out to the blocks, each with most of its tokens in a few topics."""
    weights = 1 / np.arange(10, NYT_WORDS + 10)
    frequency = (n_tokens * weights / weights.sum())[block::n_blocks]
    shares = np.random.default_rng(block).dirichlet(np.full(_TOPICS, 0.1), len(frequency))
    return np.rint(frequency[:, None] * shares).astype(np.int32)


@functools.cache
def _changes(device, n_tokens, block, schedule):
    """What a ring's sweep does to a block if half of its tokens change their topic."""
    counts = _planted(n_tokens, block, schedule.n_blocks)
    changes = np.random.default_rng(0).normal(0, np.sqrt(counts / schedule.n_rings))
    return twin(device).xp.asarray(np.rint(changes).astype(np.int32))


class _Waiting:
    """Stands in for a GPU's sampler."""

    def __init__(self, settings):
        self._device = settings.device

    def follow(self, chunk, state):
        pass

    def sample(self, chunk, state, block, word_topic, sweep, **others):
        end = time.perf_counter() + chunk.epoch_seconds
        if chunk.shard in chunk.schedule.holders(block):
            changes = _changes(self._device, chunk.n_tokens, block, chunk.schedule)
            (np.add if sweep % 2 else np.subtract)(word_topic, changes, out=word_topic)
        time.sleep(max(end - time.perf_counter(), 0))


def _simulate_sampling():
    visit.make_sampler = _Waiting


def _block(device, n_tokens, block, n_blocks):
    counts = twin(device).xp.asarray(_planted(n_tokens, block, n_blocks))
    return visit.Counts(counts, counts.sum(axis=0, dtype=np.int64)).packed()


def _chunk(device, *fields):
    return _Chunk(*fields, marker=twin(device).xp.zeros(1))


def _shard(device, n_blocks):
    return visit.Shard([twin(device).xp.zeros(1)], np.zeros((n_blocks, _TOPICS), np.int64))


def _sweep_seconds(client, device, work, schedule, sampling, sweeps):
    """Of a sweep in which each worker waits for `sampling`."""
    runner, n_blocks, workers = DaskRunner(client), schedule.n_blocks, sorted(client.nthreads())
    sizes = [len(range(block, NYT_WORDS, n_blocks)) for block in range(n_blocks)]
    chunks = [
        runner.task(_chunk, device, sampling / n_blocks, work.n_tokens, schedule, shard, on=worker)
        for shard, worker in enumerate(workers)
    ]
    chunks, _ = runner.run(chunks)
    placed = Placed(
        runner=runner,
        settings=Settings(device, "gibbs", _TOPICS, NYT_WORDS, 0, (0, *np.cumsum(sizes).tolist())),
        schedule=schedule,
        workers=workers,
        tokens=[[chunk] for chunk in chunks],
        team=Team(runner, workers, device, "peer"),
    )
    plant = functools.partial(runner.task, _block, device, work.n_tokens)
    blocks = [plant(b, n_blocks, on=worker) for b, worker in enumerate(placed.block_workers)]
    shards = [runner.task(_shard, device, n_blocks, on=worker) for worker in workers]
    kept, _ = runner.run(shards + blocks)
    first = State(0, kept[: len(shards)], kept[len(shards) :], Priors(np.ones(_TOPICS), 0.01))
    for n_sweeps in (2, sweeps):  # the first opens the connections
        began = time.perf_counter()
        state = window.advance(placed, [], first, n_sweeps)
        kept, _ = runner.run([*state.shards, *state.blocks])
        runner.detach(kept, workers + placed.block_workers)
        seconds = (time.perf_counter() - began) / n_sweeps
    runner.reset()
    return seconds


def eight_gpus(schedules=("auto", "diagonal", "allreduce"), n_gpus=8, n_tokens=10**10, sweeps=50):
    """By the "peer" transport, in a window of about the length that a fit takes."""
    device, work = "cpu" if gpu_problem() else "cuda", nyt_shaped_work(n_tokens)
    ideal = work.sampling_seconds(n_gpus)
    header(
        "asked for", "schedule", "blocks", "ms of sampling", "ms a sweep", "model's", "efficiency"
    )
    with forked_workers(n_gpus, preload=__name__) as client:
        client.run(_simulate_sampling)
        for name in schedules:
            schedule = best_schedule(work, name, n_gpus, [H100] * n_gpus)
            sampling = ideal * work.slowing(schedule.n_blocks)
            seconds = _sweep_seconds(client, device, work, schedule, sampling, sweeps)
            modelled = work.sweep_seconds(schedule, ideal, costs.BYTES_PER_SECOND)
            times = (f"{1e3 * figure:.0f}" for figure in (sampling, seconds, modelled))
            row(name, schedule.name, schedule.n_blocks, *times, f"{ideal / seconds:.0%}")
