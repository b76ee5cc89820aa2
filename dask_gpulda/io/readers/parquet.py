"""Parquet, read by Arrow a few row groups at a time. Only the columns asked for are read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dask_gpulda.io.columns import TEXT, TOKENS, document_type, match, select
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.options import Options
from dask_gpulda.io.segments import Reader, Request, Segment

#: A row group may expand to this much at any ratio.
HARMLESS_SIZE = 2**30


class ParquetReader(Reader):
    """A file whose footer has been read."""

    def __init__(self, file: SourceFile) -> None:
        super().__init__(file)
        with file.open() as handle:
            parquet = pq.ParquetFile(handle)
            self._footer, self._schema = parquet.metadata, parquet.schema_arrow
        for name in _range_indexes(parquet):
            self._schema = self._schema.append(pa.field(name, pa.int64()))

    def declared_type(self, name: str) -> pa.DataType | None:
        found = match(name, self._schema.names, self.file.url)
        return None if found is None else self._schema.field(found).type

    def sample(self, options: Options) -> pa.Table:
        names, groups = self._schema.names, self._filled_groups()
        if options.text_column is not None or "text" in names or not groups:
            return self._schema.empty_table()
        self._checked_size(groups[0], names, options)
        coded = filter(_may_be_bomb, column_chunks(self._footer, groups[:1], names))
        longest = sum(chunk.total_uncompressed_size for chunk in coded)
        with self.file.open() as handle:
            parquet = pq.ParquetFile(handle, buffer_size=2**20, pre_buffer=False)
            batch = next(
                parquet.iter_batches(min(HARMLESS_SIZE // (4 * longest + 1) + 1, 100), groups[:1])
            )
        return _with_indexes(pa.Table.from_batches([batch]), parquet, groups[0])

    def segments(self, request: Request) -> list[Segment]:
        names = select(request.schema, self._schema.names, self.file.url, request.options)
        runs: list[list[int]] = []
        sizes: list[int] = []
        for group in self._filled_groups():
            size = self._checked_size(group, names, request.options)
            if not runs or max(sizes[-1], size) >= request.segment_size:
                runs.append([])
                sizes.append(0)
            runs[-1].append(group)
            sizes[-1] += size
        text, segments = self._text_column(names[0]), []
        for run, size in zip(runs, sizes, strict=True):
            n_rows = sum(self._footer.row_group(group).num_rows for group in run)
            segments.append(Segment(self.file, size, RowGroups(self.file, run, n_rows, text)))
        return segments

    def _filled_groups(self) -> list[int]:
        footer = self._footer
        return [group for group in range(footer.num_row_groups) if footer.row_group(group).num_rows]

    def _checked_size(self, group: int, names: list[str], options: Options) -> int:
        """The bytes that the footer says these columns of a row group take in memory."""
        chunks = column_chunks(self._footer, [group], names)
        size = sum(chunk.total_uncompressed_size + 8 * chunk.num_values for chunk in chunks)
        stored = min(sum(chunk.total_compressed_size for chunk in chunks), self.file.size)
        options.check_expansion(self.file.url, stored, size, HARMLESS_SIZE)
        return size

    def _text_column(self, name: str) -> StoredText | None:
        kind = document_type(self._schema.field(name).type)
        leaves = [leaf for leaf in self._footer.schema if _is_under(leaf.path, [name])]
        if kind in (TEXT, TOKENS) and leaves[0].logical_type.type == "STRING":
            return StoredText(name, kind, str(leaves[0]))
        return None


@dataclass(frozen=True)
class StoredText:
    """How a file stores its column of strings, or of lists of them."""

    name: str
    kind: pa.DataType
    description: str


@dataclass(frozen=True)
class RowGroups:
    """A segment's `read`. The GPU reader goes by its fields."""

    file: SourceFile
    groups: list[int]
    n_rows: int
    #: The first column that was asked for, if it is stored as text.
    text: StoredText | None

    def __call__(self, request: Request) -> pa.Table:
        with self.file.open() as handle:
            parquet = pq.ParquetFile(handle)
            own = parquet.schema_arrow.names
            known = [*own, *_range_indexes(parquet)]
            names = select(request.schema, known, self.file.url, request.options)
            chunks = column_chunks(parquet.metadata, self.groups, names)
            coded = sorted({chunk.path_in_schema for chunk in chunks if _may_be_bomb(chunk)})
            parquet = pq.ParquetFile(handle, metadata=parquet.metadata, read_dictionary=coded)
            stored = [name for name in names if name in own]
            # One group at a time, since Arrow cannot join the dictionaries of lists.
            tables = [parquet.read_row_group(group, stored) for group in self.groups]
        # `concat_tables` would lose the number of rows when only the path's columns are wanted.
        batches = [batch for table in tables for batch in table.to_batches()]
        table = pa.Table.from_batches(batches)
        n_stored = sum(chunk.total_compressed_size for chunk in chunks)
        expanded = sum(_coded_size(array) for column in table.columns for array in column.chunks)
        request.options.check_expansion(self.file.url, n_stored, expanded, HARMLESS_SIZE)
        table = _with_indexes(table, parquet, self.groups[0]).select(names)
        return table.rename_columns(request.schema.names) if names else table


def column_chunks(footer: pq.FileMetaData, groups: list[int], names: list[str]) -> list[Any]:
    """What the footer says of the columns `names` in these row groups."""
    leaves = [index for index, leaf in enumerate(footer.schema) if _is_under(leaf.path, names)]
    return [footer.row_group(group).column(leaf) for group in groups for leaf in leaves]


def _is_under(path: str, names: list[str]) -> bool:
    return path in names or path.startswith(tuple(f"{name}." for name in names))


def _range_indexes(parquet: pq.ParquetFile) -> dict[str, range]:
    """The named index that pandas stores as a note, when its numbers are evenly spaced."""
    schema = parquet.schema_arrow
    indexes = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and index["name"] not in (None, *schema.names)
    }
    # Tools that filter or split a file often copy its notes unchanged.
    return {name: rows for name, rows in indexes.items() if len(rows) == parquet.metadata.num_rows}


def _with_indexes(table: pa.Table, parquet: pq.ParquetFile, first_group: int) -> pa.Table:
    for name, values in _range_indexes(parquet).items():
        start = sum(parquet.metadata.row_group(group).num_rows for group in range(first_group))
        table = table.append_column(name, [values[start] + values.step * np.arange(len(table))])
    return table


def _may_be_bomb(chunk: Any) -> bool:
    """Whether strings are references into a dictionary, so that the footer hides their size."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    references = chunk.total_compressed_size - chunk.data_page_offset + chunk.dictionary_page_offset
    return references < 4 * chunk.num_values + 2**12


def _coded_size(array: pa.Array) -> int:
    """The bytes that the dictionary-coded strings of `array` expand to."""
    if hasattr(array.type, "value_field") and not pa.types.is_map(array.type):
        return _coded_size(array.flatten())
    if not pa.types.is_dictionary(array.type) or document_type(array.type) is None:
        return 0
    return pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py()
