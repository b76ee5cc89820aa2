"""What all readers share: a file is cut into segments, and segments are joined into partitions."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections import UserDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import TEXT
from dask_gpulda.io.files import SourceFile, in_threads
from dask_gpulda.io.options import Options

#: A partition is read as about this many segments at once, since a GPU worker has one task thread.
_SEGMENTS_PER_PARTITION = 8


@dataclass(frozen=True)
class Request:
    """What to take from each file."""

    options: Options
    #: The columns to read from inside the file, with the types to give them.
    schema: pa.Schema
    partition_size: int
    #: The columns to take from the file's path.
    path_columns: tuple[str, ...] = ()

    @property
    def segment_size(self) -> int:
        """The bytes of text in a segment."""
        return max(self.partition_size // _SEGMENTS_PER_PARTITION, 1)

    @property
    def full_schema(self) -> pa.Schema:
        """The columns of a partition."""
        return pa.schema([*self.schema, *(pa.field(name, TEXT) for name in self.path_columns)])


@dataclass(frozen=True)
class Segment:
    """Consecutive rows of one file."""

    file: SourceFile
    #: Roughly the bytes of text.
    size: int
    #: Gives the rows on a worker. It takes the request, and the result of `needs` if there is one.
    read: Callable[..., pa.Table]
    needs: Any = None


class Reader(ABC):
    """One file of some format. Its methods run on the client."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file

    def sample(self, options: Options) -> pa.Table:
        """The first rows, with all columns; none for a format of counts."""
        return pa.table({})

    def declared_type(self, name: str) -> pa.DataType | None:
        """The type that the file gives a column, if its format has types."""
        return None

    @abstractmethod
    def segments(self, request: Request) -> list[Segment]:
        """The file, in order."""


def task(function: Any, *fixed: Any) -> Any:
    """`function` as a delayed one. Dask does not search the `fixed` arguments, which is slow."""
    name = function.__name__.strip("_").replace("_", "-")
    return dask.delayed(functools.partial(function, *fixed), name=name, traverse=False)


def plan(readers: list[Reader], request: Request) -> list[list[Segment]]:
    """The segments of each partition."""
    groups: list[list[Segment]] = [[]]
    filled = 0
    for segments in in_threads(lambda reader: reader.segments(request), readers):
        for segment in segments:
            if groups[-1] and filled + segment.size / 2 > request.partition_size:
                groups.append([])
                filled = 0
            groups[-1].append(segment)
            filled += segment.size
    return groups


def read_table(request: Request, segments: list[Segment], *needed: Any) -> pa.Table:
    """The rows of one partition. `needed` has the result of each segment's `needs`."""
    jobs = list(zip(segments, needed, strict=True))
    tables = in_threads(lambda job: _read_segment(request, *job), jobs)
    table = pa.concat_tables(tables or [request.full_schema.empty_table()])
    return table.combine_chunks() if len(tables) > 4 * _SEGMENTS_PER_PARTITION else table


def read_frame(request: Request, segments: list[Segment], *needed: Any) -> pd.DataFrame:
    """`read_table`, for pandas."""
    return to_pandas(read_table(request, segments, *needed))


def partitions(groups: list[list[Segment]], request: Request, read: Any) -> list[Delayed]:
    """The lazy partitions of a `plan`, as `read` gives them: `read_table`, or one like it."""
    parts = []
    for group in groups:
        bare = [replace(segment, needs=None) for segment in group]
        whole = task(read, request, bare)(*(segment.needs for segment in group))
        count = n_slices(group, request)
        parts += [task(_slice, i, count)(whole) for i in range(count)] if count > 1 else [whole]
    return parts


def n_slices(group: list[Segment], request: Request) -> int:
    """A row group or a JSON array is decoded whole. Other tasks cut a large one into partitions."""
    count = math.ceil(group[0].size / request.partition_size) if group else 0
    return count if count > 2 else 1


def take_rows(start: int, stop: int, rows: Any) -> Any:
    """A copy, since a view would keep all the rows alive, and take them along when it travels."""
    own = rows.take(np.arange(start, stop))
    return own if isinstance(own, pa.Table) else own.reset_index(drop=True)


class _Graph(UserDict):
    """Named by its keys, which are unique. Dask would pickle every task thrice to name it."""

    def __dask_tokenize__(self) -> list[str]:
        return list(self)


def collection(parts: list[Delayed], meta: Any) -> Any:
    """A Dask frame or Series. Unlike `dd.from_delayed`, it lets a partition be cuDF's."""
    graph = _Graph(HighLevelGraph.merge(*(part.dask for part in parts)))
    divisions = (None,) * (len(parts) + 1)
    return dd.from_graph(graph, meta, divisions, [part.key for part in parts], "corpus")


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Without a copy, and without turning whole numbers into floats for a null."""
    return table.to_pandas(
        types_mapper=lambda kind: pd.StringDtype("pyarrow") if kind == TEXT else pd.ArrowDtype(kind)
    )


def _read_segment(request: Request, segment: Segment, needed: Any) -> pa.Table:
    with segment.file.reading():
        table = segment.read(request) if needed is None else segment.read(request, needed)
    columns = []
    for field in request.schema:
        try:
            columns.append(table[field.name].cast(field.type))
        except pa.ArrowException as error:
            raise InputError(
                f"{segment.file.url}: column {field.name!r} holds {table[field.name].type}, which "
                f"cannot be read as {field.type} ({error})"
            ) from error
    for name in request.path_columns:
        columns.append(
            pa.repeat(pa.scalar(segment.file.path_columns().get(name), TEXT), len(table))
        )
    return pa.table(columns, schema=request.full_schema)


def _slice(index: int, count: int, rows: Any) -> Any:
    return take_rows(len(rows) * index // count, len(rows) * (index + 1) // count, rows)
