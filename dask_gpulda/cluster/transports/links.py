"""What a schedule asks of a transport during a window."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from dask_gpulda.cluster.visit import Counts

#: Makes the work that follows wait for a transfer. Its counts must be left alone until then.
Wait = Callable[[], None]


class Move(NamedTuple):
    """A block that goes to, or comes from, the worker of another rank."""

    rank: int
    block: int
    counts: Counts


class Links(Protocol):
    """One worker's links to the others of its ring. Every rank makes the same calls in order."""

    rank: int

    def announce(self, held: dict[int, Counts], n_blocks: int) -> None:
        """Optional: tell of the blocks held here, whose rows keep their sums from now on."""

    def exchange(self, sent: list[Move], received: list[Move]) -> Wait:
        """Start to send some blocks and to fill in others. Both lists are in one common order."""

    def add_up(self, counts: Counts) -> Wait:
        """Start to replace `counts` by their sum over the ranks."""

    def finish(self) -> None:
        """Wait on the host for all the work that was queued, and raise if any transfer failed."""

    def close(self) -> None:
        """Abandon what is under way, and free all that is held. It may be called by any thread."""
