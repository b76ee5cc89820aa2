"""Parquet, read by Arrow a few row groups at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dask_gpulda.io.columns import require
from dask_gpulda.io.files import SourceFile, reading
from dask_gpulda.io.options import Options
from dask_gpulda.io.pieces import Piece, Request, task

#: A row group may expand to this much at any ratio.
_HARMLESS_SIZE = 2**30


class ParquetReader:
    """Only the columns that were asked for are read."""

    def sample(self, file: SourceFile, options: Options) -> pa.Table:
        with file.open() as handle:
            parquet = pq.ParquetFile(handle, buffer_size=2**20, pre_buffer=False)
            schema = parquet.schema_arrow
            if options.text_column is not None or "text" in schema.names:
                return schema.empty_table()
            groups = [
                g for g in range(parquet.num_row_groups) if parquet.metadata.row_group(g).num_rows
            ]
            for group in groups[:1]:
                _check_declared_size(file, parquet, group, schema.names, options)
                return pa.Table.from_batches([next(parquet.iter_batches(100, [group]))])
            return schema.empty_table()

    def plan(self, file: SourceFile, request: Request) -> list[Piece]:
        if not file.size:
            return []
        with file.open() as handle:
            parquet = pq.ParquetFile(handle)
            names = _names(file, parquet, request)
            sizes = [
                _check_declared_size(file, parquet, group, names, request.options)
                for group in range(parquet.num_row_groups)
            ]
        pieces: list[Piece] = []
        run: list[int] = []
        filled = 0
        for group, size in enumerate(sizes):
            huge = size > 2 * request.partition_size
            if run and (huge or filled >= request.piece_size):
                pieces.append(Piece(self, file, filled, run))
                run, filled = [], 0
            if huge:
                pieces += self._slices(file, group, size, request)
            else:
                run.append(group)
                filled += size
        return pieces + [Piece(self, file, filled, run)] * bool(run)

    def read(self, file: SourceFile, part: Any, needed: Any, request: Request) -> pa.Table:
        return _read_groups(file, part, request) if needed is None else needed

    def _slices(self, file: SourceFile, group: int, size: int, request: Request) -> list[Piece]:
        """A row group can only be decoded from its start, so one task does, and others cut it."""
        whole = task(_read_groups, file, [group], request)()
        count = math.ceil(size / request.partition_size)
        return [
            Piece(self, file, request.partition_size, needs=task(_slice, index, count)(whole))
            for index in range(count)
        ]


def _names(file: SourceFile, parquet: pq.ParquetFile, request: Request) -> list[str]:
    return [
        require(name, parquet.schema_arrow.names, file.url, "keep" if index else "text_column")
        for index, name in enumerate(request.schema.names)
    ]


def _chunks(parquet: pq.ParquetFile, group: int, names: list[str]) -> list[Any]:
    row_group = parquet.metadata.row_group(group)
    nested = tuple(f"{name}." for name in names)
    paths = [parquet.schema.column(index).path for index in range(row_group.num_columns)]
    return [row_group.column(i) for i, p in enumerate(paths) if p in names or p.startswith(nested)]


def _check_declared_size(
    file: SourceFile, parquet: pq.ParquetFile, group: int, names: list[str], options: Options
) -> int:
    """The bytes that the footer says these columns of a row group take in memory."""
    chunks = _chunks(parquet, group, names)
    size = sum(chunk.total_uncompressed_size + 8 * chunk.num_values for chunk in chunks)
    stored = min(sum(chunk.total_compressed_size for chunk in chunks), file.size)
    options.check_expansion(file.url, stored, size, _HARMLESS_SIZE)
    return size


def _repeats_its_dictionary(chunk: Any) -> bool:
    """Whether the strings are references into a dictionary, whose full size the footer omits."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    dictionary_size = chunk.data_page_offset - chunk.dictionary_page_offset
    return chunk.total_compressed_size - dictionary_size < 4 * chunk.num_values + 2**12


def _read_groups(file: SourceFile, groups: list[int], request: Request) -> pa.Table:
    with reading(file.url), file.open() as handle:
        parquet = pq.ParquetFile(handle)
        names = _names(file, parquet, request)
        chunks = [chunk for group in groups for chunk in _chunks(parquet, group, names)]
        coded = {c.path_in_schema for c in chunks if _repeats_its_dictionary(c)} & set(names)
        parquet = pq.ParquetFile(handle, metadata=parquet.metadata, read_dictionary=sorted(coded))
        table = parquet.read_row_groups(groups, names).select(names)
    stored, expanded = sum(chunk.total_compressed_size for chunk in chunks), 0
    for name in coded:
        for array in table[name].chunks:
            if pa.types.is_dictionary(array.type):
                lengths = pc.binary_length(array.dictionary).take(array.indices)
                expanded += pc.sum(lengths, min_count=0).as_py()
    request.options.check_expansion(file.url, stored, expanded, _HARMLESS_SIZE)
    columns = [
        _large(column) if name in coded else column
        for name, column in zip(names, table.columns, strict=True)
    ]
    return pa.table(columns, names=request.schema.names)


def _large(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dictionary text with 64-bit offsets, so that it can expand past 2 GiB."""
    if pa.types.is_dictionary(column.type) and pa.types.is_string(column.type.value_type):
        return column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    return column


def _slice(index: int, count: int, table: pa.Table) -> pa.Table:
    # A copy, since a view would keep the whole row group alive, and take it along when it travels.
    return table.take(np.arange(len(table) * index // count, len(table) * (index + 1) // count))
