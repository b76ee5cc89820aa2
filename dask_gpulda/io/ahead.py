"""Lets a GPU worker, which runs one task at a time, read partitions while it counts another."""

from __future__ import annotations

import contextlib
import re
import sys
import threading
from collections.abc import Iterator
from typing import Any

#: Two, so that one's threads parse while the other joins what its own have parsed.
_READING = threading.Semaphore(2)


@contextlib.contextmanager
def beside_other_tasks(function: str) -> Iterator[None]:
    """Give up the worker's one thread, if its task is a call of `function` and nothing more.

    A further reading task waits here with that thread in hand, so reading is never far ahead.
    """
    worker = gpu_worker()
    if worker and re.fullmatch(rf"{function}-[0-9a-f-]{{36}}", str(worker.get_current_task())):
        with _READING:
            sys.modules["distributed"].secede()
            yield
    else:
        yield


def gpu_worker() -> Any:
    """The Dask worker of this task, if it uses a GPU and has one thread."""
    if "distributed" in sys.modules and "cupy" in sys.modules:
        with contextlib.suppress(ValueError):
            worker = sys.modules["distributed"].get_worker()
            return worker if worker.state.nthreads == 1 else None
    return None
