"""The arguments and flags that most commands take."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import typer

from dask_gpulda.cli import values
from dask_gpulda.cli.groups import flag

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs or URLs.")
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="The folder or URL of a saved model.")]
RowsOut = Annotated[
    str,
    flag("A .parquet, .csv or .tsv file, or a folder/ for Parquet.", "--out", "-o", metavar="URL"),
]
Keep = Annotated[
    list[str] | None, flag("Copy this column to the output. Repeatable.", metavar="COLUMN")
]
ModelOut = Annotated[str, flag("The folder or URL for the model.", "--out", "-o", metavar="MODEL")]
AsJson = Annotated[bool, flag("Print JSON.", "--json", envvar="GPULDA_JSON")]
Names = Annotated[bool, flag("Use the topics' names in place of their numbers.", "--names")]
Overwrite = Annotated[bool, flag("Replace what is at --out, once the new is whole.", "--overwrite")]
Tokenizer = Annotated[
    str | None,
    flag("A function from text to tokens, such as jieba:lcut.", metavar="MODULE:NAME"),
]

_common = partial(flag, rich_help_panel="Storage and logs")


@dataclass(frozen=True)
class Common:
    """What every command takes."""

    storage_option: Annotated[
        list[str] | None,
        _common("For fsspec, such as anon=true. Repeatable.", metavar="KEY=VALUE"),
    ] = None
    log_format: Annotated[
        Literal["auto", "plain", "json"],
        _common("auto is a progress bar on a terminal, else plain."),
    ] = "auto"
    quiet: Annotated[bool, _common("Log warnings and errors only.", "--quiet", "-q")] = False
    debug: Annotated[bool, _common("Show an error's traceback.", "--debug")] = False

    @property
    def storage_options(self) -> dict[str, Any]:
        return values.storage_options(self.storage_option or [])
