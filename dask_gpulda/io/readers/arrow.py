"""Arrow's own formats: the file, which Feather is, and the stream, in which Hugging Face saves."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from dask_gpulda.base.packing import packed
from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import flat_fields, flattened, require
from dask_gpulda.io.filters import Filter
from dask_gpulda.io.spans import HARMLESS_BATCHES, Reader, Span, within_limit

#: Where a message is in a file, and the bytes of its metadata and of its body.
MessagePlace = tuple[int, int, int]


class ArrowReader(Reader):
    """A file is cut between its record batches. A stream has no index, so one task reads it."""

    def sample(self) -> pa.Table:
        with self.file.open() as handle:
            schema = _opened(handle, self.file.url).schema
            is_file = _is_file(handle)
            numbers = range(len(_blocks(handle)[1]))[:1] if is_file else None
            first = [batch[:100] for batch in islice(self._batches(handle, numbers), 1)]
        return pa.Table.from_batches(first, schema)

    def spans(self, names: list[str], where: Filter) -> list[Span]:
        with self.file.open() as handle:
            schema = pa.schema(flat_fields(_opened(handle, self.file.url).schema))
            blocks = _blocks(handle)[1] if _is_file(handle) else None
        fields = {name: schema.field(require(name, schema.names, self.file.url)) for name in names}
        span = partial(Span, self.file, fields=fields)
        if blocks is None:
            return [span(self.file.size, partial(self._read, None))]
        sizes = [min(size, self.file.size) for _, _, size in blocks]
        runs = packed(range(len(blocks)), sizes.__getitem__, self.options.span_size)
        return [span(sum(sizes[i] for i in run), partial(self._read, run)) for run in runs]

    def _read(self, numbers: list[int] | None, schema: pa.Schema) -> pa.Table:
        tables = []
        with self.file.open(2**23) as handle:
            for batch in self._batches(handle, numbers):
                flat = flattened(pa.table(batch))
                own = [require(name, flat.column_names, self.file.url) for name in schema.names]
                tables.append(flat.select(own))
        return pa.concat_tables(tables or [schema.empty_table()])

    def _batches(self, handle: Any, numbers: Any) -> Iterator[pa.RecordBatch]:
        batches = self._of_stream(handle) if numbers is None else self._of_file(handle, numbers)
        return within_limit(map(_validated, batches), self.file.url, self.file.size, self.options)

    def _of_file(self, handle: Any, numbers: list[int]) -> Iterator[pa.RecordBatch]:
        def read(start: int, offset: int, size: int) -> bytes:
            handle.seek(start + offset)
            return handle.read(size)

        dictionaries, blocks = _blocks(handle)
        expanded = 0
        for start, n_metadata, _ in dictionaries + [blocks[number] for number in numbers]:
            # The metadata follows its length, and since 2019 a marker before that.
            metadata = read(start, 0, n_metadata).removeprefix(b"\xff" * 4)[4:]
            expanded += _expanded_size(metadata, partial(read, start + n_metadata))
            self.options.check_expansion(self.file.url, self.file.size, expanded, HARMLESS_BATCHES)
        return map(pa.ipc.open_file(handle).get_batch, numbers)

    def _of_stream(self, handle: Any) -> Iterator[pa.RecordBatch]:
        """Each batch's messages are measured, and then read again to be decoded."""
        handle.seek(0)
        batches, expanded = pa.ipc.open_stream(handle), 0
        messages, start = pa.ipc.MessageReader.open_stream(handle), handle.tell()
        for message in messages:
            read = partial(_bytes_of, message.body)
            expanded += _expanded_size(message.metadata.to_pybytes(), read)
            self.options.check_expansion(self.file.url, self.file.size, expanded, HARMLESS_BATCHES)
            if message.type == "record batch":
                handle.seek(start)
                yield batches.read_next_batch()
                start = handle.tell()


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Arrow trusts the offsets that it reads, and would crash on those of a damaged file."""
    batch.validate(full=True)
    return batch


def _bytes_of(buffer: pa.Buffer, offset: int, size: int) -> bytes:
    return buffer.slice(offset, size).to_pybytes()


def _is_file(handle: Any) -> bool:
    handle.seek(0)
    return handle.read(6) == b"ARROW1"


def _opened(handle: Any, url: str) -> Any:
    if handle.read(4) == b"FEA1":
        raise InputError(f"{url} is in Feather's format of before 2020; save it again")
    opener = pa.ipc.open_file if _is_file(handle) else pa.ipc.open_stream
    handle.seek(0)
    return opener(handle)


class _Table:
    """A table of FlatBuffers, in which Arrow keeps the sizes that pyarrow does not show."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self._data = data
        self._start = pointer + self._number("<I", pointer)

    def _number(self, form: str, at: int) -> int:
        return struct.unpack_from(form, self._data, at)[0]

    def _place(self, slot: int) -> int | None:
        slots = self._start - self._number("<i", self._start)
        has_slot = 4 + 2 * slot < self._number("<H", slots)
        offset = has_slot and self._number("<H", slots + 4 + 2 * slot)
        return self._start + offset if offset else None

    def byte(self, slot: int) -> int:
        return self._data[place] if (place := self._place(slot)) else 0

    def table(self, slot: int) -> _Table | None:
        return _Table(self._data, place) if (place := self._place(slot)) else None

    def structs(self, slot: int, form: str) -> list[Any]:
        if (place := self._place(slot)) is None:
            return []
        start = place + self._number("<I", place) + 4
        end = start + self._number("<I", start - 4) * struct.calcsize(form)
        return list(struct.iter_unpack(form, self._data[start:end]))


def _blocks(handle: Any) -> tuple[list[MessagePlace], list[MessagePlace]]:
    """The dictionaries and the record batches of a file, by the slots of Arrow's File.fbs."""
    handle.seek(-10, 2)
    size = int.from_bytes(handle.read(4), "little")
    handle.seek(-10 - size, 2)
    footer = _Table(handle.read(size))
    return footer.structs(2, "<qi4xq"), footer.structs(3, "<qi4xq")


def _expanded_size(metadata: bytes, read_body: Callable[[int, int], bytes]) -> int:
    """What Arrow would allocate, unchecked, to decompress a message. Slots are Message.fbs's."""
    message = _Table(metadata)
    batch, is_dictionary = message.table(2), message.byte(1) == 2
    if batch and is_dictionary:
        batch = batch.table(1)
    if batch is None or batch.table(3) is None:
        return 0
    # Each compressed buffer starts with its plain size.
    starts = (read_body(offset, 8) for offset, size in batch.structs(2, "<qq") if size)
    return sum(max(int.from_bytes(start, "little", signed=True), 0) for start in starts)
