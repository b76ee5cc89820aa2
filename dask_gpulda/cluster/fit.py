"""Drives a fit: reads and places the tokens once, runs its chains, and outlives lost workers."""

from __future__ import annotations

import gc
import hashlib
import logging
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from scipy import sparse

from dask_gpulda.base import steps
from dask_gpulda.base.client import WorkerLost, clear_frames
from dask_gpulda.base.runner import Runner, make_runner
from dask_gpulda.cluster import checkpoints, tasks
from dask_gpulda.cluster.chain import Chain
from dask_gpulda.cluster.job import Job, Progress, Result
from dask_gpulda.cluster.replicas import Replicas, Store
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.shards import Shards
from dask_gpulda.errors import ClusterError
from dask_gpulda.sampling.consensus import Chains

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
logger = logging.getLogger(__name__)

SETTLED_SWEEPS = 200

#: Losses with no new sweep between them, after which the fit itself is the likely cause.
_MOST_LOSSES = 10


def fit(
    client: Client | None,
    counts: Any,
    job: Job,
    report: Callable[[Progress], bool],
    columns: Mapping[str, Any] | None = None,
    admit: Callable[[ScannedCounts], None] = lambda corpus: None,
) -> Result:
    """Fit `counts`, with which `columns` go row for row to the samplers.

    `report` is called after each window, and stops the fit by returning True. `admit` sees the
    scanned counts before any is sampled, and may refuse them.
    """
    runner, answers = make_runner(client), True
    try:
        return _Driver(runner, job, report).run(counts, columns, admit)
    except BaseException as error:
        answers = not isinstance(error, ClusterError)
        clear_frames(error)  # a notebook keeps its last traceback
        raise
    finally:
        runner.reset()
        if answers and job.sampler.device == "cuda":
            with suppress(ClusterError):  # the outcome stands, whatever has become of the workers
                runner.ask(partial(tasks.release_memory, job.sampler.device))


def _chain_seed(seed: int, chain: int) -> int:
    """The first chain is the fit that `n_init=1` gives, and no two seeds share any other."""
    digest = hashlib.sha256(f"{seed} {chain}".encode()).digest()
    return int.from_bytes(digest[:8]) if chain else seed


class _Driver:
    def __init__(self, runner: Runner, job: Job, report: Callable[[Progress], bool]) -> None:
        self._runner, self._job, self._report = runner, job, report
        short = replace(
            job, sweeps=replace(job.sweeps, max_iter=min(job.sweeps.max_iter, SETTLED_SWEEPS))
        )
        self._n_chains = 1 if job.n_init == 1 or job.guides.earlier is not None else job.n_init + 1
        self._jobs = [short] * (self._n_chains - 1) + [job]
        self._recoveries = self._losses = 0
        self._furthest = 0, 0  # the chain and the sweep
        self._seconds, self._stopped = 0.0, False

    def run(
        self, counts: Any, columns: Mapping[str, Any] | None, admit: Callable[[ScannedCounts], None]
    ) -> Result:
        sampler = self._job.sampler
        scan = partial(ScannedCounts, self._runner, counts, sampler.method, sampler.device, columns)
        self._corpus = self._surviving(scan)
        self._surviving(partial(admit, self._corpus))
        self._surviving(self._plan)
        result = self._run_chain(0, self._job) if self._n_chains == 1 else self._consensus()
        return result._replace(seed=self._seed)

    def _surviving(self, step: Callable[[], T]) -> T:
        """The result of `step`, which is begun again whenever a worker is lost."""
        while True:
            try:
                return step()
            except WorkerLost as loss:
                self._runner.reset()
                self._recoveries, self._losses = self._recoveries + 1, self._losses + 1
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
        """Choose the seed and the shards: those of an unfinished fit, if there is one."""
        job, layout = self._job, None
        if (folder := job.saving.folder) is not None:
            checkpoints.check_shared(self._runner, folder)
            fingerprint = partial(self._jobs[0].fingerprint, self._corpus.identity)
            max_iter = self._jobs[0].sweeps.max_iter
            if found := checkpoints.find(folder, fingerprint, job.seed, job.sharding, max_iter):
                job, layout = replace(job, seed=found.seed, sharding=found.sharding), found.layout
        self._seed = secrets.randbits(32) if job.seed is None else job.seed
        self._shards = Shards(self._runner, self._corpus, job, layout)

    def _store(self, chain: int, job: Job) -> Store:
        if job.saving.folder is None:
            return Replicas()
        corpus, layout = self._corpus, self._shards.layout
        return checkpoints.Checkpoints(
            job.saving.folder,
            fingerprint=job.fingerprint(corpus.identity, layout.schedule.name, chain),
            seed=self._seed,
            layout=layout,
            max_iter=job.sweeps.max_iter,
            samples=job.averaging(corpus.n_tokens, corpus.n_words),
        )

    def _run_chain(self, index: int, job: Job) -> Result:
        chain = Chain(
            job,
            seed=_chain_seed(self._seed, index),
            corpus=self._corpus,
            shards=self._shards,
            store=self._store(index, job),
            report=partial(self._report_chain, index),
        )
        result = self._surviving(chain.run)
        self._seconds += chain.seconds
        return result

    def _report_chain(self, chain: int, progress: Progress) -> bool:
        """Report a chain's progress as the whole fit's."""
        if (chain, progress.sweep) > self._furthest:
            self._furthest, self._losses = (chain, progress.sweep), 0
        self._stopped |= self._report(
            progress._replace(
                seconds=self._seconds + progress.seconds,
                recoveries=self._recoveries,
                sweeps_left=progress.sweeps_left
                + sum(j.sweeps.max_iter for j in self._jobs[chain + 1 :]),
                chain=chain,
                n_chains=self._n_chains,
            )
        )
        return self._stopped

    def _consensus(self) -> Result:
        """Run `n_init` chains, and a last one from the topics on which they agree."""
        job = self._job
        first = self._run_chain(0, self._jobs[0])
        topics: list[sparse.csr_matrix] = [first.weights]
        while len(topics) < job.n_init and not self._stopped:
            topics.append(self._run_chain(len(topics), self._jobs[0]).weights)
        if self._stopped:
            return first
        steps.begin("finding the consensus")
        chains = Chains(topics)
        result = self._run_chain(
            job.n_init, replace(job, guides=replace(job.guides, start_from=chains.consensus()))
        )
        return result._replace(stability=chains.stability(result.weights))
