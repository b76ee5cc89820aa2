"""Runs the work on a corpus where the corpus is: in this process, or through Dask."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dask_gpulda.base.client import current_client, resolve_device
from dask_gpulda.base.devices import DeviceName, gpu_problem
from dask_gpulda.text import documents
from dask_gpulda.text.counting import count_dtype
from dask_gpulda.text.device_strings import DeviceStrings


def open_corpus(X: Any, device: str, dtype: Any, reads_files: bool) -> LocalCorpus:
    """The documents in `X`, ready to be counted. `dtype` is that of counts on the CPU."""
    client = current_client()
    resolved = resolve_device(device, client)
    if not documents.is_lazy(X):
        X = documents.as_column(X)
        has_gpu = isinstance(X, DeviceStrings) or (resolved == "cuda" and not gpu_problem())
        if client is None or has_gpu:
            return LocalCorpus([X], resolved, dtype)
        if reads_files:
            return LocalCorpus([X], "cpu", dtype)  # The files may be on this machine only.
    from dask_gpulda.text import on_dask  # Scoring a list of texts should not wait for Dask.

    if client is None or documents.is_lazy(X):
        return on_dask.DaskCorpus(on_dask.partitions(X), resolved, dtype, client)
    return on_dask.SentCorpus(X, resolved, dtype, client)


class LocalCorpus:
    """Documents in this process. A task runs at once, and stands for its result."""

    is_lazy = False

    def __init__(self, parts: list[Any], device: DeviceName, dtype: Any) -> None:
        self.parts, self.device = parts, device
        self.dtype = count_dtype(device, dtype)

    def task(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Plans a call. Tasks among the arguments, or in lists there, stand for their results."""
        return function(*arguments)

    def share(self, value: Any) -> Any:
        """A value as the argument of many tasks."""
        return value

    def hold(self, tasks: list[Any]) -> list[Any]:
        """Starts the tasks, and keeps their results where they were made."""
        return tasks

    def fetch(self, tasks: list[Any]) -> list[Any]:
        """The tasks' results."""
        return tasks

    def merged_parts(self) -> list[Any]:
        """The partitions, with small neighbours grouped so that tasks are worth their cost."""
        return [self.parts]

    def assemble(self, matrices: list[Any], n_rows: list[int] | None, n_words: int) -> Any:
        """The counts of the corpus, from those of its partitions."""
        return matrices[0]
