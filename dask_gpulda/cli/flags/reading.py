"""The flags that say how files are read."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from dask_gpulda.cli.groups import flag
from dask_gpulda.cli.where import as_filters

_reading = partial(flag, rich_help_panel="Reading (each is found from the files unless given)")


@dataclass(frozen=True)
class Reading:
    """The arguments of `read_corpus`."""

    text_column: Annotated[
        list[str] | None,
        _reading("The column of documents. Repeat it to join several.", metavar="NAME"),
    ] = None
    where: Annotated[
        list[str] | None,
        _reading('The rows to read, as in "lang = en and year >= 2020".', metavar="CONDITION"),
    ] = None
    split: Annotated[
        str | None,
        _reading("Make a document of each paragraph, or of N words.", metavar="paragraph|N"),
    ] = None
    format: Annotated[
        str | None,
        _reading(
            "parquet, arrow, orc, csv, tsv, xlsx, jsonl, lines, files, long, uci, ldac or mm.",
            metavar="NAME",
        ),
    ] = None
    sheet: Annotated[str | None, _reading("The sheet of a workbook.", metavar="NAME")] = None
    vocabulary: Annotated[
        str | None, _reading("The words of a count format, one a line.", metavar="FILE")
    ] = None
    encoding: Annotated[str | None, _reading("Such as utf-8 or cp1252.", metavar="NAME")] = None
    delimiter: Annotated[str | None, _reading("A character, or tab.", metavar="CHAR")] = None
    quote: Annotated[str | None, _reading("A character, or none.", metavar="CHAR")] = None
    escape: Annotated[str | None, _reading("A character, or none.", metavar="CHAR")] = None
    header: Annotated[bool | None, _reading("Whether the first row names the columns.")] = None
    header_rows: Annotated[
        int | None, _reading("Rows of the header; the first has the names.", metavar="N", min=1)
    ] = None
    skip_rows: Annotated[int | None, _reading("Lines above the table.", metavar="N", min=0)] = None
    partition_size: Annotated[
        str | None, _reading("Text that one task reads, such as 64MB.", metavar="SIZE")
    ] = None

    def arguments(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value not in (None, [])}
        if names := _whole("TEXT_COLUMN", given.pop("text_column", [])):
            given["text_column"] = names if len(names) > 1 else names[0]
        if conditions := _whole("WHERE", given.pop("where", [])):
            given["filters"] = as_filters(conditions)
        if self.split and self.split.isdecimal():
            given["split"] = int(self.split)
        return given


def _whole(variable: str, values: list[str]) -> list[str]:
    """Typer cuts a repeatable flag's variable at its spaces, which names and conditions have."""
    whole = os.environ.get(f"GPULDA_{variable}", "")
    return [whole] if values and values == whole.split() else values
