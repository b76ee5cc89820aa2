"""Each transport beside "dask": on workers that share a GPU, on a tiny corpus, and simulated."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks import corpora
from benchmarks.clusters import on_disk
from benchmarks.gpu import nyt
from benchmarks.timing import Watcher, header, row
from benchmarks.workers import cuda_workers, forked_workers
from dask_gpulda import LDA
from dask_gpulda.cluster import costs, visit, wire
from dask_gpulda.cluster.plan import Layout, make_layout
from dask_gpulda.cluster.runner import DaskRunner, Runner
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.schedules import make_schedule
from dask_gpulda.cluster.schedules.single import Single
from dask_gpulda.cluster.shards import Shards, with_counts
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.transports.ring import Ring
from dask_gpulda.estimator.parameters import make_job
from dask_gpulda.sampling.priors import Learning
from dask_gpulda.sampling.protocol import Priors, Settings

_TOPICS = 128
_PRIORS = Priors(np.full(_TOPICS, 50 / _TOPICS), 0.01)


def sweep_seconds(counts, sweeps, **options):
    """Of a real fit, after its first window, with the gaps between its windows."""
    lda = LDA(_TOPICS, max_iter=sweeps + 1, random_state=0, average=False, **options)
    lda.set_params(doc_topic_prior=50 / _TOPICS, topic_word_prior=0.01)
    reports = []
    lda.set_callbacks(Watcher(reports.append)).fit(counts)
    return (reports[-1].seconds - reports[0].seconds) / sweeps


def shared_gpu():
    """100M tokens on 2 and 4 workers that share one GPU, where NCCL can use only sockets."""
    counts, transports = nyt().train, ("dask", "peer", "nccl")
    header("workers", "schedule", *(f"{transport}, ms a sweep" for transport in transports))
    with cuda_workers(4), on_disk(counts) as corpus:
        sweep_seconds(counts[:4000], 1, n_shards=4, device="cuda")  # to compile
        for schedule in ("diagonal", "allreduce"):
            for n_shards in (2, 4):
                fit = partial(sweep_seconds, corpus, 100, n_shards=n_shards, schedule=schedule)
                row(n_shards, schedule, *(f"{1e3 * fit(transport=t):.1f}" for t in transports))


def tiny():
    """So few tokens on 4 CPU workers that the schedule is all the time."""
    counts = np.random.default_rng(0).poisson(0.1, (200, 200))
    header("schedule", "dask, ms a sweep", "peer, ms a sweep", "times as fast")
    with forked_workers(4):
        for schedule in ("diagonal", "allreduce"):
            fit = partial(sweep_seconds, counts, n_shards=4, schedule=schedule, device="cpu")
            fit(1)  # to compile
            dask, peer = fit(40, transport="dask"), fit(200, transport="peer")
            row(schedule, f"{1e3 * dask:.1f}", f"{1e3 * peer:.1f}", f"{dask / peer:.1f}")


@dataclass(frozen=True)
class _Cut(Single):
    """One shard in several blocks."""

    n_blocks: int = 1


def cutting(block_counts=(1, 2, 4, 8, 16, 64, 128), sweeps=10):
    """What the GPU's sampling alone costs, by the number of blocks that cut each document."""
    import cupy

    counts, job = nyt().train, make_job(LDA(_TOPICS), "cuda")
    work = costs.Work(int(counts.sum()), counts.nnz, *counts.shape, _TOPICS)
    header("blocks", "ms a sweep", "model's")
    for n_blocks in block_counts:
        corpus = ScannedCounts(Runner(), counts, "gibbs", "cuda")
        layout = make_layout(corpus, _Cut(work, 1, n_blocks))
        placed = Shards(Runner(), corpus, job, seed=0, n_shards=1, layout=layout).place()
        state = with_counts(placed, None, 0, _PRIORS, None, corpus.weight)
        shard = visit.Visit(placed.settings, placed.tokens[0], state.shards[0])
        blocks, ends = [visit.Counts.of(block) for block in state.blocks], []
        for sweep in range(1, sweeps + 2):
            for index, block in enumerate(blocks):
                shard.sample(index, block, [(sweep, _PRIORS)])
            ends.append(cupy.cuda.get_current_stream().record())
            ends[-1].synchronize()
        modelled = 1e3 * work.sampling_seconds(1) * work.slowing(n_blocks)
        measured = cupy.cuda.get_elapsed_time(ends[0], ends[-1]) / sweeps
        row(n_blocks, f"{measured:.1f}", f"{modelled:.1f}")


class _Waiting:
    """Stands in for a GPU's sampler. Its one chunk is the seconds that an epoch takes."""

    def sample(self, seconds, state, **arguments):
        time.sleep(seconds)


def _simulate_sampling():
    visit.make_sampler = lambda settings: _Waiting()


def _planted_block(n_tokens, block, n_blocks):
    """Zipfian words, dealt out to the blocks, each with most of its tokens in a few topics."""
    weights = 1 / np.arange(10, corpora.NYT_WORDS + 10)
    frequency = (n_tokens * weights / weights.sum())[block::n_blocks]
    shares = np.random.default_rng(block).dirichlet(np.full(_TOPICS, 0.1), len(frequency))
    counts = np.rint(frequency[:, None] * shares).astype(np.int32)
    return visit.Block(wire.pack(counts), counts.sum(axis=0, dtype=np.int64))


def _simulated_sweep(client, schedule, transport, sampling, sweeps):
    """The seconds of a sweep in which each worker waits for `sampling`, and the bytes it sends."""
    runner, n_blocks, workers = DaskRunner(client), schedule.n_blocks, sorted(client.nthreads())
    sizes = [len(range(block, corpora.NYT_WORDS, n_blocks)) for block in range(n_blocks)]
    edges = (0, *np.cumsum(sizes).tolist())
    placed = Placed(
        runner=runner,
        settings=Settings("cpu", "gibbs", _TOPICS, corpora.NYT_WORDS, 0, edges),
        layout=Layout([[] for _ in workers], np.empty(0), edges, edges),
        learning=Learning(False, False),
        workers=workers,
        tokens=[[sampling / n_blocks] for _ in workers],
        schedule=schedule,
        ring=None if transport == "dask" else Ring(runner, workers, "cpu", transport),
    )
    shards = [visit.Shard([np.zeros(1)], np.zeros((n_blocks, _TOPICS), np.int64))] * len(workers)
    plant = partial(runner.task, _planted_block, schedule.work.n_tokens)
    blocks, _ = runner.run([plant(b, n_blocks, on=w) for b, w in enumerate(placed.block_workers)])
    n_bytes = sum(runner.sizes(blocks))
    for n_sweeps in (1, min(sweeps, placed.longest_window)):  # the first opens the connections
        began = time.perf_counter()
        state = placed.advance(State(0, shards, blocks, _PRIORS), n_sweeps)
        kept, _ = runner.run([*state.shards, *state.blocks])
        runner.detach(kept, workers + placed.block_workers)
        seconds = (time.perf_counter() - began) / n_sweeps
    runner.reset()
    return seconds, n_bytes


def simulation(n_gpus=8, n_tokens=10**10, sweeps=40):
    """A simulation: real worker processes, comms and blocks, and a sampler that only waits.

    It waits for a GPU's share of the sweep as measured on one GPU, and then also for what `cutting`
    adds. Blocks are packed on the CPU here, which a GPU would do far sooner.
    """
    work = costs.Work(n_tokens, n_tokens * 6 // 10, n_tokens // 333, corpora.NYT_WORDS, _TOPICS)
    schedule, ideal = make_schedule("diagonal", work, n_gpus), work.sampling_seconds(n_gpus)
    cut = ideal * work.slowing(schedule.n_blocks)
    header("transport", "ms of sampling", "MB sent", "ms a sweep", "model's", "efficiency")
    with forked_workers(n_gpus) as client:
        client.run(_simulate_sampling)
        for transport, sampling in (("dask", ideal), ("peer", ideal), ("peer", cut)):
            seconds, n_bytes = _simulated_sweep(client, schedule, transport, sampling, sweeps)
            modelled = schedule.sweep_seconds(ideal * sampling / cut, costs.BYTES_PER_SECOND)
            row(
                transport,
                f"{1e3 * sampling:.0f}",
                f"{n_bytes / 1e6:.0f}",
                f"{1e3 * seconds:.0f}",
                f"{1e3 * modelled:.0f}" if transport == "peer" else "",
                f"{ideal / seconds:.0%}",
            )
