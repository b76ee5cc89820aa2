"""JSON Lines, and a JSON array of records.

Arrow parses records that are alike. The `json` module parses the rest: an array, bare strings, and
keys that change their type or their spelling.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import NESTED, TEXT, TOKENS, match, require
from dask_gpulda.io.decoding import as_string
from dask_gpulda.io.lines import Body, LineReader, Lines, first_bytes, first_lines
from dask_gpulda.io.spans import Span

# Not strict, so that a raw tab inside a string is text.
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff]+|(?://|#)[^\n]*)*")
#: The Python types that a column of each type takes.
_ACCEPTED: dict[pa.DataType, set[type]] = {
    pa.int64(): {int},
    pa.float64(): {int, float},
    pa.bool_(): {bool},
    TOKENS: {list},
}

Record = dict[str, Any]


class JsonReader(LineReader):
    """Reads a file by what it holds, whatever its extension."""

    def body(self, names: list[str]) -> Body:
        return Body(0, _parse)

    def sample(self) -> pa.Table:
        if multiline := self._is_multiline():
            head = first_bytes(self.file, self.options, 2**24)
        else:
            head = first_lines(self.file, self.options, size=2**20)
        records = list[Record]()
        try:
            records.extend(itertools.islice(_records(head, multiline), 5000))
        except InputError:
            # The sample may end in the middle of a record. A true mistake is met again on reading.
            if not records:
                raise
        return _sample(head, records)

    def spans(self, names: list[str]) -> list[Span]:
        if self.file.size > self.options.span_size / 4 and self._is_multiline():
            return [Span(self.file, self.file.size, self.read_all)]
        return super().spans(names)

    def read_all(self, schema: pa.Schema) -> pa.Table:
        if not self._is_multiline():
            return super().read_all(schema)
        most = 8 * self.options.max_document_size
        whole = first_bytes(self.file, self.options, most)
        if not whole.is_last:
            raise InputError(
                f"{self.file.url}: a JSON array is read whole, up to {most / 2**20:g} MiB; "
                "write one record a line (JSON Lines) instead"
            )
        return _table(whole, list(_records(whole, in_arrays=True)), schema)

    def _is_multiline(self) -> bool:
        """Whether the file is an array, or records of several lines each."""
        head = first_bytes(self.file, self.options, 2**19).raw.decode(errors="replace")
        line, _, rest = _BETWEEN_VALUES.sub("", head, count=1).partition("\n")
        if not line.startswith("["):
            return line.strip() == "{"
        # Lines that are lists of words are the only JSON Lines that start like an array.
        is_words = line.rstrip().endswith("]") and not re.match(r"\[\s*[\[{]", line)
        return not is_words or (not rest.strip() and self.file.extension == ".json")


def _parse(lines: Lines, schema: pa.Schema) -> pa.Table:
    data = lines.utf8()
    # Arrow crashes on a line that is a bare null, and its parser has no large lists.
    if not pc.match_substring_regex(as_string(data), r"(?m)^\s*null")[0].as_py():
        types = pa.schema(
            [(f.name, pa.list_(TEXT) if f.type == TOKENS else f.type) for f in schema]
        )
        with contextlib.suppress(pa.ArrowException):
            table = pyarrow.json.read_json(
                pa.py_buffer(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=types, unexpected_field_behavior="ignore"
                ),
            )
            table.validate(full=True)
            # A null for a key that is missing may stand for one that is spelt another way.
            nullable = [name for name in schema.names if table[name].null_count]
            if all(data.count(f"{json.dumps(name)}:".encode()) >= len(table) for name in nullable):
                return table.cast(schema)
    return _table(lines, list(_records(lines, in_arrays=False)), schema)


def _records(lines: Lines, in_arrays: bool) -> Iterator[Record]:
    """The values that follow one another in `lines`, or in the arrays that do."""
    text, end, is_open = lines.utf8().decode(), 0, False
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        if in_arrays and text[gap.end()] == "[]"[is_open]:
            is_open, end = not is_open, gap.end() + 1
            continue
        try:
            value, end = _DECODER.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            place = lines.place(text.count("\n", 0, gap.end()))
            reason = getattr(error, "msg", "a value is too deep or too long")
            raise InputError(f"{place} is not valid JSON: {reason}") from None
        yield value if isinstance(value, dict) else {"text": value}
    if is_open:
        raise InputError(f"{lines.file.url}: the JSON array is never closed")


def _sample(head: Lines, records: list[Record]) -> pa.Table:
    types: dict[str, pa.DataType] = {}
    for key in list(dict.fromkeys(key for record in records for key in record))[:1000]:
        # One spelling of a key stands for the others, unless they meet in a record.
        other = match(key, types, head.file.url)
        if not other or any(key in record and other in record for record in records):
            types[key] = _type_of([r[key] for r in records if r.get(key) is not None])
    as_read = pa.schema([(key, TEXT if kind == NESTED else kind) for key, kind in types.items()])
    return _table(head, records[:200], as_read).cast(pa.schema(types))


def _type_of(values: list[Any]) -> pa.DataType:
    kinds = set(map(type, values))
    if kinds and kinds <= {list, dict}:
        words = kinds == {list} and all(isinstance(word, str) for v in values for word in v)
        return TOKENS if words else NESTED
    if not kinds or any(type(value) is int and abs(value) >= 2**63 for value in values):
        return TEXT
    return next((kind for kind, taken in _ACCEPTED.items() if kinds <= taken), TEXT)


def _table(lines: Lines, records: list[Record], schema: pa.Schema) -> pa.Table:
    url, shapes = lines.file.url, [tuple(record) for record in records]
    # One record may lack the text. Where a file starts with many that do, its key is another.
    many = len(records) > 1000 or 2 * len(lines.raw) > lines.file.size
    if records and schema.names and many and lines.offset <= 3:
        keys = list(dict.fromkeys(key for shape in shapes for key in shape))
        require(schema.names[0], keys, url)
    columns = []
    for field in schema:
        key_of: dict[Any, Any] = {shape: match(field.name, shape, url) for shape in set(shapes)}
        values = [record.get(key_of[shape]) for record, shape in zip(records, shapes, strict=True)]
        try:
            columns.append(_column(values, field.type))
        except (pa.ArrowException, OverflowError, TypeError) as error:
            raise InputError(
                f"{lines.place()} or below: {field.name!r} is not {field.type}, as it is in the "
                f"first records ({error}); give the key one type throughout"
            ) from None
    return pa.table(columns, schema=schema)


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == TEXT:
        values = [
            v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in values
        ]
    elif wrong := [v for v in values if v is not None and type(v) not in _ACCEPTED.get(kind, ())]:
        raise TypeError(f"one is {json.dumps(wrong[0]):.60}")
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:  # Half an emoji, as in a text that was cut short, becomes U+FFFD.
        whole = re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(values, ensure_ascii=False))
        return pa.array(json.loads(whole), kind)
