"""What all readers share: files are cut into pieces, and pieces are joined into partitions."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Protocol

import dask
import pyarrow as pa
from dask.delayed import Delayed

from dask_gpulda.errors import InputError
from dask_gpulda.io.files import SourceFile, in_threads, reading
from dask_gpulda.io.options import Options

#: A partition is read as about this many pieces at once, since a GPU worker has one task thread.
PIECES_PER_PARTITION = 8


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
    def piece_size(self) -> int:
        """The bytes of text in a piece."""
        return max(self.partition_size // PIECES_PER_PARTITION, 1)

    @property
    def full_schema(self) -> pa.Schema:
        """The columns of a partition."""
        from_path = [pa.field(name, pa.large_string()) for name in self.path_columns]
        return pa.schema([*self.schema, *from_path])


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of one file."""

    reader: Reader
    file: SourceFile
    #: Roughly the bytes of text.
    size: int
    #: Tells the reader which rows; None is the whole file.
    part: Any = None
    #: A task whose result the reader needs besides.
    needs: Delayed | None = None


class Reader(Protocol):
    """A format."""

    def sample(self, file: SourceFile, options: Options) -> pa.Table:
        """The first rows, with all columns. On the client."""

    def plan(self, file: SourceFile, request: Request) -> list[Piece]:
        """The pieces of a file. On the client."""

    def read(self, file: SourceFile, part: Any, needed: Any, request: Request) -> pa.Table:
        """The rows of a piece, in the columns of `request.schema`. On a worker."""


def task(function: Any, *fixed: Any) -> Any:
    """`function` as a delayed one. Dask does not search the `fixed` arguments, which is slow."""
    name = function.__name__.strip("_").replace("_", "-")
    return dask.delayed(functools.partial(function, *fixed), name=name, traverse=False)


def partitions(files: list[tuple[SourceFile, Reader]], request: Request) -> list[Delayed]:
    """Lazy Arrow tables that hold the rows of `files` in order."""
    groups: list[list[Piece]] = [[]]
    filled = 0
    for pieces in in_threads(lambda pair: pair[1].plan(pair[0], request), files):
        for piece in pieces:
            if groups[-1] and filled + piece.size / 2 > request.partition_size:
                groups.append([])
                filled = 0
            groups[-1].append(piece)
            filled += piece.size
    return [
        task(_read_partition, request, [(p.reader, p.file, p.part) for p in group])(
            *(piece.needs for piece in group)
        )
        for group in groups
    ]


def _read_partition(request: Request, pieces: list[tuple], *needed: Any) -> pa.Table:
    jobs = [(*piece, result) for piece, result in zip(pieces, needed, strict=True)]
    tables = in_threads(lambda job: _read_piece(request, *job), jobs)
    table = pa.concat_tables([request.full_schema.empty_table(), *tables])
    return table.combine_chunks() if len(tables) > 4 * PIECES_PER_PARTITION else table


def _read_piece(
    request: Request, reader: Reader, file: SourceFile, part: Any, needed: Any
) -> pa.Table:
    with reading(file.url):
        table = reader.read(file, part, needed, request)
    columns = []
    for field in request.schema:
        try:
            columns.append(table[field.name].cast(field.type))
        except pa.ArrowException as error:
            raise InputError(
                f"{file.url}: column {field.name!r} holds {table[field.name].type}, which cannot "
                f"be read as {field.type} ({error})"
            ) from error
    from_path = file.path_columns() if request.path_columns else {}
    for name in request.path_columns:
        columns.append(pa.repeat(pa.scalar(from_path.get(name), pa.large_string()), len(table)))
    return pa.table(columns, schema=request.full_schema)
