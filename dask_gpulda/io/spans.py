"""What all readers share: a file is cut into spans, and spans are joined into partitions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from dask_gpulda.base.beside import gpu_worker
from dask_gpulda.base.devices import on_gpu
from dask_gpulda.base.packing import packed
from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import TEXT, document_type, require
from dask_gpulda.io.files import SourceFile, in_threads
from dask_gpulda.io.filters import EVERY_ROW, Filter
from dask_gpulda.io.options import ReadOptions
from dask_gpulda.io.tasks import reading, task

#: The metadata of a field whose values come from a file's path, and not from inside the file.
FROM_PATH = {b"from": b"path"}
#: A row group, a stripe or a record batch may expand to this much at any ratio.
HARMLESS_BATCHES = 2**30


class Needed(NamedTuple):
    """One item of the list that a task gives."""

    items: Any
    position: int


@dataclass(frozen=True)
class Span:
    """Consecutive rows of one file."""

    file: SourceFile
    #: Roughly the bytes of text.
    size: int
    #: Gives at least the columns of a schema. It also takes the item that it `needs`, if any.
    read: Callable[..., pa.Table]
    needs: Needed | None = None
    #: The file's own name and type for each column that was asked for, where it declares them.
    fields: dict[str, pa.Field] = field(default_factory=dict)
    #: What is left of the filter once the file's path is known, and the columns that it tests.
    where: Filter = EVERY_ROW
    tested: tuple[pa.Field, ...] = ()


@dataclass(frozen=True)
class Reader(ABC):
    """One file of some format."""

    file: SourceFile
    options: ReadOptions
    #: Whether a file states the types of its columns, so that no others need be sampled for them.
    declares_types: ClassVar[bool] = True

    def sample(self) -> pa.Table:
        """The first rows, with all columns; none for a format of counts."""
        return pa.table({})

    @abstractmethod
    def spans(self, names: list[str], where: Filter) -> list[Span]:
        """The file in order, cut for reading the columns `names`. It may lack unwanted rows."""


@dataclass(frozen=True)
class Plan:
    """The spans that each task reads."""

    groups: list[list[Span]]
    options: ReadOptions

    @staticmethod
    def of(
        readers: list[Reader], schema: pa.Schema, options: ReadOptions, where: Filter = EVERY_ROW
    ) -> Plan:
        """The plan for the rows that `where` keeps. `schema` has every column that is needed."""
        names = [field.name for field in schema if field.metadata != FROM_PATH]
        shared = [field for field in schema if field.name in set(where.names) - set(names)]

        def spans_of(reader: Reader) -> list[Span]:
            left = where
            if shared:
                known = [_from_path(reader.file, field, 1) for field in shared]
                left = where.given(pa.table(known, schema=pa.schema(shared)))
            tested = tuple(map(schema.field, left.names))
            found = reader.spans(names, left) if left.alternatives else []
            return [replace(span, where=left, tested=tested) for span in found] if tested else found

        found = in_threads(spans_of, readers)
        spans = (span for of_file in found for span in of_file)
        most = options.partition_size + options.span_size / 2
        return Plan(packed(spans, lambda span: span.size, most) or [[]], options)

    @property
    def spans(self) -> Iterator[Span]:
        """All of them, in order."""
        return chain(*self.groups)

    def n_slices(self, group: list[Span]) -> int:
        """A row group or a JSON array is decoded whole. A large one then gives many partitions."""
        count = math.ceil(sum(span.size for span in group) / self.options.partition_size)
        return count if count > 2 else 1

    def partitions(self, schema: pa.Schema) -> list[Delayed]:
        """The lazy Arrow table of these columns for each partition."""
        parts = []
        for group in self.groups:
            bare = [replace(span, needs=span.needs and Needed(None, 0)) for span in group]
            files = [span.file for span in group]
            whole = reading(files, read_table, schema, bare)(*_needed(group))
            count = self.n_slices(group)
            parts += [task(_slice, i, count)(whole) for i in range(count)] if count > 1 else [whole]
        return parts


def _needed(spans: list[Span]) -> list[Delayed]:
    """What the spans need, as a slice of each list, since a task for each item costs too much."""
    slices = []
    needs = (span.needs for span in spans if span.needs)
    for _, same in groupby(needs, lambda needed: needed.items.key):
        first, *others = same
        stop = first.position + 1 + len(others)
        slices.append(task(_items, first.position, stop)(first.items))
    return slices


def _items(start: int, stop: int, items: list[Any]) -> list[Any]:
    return items[start:stop]


def read_table(schema: pa.Schema, spans: list[Span], *needed: Any) -> pa.Table:
    """The rows of some spans. `needed` has lists of the items that they need, in order."""
    items = chain(*needed)
    jobs = [(span, span.needs and next(items)) for span in spans]
    tables = in_threads(lambda job: _read_span(schema, *job), jobs)
    table = pa.concat_tables(tables or [schema.empty_table()])
    # A GPU takes text in one piece, and would otherwise wait for this copy.
    return table.combine_chunks() if len(tables) > 64 or gpu_worker() else table


def _read_span(schema: pa.Schema, span: Span, needed: Any) -> pa.Table:
    file, fields = span.file, {field.name: field for field in (*schema, *span.tested)}
    inside = pa.schema(field for field in fields.values() if field.metadata != FROM_PATH)
    with file.reading():
        table = span.read(inside) if needed is None else span.read(inside, needed)
    if not len(table):
        return schema.empty_table()

    def column(field: pa.Field) -> Any:
        if field.metadata == FROM_PATH:
            return _from_path(file, field, len(table))
        return table[require(field.name, table.column_names, file.url)]

    rows = pa.table([_cast(column(field), field, file.url) for field in schema], schema=schema)
    if not span.tested:
        return rows
    return rows.filter(span.where.kept_rows(pa.table({f.name: column(f) for f in span.tested})))


def _from_path(file: SourceFile, field: pa.Field, n_rows: int) -> pa.Array:
    value = file.path_columns().get(field.name)
    scalar = value if isinstance(value, pa.Scalar) else pa.scalar(value, TEXT)
    return pa.repeat(scalar.cast(field.type), n_rows)


def _cast(values: pa.ChunkedArray, field: pa.Field, url: str) -> Any:
    # pandas stores a column that has no value as floats, whatever it is in other files.
    if values.type != field.type and pc.all(values.is_null(nan_is_null=True)).as_py():
        return pa.nulls(len(values), field.type)
    try:
        return values.cast(field.type)
    except pa.ArrowException as error:
        raise InputError(
            f"{url}: column {field.name!r} holds {values.type}, which cannot be read as "
            f"{field.type} ({error})"
        ) from error


def within_limit(
    batches: Iterable[pa.RecordBatch], url: str, stored: int, options: ReadOptions
) -> Iterator[pa.RecordBatch]:
    """The batches, for as long as they are no bomb for their `stored` bytes."""
    expanded = 0
    for batch in batches:
        expanded += 8 * len(batch) + batch.nbytes + sum(map(_hidden_size, batch.columns))
        options.check_expansion(url, stored, expanded, HARMLESS_BATCHES)
        yield batch


def _hidden_size(array: pa.Array) -> int:
    """The bytes of the strings that `array` only refers to, by codes or by views."""
    if pa.types.is_struct(array.type):
        return sum(map(_hidden_size, array.flatten()))
    if hasattr(array.type, "value_field") and not pa.types.is_map(array.type):
        values = array.flatten()
        return 8 * len(values) + _hidden_size(values)
    if array.type in (pa.string_view(), pa.binary_view()) and len(array):
        lengths = memoryview(array.buffers()[1]).cast("B")[: 16 * (array.offset + len(array))]
        return sum(lengths.cast("I")[4 * array.offset :: 4])
    if not pa.types.is_dictionary(array.type) or document_type(array.type) is None:
        return 0
    words = array.dictionary.cast(pa.large_binary())
    return pc.sum(pc.binary_length(words).take(array.indices), min_count=0).as_py()


def take_rows(start: int, stop: int, rows: Any) -> Any:
    """A copy, since a view would keep all the rows alive, and take them along when it travels."""
    own = rows.iloc[start:stop].copy() if on_gpu(rows) else rows.take(np.arange(start, stop))
    return own if isinstance(own, pa.Table) else own.reset_index(drop=True)


def _slice(index: int, count: int, rows: Any) -> Any:
    return take_rows(len(rows) * index // count, len(rows) * (index + 1) // count, rows)


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Without a copy, and without turning whole numbers into floats for a null."""
    return table.to_pandas(
        types_mapper=lambda kind: pd.StringDtype("pyarrow") if kind == TEXT else pd.ArrowDtype(kind)
    )
