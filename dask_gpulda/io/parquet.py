"""Parquet, read by Arrow a few row groups at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dask_gpulda.io.columns import document_type, require
from dask_gpulda.io.files import SourceFile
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
            for group in range(parquet.num_row_groups):
                if parquet.metadata.row_group(group).num_rows:
                    _check_declared_size(file, parquet, group, schema.names, options)
                    coded = filter(_may_be_bomb, _chunks(parquet, group, schema.names))
                    longest = sum(chunk.total_uncompressed_size for chunk in coded)
                    n_rows = min(_HARMLESS_SIZE // (4 * longest + 1) + 1, 100)
                    return pa.Table.from_batches([next(parquet.iter_batches(n_rows, [group]))])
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


def _may_be_bomb(chunk: Any) -> bool:
    """Whether strings are references into a dictionary, so that the footer hides their size."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    references = chunk.total_compressed_size - chunk.data_page_offset + chunk.dictionary_page_offset
    return references < 4 * chunk.num_values + 2**12


def _read_groups(file: SourceFile, groups: list[int], request: Request) -> pa.Table:
    with file.open() as handle:
        parquet = pq.ParquetFile(handle)
        names = _names(file, parquet, request)
        chunks = [chunk for group in groups for chunk in _chunks(parquet, group, names)]
        coded = sorted({chunk.path_in_schema for chunk in chunks if _may_be_bomb(chunk)})
        parquet = pq.ParquetFile(handle, metadata=parquet.metadata, read_dictionary=coded)
        tables = [parquet.read_row_group(group, names).select(names) for group in groups]
    table = pa.concat_tables(tables).rename_columns(request.schema.names)
    stored = sum(chunk.total_compressed_size for chunk in chunks)
    expanded = sum(_coded_size(array) for column in table.columns for array in column.chunks)
    request.options.check_expansion(file.url, stored, expanded, _HARMLESS_SIZE)
    return table


def _coded_size(array: pa.Array) -> int:
    """The bytes that the dictionary-coded strings of `array` expand to."""
    if hasattr(array.type, "value_field") and not pa.types.is_map(array.type):
        return _coded_size(array.flatten())
    if not pa.types.is_dictionary(array.type) or document_type(array.type) is None:
        return 0
    return pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py()


def _slice(index: int, count: int, table: pa.Table) -> pa.Table:
    # A copy, since a view would keep the whole row group alive, and take it along when it travels.
    return table.take(np.arange(len(table) * index // count, len(table) * (index + 1) // count))
