"""Drives a fit: sweeps in short windows, saved states, and recovery when a worker is lost."""

from __future__ import annotations

import dataclasses
import logging
import math
import secrets
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from distributed import Client
from scipy import sparse

from dask_gpulda.backend import METHODS
from dask_gpulda.cluster import checkpoints, costs, tasks
from dask_gpulda.cluster.job import Job, Progress, Result
from dask_gpulda.cluster.plan import make_layout
from dask_gpulda.cluster.replicas import History, Replicas, Store
from dask_gpulda.cluster.runner import WorkerLost, make_runner
from dask_gpulda.cluster.scan import SurveyedCounts
from dask_gpulda.cluster.schedules import allreduce, diagonal, single
from dask_gpulda.cluster.shards import Shards, capacities, with_counts
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.errors import ClusterError
from dask_gpulda.sampling import cuts, priors
from dask_gpulda.sampling.protocol import Priors, Settings

T = TypeVar("T")
logger = logging.getLogger(__name__)

SCHEDULES = {"diagonal": diagonal, "allreduce": allreduce}

#: A window is the sweeps that are submitted together. One shard's is a single task, which cannot be
#: cancelled. That of several shards can, but they stand idle between two windows, and the scheduler
#: holds all of its tasks.
_TASK_SECONDS, _WINDOW_SECONDS, _WINDOW_TASKS = 1.0, 5.0, 2000

#: What an earlier fit's counts weigh while new documents are sampled. They cannot be sampled again,
#: so at full weight they would hold the topics to what the first documents made of them.
_EARLIER_WEIGHT = 0.2

#: Losses with no new sweep between them, after which the fit itself is the likely cause.
_MOST_LOSSES = 10


def fit(client: Client | None, counts: Any, job: Job, report: Callable[[Progress], bool]) -> Result:
    """Fit `counts`. `report` is called after each window, and stops the fit by returning True."""
    driver = _Driver(client, job, report)
    try:
        result = driver.run(counts)
    finally:
        driver.close()
    release = partial(tasks.release_memory, job.device)
    release() if client is None else client.run(release, on_error="ignore")
    return result


def _base_counts(job: Job, frequency: np.ndarray) -> sparse.csr_matrix | None:
    """Whole counts that the sampler sees beside the corpus's, by word and topic.

    A seed word's topic starts with as many counts as the word has tokens, and keeps them.
    """
    if job.earlier is None and not job.seeds:
        return None
    base = sparse.csr_matrix((len(frequency), job.n_topics), dtype=np.int64)
    if job.earlier is not None:
        # Rounding the running sum keeps the many counts of 1 from all vanishing.
        running = np.rint(np.cumsum(job.earlier.data * _EARLIER_WEIGHT)).astype(np.int64)
        entries = np.diff(running, prepend=0), job.earlier.indices, job.earlier.indptr
        base += sparse.csr_matrix(entries, shape=base.shape)
    if job.seeds:
        words, topics = np.array(job.seeds).T
        base += sparse.csr_matrix((frequency[words], (words, topics)), shape=base.shape)
    return base


class _Driver:
    def __init__(self, client: Client | None, job: Job, report: Callable[[Progress], bool]) -> None:
        self._runner, self._job, self._report = make_runner(client), job, report
        self._on_cluster = client is not None
        self._recoveries = self._losses = self._furthest = 0
        self._seconds, self._stopped = 0.0, False
        self._history: History = []

    def close(self) -> None:
        """Free the workers, even while a traceback keeps this object alive."""
        self._runner.reset()
        vars(self).clear()

    def run(self, counts: Any) -> Result:
        self._corpus = self._surviving(
            lambda: SurveyedCounts(self._runner, counts, self._job.method)
        )
        self._surviving(self._plan)
        return self._surviving(self._attempt)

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
                logger.warning("Lost a worker (%s); going back to the last saved state", loss)
            if hasattr(self, "_corpus"):
                self._corpus.release()
            self._runner.workers()

    def _plan(self) -> None:
        runner, job, corpus = self._runner, self._job, self._corpus
        sizes = corpus.n_tokens, corpus.n_cells, corpus.n_docs, corpus.n_words, job.n_topics
        work = costs.Work(*sizes, job.device, job.schedule, job.method)
        seed, n_shards = job.seed, job.n_shards
        fingerprint = job.fingerprint((corpus.fingerprint, corpus.n_docs, corpus.n_words))
        if job.checkpoints is not None:
            checkpoints.check_shared(runner, job.checkpoints)
            earlier = checkpoints.earlier_fit(
                job.checkpoints, fingerprint, seed, n_shards, job.max_iter
            )
            seed, n_shards = earlier or (seed, n_shards)
        if seed is None:
            seed = secrets.randbits(32)
        if n_shards is None:
            rooms = list(capacities(runner, job.device, job.memory_limit).values())
            n_shards = work.best_shards(len(rooms), min(rooms, key=lambda r: r.device or r.host))

        self._store: Store = Replicas()
        layout = None
        if job.checkpoints is not None:
            self._store = checkpoints.Checkpoints(
                job.checkpoints, fingerprint, seed, n_shards, job.max_iter
            )
            layout = self._store.layout()
        layout = layout or make_layout(corpus, work, n_shards)
        work = dataclasses.replace(work, n_chunks=max(map(len, layout.chunks)))
        settings = Settings(
            *(job.device, job.method, job.n_topics, corpus.n_words, seed, layout.sampled_edges),
            *(job.n_processors, job.accumulator, job.n_threads),
        )
        learning = priors.Learning(job.doc_topic_prior is None, job.topic_word_prior is None)
        self._shards = Shards(runner, corpus, work, layout, settings, learning, job.memory_limit)
        self._schedule: Any = single if n_shards == 1 else SCHEDULES[job.schedule]
        base = _base_counts(job, corpus.frequency)
        self._base = None if base is None else base[np.argsort(layout.slots)]

    def _attempt(self) -> Result:
        placed = self._shards.place()
        state = self._restore(placed)
        saved_sweep, saved_at, n_sweeps = state.sweep, time.monotonic(), 1
        window = _WINDOW_SECONDS if self._on_cluster and len(placed.workers) > 1 else _TASK_SECONDS
        window = min(window, self._job.save_seconds or window)
        while not self._finished(state):
            if self._on_cluster and self._shards.could_spread():
                placed = self._shards.place()
                state = state._replace(shards=placed.beside_tokens(state.shards))
            first, began = state.sweep, time.perf_counter()
            state = self._advance(placed, state, self._window_end(placed, first, n_sweeps))
            seconds = time.perf_counter() - began
            self._seconds += seconds
            sweeps_per_second = (state.sweep - first) / seconds
            n_sweeps = min(math.ceil(sweeps_per_second * window), 100 * n_sweeps)
            self._observe(placed, state, sweeps_per_second * self._corpus.n_tokens)
            if self._save_due(state, time.monotonic() - saved_at):
                self._store.save(placed, state, self._history)
                saved_sweep, saved_at = state.sweep, time.monotonic()
        if self._store.durable and saved_sweep < state.sweep:
            self._store.save(placed, state, self._history)
        return self._result(placed, state)

    def _restore(self, placed: Placed) -> State:
        """The last saved state, or the first."""
        job, corpus = self._job, self._corpus
        if saved := self._store.load(placed):
            logger.info("Resuming from sweep %d", saved.sweep)
            sweep, current, self._history = saved.sweep, saved.priors, list(saved.history)
        else:
            sizes = corpus.n_tokens, corpus.n_docs, corpus.n_words
            start = priors.starting_priors(job.n_topics, *sizes)
            alpha = start.doc_topic if job.doc_topic_prior is None else job.doc_topic_prior
            sweep, current = 0, Priors(alpha, job.topic_word_prior or start.topic_word)
            self._history = []
        shards = saved.shards if saved else None
        state = with_counts(placed, shards, sweep, current, self._base, corpus.weight)
        if saved and not self._store.durable:
            self._store.save(placed, state, self._history)  # some copies are gone
        return state

    def _window_end(self, placed: Placed, sweep: int, n_sweeps: int) -> int:
        job = self._job
        if per_sweep := self._schedule.tasks_per_sweep(placed):
            n_sweeps = min(n_sweeps, max(1, _WINDOW_TASKS // per_sweep))
        periods = [period for period in (job.evaluate_every, job.save_sweeps) if period]
        return min(job.max_iter, sweep + n_sweeps, *((sweep // p + 1) * p for p in periods))

    def _advance(self, placed: Placed, state: State, end: int) -> State:
        runner, n_shards = self._runner, len(placed.workers)
        state = self._schedule.advance(placed, state, end)
        kept, (current,) = runner.run([*state.shards, *state.blocks], [state.priors])
        kept = runner.detach(kept, placed.workers + placed.block_workers)
        if end > self._furthest:
            self._furthest, self._losses = end, 0
        return State(end, kept[:n_shards], kept[n_shards:], current)

    def _observe(self, placed: Placed, state: State, speed: float) -> None:
        """Evaluate the state if that is due, and report."""
        job, settings, likelihood = self._job, placed.settings, None
        if job.evaluate_every and state.sweep % job.evaluate_every == 0:
            planned = [placed.statistics(state), placed.topic_total(state)]
            statistics, totals = self._runner.fetch(planned)
            likelihood = priors.log_likelihood(state.priors, statistics, totals, settings.n_words)
            self._history.append(
                {
                    "sweep": state.sweep,
                    "seconds": self._seconds,
                    "tokens_per_second": speed,
                    "log_likelihood": likelihood,
                }
            )
        progress = Progress(
            *(state.sweep, job.max_iter, self._corpus.n_tokens, self._seconds, speed),
            *(self._recoveries, job.device, len(placed.workers), likelihood),
        )
        self._stopped |= self._report(progress)

    def _finished(self, state: State) -> bool:
        job, history = self._job, self._history
        # A stop that was followed by a loss still has to get back to where it was asked for.
        if state.sweep >= job.max_iter or (self._stopped and state.sweep >= self._furthest):
            return True
        if job.perp_tol is None or len(history) < 2 or history[-1]["sweep"] != state.sweep:
            return False
        # The relative fall in perplexity, which is exp(-log_likelihood).
        gain = -math.expm1(history[-2]["log_likelihood"] - history[-1]["log_likelihood"])
        return gain < job.perp_tol

    def _save_due(self, state: State, seconds_since: float) -> bool:
        job = self._job
        if not (self._store.durable or self._on_cluster):
            return False
        if job.save_sweeps:
            return state.sweep % job.save_sweeps == 0
        return job.save_seconds is not None and seconds_since >= job.save_seconds

    def _result(self, placed: Placed, state: State) -> Result:
        runner, settings, job = self._runner, placed.settings, self._job
        final = state.priors
        # A short fit ends on priors that are still hot. Checkpoints keep those; the model must not.
        # An update keeps the earlier model's.
        if any(placed.learning) and not placed.learning.due(state.sweep) and job.earlier is None:
            (final,) = runner.fetch([placed.learned_priors(state)])
        pairs = zip(state.blocks, placed.block_workers, strict=True)
        blocks = [runner.task(tasks.sparse_counts, settings, block, on=w) for block, w in pairs]
        loads = [runner.task(tasks.loads, settings, tokens, on=w) for _, w, tokens in placed.shards]
        fetched = runner.fetch(blocks + loads)
        word_topic = sparse.vstack(fetched[: len(blocks)], format="csr")
        if (unit := METHODS[job.method].unit) != 1:
            word_topic = word_topic / unit
        if self._base is not None:
            word_topic = word_topic - self._base
        if settings.n_blocks > 1:
            word_topic = word_topic[placed.layout.slots]
        if job.earlier is not None:
            word_topic = word_topic + job.earlier
        n_tokens = self._corpus.n_tokens
        return Result(
            *(word_topic, final, state.sweep, n_tokens, len(loads), settings.seed),
            cuts.balance(np.stack(fetched[len(blocks) :]), n_tokens),
            self._history,
        )
