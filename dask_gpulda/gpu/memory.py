"""Where a shard's arrays live: on the device, or in pinned host memory and streamed through it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import cupy
import cupyx
import numpy as np

from dask_gpulda.base.devices import Array, on_gpu
from dask_gpulda.gpu import pinned
from dask_gpulda.sampling.protocol import Tokens

xp = cupy

#: One chunk arrives while another is sampled and a third leaves.
_SLABS = 3
_ALIGNMENT = 256
#: A shorter array is not worth narrowing.
_LONG_ARRAY = 1000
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
    stream = _side_stream(urgent)
    stream.wait_event(cupy.cuda.get_current_stream().record())
    with stream:
        try:
            yield
        finally:
            stream.synchronize()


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


class _ThreeBytes(NamedTuple):
    """A long int32 array, such as the tokens' words, without its top bytes, which are zero.

    Streaming is as fast as the bus, so this gains what it saves.
    """

    low: Array
    high: Array

    def widened(self) -> Array:
        whole = self.high.astype(np.int32)
        whole <<= 16
        whole |= self.low
        return whole


def _narrowed(array: Array) -> Array | _ThreeBytes:
    long = array.dtype == np.int32 and array.size >= _LONG_ARRAY
    if long and 0 <= int(array.min()) <= int(array.max()) < 1 << 24:
        return _ThreeBytes(array.astype(np.uint16), (array >> 16).astype(np.uint8))
    return array


def _widened(value: Any) -> Any:
    """An array or `Tokens` on the device, as the sampler made it."""
    if _is_array(value):
        return value
    return type(value)(*(f.widened() if isinstance(f, _ThreeBytes) else f for f in value))


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | cupy.ndarray)


def _map_arrays(function: Callable[[Array], Any], value: Any) -> Any:
    """`function` of an array, or of each array in a NamedTuple such as `Tokens`."""
    if _is_array(value):
        return function(value)
    if hasattr(value, "_fields"):
        return type(value)(*(_map_arrays(function, field) for field in value))
    return value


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
        return _widened(_map_arrays(upload, value))
    return _map_arrays(_pin, value if _is_array(value) else _map_arrays(_narrowed, value))


def is_resident(tokens: Tokens) -> bool:
    return any(on_gpu(field) for field in tokens)


def _room(value: Any) -> int:
    """The bytes that an array, or those of a NamedTuple, take in a slab."""
    if _is_array(value):
        return -(-value.nbytes // _ALIGNMENT) * _ALIGNMENT
    return sum(map(_room, value)) if hasattr(value, "_fields") else 0


class _Slab:
    """Device memory for one streamed chunk at a time, and the stream that fills and drains it."""

    def __init__(self, n_bytes: int) -> None:
        self._memory = cupy.empty(n_bytes, np.uint8)
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.follow()  # kernels still queued may be using the memory under its last owner

    def follow(self) -> None:
        """Hold this slab's next copies until the kernels queued so far are done."""
        self.stream.wait_event(cupy.cuda.get_current_stream().record())

    def fill(self, *values: Any) -> list[Any]:
        """Start to upload arrays or `Tokens`, and return their device twins."""
        offset = 0

        def upload(array: Array) -> Array:
            nonlocal offset
            if on_gpu(array) or not array.size:
                return cupy.asarray(array)
            view = self._memory[offset : offset + array.nbytes].view(array.dtype)
            offset += _room(array)
            view.set(array.reshape(-1), stream=self.stream)
            return view.reshape(array.shape)

        return [_map_arrays(upload, value) for value in values]


def _stream(
    chunks: Sequence[Tokens],
    states: Sequence[Array],
    work: Callable[..., Any],
    outputs: Sequence[Array] | None,
) -> list[Any]:
    """Run `work` on each chunk in order; streamed states are then downloaded into `outputs`."""
    waiting = [i for i, tokens in enumerate(chunks) if not is_resident(tokens)]
    sizes = [_room(chunks[i]) + _room(states[i]) for i in waiting]
    idle = [_Slab(max(sizes)) for _ in waiting[:_SLABS]]
    filling: dict[int, tuple[_Slab, list[Any]]] = {}
    results = []
    try:
        for i, arguments in enumerate(zip(chunks, states, strict=True)):
            while waiting and idle:
                slab, ahead = idle.pop(0), waiting.pop(0)
                filling[ahead] = slab, slab.fill(chunks[ahead], states[ahead])
            if i not in filling:
                results.append(work(*arguments))
                continue
            slab, (tokens, state) = filling[i]
            cupy.cuda.get_current_stream().wait_event(slab.stream.record())
            results.append(work(_widened(tokens), state))
            slab.follow()
            if outputs is not None:
                state.get(stream=slab.stream, out=outputs[i], blocking=False)
            idle.append(slab)
    finally:
        for slab, _ in filling.values():
            slab.stream.synchronize()
    return results


def read(chunks: Sequence[Tokens], states: Sequence[Any], work: Callable[..., Any]) -> list[Any]:
    """The result of `work(tokens, state)` for each chunk, which it sees on the device."""
    return _stream(chunks, states, work, None)


def update(
    chunks: Sequence[Tokens], states: Sequence[Any], work: Callable[..., None], in_place: bool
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
    _stream(chunks, inputs, work, outputs)
    return outputs
