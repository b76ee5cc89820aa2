"""From the columns that are read to a corpus's documents and kept columns."""

from __future__ import annotations

import functools
import itertools
import operator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import TEXT
from dask_gpulda.io.options import option
from dask_gpulda.io.spans import Plan, to_pandas
from dask_gpulda.io.splitting import part_numbers, parts_of
from dask_gpulda.io.tasks import collection, task

#: Between the texts of several columns. No phrase or n-gram crosses a blank line.
JOINER = "\n\n"
#: The columns that say where a part is from.
_ORIGIN = ("row", "part")


@dataclass(frozen=True)
class Selection:
    """The columns of `schema` that are the text, and those that are kept."""

    schema: pa.Schema
    texts: list[str]
    #: From the files' spelling of each to the user's.
    kept: dict[str, str]
    split: str | int | None

    def __post_init__(self) -> None:
        lists = [name for name in self.texts if self.schema.field(name).type != TEXT]
        if lists and (len(self.texts) > 1 or self.split == "paragraph"):
            raise InputError(
                f"column {lists[0]!r} holds lists of words, and only text can be joined or split "
                "into paragraphs"
            )
        if self.split and (clashes := set(self.kept.values()) & set(_ORIGIN)):
            name = clashes.pop()
            raise InputError(
                f"{option('split')} adds a column {name!r}, so keep yours as {name.title()!r}"
            )

    def only(self, names: Any) -> pa.Schema:
        """The schema of some of the columns."""
        return pa.schema(map(self.schema.field, names))

    def documents(self, table: pa.Table) -> pa.ChunkedArray:
        """The text of each row. A column that is null or empty there is left out."""
        return functools.reduce(_joined, (table[name] for name in self.texts))

    def collections(self, plan: Plan, reads_apart: bool) -> tuple[Any, Any]:
        """The lazy documents and kept columns. Columnar files are read once for each."""
        tables = plan.partitions(self.only(self.texts) if reads_apart else self.schema)
        empty = self.schema.empty_table()
        documents = collection(list(map(task(_documents, self), tables)), _documents(self, empty))
        if self.split is None:
            if not self.kept:
                return documents, None
            tables = plan.partitions(self.only(self.kept)) if reads_apart else tables
            return documents, collection(list(map(task(_kept, self), tables)), _kept(self, empty))
        # Rows are counted in a reading of their own, so that no partition waits in memory.
        counts = map(task(len), plan.partitions(self.only(self.texts[:1])))
        firsts = itertools.accumulate(counts, task(operator.add), initial=0)
        tables = plan.partitions(self.schema) if reads_apart else tables
        frames = list(map(task(_kept_for_parts, self), tables, firsts))
        return documents, collection(frames, _kept_for_parts(self, empty, 0))


def _joined(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    filled = [pc.if_else(pc.equal(column, ""), None, column) for column in (first, second)]
    both = pc.binary_join_element_wise(*filled, pa.scalar(JOINER, TEXT))
    return pc.coalesce(both, *filled, first, second)


def _documents(selection: Selection, table: pa.Table) -> pd.Series:
    documents = selection.documents(table)
    if selection.split is not None:
        documents, _ = parts_of(documents, selection.split)
    return to_pandas(pa.table([documents], [" + ".join(selection.texts)])).iloc[:, 0]


def _kept(selection: Selection, table: pa.Table) -> pd.DataFrame:
    return to_pandas(table.select(list(selection.kept)).rename_columns(selection.kept))


def _kept_for_parts(selection: Selection, table: pa.Table, first_row: int) -> pd.DataFrame:
    _, rows = parts_of(selection.documents(table), selection.split or 0)
    columns = {wanted: table[name].take(rows) for name, wanted in selection.kept.items()}
    origin = zip(_ORIGIN, (first_row + rows, part_numbers(rows)), strict=True)
    return to_pandas(pa.table(columns | dict(origin)))
