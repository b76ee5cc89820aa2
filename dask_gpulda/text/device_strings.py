"""The text of a cuDF column, taken from its buffers.

No operation of cuDF's is used on it, since each is loaded or compiled the first time that it runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dask_gpulda.base.devices import Array

#: Beyond so many strings, one copy of the whole column is quicker than a copy of each.
_FETCHED_SINGLY = 2000


@dataclass(frozen=True)
class DeviceStrings:
    """String i is the bytes `offsets[i]` to `offsets[i + 1]`. The offsets are on the host."""

    offsets: np.ndarray
    data: Array

    @classmethod
    def of(cls, series: Any) -> DeviceStrings:
        """A view of a Series of strings that has no null."""
        import cupy

        column, _ = series.to_pylibcudf()
        if not len(series) or not getattr(column.data(), "size", 0):
            return cls(np.zeros(len(series) + 1, np.int64), cupy.empty(0, np.uint8))
        kind = np.dtype(column.child(0).type().id().name.lower())
        first, end = column.offset(), column.offset() + len(series) + 1
        offsets = cupy.asarray(column.child(0).data()).view(np.uint8)
        offsets = offsets[first * kind.itemsize : end * kind.itemsize].get().view(kind)
        return cls(offsets, cupy.asarray(column.data()).view(np.uint8))[:]

    @classmethod
    def joined(cls, parts: Sequence[DeviceStrings]) -> DeviceStrings:
        import cupy

        firsts = np.cumsum([0, *(len(part.data) for part in parts)]).tolist()
        data, offsets = cupy.empty(firsts[-1], np.uint8), [np.zeros(1, np.int64)]
        for part, first in zip(parts, firsts, strict=False):
            cupy.copyto(data[first : first + len(part.data)], part.data)
            offsets.append(part.offsets[1:] + first)
        return cls(np.concatenate(offsets), data)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: slice) -> DeviceStrings:
        """Consecutive strings, with offsets from 0."""
        start, stop, _ = rows.indices(len(self))
        first, end = int(self.offsets[start]), int(self.offsets[stop])
        offsets = np.subtract(self.offsets[start : stop + 1], first, dtype=np.int64)
        return DeviceStrings(offsets, self.data[first:end])

    def take(self, rows: Sequence[int]) -> pa.Array:
        """Some of the strings, on the host."""
        if not 0 < len(rows) <= _FETCHED_SINGLY:
            return self.to_arrow().take(pa.array(rows, pa.int64()))
        return pa.concat_arrays([self[row : row + 1].to_arrow() for row in rows])

    def to_arrow(self) -> pa.Array:
        buffers = pa.py_buffer(self.offsets), pa.py_buffer(self.data.get())
        return pa.LargeStringArray.from_buffers(len(self), *buffers)
