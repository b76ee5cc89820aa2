"""One chain of sweeps on placed tokens, in short windows, with a saved state to go back to."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda.base import steps
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.cluster import tasks, window
from dask_gpulda.cluster.counting import with_counts
from dask_gpulda.cluster.job import Job, Progress, Result
from dask_gpulda.cluster.replicas import History, Store
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.shards import Shards
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.transports import as_tasks
from dask_gpulda.cluster.transports.member import NcclFailed
from dask_gpulda.sampling import cuts, priors
from dask_gpulda.sampling.averaging import Averaging
from dask_gpulda.sampling.hooks import Recount, next_sweep
from dask_gpulda.sampling.methods import METHODS

logger = logging.getLogger(__name__)

#: A window is the sweeps that are submitted together. One shard's is a single task, which cannot be
#: cancelled. That of several shards can, but they stand idle between two windows.
_TASK_SECONDS, _WINDOW_SECONDS = 1.0, 5.0
#: One shard's windows leave the scheduler few tasks to remember, and none for another worker to
#: replay. So the trip that has it forget them is made only after so many.
_WINDOWS_REMEMBERED = 8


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
        self._hooks = job.hooks(corpus.n_tokens, corpus.n_words)
        self._recounts = [hook for hook in self._hooks if isinstance(hook, Recount)]
        self._history: History = []
        self._furthest = self._n_windows = 0
        self.seconds, self._stopped = 0.0, False

    def run(self) -> Result:
        """Sample from the last saved state to the end. It may be called again after a loss."""
        try:
            return self._run()
        except NcclFailed as failure:
            self._shards.do_without_nccl(failure)
            raise

    def _run(self) -> Result:
        steps.begin("compiling and setting up")
        placed, saving = self._place(), self._job.saving
        state = self._restore(placed)
        saved_sweep, saved_at, n_sweeps = state.sweep, time.monotonic(), 1
        on_cluster = isinstance(placed.runner, DaskRunner)
        seconds = _WINDOW_SECONDS if placed.transport else _TASK_SECONDS
        seconds = min(seconds, saving.every_seconds or seconds)
        steps.begin("sampling")
        while not self._finished(first := state.sweep):
            if on_cluster and self._shards.could_spread():
                placed = self._place()
                state = state._replace(shards=placed.on_shards(tasks.place, state.shards))
            began = time.perf_counter()
            state = self._advance(placed, state, self._window_end(placed, first, n_sweeps))
            elapsed = time.perf_counter() - began
            self.seconds += elapsed
            sweeps_per_second = (state.sweep - first) / elapsed
            n_sweeps = min(math.ceil(sweeps_per_second * seconds), 100 * n_sweeps)
            self._observe(placed, state, sweeps_per_second * self._corpus.n_tokens)
            may_be_lost = on_cluster or self._store.durable
            if may_be_lost and saving.is_due(state.sweep, time.monotonic() - saved_at):
                self._store.save(placed, state, self._history)
                saved_sweep, saved_at = state.sweep, time.monotonic()
        if self._store.durable and saved_sweep < state.sweep:
            self._store.save(placed, state, self._history)
        steps.begin("gathering the model")
        return self._result(placed, state)

    def _place(self) -> Placed:
        placed = self._shards.place()
        return replace(placed, settings=replace(placed.settings, seed=self._seed))

    def _guide(self, sweep: int) -> sparse.csr_matrix | None:
        """The counts beside the corpus's own after this sweep, with rows in the fit's order."""
        guides = self._job.guides
        if sweep >= self._job.sweeps.burn_in:
            guides = replace(guides, start_from=None)
        counts = guides.counts(self._corpus.frequency, self._job.sampler.n_topics)
        return None if counts is None else counts[np.argsort(self._shards.layout.slots)]

    def _counted(self, placed: Placed, state: State) -> State:
        return with_counts(placed, state, self._guide(state.sweep), self._corpus.weight)

    def _restore(self, placed: Placed) -> State:
        """The last saved state, or the first."""
        if (saved := self._store.load(placed, self._would_reach)) is None:
            job, corpus, self._history = self._job, self._corpus, []
            sizes = job.sampler.n_topics, corpus.n_tokens, corpus.n_docs, corpus.n_words
            first = job.sampler.prior.starting(job.priors.over(priors.starting_priors(*sizes)))
            return self._counted(placed, State(0, shards=[], blocks=[], priors=first))
        logger.info("Resuming from sweep %d", saved.state.sweep)
        self._history = list(saved.history)
        state = self._counted(placed, saved.state)
        if not self._store.durable:
            self._store.save(placed, state, self._history)  # some copies are gone
        return state

    def _window_end(self, placed: Placed, sweep: int, n_sweeps: int) -> int:
        job = self._job
        if placed.transport == "dask":
            n_sweeps = min(n_sweeps, as_tasks.longest_window(placed.schedule))
        ends = [job.sweeps.max_iter, sweep + n_sweeps]
        for period in filter(None, [job.sweeps.evaluate_every, job.saving.every_sweeps]):
            ends.append((sweep // period + 1) * period)
        return next_sweep(self._recounts, sweep, min(ends))

    def _advance(self, placed: Placed, state: State, end: int) -> State:
        runner, homes = placed.runner, placed.block_workers
        planned = window.advance(placed, self._hooks, state, end)
        kept, (current,) = runner.run(
            [*planned.shards, *planned.blocks, *planned.sums], [planned.priors]
        )
        self._n_windows += 1
        if len(placed.workers) > 1 or self._n_windows % _WINDOWS_REMEMBERED == 0:
            kept = runner.detach(kept, placed.workers + homes + (homes if planned.sums else []))
        first_block = len(placed.workers)
        first_sum = first_block + len(homes)
        state = State(
            end, kept[:first_block], kept[first_block:first_sum], current, kept[first_sum:]
        )
        self._furthest = max(self._furthest, end)
        for hook in self._recounts:
            if hook.runs_after(end):
                shards = placed.on_shards(tasks.relabel, state.shards, hook)
                state = self._counted(placed, state._replace(shards=shards))
        return state

    def _observe(self, placed: Placed, state: State, speed: float) -> None:
        """Evaluate the state if that is due, and report."""
        sweeps, likelihood = self._job.sweeps, None
        if sweeps.evaluate_every and state.sweep % sweeps.evaluate_every == 0:
            survey = placed.settings.prior.likelihood()
            (evidence,) = placed.runner.fetch([window.evidence(placed, state, survey)])
            likelihood = survey.per_token(state.priors, evidence)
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
            max_iter=sweeps.max_iter,
            n_tokens=self._corpus.n_tokens,
            seconds=self.seconds,
            tokens_per_second=speed,
            recoveries=0,
            sweeps_left=sweeps.max_iter - state.sweep,
            device=placed.settings.device,
            n_shards=len(placed.workers),
            log_likelihood=likelihood,
        )
        self._stopped |= self._report(progress)

    def _finished(self, sweep: int) -> bool:
        history = self._history
        # A stop that was followed by a loss still has to get back to where it was asked for.
        if sweep >= self._job.sweeps.max_iter or (self._stopped and sweep >= self._furthest):
            return True
        return len(history) > 1 and history[-1]["sweep"] == sweep and self._converged(*history[-2:])

    def _converged(self, before: dict[str, Any], now: dict[str, Any]) -> bool:
        if (perp_tol := self._job.sweeps.perp_tol) is None:
            return False
        if any(before["sweep"] < hook.sweep <= now["sweep"] for hook in self._recounts):
            return False  # the two are of different counts
        # The relative fall in perplexity, which is exp(-log_likelihood).
        return -math.expm1(before["log_likelihood"] - now["log_likelihood"]) < perp_tol

    def _would_reach(self, sweep: int, history: History) -> bool:
        """Whether this chain would have come to a checkpoint that had another rule for stopping."""
        every = self._job.sweeps.evaluate_every
        if self._job.sweeps.perp_tol is None or not every:
            return True
        if [entry["sweep"] for entry in history] != list(range(every, sweep + 1, every)):
            return False
        earlier = [entry for entry in history if entry["sweep"] < sweep]
        return not any(self._converged(*pair) for pair in pairwise(earlier))

    def _result(self, placed: Placed, state: State) -> Result:
        """The model of this corpus alone, gathered in one round trip."""
        n_blocks, n_shards = len(state.blocks), len(state.shards)
        planned = [window.final_priors(placed, self._hooks, state)]
        planned += placed.on_shards(tasks.loads, state.shards)
        planned += placed.on_blocks(tasks.sparse_counts, [placed.settings] * n_blocks, state.blocks)
        for hook in self._hooks:
            if isinstance(hook, Averaging) and state.sums:
                weights = [state.sweep - hook.last_sweep(state.sweep)] * n_blocks
                planned += placed.on_blocks(tasks.mean, state.sums, state.blocks, weights)
        final, *rest = placed.runner.fetch(planned)
        loads, matrices = np.stack(rest[:n_shards]), rest[n_shards:]
        blocks, means = matrices[:n_blocks], matrices[n_blocks:]
        guide = self._guide(state.sweep)
        return Result(
            word_topic=self._own_counts(blocks, guide),
            average=self._own_counts(means, guide) if means else None,
            priors=final,
            n_iter=state.sweep,
            n_tokens=self._corpus.n_tokens,
            n_shards=n_shards,
            schedule=placed.schedule.name,
            transport=placed.transport,
            seed=self._seed,
            balance=cuts.balance(loads, self._corpus.n_tokens, placed.schedule.ring_size),
            history=self._history,
        )

    def _own_counts(
        self, blocks: list[sparse.csr_matrix], guide: sparse.csr_matrix | None
    ) -> sparse.csr_matrix:
        """The blocks as one matrix, in tokens and in the corpus's words, without the guide."""
        counts = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")
        if (unit := METHODS[self._job.sampler.method].unit) != 1:
            counts = counts / unit
        if guide is not None:
            # A mean of large counts is rounded, and may fall just short of the guide's.
            counts = (counts - guide.astype(counts.dtype)).maximum(0)
        return counts[self._shards.layout.slots] if len(blocks) > 1 else counts
