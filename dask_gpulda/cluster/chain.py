"""One chain of sweeps on placed tokens, in short windows, with a saved state to go back to."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from dask_gpulda.base import steps
from dask_gpulda.cluster import tasks, window
from dask_gpulda.cluster.job import Job, Progress, Result
from dask_gpulda.cluster.replicas import History, Store
from dask_gpulda.cluster.runner import DaskRunner, Ref
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.shards import Shards, with_counts
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.window import Position
from dask_gpulda.sampling import cuts, priors
from dask_gpulda.sampling.guides import guide
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.protocol import Priors

logger = logging.getLogger(__name__)

#: A window is the sweeps that are submitted together. One shard's is a single task, which cannot be
#: cancelled. That of several shards can, but they stand idle between two windows.
_TASK_SECONDS, _WINDOW_SECONDS = 1.0, 5.0


class Chain:
    """`report` is called after each window, and stops the chain by returning True."""

    def __init__(
        self,
        job: Job,
        *,
        seed: int,
        corpus: ScannedCounts,
        shards: Shards,
        store: Store,
        report: Callable[[Progress], bool],
    ) -> None:
        self._job, self._seed, self._corpus, self._shards = job, seed, corpus, shards
        self._store, self._report = store, report
        self._samples = job.averaging(corpus.n_tokens, corpus.n_words)
        self._history: History = []
        self._furthest = 0
        self.seconds, self._stopped = 0.0, False
        #: The sweep after which the counts of `start_from` are taken out again.
        self._let_go = math.inf if job.start_from is None else job.burn_in

    def run(self) -> Result:
        """Sample from the last saved state to the end. It may be called again after a loss."""
        steps.begin("compiling and setting up")
        placed = self._place()
        position = self._restore(placed)
        saved_sweep, saved_at, n_sweeps = position.state.sweep, time.monotonic(), 1
        on_cluster = isinstance(placed.runner, DaskRunner)
        seconds = _WINDOW_SECONDS if on_cluster and len(placed.workers) > 1 else _TASK_SECONDS
        seconds = min(seconds, self._job.save_seconds or seconds)
        steps.begin("sampling")
        while not self._finished(first := position.state.sweep):
            if on_cluster and self._shards.could_spread():
                placed = self._place()
                moved = placed.beside_tokens(position.state.shards)
                position = position._replace(state=position.state._replace(shards=moved))
            began = time.perf_counter()
            position = self._advance(placed, position, self._window_end(placed, first, n_sweeps))
            sweep, elapsed = position.state.sweep, time.perf_counter() - began
            self.seconds += elapsed
            sweeps_per_second = (sweep - first) / elapsed
            n_sweeps = min(math.ceil(sweeps_per_second * seconds), 100 * n_sweeps)
            self._observe(placed, position.state, sweeps_per_second * self._corpus.n_tokens)
            may_be_lost = on_cluster or self._store.durable
            if may_be_lost and self._save_due(sweep, time.monotonic() - saved_at):
                self._store.save(placed, position, self._history)
                saved_sweep, saved_at = sweep, time.monotonic()
        if self._store.durable and saved_sweep < position.state.sweep:
            self._store.save(placed, position, self._history)
        steps.begin("gathering the model")
        return self._result(placed, position)

    def _place(self) -> Placed:
        placed = self._shards.place()
        return replace(placed, settings=replace(placed.settings, seed=self._seed))

    def _guide(self, sweep: int) -> sparse.csr_matrix | None:
        """The counts beside the corpus's own after this sweep, with rows in the fit's order."""
        job = self._job
        counts = guide(
            self._corpus.frequency,
            job.n_topics,
            seeds=job.seeds,
            earlier=job.earlier_weights,
            start_from=job.start_from if sweep < self._let_go else None,
        )
        return None if counts is None else counts[np.argsort(self._shards.layout.slots)]

    def _counted(self, placed: Placed, shards: list[Ref] | None, sweep: int, now: Priors) -> State:
        return with_counts(placed, shards, sweep, now, self._guide(sweep), self._corpus.weight)

    def _starting_priors(self) -> Priors:
        job, corpus = self._job, self._corpus
        start = priors.starting_priors(job.n_topics, corpus.n_tokens, corpus.n_docs, corpus.n_words)
        alpha = start.doc_topic if job.doc_topic_prior is None else job.doc_topic_prior
        return Priors(alpha, job.topic_word_prior or start.topic_word)

    def _restore(self, placed: Placed) -> Position:
        """The last saved position, or the first."""
        if (saved := self._store.load(placed)) is None:
            self._history = []
            return Position(self._counted(placed, None, 0, self._starting_priors()), [])
        logger.info("Resuming from sweep %d", saved.sweep)
        self._history = list(saved.history)
        state = self._counted(placed, saved.shards, saved.sweep, saved.priors)
        position = Position(state, saved.sums)
        if not self._store.durable:
            self._store.save(placed, position, self._history)  # some copies are gone
        return position

    def _window_end(self, placed: Placed, sweep: int, n_sweeps: int) -> int:
        job = self._job
        periods = [period for period in (job.evaluate_every, job.save_sweeps) if period]
        ends = [(sweep // period + 1) * period for period in periods]
        ends += [job.burn_in] if sweep < self._let_go < math.inf else []
        return min(job.max_iter, sweep + min(n_sweeps, placed.longest_window), *ends)

    def _advance(self, placed: Placed, position: Position, end: int) -> Position:
        runner, homes = placed.runner, placed.block_workers
        state, sums = window.advance(placed, self._samples, position, end)
        kept, (current,) = runner.run([*state.shards, *state.blocks, *sums], [state.priors])
        held = iter(runner.detach(kept, placed.workers + homes + homes[: len(sums)]))
        shards, blocks = [next(held) for _ in placed.workers], [next(held) for _ in homes]
        self._furthest = max(self._furthest, end)
        if end == self._let_go:
            return Position(self._counted(placed, shards, end, current), list(held))
        return Position(State(end, shards, blocks, current), list(held))

    def _observe(self, placed: Placed, state: State, speed: float) -> None:
        """Evaluate the state if that is due, and report."""
        job, corpus, likelihood = self._job, self._corpus, None
        if job.evaluate_every and state.sweep % job.evaluate_every == 0:
            planned = [placed.statistics(state), placed.topic_total(state)]
            statistics, totals = placed.runner.fetch(planned)
            likelihood = priors.log_likelihood(state.priors, statistics, totals, corpus.n_words)
            self._history.append(
                {
                    "sweep": state.sweep,
                    "seconds": self.seconds,
                    "tokens_per_second": speed,
                    "log_likelihood": likelihood,
                }
            )
        progress = Progress(
            sweep=state.sweep,
            max_iter=job.max_iter,
            n_tokens=corpus.n_tokens,
            seconds=self.seconds,
            tokens_per_second=speed,
            recoveries=0,
            sweeps_left=job.max_iter - state.sweep,
            device=job.device,
            n_shards=len(placed.workers),
            log_likelihood=likelihood,
        )
        self._stopped |= self._report(progress)

    def _finished(self, sweep: int) -> bool:
        job, history = self._job, self._history
        # A stop that was followed by a loss still has to get back to where it was asked for.
        if sweep >= job.max_iter or (self._stopped and sweep >= self._furthest):
            return True
        if job.perp_tol is None or len(history) < 2 or history[-1]["sweep"] != sweep:
            return False
        if history[-2]["sweep"] < self._let_go <= sweep:  # the two are of different counts
            return False
        # The relative fall in perplexity, which is exp(-log_likelihood).
        gain = -math.expm1(history[-2]["log_likelihood"] - history[-1]["log_likelihood"])
        return gain < job.perp_tol

    def _save_due(self, sweep: int, seconds_since: float) -> bool:
        job = self._job
        if job.save_sweeps:
            return sweep % job.save_sweeps == 0
        return job.save_seconds is not None and seconds_since >= job.save_seconds

    def _result(self, placed: Placed, position: Position) -> Result:
        """The model of this corpus alone, gathered in one round trip."""
        task, settings, state = placed.runner.task, placed.settings, position.state
        # A fit may end on priors that are still hot. Checkpoints keep those; the model must not.
        final = placed.learned_priors(state) if any(placed.learning) else state.priors
        pairs = zip(state.blocks, placed.block_workers, strict=True)
        blocks = [task(tasks.sparse_counts, settings, block, on=worker) for block, worker in pairs]
        loads = [task(tasks.loads, settings, chunks, on=w) for _, w, chunks in placed.shards]
        means = window.means(placed, self._samples, position)
        fetched = iter(placed.runner.fetch([final, *blocks, *loads, *means]))
        final, blocks, loads = next(fetched), *([next(fetched) for _ in p] for p in (blocks, loads))
        own_counts = partial(self._own_counts, placed, self._guide(state.sweep))
        return Result(
            word_topic=own_counts(blocks),
            average=own_counts(list(fetched)) if means else None,
            priors=final,
            n_iter=state.sweep,
            n_tokens=self._corpus.n_tokens,
            n_shards=len(loads),
            transport=placed.transport,
            seed=self._seed,
            balance=cuts.balance(np.stack(loads), self._corpus.n_tokens),
            history=self._history,
        )

    def _own_counts(
        self, placed: Placed, extra: sparse.csr_matrix | None, blocks: list[sparse.csr_matrix]
    ) -> sparse.csr_matrix:
        """The blocks as one matrix, in tokens and in the corpus's words, without `extra`."""
        counts = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")
        if (unit := METHODS[self._job.method].unit) != 1:
            counts = counts / unit
        if extra is not None:
            # A mean of large counts is rounded, and may fall just short of the guide's.
            counts = (counts - extra.astype(counts.dtype)).maximum(0)
        return counts[placed.layout.slots] if placed.settings.n_blocks > 1 else counts
