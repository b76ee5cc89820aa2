"""What a schedule works on: shards placed on workers, and the state of the fit between sweeps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_gpulda import histograms, priors
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.layout import Layout
from dask_gpulda.cluster.runner import Ref, Runner
from dask_gpulda.histograms import Statistics
from dask_gpulda.sampler import Priors, Settings


class State(NamedTuple):
    """A fit after `sweep` sweeps. `totals` and `priors` are refs or values."""

    sweep: int
    #: For each shard, its chunks' sampler states.
    shards: list[Ref]
    #: For each block, its packed word-topic counts; and the column sums of all, a row a block.
    blocks: list[Ref]
    totals: Ref
    priors: Ref


def learn_priors(
    settings: Settings,
    learning: priors.Learning,
    current: Priors,
    statistics: Statistics,
    totals: np.ndarray,
) -> Priors:
    topic_total = tasks.in_tokens(settings, totals)
    return priors.updated(current, learning, statistics, topic_total, settings.n_words)


@dataclass(frozen=True)
class Placed:
    """A fit's tokens on their workers."""

    runner: Runner
    settings: Settings
    layout: Layout
    learning: priors.Learning
    #: For each shard, its worker and its chunks' tokens.
    workers: list[str]
    tokens: list[list[Ref]]

    @property
    def shards(self) -> list[tuple[int, str, list[Ref]]]:
        return [
            (shard, *pair) for shard, pair in enumerate(zip(self.workers, self.tokens, strict=True))
        ]

    @property
    def block_workers(self) -> list[str]:
        """Where each block rests between sweeps."""
        return [self.workers[self.layout.home(block)] for block in range(len(self.layout.blocks))]

    def beside_tokens(self, states: list[Ref]) -> list[Ref]:
        """Plan to put each shard's saved or moved states where its tokens are."""
        return [
            self.runner.task(tasks.place, self.settings, chunks, states[shard], on=worker)
            for shard, worker, chunks in self.shards
        ]

    def statistics(self, state: State) -> Ref:
        """Plan the histograms of the state's counts."""
        task, settings = self.runner.task, self.settings
        documents = [
            task(tasks.doc_statistics, settings, chunks, state.shards[shard], on=worker)
            for shard, worker, chunks in self.shards
        ]
        words = [
            task(tasks.word_statistics, settings, block, on=worker)
            for block, worker in zip(state.blocks, self.block_workers, strict=True)
        ]
        return self.runner.tree(histograms.merge, documents + words)

    def learned_priors(self, state: State) -> Ref:
        """Plan the priors that suit the state's counts."""
        inputs = state.priors, self.statistics(state), state.totals
        return self.runner.task(learn_priors, self.settings, self.learning, *inputs)

    def sweep_by_sweep(
        self, plan: Callable[[Placed, State], State], state: State, end: int
    ) -> State:
        """Plan each sweep up to `end` with `plan`, and the priors' changes between them."""
        while state.sweep < end:
            state = self._after_sweep(plan(self, state))
        return state

    def _after_sweep(self, state: State) -> State:
        """Plan the priors' change, if one is due."""
        if self.learning.cools(state.sweep):
            return state._replace(priors=self.runner.task(priors.cooled, state.priors))
        if self.learning.due(state.sweep):
            return state._replace(priors=self.learned_priors(state))
        return state
