"""Lets a GPU worker, which has one thread, run a task that mostly uses the host beside others."""

from __future__ import annotations

import contextlib
import re
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

_turns: dict[str, threading.Semaphore] = {}


@contextlib.contextmanager
def beside_other_tasks(name: str) -> Iterator[None]:
    """Give up the worker's thread, if its task has this name and so does nothing more.

    Two tasks of a name run so at once. A third waits with the thread in hand, so that they are
    never far ahead of those that take their results.
    """
    worker = gpu_worker()
    if worker and re.fullmatch(rf"{name}-[0-9a-f-]{{36,40}}", str(worker.get_current_task())):
        with _turns.setdefault(name, threading.Semaphore(2)):
            sys.modules["distributed"].secede()
            yield
    else:
        yield


class Beside:
    """A function for a `Runner` to run `beside_other_tasks`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.__name__ = function, function.__name__.strip("_")

    def __call__(self, *arguments: Any) -> Any:
        with beside_other_tasks(self.__name__):
            return self._function(*arguments)


def gpu_worker() -> Any:
    """The Dask worker of this task, if it uses a GPU and has one thread."""
    if "distributed" in sys.modules and "cupy" in sys.modules:
        with contextlib.suppress(ValueError):
            worker = sys.modules["distributed"].get_worker()
            return worker if worker.state.nthreads == 1 else None
    return None
