"""A command's answer as a table: printed for people, printed as JSON, or written to a file."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from dask_gpulda.cli.flags import AsJson, Common, Overwrite
from dask_gpulda.cli.groups import flag
from dask_gpulda.cli.log import event, printable, say

if TYPE_CHECKING:
    import pandas as pd

#: The characters of a printed value. JSON and files have all of it.
_WIDEST = 160


@dataclass(frozen=True)
class TableOutput:
    """Where a table goes."""

    out: Annotated[
        str | None,
        flag("Write the table as .csv, .tsv or .parquet.", "--out", "-o", metavar="URL"),
    ] = None
    as_json: AsJson = False
    overwrite: Overwrite = False

    def check(self, common: Common) -> None:
        """Raise now, before any long work, if the table could not be written."""
        from dask_gpulda.io import check_output

        if self.out is not None:
            check_output(self.out, overwrite=self.overwrite, storage_options=common.storage_options)

    def save(self, table: pd.DataFrame, common: Common) -> None:
        """Write `table`, if a file was asked for."""
        from dask_gpulda.io import write_table

        if self.out is not None:
            storage = common.storage_options
            write_table(table, self.out, overwrite=self.overwrite, storage_options=storage)
            event("written", f"Wrote {len(table):,} rows to {self.out}", rows=len(table))

    def give(self, table: pd.DataFrame, common: Common, brief: pd.DataFrame | None = None) -> None:
        """Write or print `table`. People are shown `brief`, where the whole is too wide."""
        self.save(table, common)
        if self.as_json:
            say(json.dumps(records(table)))
        elif self.out is None:
            show(table if brief is None else brief)


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows in JSON's types, with null for what is missing."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    # pandas' own JSON has ten decimal places, which make a small p-value 0.
    return list(json.loads(json.dumps(rows, default=str), parse_constant=lambda name: None))


def show(table: pd.DataFrame) -> None:
    """Print `table` with a line for each row, whatever its values hold."""
    from rich.cells import cell_len

    columns = []
    for name, values in table.items():
        entries = [_entry(value) for value in (name, *values.astype(object).where(values.notna()))]
        width = max(map(cell_len, entries))
        gaps = [" " * (width - cell_len(entry)) for entry in entries]
        pairs = zip(gaps, entries, strict=True)
        is_number = values.dtype.kind in "iuf"
        columns.append([gap + entry if is_number else entry + gap for gap, entry in pairs])
    for row in zip(*columns, strict=True):
        say("  ".join(row).rstrip())


def _entry(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.3f}"
    line = " ".join(str(value).split())
    return printable(line if len(line) <= _WIDEST else f"{line[: _WIDEST - 3]}...")
