"""JSON Lines, and a JSON array of records.

Arrow parses a regular block. Python parses one with mixed types, missing keys or a mistake, since
it can say which line is at fault.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from dask_gpulda.errors import InputError
from dask_gpulda.io import streams
from dask_gpulda.io.blocks import Block, BlockReader, Layout, cut_stream, first_rows, one_piece
from dask_gpulda.io.columns import NESTED, TEXT, TOKENS, match, require
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.options import Options
from dask_gpulda.io.pieces import Piece, Reader, Request

# Not strict, so that a raw tab inside a string is text.
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN_VALUES = re.compile(r"(?:[\s\ufeff]+|(?://|#)[^\n]*)*")
_BETWEEN_ITEMS = re.compile(r"\s*,?\s*")
_ACCEPTED = {pa.int64(): (int,), pa.float64(): (int, float), pa.bool_(): (bool,)}

#: A record, and how many lines of its block precede it.
Record = tuple[dict[str, Any], int]


class JsonReader:
    """Reads a file by what it holds, whatever its extension."""

    def sample(self, file: SourceFile, options: Options) -> pa.Table:
        return _reader_of(file, options).sample(file, options)

    def plan(self, file: SourceFile, request: Request) -> list[Piece]:
        return one_piece(self, file, request) or _reader_of(file, request.options).plan(
            file, request
        )

    def read(self, file: SourceFile, part: Any, needed: Any, request: Request) -> pa.Table:
        return _reader_of(file, request.options).read(file, part, needed, request)


class _LinesReader(BlockReader):
    """A line holds an object, a string or a list of words."""

    def layout(self, file: SourceFile, options: Options) -> Layout:
        return first_rows(file, options)[0].layout

    def sample(self, file: SourceFile, options: Options) -> pa.Table:
        block = next(cut_stream(self.layout(file, options), 2**20))
        return _sample(block, list(_records(block, in_array=False)))

    def parse(self, block: Block, schema: pa.Schema) -> pa.Table:
        try:
            # Arrow crashes on a line that is a bare null.
            if b"null" not in block.data or not re.search(rb"\n\s*null", b"\n" + block.data):
                table = pyarrow.json.read_json(
                    pa.py_buffer(block.data),
                    pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                    pyarrow.json.ParseOptions(
                        explicit_schema=_readable(schema), unexpected_field_behavior="ignore"
                    ),
                )
                table.validate(full=True)
                if not _spelt_otherwise(table, block):
                    return table.cast(schema)
        except pa.ArrowException:
            pass
        return _table(block, list(_records(block, in_array=False)), schema)


class _WholeReader:
    """An array of records, or records that span lines. One task parses the whole file."""

    def sample(self, file: SourceFile, options: Options) -> pa.Table:
        head = _whole(file, options, 2**24)
        records: list[Record] = []
        try:
            for record in _records(head, in_array=True):
                records.append(record)
                if len(records) == 5000:
                    break
        except InputError:
            # The sample may end in the middle of a record. A true mistake is met again on reading.
            if not records:
                raise
        return _sample(head, records)

    def plan(self, file: SourceFile, request: Request) -> list[Piece]:
        return [Piece(self, file, file.size)]

    def read(self, file: SourceFile, part: Any, needed: Any, request: Request) -> pa.Table:
        most = 8 * request.options.max_document_size
        block = _whole(file, request.options, most)
        if len(block.stored) > most:
            raise InputError(
                f"{file.url}: a JSON array is read whole, up to {most / 2**20:g} MiB; "
                "write one record a line (JSON Lines) instead"
            )
        return _table(block, list(_records(block, in_array=True)), request.schema)


def _reader_of(file: SourceFile, options: Options) -> Reader:
    head = streams.examine(file, options)[1]
    text = head.decode(errors="replace")
    text = text[_after(_BETWEEN_VALUES, text, 0) :]
    line, _, rest = text.partition("\n")
    if line.startswith("["):
        # Lines that are lists of words are the only JSON Lines that start like an array.
        spans_lines = not line.rstrip().endswith("]") or re.match(r"\[\s*[\[{]", line)
        is_lines = not spans_lines and (rest.strip() or file.extension != ".json")
    else:
        is_lines = line.strip() != "{"
    return _LinesReader() if is_lines else _WholeReader()


def _whole(file: SourceFile, options: Options, most: int) -> Block:
    storage, data = streams.examine(file, options)[0], bytearray()
    for chunk in streams.stream(file, storage, options):
        data += chunk
        if len(data) > most:
            break
    stored = bytes(data)
    if len(stored) > most:
        stored = stored.rstrip(bytes(range(128, 256)) + b" ").ljust(most + 1)
    return Block(Layout(file, options, storage, 0), 0, stored, 1)


def _after(filler: re.Pattern[str], text: str, position: int) -> int:
    return found.end() if (found := filler.match(text, position)) else position


def _records(block: Block, in_array: bool) -> Iterator[Record]:
    text, position, line, counted = block.data.decode(), 0, 0, 0
    open_array = False
    while True:
        position = _after(_BETWEEN_ITEMS if open_array else _BETWEEN_VALUES, text, position)
        line, counted = line + text.count("\n", counted, position), position
        if position == len(text):
            if open_array:
                raise InputError(f"{block.place(line)}: the JSON array is never closed")
            return
        if in_array and text[position] == "[]"[open_array]:
            open_array, position = not open_array, position + 1
            continue
        try:
            value, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "a value is too deep or too long")
            raise InputError(f"{block.place(line)} is not valid JSON: {reason}") from None
        yield (value if isinstance(value, dict) else {"text": value}), line


def _sample(block: Block, records: list[Record]) -> pa.Table:
    values: dict[str, list] = {}
    for record, _ in records:
        for key, value in record.items():
            if key in values or len(values) < 1000:
                values.setdefault(key, []).append(value)
    # One spelling of a key stands for the others, unless they meet in a record.
    keys = [
        key
        for index, key in enumerate(values)
        if not (other := match(key, list(values)[:index], block.layout.file.url))
        or any(key in record and other in record for record, _ in records)
    ]
    kinds = {key: _type_of(values[key]) for key in keys}
    as_read = pa.schema([(key, TEXT if kind == NESTED else kind) for key, kind in kinds.items()])
    return _table(block, records[:200], as_read).cast(pa.schema(kinds))


def _type_of(values: Iterable[Any]) -> pa.DataType:
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {list} and all(isinstance(word, str) for words in present for word in words):
        return TOKENS
    if kinds and kinds <= {list, dict}:
        return NESTED
    if any(type(value) is int and abs(value) >= 2**63 for value in present):
        return TEXT
    return next((kind for kind, taken in _ACCEPTED.items() if kinds and kinds <= set(taken)), TEXT)


def _readable(schema: pa.Schema) -> pa.Schema:
    """Arrow's JSON parser has no large lists."""
    return pa.schema([(f.name, pa.list_(TEXT) if f.type == TOKENS else f.type) for f in schema])


def _spelt_otherwise(table: pa.Table, block: Block) -> bool:
    """Whether a null may stand for a key that is missing, and so perhaps spelt another way."""
    return any(
        column.null_count and block.data.count(json.dumps(name).encode() + b":") < len(table)
        for name, column in zip(table.column_names, table.columns, strict=True)
    )


def _table(block: Block, records: list[Record], schema: pa.Schema) -> pa.Table:
    url = block.layout.file.url
    shapes = [tuple(record) for record, _ in records]
    # One record may lack the text. Where a file starts with many that do, its key is another.
    many = len(records) > 1000 or 2 * len(block.stored) > block.layout.file.size
    if records and schema.names and many and block.offset == block.layout.start:
        keys = list(dict.fromkeys(key for shape in shapes for key in shape))
        require(schema.names[0], keys, url, "text_column")
    columns = []
    for field in schema:
        key_of = {shape: match(field.name, shape, url) for shape in set(shapes)}
        values = [
            None if (key := key_of[shape]) is None else _convert(record[key], field, block, line)
            for (record, line), shape in zip(records, shapes, strict=True)
        ]
        columns.append(pa.array(values, field.type))
    return pa.table(columns, schema=schema)


def _convert(value: Any, field: pa.Field, block: Block, line: int) -> Any:
    if value is None:
        return None
    if field.type == TEXT:
        return _encodable(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )
    if field.type == TOKENS:
        if isinstance(value, list) and all(isinstance(word, str | None) for word in value):
            return [word and _encodable(word) for word in value]
    elif type(value) in _ACCEPTED.get(field.type, ()):
        if field.type == pa.float64():
            return float(value)
        if abs(value) < 2**63:
            return value
    kind = "lists of words" if field.type == TOKENS else field.type
    raise InputError(
        f"{block.place(line)}: {field.name!r} is {json.dumps(value):.60}, but the first records "
        f"have {kind} there; give the key one type throughout"
    )


def _encodable(text: str) -> str:
    """Half an emoji, as in a text that was cut short, becomes U+FFFD."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)
