"""Work that a chain does between two sweeps, after sweeps that are fixed beforehand.

A chain has a list of hooks, and runs those that are due in that order. They are pure and are sent
to the workers, so a chain that goes back to a saved state runs them again with the same result.
There are four kinds: the three here, and `averaging.Averaging`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import UserList
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dask_gpulda.base.devices import Array
from dask_gpulda.sampling.histograms import Statistics
from dask_gpulda.sampling.prior_values import Priors


class Hook(ABC):
    @abstractmethod
    def next_sweep(self, sweep: int) -> int | None:
        """The first sweep past `sweep` after which this runs, if there is one."""

    def runs_after(self, sweep: int) -> bool:
        return self.next_sweep(sweep - 1) == sweep


class PriorStep(Hook):
    """Changes the priors without a look at the counts, so each worker does it for itself."""

    @abstractmethod
    def stepped(self, priors: Priors) -> Priors:
        """The priors of the next sweep."""


class Evidence(NamedTuple):
    """What a `Survey` has found in the whole corpus."""

    sweep: int
    #: Empty unless it `needs_histograms`.
    statistics: Statistics
    #: Each topic's tokens.
    topic_total: np.ndarray
    n_words: int
    #: The sums over all chunks of what its `of_chunk` gives.
    sums: tuple[np.ndarray, ...]


class Survey:
    """Says which sums are to be taken over the shards."""

    needs_histograms: ClassVar[bool] = False
    needs_sums: ClassVar[bool] = False

    def of_chunk(
        self, sampler: Any, tokens: Any, state: Array, priors: Priors
    ) -> tuple[np.ndarray, ...]:
        """With `needs_sums`, host arrays of one chunk, which is on the device.

        Chunks and shards are added in their order, so even floats give the same bits each time.
        """
        return ()


class PriorUpdate(Hook, Survey):
    """Learns priors from a survey. It also runs when the chain ends, for the model."""

    @abstractmethod
    def learned(self, priors: Priors, evidence: Evidence) -> Priors:
        """The priors that suit the evidence."""

    def eased(self, before: Priors, learned: Priors) -> Priors:
        """The priors with which sampling goes on."""
        return learned


@dataclass(frozen=True)
class Recount(Hook):
    """Builds the counts anew from the states, after one sweep. A subclass relabels those first."""

    sweep: int

    def next_sweep(self, sweep: int) -> int | None:
        return self.sweep if sweep < self.sweep else None

    def relabel(self, tokens: Any, state: Array) -> None:
        """Change a copy of one chunk's state, on the device."""


def next_sweep(hooks: Sequence[Hook], sweep: int, end: int) -> int:
    """The first sweep past `sweep` after which one of the hooks runs, or else `end`."""
    return min([end, *filter(None, (hook.next_sweep(sweep) for hook in hooks))])


def stepped(steps: Sequence[PriorStep], sweeps: range, priors: Priors) -> Sequence[Priors]:
    """The priors of each sweep and then those that follow, given the first's.

    Priors that do not change stay one object, which a device need not be sent again.
    """
    each = [priors]
    for sweep in sweeps:
        for step in steps:
            if step.runs_after(sweep):
                priors = step.stepped(priors)
        each.append(priors)
    return UserList(each)  # Dask would serialise a list item by item
