"""JSON Lines, and a JSON array of records.

Arrow parses records that are alike. It refuses an array, bare strings and a key that changes its
type, which the `json` module parses, five times as slowly.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import INNER, NESTED, TEXT, TOKENS, flattened, fold, match, require
from dask_gpulda.io.decoding import as_string
from dask_gpulda.io.filters import Filter
from dask_gpulda.io.lines import Body, LineReader, Lines, first_bytes, first_lines
from dask_gpulda.io.spans import Span

# Not strict, so that a raw tab inside a string is text.
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff]+|(?://|#)[^\n]*)*")
#: A field can be named down to so many objects within a record.
_DEEPEST = 16


class JsonReader(LineReader):
    """Reads a file by what it holds, whatever its extension."""

    declares_types = False

    def body(self, names: list[str]) -> Body:
        return Body(0, _parse)

    def sample(self) -> pa.Table:
        is_multiline = self._is_multiline()
        if is_multiline:
            head = first_bytes(self.file, self.options, 2**24)
        else:
            head = first_lines(self.file, self.options, size=2**20)
        records = list[dict[str, Any]]()
        try:
            records.extend(islice(_records(head, is_multiline), 5000))
        except InputError:
            # The sample may end in the middle of a record. A true mistake is met again on reading.
            if not records:
                raise
        return _sample(records)

    def spans(self, names: list[str], where: Filter) -> list[Span]:
        if self.file.size > self.options.span_size / 4 and self._is_multiline():
            return [Span(self.file, self.file.size, self.read_all)]
        return super().spans(names, where)

    def read_all(self, schema: pa.Schema) -> pa.Table:
        if not self._is_multiline():
            return super().read_all(schema)
        whole = first_bytes(self.file, self.options, self.options.max_whole_size)
        size = len(whole.raw) if whole.is_last else self.options.max_whole_size + 1
        advice = "write one record a line (JSON Lines) instead"
        self.options.check_read_whole(self.file.url, "a JSON array", size, advice)
        return _table(whole, list(_records(whole, is_multiline=True)), schema)

    def _is_multiline(self) -> bool:
        """Whether the file is an array, or records of several lines each."""
        head = first_bytes(self.file, self.options, 2**19).raw.decode(errors="replace")
        line, _, rest = _BETWEEN_VALUES.sub("", head, count=1).partition("\n")
        if not line.startswith("["):
            return line.startswith("{") and bool(rest) and not line.rstrip(", \r").endswith("}")
        # Lines that are lists of words are the only JSON Lines that start like an array.
        is_words = line.rstrip().endswith("]") and not re.match(r"\[\s*[\[{]", line)
        return not is_words or (not rest.strip() and self.file.extension == ".json")


def _parse(lines: Lines, schema: pa.Schema) -> pa.Table:
    data = lines.utf8()
    if not re.match(rb"\s*null", data):  # That would crash Arrow before 27.
        with contextlib.suppress(pa.ArrowException):
            parts = [pa.schema([_nested(field)]) for field in schema]
            table = pyarrow.json.read_json(
                pa.py_buffer(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=pa.unify_schemas(parts, promote_options="permissive"),
                    unexpected_field_behavior="ignore",
                ),
            )
            table = flattened(table).select(schema.names)
            gapped = [name for name in schema.names if table[name].null_count]
            if table[0].null_count < len(table) and not any(_is_respelt(n, data) for n in gapped):
                return table.cast(schema)
    return _table(lines, list(_records(lines, is_multiline=False)), schema)


def _nested(field: pa.Field) -> pa.Field:
    """The field as Arrow's parser takes it: `user.name` within `user`, and no large lists."""
    parent, dot, rest = field.name.partition(".")
    if dot:
        return pa.field(parent, pa.struct([_nested(field.with_name(rest))]))
    return field.with_type(pa.list_(TEXT)) if field.type == TOKENS else field


def _is_respelt(name: str, data: bytes) -> bool:
    """Whether a key of `name` is also there in another spelling, which Arrow passes over."""

    def count(pattern: str) -> int:
        return pc.count_substring_regex(as_string(data), rf'{pattern}"\s*:')[0].as_py()

    gap = r"[\s_-]*"
    loose = {key: gap.join(["", *map(re.escape, fold(key)), ""]) for key in name.split(".")}
    return any(count(f'(?i)[".]{loose[key]}') != count(f'"{re.escape(key)}') for key in loose)


def _records(lines: Lines, is_multiline: bool) -> Iterator[dict[str, Any]]:
    """The values of each line, or else those that follow one another, in arrays or not."""
    whole, is_open = lines.utf8().decode(), False
    for number, text in enumerate([whole] if is_multiline else whole.split("\n")):
        end = 0
        while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
            if is_multiline and text[gap.end()] == "[]"[is_open]:
                is_open, end = not is_open, gap.end() + 1
                continue
            try:
                value, end = _DECODER.raw_decode(text, gap.end())
            except (ValueError, RecursionError) as error:
                place = lines.place(number + text.count("\n", 0, gap.end()))
                reason = getattr(error, "msg", "a value is too deep or too long")
                raise InputError(f"{place} is not valid JSON: {reason}") from None
            yield value if isinstance(value, dict) else {"text": value}
    if is_open:
        raise InputError(f"{lines.file.url}: the JSON array is never closed")


def _sample(records: list[dict[str, Any]]) -> pa.Table:
    """The first values of each key that are not null, in the type that holds all its values."""
    values = defaultdict[str, list[Any]](list)
    for record in records:
        for name, value in _entries(record):
            values[name] += [value] * (value is not None)
    outer = {key for record in records for key in record}
    fields, columns, n_rows = dict[str, pa.Field](), [], min(len(records), 200)
    for key in sorted(values, key=lambda key: key not in outer)[:1000]:
        # One spelling of a key stands for the others, unless they meet in a record.
        other = match(key, fields, None)
        if not other or any(key in record and other in record for record in records):
            kind = _type_of(values[key])
            fields[key] = pa.field(key, kind, metadata=None if key in outer else INNER)
            columns.append(_column((values[key] + [None] * n_rows)[:n_rows], kind))
    return pa.table(columns, schema=pa.schema(fields.values()))


def _entries(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A record's values by name, with those of its objects as `user.name`."""
    for key, value in record.items():
        yield prefix + key, value
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST:
            yield from _entries(value, f"{prefix}{key}.")


def _type_of(values: list[Any]) -> pa.DataType:
    if values and all(isinstance(value, list | dict) for value in values):
        words = all(isinstance(v, list) and set(map(type, v)) <= {str} for v in values)
        return TOKENS if words else NESTED
    try:
        return TEXT if str in map(type, values) else pa.array(values).type
    except (pa.ArrowException, OverflowError):
        return TEXT


def _table(lines: Lines, records: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    url, columns = lines.file.url, []
    for field in schema:
        try:
            columns.append(_column(_values(records, field.name, url), field.type))
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(
                f"{lines.place()} or below: {field.name!r} is not {field.type}, as it is in the "
                f"first records ({error}); give the key one type throughout"
            ) from None
    # One record may lack the text. Where a file starts with many that do, its key is another.
    many = len(records) > 1000 or 2 * len(lines.raw) > lines.file.size
    if columns and many and lines.offset <= 3 and 0 < columns[0].null_count == len(records):
        keys = dict.fromkeys(name for record in records for name, _ in _entries(record))
        parent = schema.names[0].rpartition(".")[0]
        if parent not in keys or any(key.startswith(f"{parent}.") for key in keys):
            require(schema.names[0], list(keys), url)
    return pa.table(columns, schema=schema)


def _values(records: list[dict[str, Any]], name: str, url: str) -> list[Any]:
    """Each record's value for `name`, however the record spells it."""
    shapes = list(map(tuple, records))
    key_of: dict[Any, Any] = {shape: match(name, shape, url) for shape in set(shapes)}
    values = [record.get(key_of[shape]) for record, shape in zip(records, shapes, strict=True)]
    parent, dot, key = name.rpartition(".")
    if not dot:
        return values
    objects = [one if isinstance(one, dict) else {} for one in _values(records, parent, url)]
    inner = _values(objects, key, url)
    return [own if own is not None else other for own, other in zip(values, inner, strict=True)]


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind in (TEXT, NESTED):
        dumps = json.JSONEncoder(ensure_ascii=False).encode
        values = [value if isinstance(value, str | None) else dumps(value) for value in values]
    try:  # Given a type of numbers, Arrow would cut 1.5 to 1, which its cast refuses to.
        return pa.array(values, kind if kind == TEXT else None).cast(kind)
    except UnicodeEncodeError:  # Half an emoji, as in a text that was cut short, becomes U+FFFD.
        whole = re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(values, ensure_ascii=False))
        return _column(json.loads(whole), kind)
