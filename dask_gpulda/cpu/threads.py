"""Runs compiled functions on several threads.

Numba's `parallel=True` aborts when two tasks use it at once under the workqueue threading layer.
Here kernels release the GIL instead, and all the tasks of a process share one pool.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dask_gpulda.base.client import default_threads

#: Less work than this, in tokens times topics, is quicker to do than to hand to a thread.
_LEAST_WORK = 1 << 19


@functools.cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    # A forked process inherits the cache but not the threads, hence `process`.
    return ThreadPoolExecutor(n_threads, thread_name_prefix="gpulda")


class Threads:
    """As many of `n_threads` (None: all that this process may use) as `work` keeps busy."""

    def __init__(self, n_threads: int | None, work: int) -> None:
        self._available = n_threads or default_threads()
        self.count = max(1, min(self._available, work // _LEAST_WORK))

    def run(self, kernel: Callable[..., None], *args: Any, **named: Any) -> None:
        """Call `kernel(thread, count, ...)` for each thread, and wait for all."""
        if self.count == 1:
            kernel(0, 1, *args, **named)
            return
        pool = _pool(self._available, os.getpid())
        calls = [pool.submit(kernel, i, self.count, *args, **named) for i in range(self.count)]
        for call in calls:
            call.result()
