"""Where a shard's arrays live. On the CPU they are all in host memory, and nothing is streamed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from dask_gpulda.base.cells import Cells
from dask_gpulda.sampling.protocol import Tokens

xp = np


def beside_transfers(urgent: bool = False) -> nullcontext[None]:
    """Kernels release the GIL, so transfers go on beside them as it is."""
    return nullcontext()


def side_by_side(works: Sequence[Sequence[Callable[[], None]]]) -> None:
    """Each has all the threads in turn."""
    for steps in works:
        for step in steps:
            step()


def use_pool() -> None:
    """NumPy needs none."""


def release() -> None:
    """NumPy keeps no idle memory."""


def free_bytes() -> int | None:
    """There is no memory apart from the host's."""
    return None


def upload(array: np.ndarray) -> np.ndarray:
    return array


def download(arrays: list[np.ndarray]) -> list[np.ndarray]:
    return arrays


def store(value: Any, resident: bool) -> Any:
    """An array or a NamedTuple of them, where it is to stay between tasks."""
    return value.on_host() if isinstance(value, Cells) else value


def is_resident(tokens: Tokens) -> bool:
    return True


def read(chunks: Sequence[Tokens], states: Sequence[Any], work: Callable[..., Any]) -> list[Any]:
    """The result of `work(tokens, state)` for each chunk."""
    return [work(tokens, state) for tokens, state in zip(chunks, states, strict=True)]


def update(
    chunks: Sequence[Tokens],
    states: Sequence[Any],
    work: Callable[..., None],
    in_place: bool,
    block: int | None = None,
) -> list[Any]:
    """The states after `work(tokens, state)` has changed each, or a copy of each."""
    states = [state if in_place else state.copy() for state in states]
    read(chunks, states, work)
    return states
