"""Passes chunks that live on the host through the device, with the copies beside the kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

from dask_gpulda.base.devices import Array, on_gpu
from dask_gpulda.gpu import words_by_block
from dask_gpulda.sampling.protocol import Tokens

#: One chunk arrives while another is sampled and a third leaves.
_SLABS = 3
_ALIGNMENT = 256


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | cupy.ndarray)


def map_arrays(function: Callable[[Array], Any], value: Any) -> Any:
    """`function` of an array, or of each array in a NamedTuple such as `Tokens`."""
    if _is_array(value):
        return function(value)
    if hasattr(value, "_fields"):
        return type(value)(*(map_arrays(function, field) for field in value))
    return value


def is_resident(tokens: Tokens) -> bool:
    return any(on_gpu(field) for field in tokens)


def _room(value: Any) -> int:
    """The bytes that an array, or those of a NamedTuple, take in a slab."""
    if _is_array(value):
        return -(-value.nbytes // _ALIGNMENT) * _ALIGNMENT
    return sum(map(_room, value)) if hasattr(value, "_fields") else 0


class _Staging:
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

        return [map_arrays(upload, value) for value in values]


def stream(
    chunks: Sequence[Tokens],
    states: Sequence[Array],
    work: Callable[..., Any],
    outputs: Sequence[Array] | None,
) -> list[Any]:
    """Run `work` on each chunk in order; states from the host then go back to `outputs`."""
    waiting = [i for i, tokens in enumerate(chunks) if not is_resident(tokens)]
    sizes = [_room(chunks[i]) + _room(states[i]) for i in waiting]
    idle = [_Staging(max(sizes)) for _ in waiting[:_SLABS]]
    filling: dict[int, tuple[_Staging, list[Any]]] = {}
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
            results.append(work(words_by_block.unpacked(tokens), state))
            slab.follow()
            if outputs is not None and not on_gpu(outputs[i]):
                state.get(stream=slab.stream, out=outputs[i], blocking=False)
            idle.append(slab)
    finally:
        for slab, _ in filling.values():
            slab.stream.synchronize()
    return results
