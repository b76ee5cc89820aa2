"""The `dask-gpulda` command.

Dask, NumPy and the estimator take seconds to import and `--help` needs none of them, so the
commands import them, and `watch`, inside functions.
"""

from __future__ import annotations

from typing import Annotated

import typer

from dask_gpulda.cli import demo, doctor, train, use
from dask_gpulda.cli.exits import Commands, handled
from dask_gpulda.cli.groups import flattened
from dask_gpulda.version import __version__

__all__ = ["app", "main"]

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dask-gpulda {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Topic modelling (LDA) on Dask, on GPUs or on a laptop.

    Every flag can be set in the environment: --text-column is GPULDA_TEXT_COLUMN.
    """


for _command in (
    train.fit,
    use.transform,
    train.update,
    use.topics,
    use.report,
    demo.demo,
    doctor.doctor,
):
    app.command(context_settings={"auto_envvar_prefix": "GPULDA"})(flattened(handled(_command)))


def main() -> None:
    """Run the command with this process's arguments."""
    app(prog_name="dask-gpulda")
