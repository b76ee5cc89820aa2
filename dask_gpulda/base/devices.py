"""Arrays on either device, and whether this process has a GPU."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any, Literal

import numpy as np

from dask_gpulda.errors import DeviceError

DeviceName = Literal["cpu", "cuda"]

#: A NumPy or a CuPy array.
Array = Any
#: A SciPy or a CuPy sparse matrix.
Sparse = Any


def on_gpu(value: object) -> bool:
    """Whether `value` is a CuPy or cuDF object. Imports neither."""
    return type(value).__module__.partition(".")[0] in ("cupy", "cupyx", "cudf")


def device_of(value: object) -> DeviceName:
    return "cuda" if on_gpu(value) else "cpu"


def array_module(value: object) -> ModuleType:
    """CuPy for an object on the GPU, else NumPy."""
    if on_gpu(value):
        import cupy

        return cupy
    return np


def to_host(value: Any) -> Any:
    """A CuPy array or sparse matrix as NumPy or SciPy; anything else unchanged."""
    return value.get() if on_gpu(value) else value


#: For each major version of CUDA, the least compute capability for which it builds our kernels.
OLDEST_CARD = {12: 70, 13: 75}


def card_problem(capability: int, cuda: int) -> str | None:
    """Why a card of this compute capability, as 70 for 7.0, cannot be used with this CUDA."""
    card = f"the GPU has compute capability {capability / 10}"
    if capability < min(OLDEST_CARD.values()):
        return f"{card}, and a V100's 7.0 is the least that works"
    if capability < OLDEST_CARD.get(cuda, max(OLDEST_CARD.values())):
        return f"{card}, which CUDA {cuda} has dropped; install the cu12 extra"
    return None


@functools.cache
def gpu_problem() -> str | None:
    """Why this process cannot use a GPU, or None if it can."""
    try:
        import cupy
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); install the cu12 or cu13 extra"
    try:
        if cupy.cuda.runtime.getDeviceCount() == 0:
            return "no CUDA device is visible"
        capability = int(cupy.cuda.Device().compute_capability)
        return card_problem(capability, cuda=cupy.cuda.runtime.runtimeGetVersion() // 1000)
    except RuntimeError as error:
        return f"CUDA finds no usable device ({error})"


def require_first_card() -> None:
    """Refuse another current GPU: streams, pools and threads all take the first."""
    import cupy

    if card := cupy.cuda.Device().id:
        raise DeviceError(
            f"GPU {card} is CuPy's current device, but only a process's first GPU can be used; "
            f"start it with CUDA_VISIBLE_DEVICES={card}, as dask-cuda starts each worker"
        )


def nccl_problem() -> str | None:
    """Why this process, which has a GPU, cannot use NCCL, or None if it can."""
    from cupy.cuda import nccl

    if not nccl.available:
        return "CuPy finds no NCCL; install the cu12 or cu13 extra"
    return None
