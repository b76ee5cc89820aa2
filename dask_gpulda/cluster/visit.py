"""What a sampling task takes and gives: a shard's state, and a block of the counts.

The topic totals are never merged in one place. A block carries its column sums, and a shard keeps
those of every block as it last saw them, so no shard waits for the others' totals.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from dask.sizeof import sizeof

from dask_gpulda.backend import make_sampler, twin
from dask_gpulda.base.devices import Array, on_gpu, to_host
from dask_gpulda.cluster import wire
from dask_gpulda.cluster.wire import Packed
from dask_gpulda.sampling.protocol import Priors, Sampler, Settings, Tokens


@wire.sent_by_field
class Block(NamedTuple):
    """Counts of a range of words, or changes to them."""

    counts: Packed
    #: Column sums. Of blocks that are sampled together, only the sum of these is kept right.
    total: np.ndarray


class Shard(NamedTuple):
    """A shard between two tasks."""

    #: The sampler's state of each chunk.
    states: list[Array]
    #: A row for each range of `Settings.block_edges`: its column sums when the shard last had it.
    totals: np.ndarray
    #: What its last task made for other workers.
    sent: tuple[Block, ...] = ()

    @property
    def on_gpu(self) -> bool:
        return any(map(on_gpu, self.states))


@sizeof.register(Shard)
def _sizeof_shard(shard: Shard) -> int:
    """dask-cuda counts all of a result against the GPU if any of it is there, and would spill."""
    states = [state for state in shard.states if on_gpu(state)] or shard.states
    return sum(map(sizeof, [*states, shard.totals, *shard.sent]))


class Visit:
    """One task's sampling of a shard against private counts, which it changes in place.

    `word_topic` holds the rows of `block`, and `total` is its column sums.
    """

    def __init__(
        self,
        settings: Settings,
        chunks: list[Tokens],
        shard: Shard,
        block: int,
        word_topic: Array,
        total: np.ndarray,
    ) -> None:
        self._memory = twin(settings.device, "memory")
        self._sampler: Sampler = make_sampler(settings)
        self._chunks, self._block, self._owns_states = chunks, block, False
        self._others = shard.totals.copy()
        self._others[block] = 0
        self._topic_total = self._memory.xp.asarray(self._others.sum(axis=0) + total)
        self.states, self.word_topic = shard.states, word_topic

    def sample(self, priors: Priors, sweep: int) -> None:
        def work(tokens: Tokens, state: Array) -> None:
            counts = self.word_topic, self._topic_total
            self._sampler.sample(tokens, state, self._block, *counts, priors, sweep)

        self.states = self._memory.update(self._chunks, self.states, work, self._owns_states)
        self._owns_states = True

    def shard(self) -> Shard:
        """The shard as it is now. This waits for the device."""
        totals = self._others.copy()
        totals[self._block] = to_host(self._topic_total) - self._others.sum(axis=0)
        return Shard(self.states, totals)
