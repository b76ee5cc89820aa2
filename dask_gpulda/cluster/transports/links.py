"""What `on_ranks` asks of a transport during a window."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Protocol

from dask_gpulda.cluster.visit import Counts
from dask_gpulda.sampling.cuts import even_targets

#: Makes the work that follows wait for a transfer. Its counts must be left alone until then.
Wait = Callable[[], None]


class Move(NamedTuple):
    """A block that goes to, or comes from, the worker of another `rank`, for one `shard`."""

    rank: int
    shard: int
    block: int
    counts: Counts


class Term(NamedTuple):
    """This rank's part in a sum over some `ranks`, of which it is one."""

    ranks: list[int]
    block: int
    counts: Counts

    def parts(self) -> dict[int, Counts]:
        """The rows that each of the ranks adds up. Every part has all of the total."""
        n_rows = len(self.counts.word_topic)
        rows = pairwise([0, *even_targets(n_rows, len(self.ranks)), n_rows])
        return {rank: self.counts.rows(*own) for rank, own in zip(self.ranks, rows, strict=True)}


class Links(Protocol):
    """One worker's links to the others of its team. Every rank makes the same calls in order.

    The lists that they are given may be empty, and are in one order on all ranks.
    """

    rank: int

    def announce(self, held: dict[int, Counts], n_blocks: int) -> None:
        """Optional: tell of the blocks that rest here, whose rows keep their sums from now on."""

    def exchange(self, sent: list[Move], received: list[Move]) -> Wait:
        """Start to send some blocks and to fill in others."""

    def add_up(self, terms: list[Term]) -> Wait:
        """Start to replace each term's counts by their sum over its ranks."""

    def finish(self) -> None:
        """Wait on the host for all the work that was queued, and raise if any transfer failed."""

    def close(self) -> None:
        """Abandon what is under way, and free all that is held. It may be called by any thread."""


class Alone(Links):
    """The links of a worker that has every shard."""

    rank = 0

    def announce(self, held: dict[int, Counts], n_blocks: int) -> None:
        return None

    def finish(self) -> None:
        return None

    def close(self) -> None:
        return None

    def exchange(self, sent: list[Move], received: list[Move]) -> Wait:
        return self.finish

    def add_up(self, terms: list[Term]) -> Wait:
        return self.finish
