"""What a sampling task takes and gives: a shard's state, and a block of the counts.

The topic totals are never merged in one place. A block carries its column sums, and a shard keeps
those of every block as it last saw them, so no shard waits for the others' totals.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from dask.sizeof import sizeof

from dask_gpulda.backend import make_sampler, twin
from dask_gpulda.base.devices import Array, array_module, on_gpu, to_host
from dask_gpulda.cluster import wire
from dask_gpulda.cluster.wire import Packed
from dask_gpulda.sampling.protocol import Priors, Sampler, Settings, Tokens


@wire.sent_by_field
class Block(NamedTuple):
    """Counts of a range of words, or changes to them."""

    counts: Packed
    #: Column sums.
    total: np.ndarray


class Counts(NamedTuple):
    """A `Block` as it is sampled: two dense arrays on the device, which are changed in place."""

    word_topic: Array
    total: Array

    @staticmethod
    def empty(n_words: int, like: Block) -> Counts:
        xp, width = array_module(like.counts.extra), len(like.total)
        word_topic = xp.empty((n_words, width), like.counts.extra.dtype)
        return Counts(word_topic, xp.empty(width, np.int64))

    @staticmethod
    def of(block: Block) -> Counts:
        """A copy of the block."""
        counts = Counts.empty(block.counts.shape[0], block)
        counts.fill(block)
        return counts

    def copy(self) -> Counts:
        return Counts(self.word_topic.copy(), self.total.copy())

    def rows(self, first: int, end: int) -> Counts:
        """A view of some words, with the total of all."""
        return Counts(self.word_topic[first:end], self.total)

    def fill(self, block: Block) -> None:
        wire.unpack(block.counts, out=self.word_topic)
        self.total[...] = array_module(self.total).asarray(block.total)

    def add(self, other: Counts, subtract: bool = False) -> None:
        for own, theirs in zip(self, other, strict=True):
            (np.subtract if subtract else np.add)(own, theirs, out=own)

    def packed(self) -> Block:
        """As a block to send. It may share this one's memory."""
        return Block(wire.pack(self.word_topic), np.array(to_host(self.total)))

    def wrapped(self) -> Block:
        """As a block that stays on this worker, and shares this one's memory."""
        return Block(wire.wrap(self.word_topic), np.array(to_host(self.total)))


class Shard(NamedTuple):
    """A shard between two tasks."""

    #: The sampler's state of each chunk.
    states: list[Array]
    #: A row for each range of `Settings.block_edges`: its column sums when the shard last had it.
    totals: np.ndarray
    #: What its last task made for other workers.
    sent: Block | None = None

    @property
    def on_gpu(self) -> bool:
        return any(map(on_gpu, self.states))


@sizeof.register(Shard)
def _sizeof_shard(shard: Shard) -> int:
    """dask-cuda counts all of a result against the GPU if any of it is there, and would spill."""
    states = [state for state in shard.states if on_gpu(state)] or shard.states
    return sum(map(sizeof, [*states, shard.totals, shard.sent]))


def add_counts(
    sampler: Sampler, chunks: list[Tokens], states: list[Array], first: int, word_topic: Array
) -> None:
    """Add a shard's counts to `word_topic`, whose rows begin at the word `first`."""
    add = partial(sampler.add_counts, first_word=first, word_topic=word_topic)
    twin(sampler.settings.device).memory.read(chunks, states, add)


class Visit:
    """A shard while one task samples it. It copies the shard's states once, and then changes those.

    With `hold`, the states of streamed chunks stay on the device meanwhile. Unless chunks are
    streamed, nothing here waits for the device but `shard`.
    """

    def __init__(
        self, settings: Settings, chunks: list[Tokens], shard: Shard, hold: bool = False
    ) -> None:
        self.settings, self.chunks, self.states = settings, chunks, shard.states
        self._memory = twin(settings.device).memory
        self._sampler = make_sampler(settings)
        self._totals = twin(settings.device).xp.array(shard.totals)
        self._owns_states = self._holds = hold
        if hold:
            self.states = [s.copy() if on_gpu(s) else self._memory.upload(s) for s in self.states]

    def follow(self) -> None:
        """Let the sampler keep what it counts of the resident chunks, for many epochs to come."""
        for tokens, state in zip(self.chunks, self.states, strict=True):
            if self._memory.is_resident(tokens):
                self._sampler.follow(tokens, state)

    def sample(self, block: int, counts: Counts, sweep: int, priors: Priors) -> None:
        """Sample the tokens of `block`, changing its `counts` in place."""
        if self.settings.n_blocks == 1:  # a small corpus would feel the sums below
            self._sample(block, counts, sweep, priors)
            return
        self._totals[block] = 0
        others = self._totals.sum(axis=0)
        topic_total = others + counts.total
        self._sample(block, Counts(counts.word_topic, topic_total), sweep, priors)
        self._totals[block] = np.subtract(topic_total, others, out=counts.total)

    def sample_changes(
        self, block: int, counts: Counts, before: Counts, sweep: int, priors: Priors
    ) -> None:
        """`sample`, and then leave in `counts` only how they differ from `before`.

        If no other shard has sampled them, that is the sparse product W'(Z - Z0) of the shard's new
        and old assignments. A named accumulator computes it; "auto" needs no pass over the tokens.
        """
        settings = self.settings
        if settings.accumulator == "auto" or not (counts.word_topic == before.word_topic).all():
            self.sample(block, counts, sweep, priors)
            counts.add(before, subtract=True)
            return
        first, old = settings.block_edges[block], np.zeros_like(counts.word_topic)
        add_counts(self._sampler, self.chunks, self.states, first, old)
        self.sample(block, counts, sweep, priors)
        np.negative(old, out=counts.word_topic)
        add_counts(self._sampler, self.chunks, self.states, first, counts.word_topic)
        np.subtract(counts.total, before.total, out=counts.total)

    def steps(
        self, counts: Counts, sweeps: range, priors: Sequence[Priors]
    ) -> list[Callable[[], None]]:
        """The calls that take one chunk of one block through `sweeps`, each with its `priors`."""
        steps: list[Callable[[], None]] = []
        for _, pairs in groupby(zip(sweeps, priors, strict=False), lambda pair: id(pair[1])):
            run, (shared, *_) = zip(*pairs, strict=True)
            work = partial(self._sampler.sample_sweeps, priors=shared, sweeps=run)
            steps.append(partial(self._update, work, 0, counts))
        return steps

    def _sample(self, block: int, counts: Counts, sweep: int, priors: Priors) -> None:
        work = partial(self._sampler.sample, block=block, priors=priors, sweep=sweep)
        self._update(work, block, counts)

    def _update(self, work: Callable[..., None], block: int, counts: Counts) -> None:
        work = partial(work, word_topic=counts.word_topic, topic_total=counts.total)
        self.states = self._memory.update(
            self.chunks, self.states, work, self._owns_states, block=block
        )
        self._owns_states = True

    def shard(self) -> Shard:
        states, memory = self.states, self._memory
        if self._holds:
            pairs = zip(self.chunks, states, strict=True)
            states = [memory.store(state, memory.is_resident(tokens)) for tokens, state in pairs]
        return Shard(states, np.array(to_host(self._totals)))
