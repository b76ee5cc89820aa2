"""Parquet, read by Arrow a few row groups at a time. Only the columns asked for are read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dask_gpulda.base.packing import packed
from dask_gpulda.io.columns import document_type, require
from dask_gpulda.io.spans import Reader, Span

#: A row group may expand to this much at any ratio.
HARMLESS = 2**30


@dataclass(frozen=True)
class RowGroups(Span):
    """A span, with what the footer says of it."""

    groups: list[int] = field(default_factory=list)
    n_rows: int = 0
    #: The file's own name and type for each column that was asked for.
    fields: dict[str, pa.Field] = field(default_factory=dict)


class ParquetReader(Reader):
    """Refuses a decompression bomb by its footer, or else by its dictionaries."""

    def sample(self) -> pa.Table:
        footer, schema = self._footer()
        groups = _filled_groups(footer)
        if self.options.text_column is not None or "text" in schema.names or not groups:
            return schema.empty_table()
        self._checked_size(footer, schema.names, groups[0])
        return pa.table(next(self._rows(groups[:1], schema, at_once=100)))

    def spans(self, names: list[str]) -> list[Span]:
        footer, schema = self._footer()
        fields = {name: schema.field(require(name, schema.names, self.file.url)) for name in names}
        own = [found.name for found in fields.values()]
        sizes = {group: self._checked_size(footer, own, group) for group in _filled_groups(footer)}
        return [
            RowGroups(
                file=self.file,
                size=sum(sizes[group] for group in groups),
                read=partial(self._read, groups),
                groups=groups,
                n_rows=sum(footer.row_group(group).num_rows for group in groups),
                fields=fields,
            )
            for groups in packed(sizes, sizes.__getitem__, self.options.span_size)
        ]

    def _footer(self) -> tuple[pq.FileMetaData, pa.Schema]:
        with self.file.open() as handle:
            parquet = pq.ParquetFile(handle)
            indexes = [pa.field(name, pa.int64()) for name in _range_indexes(parquet)]
            return parquet.metadata, pa.schema([*parquet.schema_arrow, *indexes])

    def _checked_size(self, footer: pq.FileMetaData, names: list[str], group: int) -> int:
        """The bytes that the footer says these columns of a row group take in memory."""
        leaves = stored_columns(footer, [group], names)
        size = sum(leaf.total_uncompressed_size + 8 * leaf.num_values for leaf in leaves)
        stored = min(sum(leaf.total_compressed_size for leaf in leaves), self.file.size)
        self.options.check_expansion(self.file.url, stored, size, HARMLESS)
        return size

    def _read(self, groups: list[int], schema: pa.Schema) -> pa.Table:
        return pa.Table.from_batches(self._rows(groups, schema))

    def _rows(self, groups: list[int], schema: pa.Schema, at_once: int = 2**30) -> Iterator[Any]:
        """Arrow's record batches. Strings that may be a bomb stay coded until they are measured."""
        with self.file.open() as handle:
            parquet = pq.ParquetFile(handle)
            footer, indexes, own = parquet.metadata, _range_indexes(parquet), parquet.schema_arrow
            asked = [require(name, [*own.names, *indexes], self.file.url) for name in schema.names]
            leaves = stored_columns(footer, groups, asked)
            coded = sorted({leaf.path_in_schema for leaf in leaves if _may_be_bomb(leaf)})
            parquet = pq.ParquetFile(handle, metadata=footer, read_dictionary=coded)
            stored, expanded = sum(leaf.total_compressed_size for leaf in leaves), 0
            start = sum(footer.row_group(group).num_rows for group in range(groups[0]))
            names = [name for name in asked if name not in indexes]
            for group in groups:  # One at a time, since Arrow cannot join dictionaries of lists.
                for rows in parquet.iter_batches(at_once, [group], names):
                    expanded += sum(map(_coded_size, rows.columns))
                    self.options.check_expansion(self.file.url, stored, expanded, HARMLESS)
                    for name, values in indexes.items():
                        numbers = values[start] + values.step * np.arange(len(rows))
                        rows = rows.append_column(name, numbers)
                    start += len(rows)
                    yield rows


def stored_columns(footer: pq.FileMetaData, groups: list[int], names: list[str]) -> list[Any]:
    """What the footer says of the columns `names`, or of their leaves, in these row groups."""
    prefixes = tuple(f"{name}." for name in names)
    leaves = [i for i, leaf in enumerate(footer.schema) if f"{leaf.path}.".startswith(prefixes)]
    return [footer.row_group(group).column(leaf) for group in groups for leaf in leaves]


def _filled_groups(footer: pq.FileMetaData) -> list[int]:
    return [group for group in range(footer.num_row_groups) if footer.row_group(group).num_rows]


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


def _may_be_bomb(leaf: Any) -> bool:
    """Whether strings are references into a dictionary, so that the footer hides their size."""
    if leaf.physical_type != "BYTE_ARRAY" or not leaf.has_dictionary_page:
        return False
    references = leaf.total_compressed_size - leaf.data_page_offset + leaf.dictionary_page_offset
    return references < 4 * leaf.num_values + 2**12


def _coded_size(array: pa.Array) -> int:
    """The bytes that the dictionary-coded strings of `array` expand to."""
    if hasattr(array.type, "value_field") and not pa.types.is_map(array.type):
        return _coded_size(array.flatten())
    if not pa.types.is_dictionary(array.type) or document_type(array.type) is None:
        return 0
    return pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py()
