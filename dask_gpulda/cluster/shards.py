"""Puts shards on workers, builds their tokens there, and rebuilds those of workers that leave."""

from __future__ import annotations

import logging
import random
from collections import Counter
from dataclasses import replace
from functools import partial

from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.base.devices import DeviceName
from dask_gpulda.base.runner import Ref, Runner
from dask_gpulda.cluster import costs, tasks
from dask_gpulda.cluster.budget import Budget, best_schedule
from dask_gpulda.cluster.job import Job
from dask_gpulda.cluster.layout import Layout, make_layout
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.state import Placed
from dask_gpulda.cluster.transports.member import NcclFailed
from dask_gpulda.cluster.transports.team import Team, nccl_unusable, open_team
from dask_gpulda.errors import DeviceError
from dask_gpulda.sampling.protocol import SamplerOptions, Settings

logger = logging.getLogger(__name__)


def capacities(
    runner: Runner, device: DeviceName, memory_limit: int | None
) -> dict[str, costs.Capacity]:
    """What each worker that takes tasks may use."""
    found: dict[str, costs.Capacity] = {}
    while not found:
        answers = runner.ask(partial(costs.capacity, device))
        found = {worker: answers[worker] for worker in runner.workers() if worker in answers}
    for worker, room in found.items():
        if room.device is not None:
            free = max(room.device - (costs.NCCL_BYTES if len(found) > 1 else 0), 0)
            found[worker] = room._replace(device=min(free, memory_limit or free))
    return found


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


def work_of(corpus: ScannedCounts, sampler: SamplerOptions) -> costs.Work:
    return costs.Work(
        n_tokens=corpus.n_tokens,
        n_cells=corpus.n_cells,
        n_docs=corpus.n_docs,
        n_words=corpus.n_words,
        n_topics=sampler.n_topics,
        device=sampler.device,
        method=sampler.method,
        prior_bytes=sampler.prior.document_bytes(sampler.n_topics),
    )


class Shards:
    """The tokens of one fit, cut to suit the present workers, or as a saved `layout` says."""

    def __init__(
        self, runner: Runner, corpus: ScannedCounts, job: Job, layout: Layout | None = None
    ) -> None:
        sampler, sharding = job.sampler, job.sharding
        if sharding.transport == "nccl" and sampler.device != "cuda":
            raise DeviceError("transport='nccl' needs GPUs, but this fit runs on the CPU")
        self._runner, self._corpus, self._sharding = runner, corpus, sharding
        work = work_of(corpus, sampler)
        if layout is None:
            rooms = list(capacities(runner, sampler.device, sharding.memory_limit).values())
            schedule = best_schedule(work, sharding.schedule, sharding.n_shards, rooms)
            layout = make_layout(corpus, schedule, work.chunks_per_shard(schedule.n_shards))
        self.layout = layout
        averages = job.averaging(corpus.n_tokens, corpus.n_words) is not None
        self._budget = Budget(work, layout.schedule, max(map(len, layout.chunks)), averages)
        # Tokens do not depend on the seed, which each chain sets for itself.
        self._settings = Settings(
            **vars(sampler), n_words=corpus.n_words, seed=0, block_edges=layout.block_edges
        )
        self._team: Team | None = None
        self._workers: list[str | None] = [None] * len(layout.chunks)
        self._tokens: list[list[Ref]] = [[] for _ in layout.chunks]
        self._room: dict[str, costs.Capacity] = {}

    def do_without_nccl(self, failure: NcclFailed) -> None:
        """Unless a lost worker explains the failure, go on by Dask's comms, or raise."""
        if self._team is None or not set(self._team.workers) <= set(self._runner.workers()):
            return
        if self._sharding.transport == "nccl":
            raise nccl_unusable(failure) from None
        logger.warning("Passing counts by Dask's comms, which are slower: %s", str(failure))
        self._sharding = replace(self._sharding, transport="peer")

    def could_spread(self) -> bool:
        """Whether a worker has joined that would take a shard."""
        if len(set(self._workers)) == len(self._workers):
            return False
        # A worker that has paused keeps its shards until a wait gives up on it.
        workers = {*self._runner.workers(), *filter(None, self._workers)}
        return spread(self._workers, sorted(workers)) != self._workers

    def check_room(self) -> None:
        """Raise what `place` would if the workers are too small, and build nothing."""
        present = capacities(self._runner, self._settings.device, self._sharding.memory_limit)
        for worker, n_shards in Counter(spread(self._workers, list(present))).items():
            self._budget.resident_chunks(n_shards, present[worker])

    def place(self) -> Placed:
        """Give each shard a living worker, and build the tokens that are not there."""
        runner, layout = self._runner, self.layout
        present = capacities(runner, self._settings.device, self._sharding.memory_limit)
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
            schedule=layout.schedule,
            workers=workers,
            tokens=list(self._tokens),
            team=self._link(workers),
            holding={w for w, n in loads.items() if self._budget.holds_states(n, self._room[w])},
        )
        if wanted and placed.transport:
            message = "Sampling %d shards on %d workers, with schedule %r and transport %r"
            logger.info(message, len(workers), len(loads), layout.schedule.name, placed.transport)
        return placed

    def _link(self, workers: list[str]) -> Team | None:
        """An open team of the workers, if the fit uses one."""
        runner, transport = self._runner, self._sharding.transport
        if len(workers) == 1 or transport == "dask" or not isinstance(runner, DaskRunner):
            return None
        if self._team is None or not self._team.serves(workers):
            rooms = {worker: self._room[worker] for worker in workers}
            self._team = open_team(runner, rooms, self._settings.device, transport)
        return self._team

    def _build(
        self,
        wanted: list[tuple[int, int, tuple[int, int]]],
        workers: list[str],
        resident: dict[str, int],
    ) -> None:
        runner, homes = self._runner, [workers[shard] for shard, _, _ in wanted]
        slots = runner.put(self.layout.slots) if self._settings.n_blocks > 1 else None
        found = self._corpus.rows([rows for _, _, rows in wanted])
        planned = [
            runner.task(
                tasks.prepare,
                self._settings,
                stretches,
                rows[0],
                slots,
                index < resident[worker],
                tuple(self._corpus.columns),
                columns,
                on=worker,
            )
            for (_, index, rows), (stretches, columns), worker in zip(
                wanted, found, homes, strict=True
            )
        ]
        built = runner.detach(runner.run(planned)[0], homes)
        for (shard, _, _), tokens in zip(wanted, built, strict=True):
            self._tokens[shard].append(tokens)
        self._corpus.release()
