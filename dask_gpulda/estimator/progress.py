"""Shows a fit's steps and sweeps, and hands its progress to scikit-learn's callbacks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from dask_gpulda.base import steps

if TYPE_CHECKING:
    from rich.console import Console

    from dask_gpulda.cluster.job import Progress

Report = Callable[["Progress"], bool]


def speed(tokens_per_second: float) -> str:
    for scale, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if tokens_per_second >= scale:
            return f"{tokens_per_second / scale:.1f} {prefix} tokens/s"
    return f"{tokens_per_second:.0f} tokens/s"


def _place(now: Progress) -> str:
    chain = f", chain {now.chain + 1} of {now.n_chains}" if now.n_chains > 1 else ""
    place = f"sweep {now.sweep}/{now.max_iter} on {now.device}{chain}"
    return f"{place}: {speed(now.tokens_per_second)}"


class _LogLines:
    """For a log: a line for each step and each window."""

    def __init__(self, console: Console) -> None:
        self._console = console

    def step(self, name: str) -> None:
        self._console.out(name)

    def sweeps(self, now: Progress) -> None:
        left = now.sweeps_left * now.n_tokens / now.tokens_per_second
        # The first sweep's time may be mostly the compiler's.
        self._console.out(f"{_place(now)}, {left:.0f} s left" if now.sweep > 1 else _place(now))


class _Bar:
    """For a person: one bar, which pulses until the sweeps tell how long the fit will take."""

    def __init__(self, console: Console, stack: ExitStack) -> None:
        from rich import progress as bars

        columns = (
            bars.BarColumn(bar_width=20),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.description}"),
            bars.TimeRemainingColumn(),
        )
        self._bar = stack.enter_context(bars.Progress(*columns, console=console, transient=True))
        self._task = self._bar.add_task("starting", total=None)
        self._total = 0

    def step(self, name: str) -> None:
        self._bar.update(self._task, description=name, refresh=True)

    def sweeps(self, now: Progress) -> None:
        self._total = self._total or now.sweep + now.sweeps_left
        done = self._total - now.sweeps_left
        self._bar.update(self._task, completed=done, total=self._total)
        self.step(_place(now))


def _display(stack: ExitStack) -> _LogLines | _Bar:
    from rich.console import Console

    console = Console(stderr=True)
    display = (
        _Bar(console, stack) if console.is_terminal or console.is_jupyter else _LogLines(console)
    )
    stack.enter_context(steps.listening(display.step))
    return display


@contextmanager
def reporting(estimator: Any) -> Iterator[Report]:
    """Follow a whole fit, from reading its input on.

    Yields a function to call after each window, which says whether a callback asks to stop.
    """
    context = estimator._init_callback_context(max_subtasks=None)
    context.call_on_fit_task_begin(estimator=estimator)
    with ExitStack() as stack:
        display = _display(stack) if estimator.verbose else None

        def report(progress: Progress) -> bool:
            if display:
                display.sweeps(progress)
            window = context.subcontext(task_name="sweeps")
            # Not as `metadata`, which from scikit-learn 1.10 carries only routed sample data.
            window.progress = progress
            window.call_on_fit_task_begin(estimator=estimator)
            return bool(window.call_on_fit_task_end(estimator=estimator))

        yield report
    context.call_on_fit_task_end(estimator=estimator, reconstruction_attributes={})
