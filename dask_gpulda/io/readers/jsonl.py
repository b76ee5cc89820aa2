"""JSON Lines, and a JSON array of records.

Arrow parses records that are alike. The `json` module parses the rest: an array, bare strings, and
keys that change their type or their spelling.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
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
#: The Python types that a column of each type takes.
_ACCEPTED: dict[pa.DataType, set[type]] = {
    pa.int64(): {int},
    pa.float64(): {int, float},
    pa.bool_(): {bool},
    TOKENS: {list},
}

JsonObject = dict[str, Any]


class JsonReader(LineReader):
    """Reads a file by what it holds, whatever its extension."""

    declares_types = False

    def body(self, names: list[str]) -> Body:
        return Body(0, _parse)

    def sample(self) -> pa.Table:
        if multiline := self._is_multiline():
            head = first_bytes(self.file, self.options, 2**24)
        else:
            head = first_lines(self.file, self.options, size=2**20)
        records = list[JsonObject]()
        try:
            records.extend(itertools.islice(_records(head, multiline), 5000))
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
    # Arrow before 27 crashes on a line that is a bare null.
    if not (re.match(rb"\s*null", data) or _count(data, r"\n\s*null")):
        with contextlib.suppress(pa.ArrowException):
            table = pyarrow.json.read_json(
                pa.py_buffer(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=pa.schema(_nested(list(schema))),
                    unexpected_field_behavior="ignore",
                ),
            )
            table.validate(full=True)
            table = flattened(table).select(schema.names)
            lacks_text = table[0].null_count == len(table)
            if not lacks_text and all(_is_complete(table[n], n, data) for n in schema.names):
                return table.cast(schema)
    return _table(lines, list(_records(lines, in_arrays=False)), schema)


def _count(data: bytes, pattern: str) -> int:
    return pc.count_substring_regex(as_string(data), pattern)[0].as_py()


def _nested(fields: list[pa.Field]) -> list[pa.Field]:
    """The fields as Arrow's parser takes them: `user.name` within `user`, and no large lists."""
    outer, inner = [], defaultdict(list)
    for field in fields:
        parent, dot, rest = field.name.partition(".")
        if dot:
            inner[parent].append(field.with_name(rest))
        else:
            outer.append(field.with_type(pa.list_(TEXT)) if field.type == TOKENS else field)
    if inner.keys() & {field.name for field in outer}:
        raise pa.ArrowNotImplementedError(
            "an object cannot be both kept whole and read by its keys"
        )
    return outer + [pa.field(name, pa.struct(_nested(own))) for name, own in inner.items()]


def _is_complete(column: pa.ChunkedArray, name: str, data: bytes) -> bool:
    """Whether no null stands for a key that is there, but is spelt another way."""
    for key in name.split(".") if column.null_count else ():
        loose = r"[\s_-]*".join(["", *map(re.escape, fold(key)), ""])
        if _count(data, rf'(?i)[".]{loose}"\s*:') != _count(data, rf'"{re.escape(key)}"\s*:'):
            return False
    return True


def _records(lines: Lines, in_arrays: bool) -> Iterator[JsonObject]:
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


def _sample(records: list[JsonObject]) -> pa.Table:
    values = defaultdict[str, list[Any]](list)
    for record in records:
        for name, value in _entries(record):
            values[name] += [value] * (value is not None)
    fields: dict[str, pa.Field] = {}
    outer = {key for record in records for key in record}
    for key in sorted(values, key=lambda key: key not in outer)[:1000]:
        # One spelling of a key stands for the others, unless they meet in a record.
        other = match(key, fields, None)
        if not other or any(key in record and other in record for record in records):
            fields[key] = pa.field(
                key, _type_of(values[key]), metadata=None if key in outer else INNER
            )
    # A column's first values that are not null, so that the type of none of them is in doubt.
    n_rows = min(len(records), 200)
    columns = [
        _column(
            (values[name][:n_rows] + [None] * n_rows)[:n_rows],
            TEXT if field.type == NESTED else field.type,
        )
        for name, field in fields.items()
    ]
    return pa.table(columns, names=list(fields)).cast(pa.schema(fields.values()))


def _entries(record: JsonObject, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A record's values by name, with those of its objects as `user.name`."""
    for key, value in record.items():
        yield prefix + key, value
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST:
            yield from _entries(value, f"{prefix}{key}.")


def _type_of(values: list[Any]) -> pa.DataType:
    kinds = set(map(type, values))
    if not kinds:
        return pa.null()
    if kinds <= {list, dict}:
        words = kinds == {list} and all(isinstance(word, str) for v in values for word in v)
        return TOKENS if words else NESTED
    if any(type(value) is int and abs(value) >= 2**63 for value in values):
        return TEXT
    return next((kind for kind, taken in _ACCEPTED.items() if kinds <= taken), TEXT)


def _table(lines: Lines, records: list[JsonObject], schema: pa.Schema) -> pa.Table:
    url, columns = lines.file.url, []
    for field in schema:
        try:
            columns.append(_column(_values(records, field.name, url), field.type))
        except (pa.ArrowException, OverflowError, TypeError) as error:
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


def _values(records: list[JsonObject], name: str, url: str) -> list[Any]:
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
