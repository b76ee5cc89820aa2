"""Where a shard's arrays live: on the device, or in pinned host memory and streamed through it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cupy
import cupyx
import numpy as np

from dask_gpulda.base.devices import Array, on_gpu
from dask_gpulda.gpu import pinned, words_by_block
from dask_gpulda.gpu.streaming import is_resident, map_arrays, stream
from dask_gpulda.sampling.protocol import Tokens

xp = cupy

#: The most bytes of a copy that pass through CuPy's pinned pool, which rounds up and keeps them.
_MOST_STAGED = 1 << 26


def _rmm_resources() -> list[Any]:
    """The chain of RMM resources that CuPy allocates from; empty if it uses its own pool."""
    if getattr(cupy.cuda.get_allocator(), "__name__", "") != "rmm_cupy_allocator":
        return []
    import rmm

    chain = [rmm.mr.get_current_device_resource()]
    while hasattr(chain[-1], "upstream_mr"):
        chain.append(chain[-1].upstream_mr)
    return chain


def use_pool() -> None:
    """Give CuPy its pool back if importing cuDF left it with none.

    Without one, freeing any array waits for the device. A pool set up in RMM is left in charge.
    """
    if [type(resource).__name__ for resource in _rmm_resources()] == ["CudaMemoryResource"]:
        cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)


def release() -> None:
    """Hand the pools' idle memory back, for cuDF and other processes."""
    cupy.get_default_memory_pool().free_all_blocks()
    pinned.release()


def _idle_in_async_pool(resource: Any) -> int:
    """RMM makes a CUDA pool of its own and does not name it, so we ask one of its allocations."""
    import rmm
    from cuda.bindings import driver

    probe = rmm.DeviceBuffer(size=1, mr=resource)
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE
    _, pool = driver.cuPointerGetAttribute(attribute, probe.ptr)
    runtime = cupy.cuda.runtime
    reserved = runtime.memPoolGetAttribute(int(pool), runtime.cudaMemPoolAttrReservedMemCurrent)
    return reserved - runtime.memPoolGetAttribute(int(pool), runtime.cudaMemPoolAttrUsedMemCurrent)


def free_bytes() -> int | None:
    """Device memory that this process can take, its pools' included."""
    pooled, allowed = cupy.get_default_memory_pool().free_bytes(), math.inf
    for resource in _rmm_resources():
        if hasattr(resource, "pool_size"):  # RMM does not tell how much of it is in use
            pooled += resource.pool_size()
        elif type(resource).__name__ == "CudaAsyncMemoryResource":
            pooled += _idle_in_async_pool(resource)
        elif hasattr(resource, "get_allocation_limit"):  # dask-cuda's rmm_maximum_pool_size
            allowed = resource.get_allocation_limit() - resource.get_allocated_bytes()
    return int(min(cupy.cuda.runtime.memGetInfo()[0] + pooled, allowed))


@functools.cache
def _side_stream(urgent: bool) -> Any:
    return cupy.cuda.Stream(non_blocking=True, priority=-1 if urgent else 0)


@contextmanager
def beside_transfers(urgent: bool = False) -> Iterator[None]:
    """Run kernels on a stream of their own, and wait for them at the end.

    Dask copies arrays to and from other workers on the default stream. Kernels queued there would
    hold up those copies, and the worker's event loop with them. `urgent` kernels go ahead of the
    others on the device.
    """
    side = _side_stream(urgent)
    side.wait_event(cupy.cuda.get_current_stream().record())
    with side:
        try:
            yield
        finally:
            side.synchronize()


@functools.cache
def _lane(index: int) -> Any:
    return cupy.cuda.Stream(non_blocking=True)


def side_by_side(works: Sequence[Sequence[Callable[[], None]]]) -> None:
    """Queue each work's steps on a stream of its own, all works in turn, and then wait for all."""
    ready = cupy.cuda.get_current_stream().record()
    for index in range(len(works)):
        _lane(index).wait_event(ready)
    try:
        for steps in zip(*works, strict=True):
            for index, step in enumerate(steps):
                with _lane(index):
                    step()
    finally:
        for index in range(len(works)):
            _lane(index).synchronize()


def download(arrays: list[Array]) -> list[np.ndarray]:
    """Copies on the host, for one wait. Pinned memory is reused, and so is the quicker to fill."""
    copies = [
        (cupyx.empty_pinned if 0 < a.nbytes <= _MOST_STAGED else np.empty)(a.shape, a.dtype)
        for a in arrays
    ]
    for array, copy in zip(arrays, copies, strict=True):
        array.get(out=copy, blocking=False)
    cupy.cuda.get_current_stream().synchronize()
    return copies


def upload(array: Array) -> Array:
    """The array on the device. Unless it is large, this does not wait for the device."""
    use_pool()
    if on_gpu(array) or array.nbytes <= _MOST_STAGED:
        return cupy.asarray(array)
    on_device = cupy.empty(array.shape, array.dtype)
    on_device.set(np.ascontiguousarray(array))
    return on_device


def _pin(array: Array) -> np.ndarray:
    copy = pinned.empty_like(array)
    if on_gpu(array):
        array.get(out=copy)
    else:
        copy[...] = array
    return copy


def store(value: Any, resident: bool) -> Any:
    """An array or `Tokens`, where it is to stay between tasks."""
    if resident:
        return words_by_block.unpacked(map_arrays(upload, value))
    return map_arrays(_pin, words_by_block.packed(value))


def read(chunks: Sequence[Tokens], states: Sequence[Any], work: Callable[..., Any]) -> list[Any]:
    """The result of `work(tokens, state)` for each chunk, which it sees on the device."""
    return stream(chunks, states, work, None)


def update(
    chunks: Sequence[Tokens],
    states: Sequence[Any],
    work: Callable[..., None],
    in_place: bool,
    block: int | None = None,
) -> list[Any]:
    """The states after `work(tokens, state)` has changed each, or a copy of each."""
    inputs, outputs = [], []
    for tokens, state in zip(chunks, states, strict=True):
        if in_place:
            outputs.append(state)
        elif is_resident(tokens):
            outputs.append(cupy.empty_like(state))
            cupy.copyto(outputs[-1], state)  # `copy` runs a kernel that moves a byte at a time
            state = outputs[-1]
        else:
            outputs.append(pinned.empty_like(state))
        inputs.append(state)
    needed = [t if is_resident(t) else words_by_block.only(t, block) for t in chunks]
    stream(needed, inputs, work, outputs)
    return outputs
