"""What all readers share: a file is cut into spans, and spans are joined into partitions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from dask_gpulda.base.devices import on_gpu
from dask_gpulda.base.packing import packed
from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import TEXT, require
from dask_gpulda.io.files import SourceFile, in_threads
from dask_gpulda.io.options import Options
from dask_gpulda.io.tasks import collection, reading, task

COMB = 1
#: The metadata of a field whose values come from a file's path, and not from inside the file.
FROM_PATH = {b"from": b"path"}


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


@dataclass(frozen=True)
class Reader(ABC):
    """One file of some format."""

    file: SourceFile
    options: Options

    def sample(self) -> pa.Table:
        """The first rows, with all columns; none for a format of counts."""
        return pa.table({})

    @abstractmethod
    def spans(self, names: list[str]) -> list[Span]:
        """The file in order, cut for reading the columns `names`."""


@dataclass(frozen=True)
class Plan:
    """The spans that each task reads."""

    groups: list[list[Span]]
    options: Options

    @staticmethod
    def of(readers: list[Reader], names: list[str], options: Options) -> Plan:
        """The plan for the columns `names` of these files."""
        found = in_threads(lambda reader: reader.spans(names), readers)
        spans = (span for of_file in found for span in of_file)
        most = options.partition_size + options.span_size / 2
        return Plan(packed(spans, lambda span: span.size, most) or [[]], options)

    def n_slices(self, group: list[Span]) -> int:
        """A row group or a JSON array is decoded whole. A large one then gives many partitions."""
        count = math.ceil(sum(span.size for span in group) / self.options.partition_size)
        return count if count > 2 else 1

    def partitions(self, read: Callable[..., Any], schema: pa.Schema) -> list[Delayed]:
        """The lazy partitions, as `read_table` or `read_frame` gives them."""
        parts = []
        for group in self.groups:
            bare = [replace(span, needs=span.needs and Needed(None, 0)) for span in group]
            files = [span.file for span in group]
            whole = reading(files, read, schema, bare)(*_needed(group))
            count = self.n_slices(group)
            parts += [task(_slice, i, count)(whole) for i in range(count)] if count > 1 else [whole]
        return parts

    def frame(self, schema: pa.Schema) -> dd.DataFrame:
        """The lazy frame of these columns."""
        return collection(self.partitions(read_frame, schema), to_pandas(schema.empty_table()))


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
    return table.combine_chunks() if len(tables) > COMB else table


def read_frame(schema: pa.Schema, spans: list[Span], *needed: Any) -> pd.DataFrame:
    """`read_table`, for pandas."""
    return to_pandas(read_table(schema, spans, *needed))


def _read_span(schema: pa.Schema, span: Span, needed: Any) -> pa.Table:
    file, inside = span.file, pa.schema(field for field in schema if field.metadata != FROM_PATH)
    with file.reading():
        table = span.read(inside) if needed is None else span.read(inside, needed)

    def column(field: pa.Field) -> Any:
        if field.metadata == FROM_PATH:
            return pa.repeat(pa.scalar(file.path_columns().get(field.name), TEXT), len(table))
        values = table[require(field.name, table.column_names, file.url)]
        try:
            return values.cast(field.type)
        except pa.ArrowException as error:
            raise InputError(
                f"{file.url}: column {field.name!r} holds {values.type}, which cannot be read as "
                f"{field.type} ({error})"
            ) from error

    return pa.table(list(map(column, schema)), schema=schema) if table else schema.empty_table()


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
