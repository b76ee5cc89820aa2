"""Runs pure tasks in this process, and is the interface of the runners that use Dask.

A *ref* stands for a task's result. In this process it is the result itself. Dask is imported only
where it is used, so that scoring a list of texts does not wait for it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from dask_gpulda.base import graphs
from dask_gpulda.base.packing import packed

if TYPE_CHECKING:
    pass

Ref = Any
T = TypeVar("T")

#: Small partitions are merged, up to this many and this size, so that thousands of them do not each
#: cost several tasks. Fewer than this many cost too little to be worth measuring.
MOST_MERGED, _MERGED_BYTES = 64, 32 << 20


class Runner:
    """Runs each task at once, in this process."""

    def workers(self) -> list[str]:
        """The addresses of the workers that take tasks, once there is one."""
        return ["this process"]

    def ask(self, question: Callable[[], T]) -> dict[str, T]:
        """Each worker's answer, by address."""
        return {worker: question() for worker in self.workers()}

    def task(
        self, function: Callable[..., Any], *args: Any, on: str | None = None, ahead: bool = False
    ) -> Ref:
        """Plan `function(*args)`, pinned to the worker `on`. Arguments may be refs or lists.

        With `ahead`, tasks that take the result are sent out while this one is still at work (see
        `ahead.py`). They must be pinned to the same worker, and not take it in a list.
        """
        return function(*args)

    def share(self, value: Any) -> Ref:
        """A value as the argument of many tasks, in any run. It outlives every worker."""
        return value

    def put(self, value: Any, on: str | None = None) -> Ref:
        """Send a value to a worker without making it part of the graph. It is lost with it."""
        return value

    def compute(self, delayed: Sequence[Any]) -> list[Ref]:
        """Refs to the parts of a Dask collection."""
        import dask

        return list(dask.compute(*delayed))

    def start(self, keep: Sequence[Ref]) -> list[Ref]:
        """Start what is planned, and return lasting refs for `keep`.

        Refs to the other planned tasks are void afterwards.
        """
        return list(keep)

    def run(self, keep: Sequence[Ref] = (), fetch: Sequence[Ref] = ()) -> tuple[list[Ref], list]:
        """`start`, and wait. Also returns the values of `fetch`."""
        results = self.start([*keep, *fetch])
        return results[: len(keep)], results[len(keep) :]

    def detach(self, refs: Sequence[Ref], workers: Sequence[str]) -> list[Ref]:
        """Refs to the same results, held by `workers`, that do not keep their history alive."""
        return list(refs)

    def sizes(self, refs: Sequence[Ref]) -> list[int]:
        """The bytes of each of `compute`'s results, by Dask's estimate. This waits for them."""
        from dask.sizeof import sizeof

        return [sizeof(ref) for ref in refs]

    def holds(self, ref: Ref) -> bool:
        """Whether the result of a kept ref still exists."""
        return True

    def reset(self) -> None:
        """Abandon what is planned or running."""

    def fetch(self, refs: Sequence[Ref]) -> list:
        return self.run(fetch=refs)[1]

    def tree(self, merge: Callable[[list], Any], refs: list[Ref], on: str | None = None) -> Ref:
        """Plan to merge `refs` a few at a time, with the last merge on the worker `on`."""
        root = graphs.tree(lambda group: self.task(merge, group), refs)
        self._pin(root, on)
        return root

    def _pin(self, ref: Ref, worker: str | None) -> None:
        """Have a planned task run on `worker`."""


def merged_partitions(sizes: Sequence[int], longest: int = MOST_MERGED) -> list[list[int]]:
    """The numbers of partitions of these bytes, in lists of a large one or of small neighbours."""
    return packed(range(len(sizes)), sizes.__getitem__, _MERGED_BYTES, min(longest, MOST_MERGED))
