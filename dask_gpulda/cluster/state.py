"""What a schedule works on: shards placed on workers, and the state of the fit between sweeps."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.plan import Layout
from dask_gpulda.cluster.runner import DaskRunner, Ref, Runner
from dask_gpulda.cluster.schedules.protocol import Schedule, Window
from dask_gpulda.cluster.transports.ring import Ring
from dask_gpulda.sampling import histograms, priors
from dask_gpulda.sampling.histograms import Statistics
from dask_gpulda.sampling.protocol import Priors, Settings


class State(NamedTuple):
    """A fit after `sweep` sweeps: refs to each `Shard` and each `Block`."""

    sweep: int
    shards: list[Ref]
    blocks: list[Ref]
    #: A ref or a value.
    priors: Ref


def learn_priors(
    settings: Settings,
    learning: priors.Learning,
    current: Priors,
    statistics: Statistics,
    topic_total: np.ndarray,
) -> Priors:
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
    schedule: Schedule
    #: Without one, blocks move as the results of tasks.
    ring: Ring | None = None
    #: The workers with room on the device for the states of the chunks that they stream.
    holding: Collection[str] = ()

    @property
    def transport(self) -> str | None:
        """How counts pass between workers; None with one shard, or without a cluster."""
        if self.ring is not None:
            return self.ring.transport
        return "dask" if len(self.workers) > 1 and isinstance(self.runner, DaskRunner) else None

    @property
    def longest_window(self) -> int:
        """The most sweeps to plan at once."""
        return self.schedule.longest_window(self)

    @property
    def shards(self) -> list[tuple[int, str, list[Ref]]]:
        return [
            (shard, *pair) for shard, pair in enumerate(zip(self.workers, self.tokens, strict=True))
        ]

    @property
    def block_workers(self) -> list[str]:
        """Where each block rests between sweeps."""
        return [self.workers[self.layout.home(block)] for block in range(len(self.layout.blocks))]

    def beside_tokens(self, shards: list[Ref]) -> list[Ref]:
        """Plan to put saved or moved shards where their tokens are."""
        return [
            self.runner.task(tasks.place, self.settings, chunks, shards[shard], on=worker)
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

    def topic_total(self, state: State) -> Ref:
        """Plan each topic's tokens."""
        task, blocks = self.runner.task, zip(state.blocks, self.block_workers, strict=True)
        return task(tasks.in_tokens, self.settings, [task(tasks.total, b, on=w) for b, w in blocks])

    def learned_priors(self, state: State) -> Ref:
        """Plan the priors that suit the state's counts."""
        inputs = state.priors, self.statistics(state), self.topic_total(state)
        return self.runner.task(learn_priors, self.settings, self.learning, *inputs)

    def advance(self, state: State, end: int) -> State:
        """Plan the sweeps after the state's, up to `end`. Priors cool, but are not learned."""
        window = Window(range(state.sweep + 1, end + 1), self.learning)
        shards, blocks = self.schedule.sample(self, state, window)
        return State(end, shards, blocks, window.plan_priors(self.runner, state.priors))
