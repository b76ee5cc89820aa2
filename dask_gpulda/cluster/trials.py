"""Runs the short chains whose consensus a fit starts from, side by side and with no exchange.

Each is one shard on one worker, and depends only on the corpus and its own seed. So the workers and
their losses decide when a chain runs, and never what it finds.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import chain as chained
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base import steps
from dask_gpulda.base.runner import Ref, Runner
from dask_gpulda.cluster import trial_tasks
from dask_gpulda.cluster.budget import Budget
from dask_gpulda.cluster.costs import Capacity, Work
from dask_gpulda.cluster.effort import Effort, chain_seed
from dask_gpulda.cluster.job import Job, Progress
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.shards import capacities
from dask_gpulda.cluster.trial_checkpoints import TrialCheckpoints
from dask_gpulda.cluster.trial_tasks import HashRange, TrialGroup
from dask_gpulda.errors import DeviceError
from dask_gpulda.sampling import priors
from dask_gpulda.sampling.document_prior import DocumentPrior
from dask_gpulda.sampling.protocol import Settings

#: A window is one task on each worker, which cannot be cancelled.
_WINDOW_SECONDS = 1.0

#: A GPU runs chains together until they have this many tokens, which fill it, or are this many.
_FILLING_TOKENS, _MOST_TOGETHER = 1 << 24, 8

#: Building a sample takes as long as many sweeps over it, so this many chains in a row share one.
_CHAINS_PER_SAMPLE = 4


class _Room(NamedTuple):
    """How many chains a worker runs together, and whether their tokens stay on its device."""

    n_chains: int
    resident: bool


class Trials:
    """`report` is called after each window, and stops the chains by returning True."""

    def __init__(
        self,
        runner: Runner,
        corpus: ScannedCounts,
        job: Job,
        *,
        effort: Effort,
        seed: int,
        checkpoints: TrialCheckpoints | None,
        report: Callable[[Progress], bool],
    ) -> None:
        self._runner, self._corpus, self._job, self._effort = runner, corpus, job, effort
        self._seed, self._checkpoints, self._report = seed, checkpoints, report
        # A variant's prior changes the topics little, and is left to the last chain.
        plain = replace(job.sampler, n_topics=effort.sample.n_topics, prior=DocumentPrior())
        self._settings = Settings(
            **vars(plain), n_words=corpus.n_words, seed=0, block_edges=(0, corpus.n_words)
        )
        self._work = work = effort.sample
        start = priors.starting_priors(work.n_topics, work.n_tokens, work.n_docs, work.n_words)
        self._priors = tuple(priors.of_a_trial(start, job.priors, effort.trial_sweeps))
        frequency = np.ceil(corpus.frequency * effort.share).astype(np.int64)
        if (guide := job.guides.counts(frequency, job.sampler.n_topics)) is not None:
            guide.resize(work.n_words, work.n_topics)
        self._guide = None if guide is None else runner.share(guide)
        self._found = [] if checkpoints is None else checkpoints.load()[: effort.n_init]
        self._rooms: dict[str, _Room] = {}
        #: The chunks in use, by worker and sample.
        self._chunks: dict[tuple[str, int], Ref] = {}
        self._window_sweeps, self._stopped = 1, False
        self.seconds = 0.0

    def run(self) -> list[sparse.csr_matrix]:
        """Each chain's strong words, or after a stop those of the chains so far.

        It may be called again after a loss, and then repeats only the chains that had not ended.
        """
        steps.begin("running trial chains")
        self._chunks = {}
        unsaved_sweeps, saved_at = 0, time.monotonic()
        unfinished: list[sparse.csr_matrix] = []
        while len(self._found) < self._effort.n_init and not (self._stopped and self._found):
            found, sweep = self._run_together(self._deal())
            if sweep < self._effort.trial_sweeps:
                unfinished = found
                break
            self._found += found
            unsaved_sweeps += sweep * len(found)
            if self._save_due(unsaved_sweeps, time.monotonic() - saved_at):
                self._save()
                unsaved_sweeps, saved_at = 0, time.monotonic()
        self._save()
        self._chunks = {}
        return self._found or unfinished

    def _save_due(self, sweeps_since: int, seconds_since: float) -> bool:
        saving = self._job.saving
        if saving.every_sweeps:
            return sweeps_since >= saving.every_sweeps
        return saving.is_due(0, seconds_since)

    def _save(self) -> None:
        if self._checkpoints is not None:
            self._checkpoints.save(self._found)

    def _deal(self) -> dict[str, list[int]]:
        """The next chains for each worker, dealt in turn until the workers are full."""
        present = capacities(self._runner, self._settings.device, self._job.sharding.memory_limit)
        # By what was free before these chains took any of it.
        self._rooms = {w: self._rooms.get(w) or _room(self._work, c) for w, c in present.items()}
        seats = [
            worker
            for turn in range(_MOST_TOGETHER)
            for worker, room in self._rooms.items()
            if turn < room.n_chains
        ]
        dealt: dict[str, list[int]] = {}
        for chain, worker in zip(range(len(self._found), self._effort.n_init), seats, strict=False):
            dealt.setdefault(worker, []).append(chain)
        return dealt

    def _run_together(self, dealt: dict[str, list[int]]) -> tuple[list[sparse.csr_matrix], int]:
        """The chains' strong words in their order, and the sweep at which they ended."""
        runner, task, workers = self._runner, self._runner.task, list(dealt)
        groups = {}
        for worker, chains in dealt.items():
            seeds = tuple(chain_seed(self._seed, chain) for chain in chains)
            groups[worker] = TrialGroup(self._settings, seeds, self._priors)
        chunks = self._tokens(dealt)
        planned = [
            task(trial_tasks.start, groups[w], chunks[w], self._guide, on=w) for w in workers
        ]
        states, sweep = runner.detach(runner.run(planned)[0], workers), 0
        order = list(chained(*dealt.values()))
        while sweep < self._effort.trial_sweeps and not (self._stopped and sweep):
            end = min(sweep + self._window_sweeps, self._effort.trial_sweeps)
            sweeps, began = range(sweep + 1, end + 1), time.perf_counter()
            planned = [
                task(trial_tasks.advance, groups[w], chunks[w], state, sweeps, on=w)
                for w, state in zip(workers, states, strict=True)
            ]
            states, sweep = runner.detach(runner.run(planned)[0], workers), end
            self._observe(sweeps, len(order), time.perf_counter() - began)
        planned = [
            task(trial_tasks.strong_words, self._settings, state, on=worker)
            for worker, state in zip(workers, states, strict=True)
        ]
        found = dict(zip(order, chained(*runner.fetch(planned)), strict=True))
        return [found[chain] for chain in sorted(order)], sweep

    def _tokens(self, dealt: dict[str, list[int]]) -> dict[str, list[Ref]]:
        """Each chain's chunk on its worker."""
        sampling = self._effort.share < 1
        keys = {
            worker: [(worker, chain // _CHAINS_PER_SAMPLE if sampling else 0) for chain in chains]
            for worker, chains in dealt.items()
        }
        needed = set(chained(*keys.values()))
        self._chunks = {key: chunk for key, chunk in self._chunks.items() if key in needed}
        if lacking := sorted(needed - self._chunks.keys()):
            self._chunks.update(zip(lacking, self._build(lacking), strict=True))
        return {worker: [self._chunks[key] for key in own] for worker, own in keys.items()}

    def _build(self, wanted: list[tuple[str, int]]) -> list[Ref]:
        """A chunk for each pair of a worker and a sample's number."""
        runner, corpus, share = self._runner, self._corpus, self._effort.share
        ((stretches, _),) = corpus.rows([(0, corpus.n_docs)])
        first_rows = sorted(set(corpus.first_rows))[:-1]  # an empty part has no stretch
        planned = []
        for worker, number in wanted:
            own = stretches
            if share < 1:
                # The samples follow each other, so that together they see the most.
                width = int(share * 2**64)
                sample = HashRange((chain_seed(self._seed, -1) + number * width) % 2**64, width)
                own = [
                    runner.task(trial_tasks.sampled, stretch, first_row, sample)
                    for stretch, first_row in zip(stretches, first_rows, strict=True)
                ]
            resident = self._rooms[worker].resident
            planned.append(
                runner.task(trial_tasks.prepare, self._settings, own, resident, on=worker)
            )
        return runner.detach(runner.run(planned)[0], [worker for worker, _ in wanted])

    def _observe(self, sweeps: range, n_running: int, elapsed: float) -> None:
        """Size the next window by this one, and report."""
        effort, sweeps_per_second = self._effort, len(sweeps) / elapsed
        self.seconds += elapsed
        fitting = math.ceil(sweeps_per_second * _WINDOW_SECONDS)
        self._window_sweeps = min(fitting, 100 * self._window_sweeps)
        left = (effort.n_init - len(self._found)) * effort.trial_sweeps - n_running * sweeps[-1]
        progress = Progress(
            sweep=sweeps[-1],
            max_iter=effort.trial_sweeps,
            n_tokens=self._corpus.n_tokens,
            seconds=self.seconds,
            tokens_per_second=sweeps_per_second * n_running * self._work.n_tokens,
            recoveries=0,
            device=self._settings.device,
            n_shards=1,
            log_likelihood=None,
            chain=len(self._found),
            sweeps_left=math.ceil(left * effort.share) + effort.max_iter,
        )
        self._stopped |= self._report(progress)


def _room(work: Work, capacity: Capacity) -> _Room:
    budget = Budget(work, work.schedule("diagonal", 1), n_chunks=1)
    filling = min(_FILLING_TOKENS // work.n_tokens, _MOST_TOGETHER) if work.device == "cuda" else 1
    for n_chains in range(filling, 1, -1):
        try:
            if budget.resident_chunks(n_chains, capacity):
                return _Room(n_chains, resident=True)
        except DeviceError:
            continue
    try:
        return _Room(1, resident=bool(budget.resident_chunks(1, capacity)))
    except DeviceError as error:
        raise DeviceError(
            f"{error}. Each of several chains runs on one worker; with n_init=1 (--chains 1), "
            "several workers can share the only one"
        ) from None
