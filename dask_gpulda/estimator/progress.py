"""Shows a fit's progress, and hands it to scikit-learn's callbacks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rich import progress as bars
from rich.console import Console

from dask_gpulda.cluster.job import Progress

Report = Callable[[Progress], bool]


def speed(tokens_per_second: float) -> str:
    for scale, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if tokens_per_second >= scale:
            return f"{tokens_per_second / scale:.1f} {prefix} tokens/s"
    return f"{tokens_per_second:.0f} tokens/s"


@contextmanager
def _bar(device: str, max_iter: int) -> Iterator[Callable[[Progress], None]]:
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):

        def line(progress: Progress) -> None:
            left = (max_iter - progress.sweep) * progress.n_tokens / progress.tokens_per_second
            text = f"sweep {progress.sweep}/{max_iter} on {device}: "
            text += speed(progress.tokens_per_second)
            # The first sweep's time may be mostly the compiler's.
            console.out(f"{text}, {left:.0f} s left" if progress.sweep > 1 else text)

        yield line
        return
    columns = (
        bars.TextColumn(f"Sampling on {device}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.description}"),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=console) as bar:
        task = bar.add_task("setting up", total=max_iter)
        yield lambda now: bar.update(
            task, completed=now.sweep, description=speed(now.tokens_per_second)
        )


@contextmanager
def reporting(estimator: Any, device: str, max_iter: int) -> Iterator[Report]:
    """A function to call after each window of sweeps. It says whether a callback asks to stop."""
    context = estimator._init_callback_context(max_subtasks=None)
    context.call_on_fit_task_begin(estimator=estimator)
    with ExitStack() as stack:
        show = stack.enter_context(_bar(device, max_iter)) if estimator.verbose else None

        def report(progress: Progress) -> bool:
            if show:
                show(progress)
            window = context.subcontext(task_name="sweeps")
            # Not as `metadata`, which from scikit-learn 1.10 carries only routed sample data.
            window.progress = progress
            window.call_on_fit_task_begin(estimator=estimator)
            return bool(window.call_on_fit_task_end(estimator=estimator))

        yield report
    context.call_on_fit_task_end(estimator=estimator, reconstruction_attributes={})
