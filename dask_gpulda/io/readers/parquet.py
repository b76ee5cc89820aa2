"""Parquet, read by Arrow a few row groups at a time. Only the columns asked for are read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_gpulda.base.packing import packed
from dask_gpulda.io.columns import flat_fields, flattened, require
from dask_gpulda.io.filters import Filter
from dask_gpulda.io.spans import HARMLESS_BATCHES, Reader, Span, within_limit


@dataclass(frozen=True)
class RowGroups(Span):
    """A span, with what the footer says of it."""

    groups: list[int] = field(default_factory=list)
    #: Less those that a Delta table has deleted.
    n_rows: int = 0


class ParquetReader(Reader):
    """Refuses a decompression bomb by its footer, or else by its dictionaries."""

    def sample(self) -> pa.Table:
        with self.file.open() as handle:
            parquet = pq.ParquetFile(handle)
        footer = parquet.metadata
        schema = self.file.delta.schema if self.file.delta else _stored_schema(parquet)
        groups = _filled_groups(footer)
        if self.options.text_columns or "text" in schema.names or not groups:
            if self.file.delta:
                return schema.empty_table()
            empty = _empty_columns(footer, groups)
            return pa.schema(_as_declared(field, empty) for field in schema).empty_table()
        self._checked_size(footer, parquet.schema_arrow.names, groups[0])
        rows = next(self._rows(groups[:1], schema.names, at_once=100))
        as_read = map(pa.Field.with_type, schema, rows.schema.types)
        return pa.table(rows.columns, schema=pa.schema(as_read))

    def spans(self, names: list[str], where: Filter) -> list[Span]:
        with self.file.open() as handle:
            parquet = pq.ParquetFile(handle)
            footer, fields = parquet.metadata, self._fields(parquet, names)
            groups = _filled_groups(footer)
            if where.names:
                groups = _promising_groups(handle, groups, where, fields, parquet.schema_arrow)
        stored = [found.name for found in fields.values()]
        sizes = {group: self._checked_size(footer, stored, group) for group in groups}
        empty = _empty_columns(footer, groups, stored)
        declared = {name: _as_declared(found, empty) for name, found in fields.items()}
        n_rows = self._n_rows(footer)
        return [
            RowGroups(
                file=self.file,
                size=sum(sizes[group] for group in groups),
                read=partial(self._read, groups),
                fields=declared,
                groups=groups,
                n_rows=sum(n_rows[group] for group in groups),
            )
            for groups in packed(sizes, sizes.__getitem__, self.options.span_size)
        ]

    def _fields(self, parquet: pq.ParquetFile, names: list[str]) -> dict[str, pa.Field]:
        """The stored field of each of `names`. A Delta table's newer columns have none."""
        schema, delta = _stored_schema(parquet), self.file.delta
        if delta is None:
            return {n: schema.field(require(n, schema.names, self.file.url)) for n in names}
        stored = {
            n: delta.stored_names[require(n, delta.schema.names, self.file.url)] for n in names
        }
        return {name: schema.field(own) for name, own in stored.items() if own in schema.names}

    def _n_rows(self, footer: pq.FileMetaData) -> list[int]:
        n_rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        if not (self.file.delta and self.file.delta.packed_deletions):
            return n_rows
        is_deleted = np.split(self.file.delta.is_deleted(footer.num_rows), np.cumsum(n_rows)[:-1])
        return [int((~rows).sum()) for rows in is_deleted]

    def _checked_size(self, footer: pq.FileMetaData, names: list[str], group: int) -> int:
        """The bytes that the footer says these columns of a row group take in memory."""
        leaves = stored_columns(footer, [group], names)
        size = sum(leaf.total_uncompressed_size + 8 * leaf.num_values for leaf in leaves)
        stored = min(sum(leaf.total_compressed_size for leaf in leaves), self.file.size)
        self.options.check_expansion(self.file.url, stored, size, HARMLESS_BATCHES)
        return size

    def _read(self, groups: list[int], schema: pa.Schema) -> pa.Table:
        return pa.concat_tables(self._rows(groups, schema.names))

    def _rows(
        self, groups: list[int], names: list[str], at_once: int = 2**30
    ) -> Iterator[pa.Table]:
        """Strings that may be a bomb stay coded until they are measured."""
        delta = self.file.delta
        with self.file.open() as handle:
            parquet = pq.ParquetFile(handle)
            footer, indexes = parquet.metadata, _range_indexes(parquet)
            own = {name: found.name for name, found in self._fields(parquet, names).items()}
            leaves = stored_columns(footer, groups, list(own.values()))
            coded = sorted({leaf.path_in_schema for leaf in leaves if _may_be_bomb(leaf)})
            parquet = pq.ParquetFile(handle, metadata=footer, read_dictionary=coded)
            asked = [name for name in own.values() if name not in indexes]
            firsts = np.cumsum([0, *(footer.row_group(g).num_rows for g in range(groups[-1]))])
            is_deleted = (
                delta.is_deleted(footer.num_rows) if delta and delta.packed_deletions else None
            )
            for group in groups:  # One at a time, since Arrow cannot join dictionaries of lists.
                start, batches = firsts[group], parquet.iter_batches(at_once, [group], asked)
                stored = sum(leaf.total_compressed_size for leaf in leaves)
                for batch in within_limit(batches, self.file.url, stored, self.options):
                    rows = np.arange(start, start := start + len(batch))
                    found = {n: index.start + index.step * rows for n, index in indexes.items()}
                    flat = flattened(pa.table(batch))
                    found |= dict(zip(flat.column_names, flat.columns, strict=True))
                    table = pa.table(
                        {n: found[own[n]] if n in own else pa.nulls(len(rows)) for n in names}
                        or {"row": rows}
                    )
                    yield table if is_deleted is None else table.filter(~is_deleted[rows])


def stored_columns(footer: pq.FileMetaData, groups: list[int], names: list[str]) -> list[Any]:
    """What the footer says of the columns `names`, or of their leaves, in these row groups."""
    prefixes = tuple(f"{name}." for name in names)
    leaves = [i for i, leaf in enumerate(footer.schema) if f"{leaf.path}.".startswith(prefixes)]
    return [footer.row_group(group).column(leaf) for group in groups for leaf in leaves]


def _stored_schema(parquet: pq.ParquetFile) -> pa.Schema:
    indexes = [pa.field(name, pa.int64()) for name in _range_indexes(parquet)]
    return pa.schema([*flat_fields(parquet.schema_arrow), *indexes])


def _filled_groups(footer: pq.FileMetaData) -> list[int]:
    return [group for group in range(footer.num_row_groups) if footer.row_group(group).num_rows]


def _promising_groups(
    handle: Any, groups: list[int], where: Filter, fields: dict[str, pa.Field], schema: pa.Schema
) -> list[int]:
    """Those of `groups` whose statistics allow a row that the filter keeps."""
    import pyarrow.dataset

    outer = {name: found for name, found in fields.items() if found.name in schema.names}
    try:
        fragment = pyarrow.dataset.ParquetFileFormat().make_fragment(handle)
        promising = {group.id for group in fragment.subset(where.pushed(outer)).row_groups}
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):  # Arrow cannot order such values.
        return groups
    return [group for group in groups if group in promising]


def _empty_columns(footer: pq.FileMetaData, groups: list[int], names: Any = None) -> set[str]:
    """The plain columns that have no value, and whose type is therefore the writer's guess."""

    def is_empty(chunk: Any) -> bool:
        return chunk.is_stats_set and chunk.statistics.null_count == chunk.num_values

    return {
        leaf.path
        for index, leaf in enumerate(footer.schema)
        if names is None or leaf.path in names
        if all(is_empty(footer.row_group(group).column(index)) for group in groups)
    }


def _as_declared(found: pa.Field, empty: set[str]) -> pa.Field:
    return found.with_type(pa.null()) if found.name in empty and found.nullable else found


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
