"""The flags that say how files are read."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from dask_gpulda.cli.groups import flag

_reading = partial(flag, rich_help_panel="Reading (each is found from the files unless given)")


@dataclass(frozen=True)
class Reading:
    """The arguments of `read_corpus`."""

    text_column: Annotated[str | None, _reading("The column of documents.", metavar="NAME")] = None
    format: Annotated[
        str | None,
        _reading("parquet, csv, tsv, jsonl, lines, files, long, uci, ldac or mm.", metavar="NAME"),
    ] = None
    vocabulary: Annotated[
        str | None, _reading("The words of a count format, one a line.", metavar="FILE")
    ] = None
    encoding: Annotated[str | None, _reading("Such as utf-8 or cp1252.", metavar="NAME")] = None
    delimiter: Annotated[str | None, _reading("A character, or tab.", metavar="CHAR")] = None
    quote: Annotated[str | None, _reading("A character, or none.", metavar="CHAR")] = None
    escape: Annotated[str | None, _reading("A character, or none.", metavar="CHAR")] = None
    header: Annotated[bool | None, _reading("Whether the first row names the columns.")] = None
    skip_rows: Annotated[int | None, _reading("Lines above the table.", metavar="N", min=0)] = None
    partition_size: Annotated[
        str | None, _reading("Text that one task reads, such as 64MB.", metavar="SIZE")
    ] = None

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}
