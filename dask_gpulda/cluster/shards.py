"""Puts shards on workers, builds their tokens there, and rebuilds those of workers that leave."""

from __future__ import annotations

import logging
import random
from collections import Counter
from functools import partial

import numpy as np
from scipy import sparse

from dask_gpulda.base.devices import DeviceName
from dask_gpulda.cluster import costs, tasks
from dask_gpulda.cluster.budget import Budget, best_shards
from dask_gpulda.cluster.job import Job
from dask_gpulda.cluster.plan import Layout, make_layout
from dask_gpulda.cluster.runner import DaskRunner, Ref, Runner
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.schedules import make_schedule
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.transports.ring import Ring, open_ring
from dask_gpulda.errors import ClusterError, DeviceError
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.priors import Learning
from dask_gpulda.sampling.protocol import Priors, Settings

logger = logging.getLogger(__name__)


def capacities(
    runner: Runner, device: DeviceName, memory_limit: int | None
) -> dict[str, costs.Capacity]:
    """What each worker that takes tasks may use."""
    found: dict[str, costs.Capacity] = {}
    while not found:
        answers = runner.ask(partial(costs.capacity, device))
        found = {worker: answers[worker] for worker in runner.workers() if worker in answers}
    return {
        worker: room._replace(device=min(room.device, memory_limit or room.device))
        if room.device is not None
        else room
        for worker, room in found.items()
    }


def spread(current: list[str | None], workers: list[str]) -> list[str]:
    """A worker for each shard, as evenly as can be, moving as few shards as can be."""
    least, n_fuller = divmod(len(current), len(workers))
    loads: Counter[str] = Counter()
    kept: list[str | None] = []
    for worker in current:
        stays = worker in workers and loads[worker] < least + (n_fuller > 0)
        if worker and stays:
            loads[worker] += 1
            n_fuller -= loads[worker] > least
        kept.append(worker if stays else None)
    # Shuffled, so that fits that start together do not all choose the same workers.
    candidates = random.Random().sample(workers, len(workers))

    def idlest() -> str:
        worker = min(candidates, key=loads.__getitem__)
        loads[worker] += 1
        return worker

    return [worker or idlest() for worker in kept]


def _work(corpus: ScannedCounts, job: Job) -> costs.Work:
    return costs.Work(
        n_tokens=corpus.n_tokens,
        n_cells=corpus.n_cells,
        n_docs=corpus.n_docs,
        n_words=corpus.n_words,
        n_topics=job.n_topics,
        device=job.device,
        method=job.method,
    )


def choose_shards(runner: Runner, corpus: ScannedCounts, job: Job) -> int:
    """The number of shards that suits the workers that there are now."""
    rooms = capacities(runner, job.device, job.memory_limit)
    return best_shards(_work(corpus, job), job.schedule, list(rooms.values()))


class Shards:
    """The tokens of one fit, cut as `layout` says if a checkpoint has one."""

    def __init__(
        self,
        runner: Runner,
        corpus: ScannedCounts,
        job: Job,
        *,
        seed: int,
        n_shards: int,
        layout: Layout | None = None,
    ) -> None:
        if job.transport == "nccl" and job.device != "cuda":
            raise DeviceError("transport='nccl' needs GPUs, but this fit runs on the CPU")
        self._runner, self._corpus, self._job = runner, corpus, job
        schedule = make_schedule(job.schedule, _work(corpus, job), n_shards)
        self.layout = layout = layout or make_layout(corpus, schedule)
        averages = job.averaging(corpus.n_tokens, corpus.n_words) is not None
        self._budget = Budget(schedule, max(map(len, layout.chunks)), averages)
        self._settings = Settings(
            device=job.device,
            method=job.method,
            n_topics=job.n_topics,
            n_words=corpus.n_words,
            seed=seed,
            block_edges=layout.sampled_edges,
            n_processors=job.n_processors,
            accumulator=job.accumulator,
            n_threads=job.n_threads,
        )
        self._ring: Ring | None = None
        self._workers: list[str | None] = [None] * layout.n_shards
        self._tokens: list[list[Ref]] = [[] for _ in layout.chunks]
        self._room: dict[str, costs.Capacity] = {}

    def could_spread(self) -> bool:
        """Whether a worker has joined that would take a shard."""
        if len(set(self._workers)) == len(self._workers):
            return False
        # A worker that has paused keeps its shards until a wait gives up on it.
        workers = {*self._runner.workers(), *filter(None, self._workers)}
        return spread(self._workers, sorted(workers)) != self._workers

    def place(self) -> Placed:
        """Give each shard a living worker, and build the tokens that are not there."""
        runner, job, layout = self._runner, self._job, self.layout
        present = capacities(runner, job.device, job.memory_limit)
        # What was free before this fit took any of it.
        self._room = {worker: self._room.get(worker, room) for worker, room in present.items()}
        workers = spread(self._workers, list(present))
        loads = Counter(workers)
        resident = {
            worker: self._budget.resident_chunks(n, self._room[worker])
            for worker, n in loads.items()
        }
        for shard, (worker, tokens) in enumerate(zip(workers, self._tokens, strict=True)):
            crowded = loads[worker] > self._workers.count(worker) and resident[worker] < len(tokens)
            if worker != self._workers[shard] or crowded or not all(map(runner.holds, tokens)):
                self._tokens[shard] = []
        wanted = [
            (shard, index, rows)
            for shard, chunks in enumerate(layout.chunks)
            for index, rows in enumerate(chunks)
            if not self._tokens[shard]
        ]
        if wanted:
            self._build(wanted, workers, resident)
        self._workers = list(workers)
        placed = Placed(
            runner=runner,
            settings=self._settings,
            layout=layout,
            learning=Learning(job.doc_topic_prior is None, job.topic_word_prior is None),
            workers=workers,
            tokens=list(self._tokens),
            schedule=self._budget.schedule,
            ring=self._link(workers),
            holding={w for w, n in loads.items() if self._budget.holds_states(n, self._room[w])},
        )
        if wanted and placed.transport:
            message = "Sampling %d shards on %d workers, with transport %r"
            logger.info(message, len(workers), len(loads), placed.transport)
        return placed

    def _link(self, workers: list[str]) -> Ring | None:
        """An open ring of the workers, if the fit uses one."""
        runner, job = self._runner, self._job
        if len(workers) == 1 or job.transport == "dask" or not isinstance(runner, DaskRunner):
            return None
        if self._ring is None or not self._ring.serves(workers):
            rooms = {worker: self._room[worker] for worker in workers}
            self._ring = open_ring(runner, rooms, job.device, job.transport)
        return self._ring

    def _build(
        self,
        wanted: list[tuple[int, int, tuple[int, int]]],
        workers: list[str],
        resident: dict[str, int],
    ) -> None:
        runner, homes = self._runner, [workers[shard] for shard, _, _ in wanted]
        slots = runner.put(self.layout.slots)
        stretches = self._corpus.rows([rows for _, _, rows in wanted])
        planned = [
            runner.task(
                tasks.prepare, self._settings, found, rows[0], slots, index < resident[w], on=w
            )
            for (_, index, rows), found, w in zip(wanted, stretches, homes, strict=True)
        ]
        built = runner.detach(runner.run(planned)[0], homes)
        for (shard, _, _), tokens in zip(wanted, built, strict=True):
            self._tokens[shard].append(tokens)
        self._corpus.release()


def with_counts(
    placed: Placed,
    saved: list[Ref] | None,
    sweep: int,
    priors: Priors,
    base: sparse.csr_matrix | None,
    weight: float,
) -> State:
    """The state of the `saved` shards, or else the first, with counts that sum to `weight`.

    `base` has its rows in the fit's order, and whole counts.
    """
    runner, settings, task = placed.runner, placed.settings, placed.runner.task
    if saved:
        shards = placed.beside_tokens(saved)
    else:
        shards = [task(tasks.start, settings, chunks, on=w) for _, w, chunks in placed.shards]
    blocks, sums, alone = [], [], len(shards) == 1
    for rows, home in zip(placed.layout.blocks, placed.block_workers, strict=True):
        parts = [
            task(tasks.count, settings, chunks, shards[shard], *rows, alone, on=worker)
            for shard, worker, chunks in placed.shards
        ]
        block = parts[0] if alone else runner.tree(tasks.add, parts, on=home)
        if base is not None:
            extra = runner.put(base[slice(*rows)], on=home)
            block = task(tasks.add_base, settings, block, extra, on=home)
        blocks.append(block)
        sums.append(task(tasks.total, block, on=home))
    if not saved:
        first = task(np.stack, sums)
        shards = [
            task(tasks.with_totals, settings, shards[s], first, on=w) for s, w, _ in placed.shards
        ]
    kept, totals = runner.run([*shards, *blocks], sums)

    counted = tasks.in_tokens(settings, totals).sum()
    expected = weight + (0 if base is None else base.sum(dtype=np.int64))
    unit = METHODS[settings.method].unit
    # Each fractional weight is rounded to the method's unit.
    if abs(counted - expected) > (0 if unit == 1 else 1e-3 * expected + 1):
        raise ClusterError(f"the counts sum to {counted:,.0f}, not to {expected:,.0f} tokens")
    return State(sweep, kept[: len(shards)], kept[len(shards) :], priors)
