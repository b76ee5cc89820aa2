"""A compact, exact form of an integer array, for counts that travel between workers.

Most counts fit a byte or two, and at many topics most are zero.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np
from distributed.protocol import dask_deserialize, dask_serialize, deserialize, serialize
from distributed.protocol.cuda import cuda_deserialize, cuda_serialize

from dask_gpulda.backend import twin
from dask_gpulda.base.devices import Array, array_module, device_of, on_gpu
from dask_gpulda.gpu import squeezing

T = TypeVar("T")

#: A GPU drops the zeros from the bytes where that leaves less than this share of them.
_WORTH_SQUEEZING = 0.8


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
    #: If this is there, `low` lacks its zeros, and this says where they were.
    present: Array | None = None

    def whole_low(self) -> Array:
        if self.present is None:
            return self.low
        return squeezing.restore(self.low, self.present, math.prod(self.shape))


def wrap(array: Array) -> Packed:
    """`array` as it is, sharing its memory, for counts that stay on their worker."""
    xp = array_module(array)
    return Packed(array.reshape(-1), xp.empty(0, np.int64), xp.empty(0, array.dtype), array.shape)


def narrow_range(low: Array) -> tuple[int, int]:
    """The least and the greatest count that need not be listed beside `low`."""
    return (np.iinfo(low.dtype).min, np.iinfo(low.dtype).max) if len(low) else (0, 0)


def pack(array: Array) -> Packed:
    """The smallest of: a list of nonzeros, narrow counts and a list of the rest, and the array."""
    xp, flat = array_module(array), array.reshape(-1)
    passes = twin(device_of(array)).packing
    index = np.dtype(np.int32 if flat.size < 2**31 else np.int64)
    nonzero, not_unsigned, not_signed, not_short = passes.census(flat)
    squeezed = flat.size // 8 + nonzero
    squeezes = on_gpu(flat) and flat.size < 2**31 and squeezed < _WORTH_SQUEEZING * flat.size
    as_bytes, each_listed = squeezed if squeezes else flat.size, index.itemsize + flat.itemsize
    n_bytes, n_low, n_listed, narrow = min(
        (nonzero * each_listed, 0, nonzero, "uint8"),
        (as_bytes + not_unsigned * each_listed, flat.size, not_unsigned, "uint8"),
        (as_bytes + not_signed * each_listed, flat.size, not_signed, "int8"),
        (2 * flat.size + not_short * each_listed, flat.size, not_short, "int16"),
    )
    if n_bytes > flat.nbytes:
        return wrap(array)
    low = xp.empty(n_low, narrow)
    where, extra = xp.empty(n_listed, index), xp.empty(n_listed, flat.dtype)
    passes.split(flat, *narrow_range(low), low, where, extra)
    if squeezes and n_low and low.itemsize == 1:
        kept, present = squeezing.squeeze(low, nonzero - n_listed)
        return Packed(kept, where, extra, array.shape, present)
    return Packed(low, where, extra, array.shape)


def unpack(packed: Packed, out: Array | None = None) -> Array:
    """The array, in `out` or in new memory."""
    if out is None:
        out = array_module(packed.extra).empty(packed.shape, packed.extra.dtype)
    flat = out.reshape(-1)
    flat[...] = packed.whole_low() if len(packed.low) else 0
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
        combine(flat, packed.whole_low(), out=flat)
    if len(packed.where):
        flat[packed.where] = combine(flat[packed.where], packed.extra)
