"""Drives a fit: runs its chains, and one from their consensus, and outlives lost workers."""

from __future__ import annotations

import gc
import logging
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from scipy import sparse

from dask_gpulda.base import steps
from dask_gpulda.base.client import WorkerLost, clear_frames, default_threads
from dask_gpulda.base.runner import Runner
from dask_gpulda.base.runners import make_runner
from dask_gpulda.base.storage import Folder
from dask_gpulda.cluster import checkpoints, tasks, trial_checkpoints
from dask_gpulda.cluster.chain import Chain
from dask_gpulda.cluster.effort import Effort, chain_seed, chosen_effort
from dask_gpulda.cluster.job import Job, Progress, Result
from dask_gpulda.cluster.layout import Layout
from dask_gpulda.cluster.replicas import Replicas, Store
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.shards import Shards, work_of
from dask_gpulda.cluster.trial_checkpoints import TrialCheckpoints
from dask_gpulda.cluster.trials import Trials
from dask_gpulda.errors import ClusterError
from dask_gpulda.sampling.consensus import Chains, strong_words

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
logger = logging.getLogger(__name__)

#: Losses with no new sweep between them, after which the fit itself is the likely cause.
_MOST_LOSSES = 10

#: The version of checkpoints from which a default fit has had trial chains.
_FIRST_WITH_TRIALS = 3


def fit(
    client: Client | None,
    counts: Any,
    job: Job,
    report: Callable[[Progress], bool],
    columns: Mapping[str, Any] | None = None,
    admit: Callable[[ScannedCounts], None] = lambda corpus: None,
    hashed_words: int | None = None,
) -> Result:
    """Fit `counts`, which `ScannedCounts` takes with `columns` and `hashed_words`.

    `report` is called after each window, and stops the fit by returning True. `admit` sees the
    scanned counts before any is sampled, and may refuse them.
    """
    runner, answers = make_runner(client), True
    driver = _Driver(runner, job, report)
    try:
        sampler = job.sampler
        options = sampler.method, sampler.device, columns, hashed_words
        return driver.run(partial(ScannedCounts, runner, counts, *options), admit)
    except BaseException as error:
        answers = not isinstance(error, ClusterError)
        clear_frames(error)  # a notebook keeps its last traceback
        raise
    finally:
        runner.reset()
        was_disturbed = driver.recoveries > 0
        del driver
        if was_disturbed:
            # A task's error leaves cycles: of futures here, and of arrays on the workers.
            gc.collect()
        with suppress(ClusterError):  # the outcome stands, whatever has become of the workers
            if answers and was_disturbed:
                runner.ask(gc.collect)
            if answers and job.sampler.device == "cuda":
                runner.ask(partial(tasks.release_memory, job.sampler.device))


def _with_sweeps(job: Job, max_iter: int) -> Job:
    return replace(job, sweeps=replace(job.sweeps, max_iter=max_iter))


class _Driver:
    _corpus: ScannedCounts
    _effort: Effort
    _seed: int

    def __init__(self, runner: Runner, job: Job, report: Callable[[Progress], bool]) -> None:
        self._runner, self._job, self._report = runner, job, report
        self._shards: Shards | None = None
        self.recoveries = self._losses = 0
        self._furthest = 0, 0  # the chain and the sweep
        self._seconds, self._stopped = 0.0, False

    def run(
        self, scan: Callable[[], ScannedCounts], admit: Callable[[ScannedCounts], None]
    ) -> Result:
        self._corpus = self._surviving(scan)
        self._corpus.check_fit()
        self._surviving(partial(admit, self._corpus))
        self._surviving(self._plan)
        result = self._run_chain(0, self._job) if self._effort.n_init == 1 else self._consensus()
        return result._replace(seed=self._seed)

    def _surviving(self, step: Callable[[], T]) -> T:
        """The result of `step`, which is begun again whenever a worker is lost."""
        while True:
            try:
                return step()
            except WorkerLost as loss:
                self._runner.reset()
                clear_frames(loss)  # one that a task raised is in a cycle with the chain's futures
                self.recoveries, self._losses = self.recoveries + 1, self._losses + 1
                if self._losses > _MOST_LOSSES:
                    raise ClusterError(
                        f"workers were lost {self._losses} times with no progress in between, so "
                        f"the fit may be what kills them; see their logs and memory use ({loss})"
                    ) from None
                # As text: a record that a handler keeps would hold the error's frames and futures.
                logger.warning("Lost a worker (%s); going back to the last saved state", str(loss))
            if hasattr(self, "_corpus"):
                self._corpus.release()
            with suppress(WorkerLost):
                self._runner.ask(gc.collect)  # a broken transfer leaves its block in a cycle

    def _plan(self) -> None:
        """Choose the effort and the seed: those of an unfinished fit, if there is one."""
        job, seed = self._job, self._job.seed
        work = work_of(self._corpus, job.sampler)
        self._effort = chosen_effort(job, work)
        if (folder := job.saving.folder) is not None:
            checkpoints.check_shared(self._runner, folder)
            if self._effort.has_trials and self._resumes_earlier_release(folder):
                self._effort = chosen_effort(job, work, with_trials=False)
            if seed is None and self._effort.has_trials:
                seed = trial_checkpoints.saved_seed(folder, self._trials_fingerprint())
            elif seed is None and (found := self._unfinished(0, self._first_whole_chain(), None)):
                seed = found.seed
        self._seed = secrets.randbits(32) if seed is None else seed

    def _resumes_earlier_release(self, folder: Folder) -> bool:
        job = self._job
        found = self._unfinished(0, job, job.seed)
        is_old = found is not None and found.version < _FIRST_WITH_TRIALS
        name = job.fingerprint(self._corpus.identity, f"seed {job.seed}")
        return trial_checkpoints.follows_earlier_release(folder, name, found_one=is_old)

    def _first_whole_chain(self) -> Job:
        effort = self._effort
        return _with_sweeps(self._job, effort.trial_sweeps) if effort.n_init > 1 else self._job

    def _trials_fingerprint(self) -> str:
        effort = self._effort
        trials = f"trials {effort.sample.n_topics} {effort.trial_sweeps} {effort.share}"
        return self._job.fingerprint(self._corpus.identity, trials)

    def _unfinished(self, chain: int, job: Job, seed: int | None) -> checkpoints.Unfinished | None:
        if job.saving.folder is None:
            return None
        fingerprint = partial(job.fingerprint, self._corpus.identity, chain=chain)
        max_iter = job.sweeps.max_iter
        return checkpoints.find(job.saving.folder, fingerprint, seed, job.sharding, max_iter)

    def _cut(self, chain: int, job: Job) -> Shards:
        """The shards of this chain's checkpoints, or else those that suit the workers."""
        if found := self._unfinished(chain, job, self._seed):
            job = replace(job, sharding=found.sharding)
        return Shards(self._runner, self._corpus, job, found.layout if found else None)

    def _store(self, chain: int, job: Job, layout: Layout) -> Store:
        if job.saving.folder is None:
            return Replicas()
        corpus = self._corpus
        return checkpoints.Checkpoints(
            job.saving.folder,
            fingerprint=job.fingerprint(corpus.identity, layout.schedule.name, chain),
            seed=self._seed,
            layout=layout,
            max_iter=job.sweeps.max_iter,
            samples=job.averaging(corpus.n_tokens, corpus.n_words),
        )

    def _run_chain(self, index: int, job: Job) -> Result:
        """A whole chain, on shards that all such chains of the fit share."""
        self._shards = self._shards or self._surviving(partial(self._cut, index, job))
        chain = Chain(
            job,
            seed=chain_seed(self._seed, index),
            corpus=self._corpus,
            shards=self._shards,
            store=self._store(index, job, self._shards.layout),
            report=partial(self._report_chain, index),
        )
        result = self._surviving(chain.run)
        self._seconds += chain.seconds
        return result

    def _report_chain(self, chain: int, progress: Progress) -> bool:
        effort, to_come = self._effort, 0
        if effort.n_init > 1 and chain < effort.n_init:
            to_come = (effort.n_init - chain - 1) * effort.trial_sweeps + effort.max_iter
        sweeps_left = progress.sweeps_left + to_come
        return self._report_fit(progress._replace(chain=chain, sweeps_left=sweeps_left))

    def _report_fit(self, progress: Progress) -> bool:
        """Report the progress of some chains as the whole fit's."""
        if (progress.chain, progress.sweep) > self._furthest:
            self._furthest, self._losses = (progress.chain, progress.sweep), 0
        n_init = self._effort.n_init
        self._stopped |= self._report(
            progress._replace(
                seconds=self._seconds + progress.seconds,
                recoveries=self.recoveries,
                n_chains=n_init + 1 if n_init > 1 else 1,
            )
        )
        return self._stopped

    def _consensus(self) -> Result:
        """Run `n_init` chains, and a last one from the topics on which they agree."""
        effort = self._effort
        topics = self._trials() if effort.has_trials else self._chains_in_turn()
        steps.begin("finding the consensus")
        chains = Chains(topics, self._job.sampler.n_threads or default_threads())
        job = _with_sweeps(self._job, effort.max_iter)
        consensus = chains.consensus(job.sampler.n_topics)
        job = replace(job, guides=replace(job.guides, start_from=consensus))
        if self._stopped:
            # The last chain ends after its first window, and is not the one that a retry needs.
            job = replace(job, saving=replace(job.saving, folder=None))
        result = self._run_chain(effort.n_init, job)
        stability = chains.stability(result.weights) if len(topics) > 1 else None
        return result._replace(stability=stability, n_init=len(topics))

    def _trials(self) -> list[sparse.csr_matrix]:
        # A last chain that cannot run is refused before any time is spent.
        self._surviving(lambda: Shards(self._runner, self._corpus, self._job).check_room())
        folder, saved = self._job.saving.folder, None
        if folder is not None:
            saved = TrialCheckpoints(folder, self._trials_fingerprint(), self._seed)
        trials = Trials(
            self._runner,
            self._corpus,
            self._job,
            effort=self._effort,
            seed=self._seed,
            checkpoints=saved,
            report=self._report_fit,
        )
        topics = self._surviving(trials.run)
        self._seconds += trials.seconds
        return topics

    def _chains_in_turn(self) -> list[sparse.csr_matrix]:
        topics: list[sparse.csr_matrix] = []
        while len(topics) < self._effort.n_init and not self._stopped:
            result = self._run_chain(len(topics), self._first_whole_chain())
            topics.append(strong_words(result.weights))
        return topics
