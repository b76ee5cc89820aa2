"""Tells whoever is listening which step a job has reached: a progress bar, a log or a benchmark.

The layers that do the work call `begin`, and need not know who listens. Listeners belong to the
calling thread, so two fits in one process do not hear each other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str], None]

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("gpulda_listeners", default=())


def begin(step: str) -> None:
    """Say that the step before has ended, and that this one, such as "tokenising", has begun."""
    for listener in _listeners.get():
        listener(step)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Have `listener` called with the name of each step that begins.

    Examples
    --------
    >>> with listening(print):
    ...     begin("sampling")
    sampling
    """
    before = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(before)
