"""Launches this folder's kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dask_gpulda import cuda

_FOLDER = Path(__file__).parent


@functools.cache
def launcher(file: str, name: str, **macros: object) -> Callable[..., None]:
    """A function `(n_blocks, n_threads, *args, shared=0)` that launches the kernel.

    A Python int is passed as a C `int` and a float as a `float`; wider values need a NumPy type.
    """
    kernel = cuda.kernel(_FOLDER / file, name, **macros)
    narrow: dict[type, Any] = {int: np.int32, float: np.float32}

    def launch(n_blocks: int, n_threads: int, *args: Any, shared: int = 0) -> None:
        if n_blocks:
            args = tuple(narrow[type(a)](a) if type(a) in narrow else a for a in args)
            kernel((n_blocks,), (n_threads,), args, shared_mem=shared)

    return launch


def blocks_for(n_items: int, per_block: int) -> int:
    return -(-n_items // per_block)


def lanes_for(n_topics: int) -> int:
    """How many lanes, at 16 topics each, hold a row: a power of two, 32 at most."""
    return min(32, 1 << (blocks_for(n_topics, 16) - 1).bit_length())
