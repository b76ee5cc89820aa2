"""A compact, exact form of an integer array, for counts that travel between workers.

Most counts fit a byte, and at many topics most are zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from distributed.protocol import dask_deserialize, dask_serialize, deserialize, serialize
from distributed.protocol.cuda import cuda_deserialize, cuda_serialize

from dask_gpulda.hardware import Array, array_module

T = TypeVar("T")

#: The bytes that an entry of `Packed.where` and `Packed.extra` take together, at least.
_ENTRY_BYTES = 12


def sent_by_field(kind: type[T]) -> type[T]:
    """Have Dask send a NamedTuple's arrays as it sends bare ones, not in a pickle.

    Over UCX, device arrays then go from GPU to GPU.
    """

    def dumper(*serializers: str) -> Callable[[Any], Any]:
        return lambda value: serialize(tuple(value), serializers, iterate_collection=True)

    def load(header: Any, frames: Any) -> T:
        return kind(*deserialize(header, frames))

    cuda_serialize.register(kind)(dumper("cuda", "dask", "pickle"))
    dask_serialize.register(kind)(dumper("dask", "pickle"))
    cuda_deserialize.register(kind)(load)
    dask_deserialize.register(kind)(load)
    return kind


@sent_by_field
class Packed(NamedTuple):
    """The flattened array is `low`, or zero if that is empty, with `extra` added at `where`."""

    low: Array
    where: Array
    extra: Array
    shape: tuple[int, ...]


def wrap(array: Array) -> Packed:
    """`array` as it is, sharing its memory, for counts that stay on their worker."""
    xp = array_module(array)
    return Packed(array.reshape(-1), xp.empty(0, np.int64), xp.empty(0, array.dtype), array.shape)


def pack(array: Array) -> Packed:
    xp, flat = array_module(array), array.reshape(-1)
    if int(xp.count_nonzero(flat)) * _ENTRY_BYTES < flat.size:
        where = xp.flatnonzero(flat)
        return Packed(xp.empty(0, np.int8), where, flat[where], array.shape)
    low = flat.astype(np.int8)
    wider = low != flat
    if flat.size + int(xp.count_nonzero(wider)) * _ENTRY_BYTES > flat.nbytes:
        return wrap(array)
    where = xp.flatnonzero(wider)
    return Packed(low, where, flat[where] - low[where], array.shape)


def unpack(packed: Packed, out: Array | None = None) -> Array:
    """The array, in `out` or in new memory."""
    if out is None:
        out = array_module(packed.extra).empty(packed.shape, packed.extra.dtype)
    flat = out.reshape(-1)
    flat[...] = packed.low if len(packed.low) else 0
    if len(packed.where):
        flat[packed.where] += packed.extra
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
    flat[packed.where] = combine(flat[packed.where], packed.extra)


def add(parts: list[Packed]) -> Packed:
    """The exact sum of the parts."""
    total = unpack(parts[0])
    for part in parts[1:]:
        add_to(total, part)
    return pack(total)
