"""A schedule as data: who samples which block at each step, what is summed, and what is sent where.

The shards stand in rings, and each ring has its own copy of every word block. Within a ring tokens
stay with their shard and the blocks travel, so no two shards share a document or a word (Yan, Xu
and Qi 2009). Once a sweep the rings' changes to a block are summed (Newman et al. 2007). One ring
is "diagonal", and rings of one shard are "allreduce".

Every transport runs these steps with the same integer arithmetic, and so gives the same model.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from dask_gpulda.errors import InputError
from dask_gpulda.sampling import cuts


class Sample(NamedTuple):
    """A shard samples its tokens of a block, and so changes the copy of it that the shard holds."""

    shard: int
    block: int


class Combine(NamedTuple):
    """The sweep's changes in these shards' copies of a block are summed. All get the result."""

    block: int
    shards: tuple[int, ...]


class Send(NamedTuple):
    """One shard hands its copy of a block to another, which samples it `Schedule.lag` steps on."""

    block: int
    source: int
    target: int


class Step(NamedTuple):
    """One epoch, in the order of its fields."""

    samples: list[Sample]
    sums: list[Combine]
    sends: list[Send]


@dataclass(frozen=True)
class Schedule:
    """The order in which `n_shards` shards meet the word blocks.

    Examples
    --------
    >>> last = Schedule("2x2", 4).steps()[-1]
    >>> last.sums[0], last.sends[0]
    (Combine(block=1, shards=(0, 2)), Send(block=1, source=0, target=1))
    """

    #: "diagonal", "allreduce", or rings by their shards, as in "4x2".
    name: str
    n_shards: int
    #: The blocks for each shard of a ring. With two, one travels while the other is sampled.
    lag: int = 1

    @property
    def ring_size(self) -> int:
        named = {"diagonal": self.n_shards, "allreduce": 1}
        return named.get(self.name) or int(self.name.partition("x")[2])

    @property
    def n_rings(self) -> int:
        return self.n_shards // self.ring_size

    @property
    def n_blocks(self) -> int:
        return self.ring_size * self.lag

    def holders(self, block: int) -> range:
        """In each ring, the shard that samples a block last, and holds it between sweeps."""
        return range((block // self.lag + 1) % self.ring_size, self.n_shards, self.ring_size)

    def home(self, block: int) -> int:
        """The holder that keeps a block between windows. The rings share that burden."""
        return self.holders(block)[block % self.n_rings]

    def steps(self) -> list[Step]:
        """One sweep. Each block is with its `holders` after its last sum, before its last send."""
        return [self._step(epoch) for epoch in range(self.n_blocks)]

    def _step(self, epoch: int) -> Step:
        size = self.ring_size
        order = cuts.diagonal(epoch, size, self.n_blocks)
        samples = [Sample(shard, order[shard % size]) for shard in range(self.n_shards)]
        sums = []
        if self.n_rings > 1 and epoch >= self.n_blocks - self.lag:
            sums = [Combine(block, tuple(self.holders(block))) for block in order]
        sends = []
        for shard, block in samples:
            ring, seat = divmod(shard, size)
            sends.append(Send(block, source=shard, target=ring * size + (seat - 1) % size))
        return Step(samples, sums, sends)


def names(n_shards: int) -> list[str]:
    """Every schedule of so many shards, from the largest rings to the smallest.

    Examples
    --------
    >>> names(6)
    ['diagonal', '2x3', '3x2', 'allreduce']
    """
    mixed = [f"{n}x{n_shards // n}" for n in range(2, n_shards) if n_shards % n == 0]
    return ["diagonal", *mixed, "allreduce"]


def checked(name: object, n_shards: int | None, most_shards: int) -> tuple[str, int | None]:
    """A user's `schedule` as one of `names` or "auto", and the shards that go with it."""
    if isinstance(name, str) and name in ("auto", "diagonal", "allreduce"):
        return name, n_shards
    shape = isinstance(name, str) and re.fullmatch(r"([1-9]\d{0,5})x([1-9]\d{0,5})", name)
    if not shape:
        raise InputError(
            "schedule must be one of 'auto', 'diagonal' and 'allreduce', or rings by the shards "
            f"of each, such as '4x2', not {name!r}"
        )
    n_rings, size = int(shape[1]), int(shape[2])
    needed = n_rings * size
    if needed > most_shards or n_shards not in (None, needed):
        limit = f"n_shards is {n_shards}" if n_shards else f"the most is {most_shards:,}"
        raise InputError(f"schedule={name!r} has {needed:,} shards, but {limit}")
    if n_rings == 1:
        return "diagonal", needed
    return ("allreduce" if size == 1 else shape[0]), needed
