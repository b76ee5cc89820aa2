"""Drives a fit: reads and places the tokens once, runs its chains, and outlives lost workers."""

from __future__ import annotations

import gc
import hashlib
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from scipy import sparse

from dask_gpulda.base import steps
from dask_gpulda.base.client import clear_frames
from dask_gpulda.cluster import checkpoints, tasks
from dask_gpulda.cluster.chain import Chain
from dask_gpulda.cluster.job import SETTLED_SWEEPS, Job, Progress, Result
from dask_gpulda.cluster.replicas import Replicas, Store
from dask_gpulda.cluster.runner import Runner, WorkerLost, make_runner
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.schedules import SCHEDULES  # noqa: F401
from dask_gpulda.cluster.shards import Shards, choose_shards
from dask_gpulda.errors import ClusterError
from dask_gpulda.sampling.consensus import Chains
from dask_gpulda.sampling.protocol import Priors

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
logger = logging.getLogger(__name__)

#: Losses with no new sweep between them, after which the fit itself is the likely cause.
_MOST_LOSSES = 10


def fit(client: Client | None, counts: Any, job: Job, report: Callable[[Progress], bool]) -> Result:
    """Fit `counts`. `report` is called after each window, and stops the fit by returning True."""
    runner, answers = make_runner(client), True
    try:
        return _with_earlier(job, _Driver(runner, job, report).run(counts))
    except BaseException as error:
        answers = not isinstance(error, ClusterError)
        clear_frames(error)  # a notebook keeps its last traceback
        raise
    finally:
        runner.reset()
        if answers and job.device == "cuda":
            with suppress(ClusterError):  # the outcome stands, whatever has become of the workers
                runner.ask(partial(tasks.release_memory, job.device))


def _chain_seed(seed: int, chain: int) -> int:
    """The first chain is the fit that `n_init=1` gives, and no two seeds share any other."""
    digest = hashlib.sha256(f"{seed} {chain}".encode()).digest()
    return int.from_bytes(digest[:8]) if chain else seed


def _with_earlier(job: Job, result: Result) -> Result:
    """The model of the new documents, joined with the one that they update."""
    if job.earlier is None:
        return result
    average = None
    if result.average is not None or job.earlier_average is not None:
        average = (result.weights + job.earlier_weights).astype("float32")
    # The new documents alone may be too few to learn priors from.
    alpha, beta = job.earlier_priors or result.priors
    alpha = alpha if job.doc_topic_prior is None else job.doc_topic_prior
    return result._replace(
        word_topic=result.word_topic + job.earlier,
        average=average,
        priors=Priors(alpha, job.topic_word_prior or beta),
    )


class _Driver:
    def __init__(self, runner: Runner, job: Job, report: Callable[[Progress], bool]) -> None:
        self._runner, self._job, self._report = runner, job, report
        short = replace(job, max_iter=min(job.max_iter, SETTLED_SWEEPS))
        self._jobs = [short] * (job.n_chains - 1) + [job]
        self._recoveries = self._losses = 0
        self._furthest = 0, 0  # the chain and the sweep
        self._seconds, self._stopped = 0.0, False

    def run(self, counts: Any) -> Result:
        scan = partial(ScannedCounts, self._runner, counts, self._job.method, self._job.device)
        self._corpus = self._surviving(scan)
        self._surviving(self._plan)
        result = self._run_chain(0, self._job) if self._job.n_chains == 1 else self._consensus()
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
        runner, job, corpus = self._runner, self._jobs[0], self._corpus
        seed, n_shards, layout = job.seed, job.n_shards, None
        if job.checkpoints is not None:
            checkpoints.check_shared(runner, job.checkpoints)
            fingerprint = self._fingerprint(0, job)
            if found := checkpoints.find(
                job.checkpoints, fingerprint, seed, n_shards, job.max_iter
            ):
                seed, n_shards, layout = found
        self._seed = secrets.randbits(32) if seed is None else seed
        n_shards = n_shards or choose_shards(runner, corpus, self._job)
        self._shards = Shards(
            runner, corpus, self._job, seed=self._seed, n_shards=n_shards, layout=layout
        )

    def _fingerprint(self, chain: int, job: Job) -> str:
        corpus = self._corpus
        return job.fingerprint((corpus.fingerprint, corpus.n_docs, corpus.n_words), chain)

    def _store(self, chain: int, job: Job) -> Store:
        if job.checkpoints is None:
            return Replicas()
        return checkpoints.Checkpoints(
            job.checkpoints,
            fingerprint=self._fingerprint(chain, job),
            seed=self._seed,
            n_shards=self._shards.layout.n_shards,
            max_iter=job.max_iter,
            samples=job.averaging(self._corpus.n_tokens, self._corpus.n_words),
        )

    def _run_chain(self, index: int, job: Job) -> Result:
        chain = Chain(
            job,
            seed=_chain_seed(self._seed, index),
            corpus=self._corpus,
            shards=self._shards,
            store=self._store(index, job),
            report=partial(self._hear, index),
        )
        result = self._surviving(chain.run)
        self._seconds += chain.seconds
        return result

    def _hear(self, chain: int, progress: Progress) -> bool:
        """Report a chain's progress as the whole fit's."""
        if (chain, progress.sweep) > self._furthest:
            self._furthest, self._losses = (chain, progress.sweep), 0
        self._stopped |= self._report(
            progress._replace(
                seconds=self._seconds + progress.seconds,
                recoveries=self._recoveries,
                sweeps_left=progress.sweeps_left + sum(j.max_iter for j in self._jobs[chain + 1 :]),
                chain=chain,
                n_chains=self._job.n_chains,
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
        result = self._run_chain(job.n_init, replace(job, start_from=chains.consensus()))
        return result._replace(stability=chains.stability(result.weights))
