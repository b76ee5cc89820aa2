"""Finds this twin's kernels, and sizes their launches."""

from __future__ import annotations

import functools
from pathlib import Path

from dask_gpulda.base import cuda

_FOLDER = Path(__file__).with_name("kernels")


@functools.cache
def kernel(file: str, name: str, **macros: object) -> cuda.Kernel:
    return cuda.kernel(_FOLDER / file, name, **macros)


@functools.cache
def least_variant(file: str, macro: str, needed: int) -> int:
    """The least value that the file lists for `macro` and that is at least `needed`."""
    values = (int(macros[macro]) for macros in cuda.variants(_FOLDER / file))
    return min(value for value in values if value >= needed)


def lanes_for(n_topics: int) -> int:
    """How many lanes, at 16 topics each, hold a row: a power of two, 32 at most."""
    return min(32, 1 << ((n_topics - 1) // 16).bit_length())
