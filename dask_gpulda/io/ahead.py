"""Lets a GPU worker, which runs one task at a time, read a partition while it counts another."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator

_ONE_AT_A_TIME = threading.Lock()


@contextlib.contextmanager
def beside_other_tasks(name: str) -> Iterator[None]:
    """Give up the worker's thread, if that is running the task `name` and not a fusion with it.

    The next reading task waits here with the thread in hand, so reading is never far ahead.
    """
    distributed, worker = sys.modules.get("distributed"), None
    if distributed and "cupy" in sys.modules:
        with contextlib.suppress(ValueError):
            worker = distributed.get_worker()
    if not (distributed and worker and worker.state.nthreads == 1):
        yield
        return
    with _ONE_AT_A_TIME:
        if str(worker.get_current_task()).rsplit("-", 5)[0] == name:
            distributed.secede()
        yield
