"""What the first rows of several files show: the columns, their types, and which is the text."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import pyarrow as pa

from dask_gpulda.errors import InputError
from dask_gpulda.io import columns
from dask_gpulda.io.columns import NESTED, TEXT_NAMES, document_type, fold, listed
from dask_gpulda.io.files import SourceFile, in_threads
from dask_gpulda.io.options import option
from dask_gpulda.io.spans import FROM_PATH, Reader

#: Besides the first, so many files are looked at, evenly spaced up to the last.
_OTHER_FILES = 7


class ColumnSample:
    """The columns of some files, as the first file that has each spells it."""

    def __init__(self, first: SourceFile) -> None:
        self.first = first
        #: A name that one file has twice is here twice.
        self.names: list[str] = []
        #: The fields within structs and JSON objects, which are read only when they are named.
        self.inner: set[str] = set()
        self.kinds: dict[str, list[pa.DataType]] = {}
        #: The columns of floats that start with nulls. pandas gives that type to any empty one.
        self.unfilled: set[tuple[SourceFile, str]] = set()
        #: The first rows in each file, of the columns that could hold documents.
        self.starts: dict[str, list[pa.ChunkedArray]] = {}

    @staticmethod
    def of(readers: list[Reader], only_text: bool) -> ColumnSample | None:
        """None if no file has columns. With `only_text`, no other column's type is needed."""
        for position, reader in enumerate(readers):
            if (table := _first_rows(reader)).num_columns:
                sample, later = ColumnSample(reader.file), readers[position + 1 :]
                sample._add(reader.file, table, may_add_names=True)
                break
        else:
            return None
        knows_types = only_text or reader.declares_types
        if not (knows_types and sample._has_text(reader.options.text_columns)):
            chosen = later[:: -max(-(-len(later) // _OTHER_FILES), 1)][::-1]
            has_header = not all(name.startswith("column_") for name in table.column_names)
            alike = [replace(r, options=replace(r.options, header=has_header)) for r in chosen]
            # Only in JSON may a file lack a column that is in use.
            for other, table in zip(alike, in_threads(_first_rows_if_clear, alike), strict=True):
                sample._add(other.file, table, may_add_names=not reader.declares_types)
        return sample

    def _add(self, file: SourceFile, table: pa.Table, may_add_names: bool) -> None:
        earlier = list(self.names)
        for own, column in zip(table.schema, table.columns, strict=True):
            if (name := columns.match(own.name, dict.fromkeys(earlier), None)) is None:
                if not may_add_names:
                    continue
                self.names.append(name := own.name)
            if own.metadata == columns.INNER:
                self.inner.add(name)
            is_unknown = len(column) and column.is_null(nan_is_null=True).to_numpy().all()
            if is_unknown and pa.types.is_floating(own.type):
                self.unfilled.add((file, name))
            self.kinds.setdefault(name, []).append(pa.null() if is_unknown else own.type)
            if document_type(own.type):
                self.starts.setdefault(name, []).append(column.slice(0, 200))

    def _has_text(self, wanted: tuple[str, ...]) -> bool:
        found = [columns.match(name, self.names, None) for name in wanted or ["text"]]
        return all(
            n and document_type(self.kinds[n][0]) and self.kinds[n] != [pa.null()] for n in found
        )

    def kind(self, name: str) -> pa.DataType:
        """The type that holds a column's values in all these files."""
        return NESTED if NESTED in self.kinds[name] else columns.common_type(self.kinds[name])

    def field(self, name: str) -> pa.Field:
        """A column of the files, or one that their paths give."""
        if name in self.names:
            return pa.field(name, columns.common_type(self.kinds[name]))
        value = self.first.path_columns()[name]
        kind = columns.common_type([value.type]) if isinstance(value, pa.Scalar) else columns.TEXT
        return pa.field(name, kind, metadata=FROM_PATH)

    @property
    def schema(self) -> pa.Schema:
        """All the columns that can be read."""
        return pa.schema(map(self.field, dict.fromkeys([*self.names, *self.first.path_columns()])))

    def spelt(self, wanted: str, asked_by: str) -> str:
        """The name of the column that the user's `wanted` means."""
        url, known = self.first.url, [*self.names, *self.first.path_columns()]
        return columns.match(wanted, self.names, url) or columns.require(
            wanted, known, url, asked_by
        )

    def text_columns(self, wanted: tuple[str, ...]) -> list[str]:
        """The columns that were named, or else the one obvious text column."""
        url = self.first.url
        found = [columns.require(name, self.names, url, "text_column") for name in wanted]
        for name in found:
            if document_type(self.kind(name)) is None:
                raise InputError(
                    f"{url}: column {name!r} holds {self.kind(name)}, not text or lists of words; "
                    f"{option('text_column')} takes one of {listed(self.names)}"
                )
        return list(dict.fromkeys(found)) or [self._obvious_text()]

    def _obvious_text(self) -> str:
        outer = [name for name in self.names if name not in self.inner]
        candidates = [name for name in outer if document_type(self.kind(name))]
        if len(named := [name for name in candidates if fold(name) == "text"]) == 1:
            return named[0]
        words = [(_mean_words(self.starts.get(name, [])), name) for name in candidates]
        if not words:
            kinds = ", ".join(f"{name!r} is {self.kind(name)}" for name in outer[:20])
            kinds = kinds.replace(str(NESTED), "an object or an array")
            hint = "; JSON needs a record for each document" * (NESTED in map(self.kind, outer))
            if inner := [name for name in self.names if name in self.inner][:10]:
                hint += f"; {option('text_column')} takes a nested field, of {listed(inner)}"
            raise InputError(
                f"{self.first.url} has no column of text or of lists of words ({kinds}){hint}"
            )
        words.sort(reverse=True)
        prose = [(length, name) for length, name in words if length >= 3]
        clues = (
            # A title beside a body is no rival; an answer beside a question is.
            [name for length, name in prose if length * 5 > prose[0][0]],
            [] if prose else [name for _, name in words if fold(name) in TEXT_NAMES],
            # Labels and identifiers are single words, and no corpus.
            [name for length, name in words if length >= 1.5 or len(self.names) == 1],
        )
        # A tweet's date is not its text just because that is nested.
        nested = max((_mean_words(self.starts.get(name, [])) for name in self.inner), default=0)
        for clue in clues if nested < (5 * prose[0][0] if prose else 3) else ():
            if len(clue) == 1:
                return clue[0]
        raise InputError(
            f"{self.first.url}: no single column is clearly the text; "
            f"name one of {listed(self.names)} with {option('text_column')}"
        )


def _first_rows(reader: Reader) -> pa.Table:
    with reader.file.reading():
        return columns.flattened(reader.sample()) if reader.file.size else pa.table({})


def _first_rows_if_clear(reader: Reader) -> pa.Table:
    """A fault in a later file is left for its reading, when more is known."""
    with contextlib.suppress(InputError):
        return _first_rows(reader)
    return pa.table({})


def _mean_words(starts: list[pa.ChunkedArray]) -> float:
    values = [value for start in starts for value in start.to_pylist() if value]
    values = [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values]
    lengths = [columns.count_words(v) if isinstance(v, str) else len(v) for v in values]
    return sum(lengths) / max(len(lengths), 1)
