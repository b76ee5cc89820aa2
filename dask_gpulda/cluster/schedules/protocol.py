"""What a fit asks of a schedule: its costs, and a plan for some sweeps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dask_gpulda.cluster.costs import Work
from dask_gpulda.cluster.runner import Ref, Runner
from dask_gpulda.sampling.priors import Learning
from dask_gpulda.sampling.protocol import Priors

if TYPE_CHECKING:
    from dask_gpulda.cluster.state import Placed, State

#: Planned refs to each `Shard` and to each `Block`.
Sampled = tuple[list[Ref], list[Ref]]


@dataclass(frozen=True)
class Window:
    """Sweeps that need no word from the client, because the priors do no more than cool."""

    sweeps: range
    learning: Learning

    def each(self, priors: Priors) -> Iterator[tuple[int, Priors]]:
        """Each sweep and its priors, given those of the first."""
        for sweep in self.sweeps:
            yield sweep, priors
            priors = self.learning.after(sweep, priors)

    def plan_priors(self, runner: Runner, priors: Ref) -> Ref:
        """Plan the priors that follow the window."""
        cools = any(map(self.learning.cools, self.sweeps))
        return runner.task(_cooled, self, priors) if cools else priors


def _cooled(window: Window, priors: Priors) -> Priors:
    for sweep in window.sweeps:
        priors = window.learning.after(sweep, priors)
    return priors


@dataclass(frozen=True)
class Schedule(ABC):
    """One way to do `work` in `n_shards` shards."""

    work: Work
    n_shards: int

    @property
    @abstractmethod
    def n_blocks(self) -> int:
        """How many blocks a shard samples in turn. This shapes the model."""

    @property
    def n_parts(self) -> int:
        """In how many parts each of those blocks rests between windows."""
        return 1

    @property
    def model_bytes(self) -> int:
        """The most that one shard holds of the word-topic counts, working copies included."""
        return 4 * self.work.count_bytes

    @abstractmethod
    def sweep_seconds(self, sampling: float, network: float) -> float:
        """With a worker for each shard, and `network` bytes a second between two workers.

        `sampling` is the seconds that a shard's tokens would take if they were one block.
        """

    def longest_window(self, placed: Placed) -> int:
        """The most sweeps to plan at once."""
        return 2**62

    @abstractmethod
    def sample(self, placed: Placed, state: State, window: Window) -> Sampled:
        """Plan the window's sweeps. The blocks end at `placed.block_workers`, where they began."""
