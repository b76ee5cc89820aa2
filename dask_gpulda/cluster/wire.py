"""A compact, exact form of an integer array, for counts that travel between workers.

Most counts fit a byte, and at many topics most are zero.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

import numpy as np
from distributed.protocol import dask_deserialize, dask_serialize, deserialize, serialize
from distributed.protocol.cuda import cuda_deserialize, cuda_serialize

from dask_gpulda.backend import twin
from dask_gpulda.base.devices import Array, array_module, device_of, on_gpu

T = TypeVar("T")


def sent_by_field(kind: type[T]) -> type[T]:
    """Have Dask send a NamedTuple's arrays as it sends bare ones, not in a pickle.

    Over UCX, device arrays then go from GPU to GPU. Over TCP they pass through host memory and
    arrive in CuPy's pool: without an RMM pool, Dask's own buffers wait for every running kernel
    when they are freed, and the worker's event loop waits with them.
    """

    def dump_on_device(value: Any) -> Any:
        return serialize(tuple(value), ("cuda", "dask", "pickle"), iterate_collection=True)

    def dump_on_host(value: Any) -> Any:
        moved = [field for field in value if on_gpu(field)]
        copies = iter(moved and twin("cuda").memory.download(moved))
        fields = tuple(next(copies) if on_gpu(field) else field for field in value)
        header, frames = serialize(fields, ("dask", "pickle"), iterate_collection=True)
        return {**header, "on-gpu": [on_gpu(field) for field in value]}, frames

    def load_on_device(header: Any, frames: Any) -> T:
        return kind(*deserialize(header, frames))

    def load_on_host(header: Any, frames: Any) -> T:
        fields = zip(deserialize(header, frames), header["on-gpu"], strict=True)
        return kind(*(twin("cuda").memory.upload(f) if gpu else f for f, gpu in fields))

    cuda_serialize.register(kind)(dump_on_device)
    dask_serialize.register(kind)(dump_on_host)
    cuda_deserialize.register(kind)(load_on_device)
    dask_deserialize.register(kind)(load_on_host)
    return kind


@sent_by_field
class Packed(NamedTuple):
    """The flattened array is `low`, or zero if that is empty, with `extra` at the zeros `where`."""

    low: Array
    where: Array
    extra: Array
    shape: tuple[int, ...]


def wrap(array: Array) -> Packed:
    """`array` as it is, sharing its memory, for counts that stay on their worker."""
    xp = array_module(array)
    return Packed(array.reshape(-1), xp.empty(0, np.int64), xp.empty(0, array.dtype), array.shape)


def pack(array: Array) -> Packed:
    """The smallest of: a list of nonzeros, bytes with a list of exceptions, and the array."""
    xp, flat = array_module(array), array.reshape(-1)
    passes = twin(device_of(array)).packing
    index = np.dtype(np.int32 if flat.size < 2**31 else np.int64)
    nonzero, not_unsigned, not_signed = passes.census(flat)
    n_bytes, n_low, n_listed, least, most = min(
        (n_low + n_listed * (index.itemsize + flat.itemsize), n_low, n_listed, least, most)
        for n_low, n_listed, least, most in (
            (0, nonzero, 0, 0),
            (flat.size, not_unsigned, 0, 255),
            (flat.size, not_signed, -128, 127),
        )
    )
    if n_bytes > flat.nbytes:
        return wrap(array)
    low = xp.empty(n_low, np.int8 if least else np.uint8)
    where, extra = xp.empty(n_listed, index), xp.empty(n_listed, flat.dtype)
    passes.split(flat, least, most, low, where, extra)
    return Packed(low, where, extra, array.shape)


def unpack(packed: Packed, out: Array | None = None) -> Array:
    """The array, in `out` or in new memory."""
    if out is None:
        out = array_module(packed.extra).empty(packed.shape, packed.extra.dtype)
    flat = out.reshape(-1)
    flat[...] = packed.low if len(packed.low) else 0
    if len(packed.where):
        flat[packed.where] = packed.extra
    return out


def view(packed: Packed) -> Array:
    """The array, to be read only: it may share the packed one's memory."""
    if packed.low.dtype == packed.extra.dtype:
        return packed.low.reshape(packed.shape)
    return unpack(packed)


def add_to(array: Array, packed: Packed, subtract: bool = False) -> None:
    """Add the packed array to `array`, or take it away, in place."""
    xp, flat = array_module(array), array.reshape(-1)
    combine = xp.subtract if subtract else xp.add
    if len(packed.low):
        combine(flat, packed.low, out=flat)
    if len(packed.where):
        flat[packed.where] = combine(flat[packed.where], packed.extra)
