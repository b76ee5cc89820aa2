"""The `dask-gpulda` command.

Dask, NumPy and the estimator take seconds to import and `--help` needs none of them, so the
commands import them, and `watch`, inside functions.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Annotated

import typer

from dask_gpulda.cli import (
    demo,
    doctor,
    edit,
    explain,
    findings,
    importing,
    questions,
    startup,
    train,
    use,
    variants,
)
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


#: The commands, under the headings of `--help`.
_COMMANDS: dict[str, dict[str, Callable[..., None]]] = {
    "Make a model": {
        "fit": train.fit,
        "update": train.update,
        "name": use.name,
        "edit": edit.edit,
        "import": importing.import_model,
    },
    "Use it": {
        "topics": questions.topics,
        "transform": use.transform,
        "predict": variants.predict,
        "coefficients": variants.coefficients,
        "report": use.report,
        "shares-by": questions.shares_by,
        "explain": explain.explain,
        "typical": questions.typical,
        "similar": questions.similar,
    },
    "Find things out": {
        "effects": findings.effects,
        "prevalence": findings.prevalence,
        "trends": findings.trends,
        "words-by": findings.words_by,
        "correlations": findings.correlations,
    },
    "Judge it": {
        "coherence": questions.coherence,
        "drift": questions.drift,
        "match": questions.match,
        "hierarchy": edit.hierarchy,
    },
    "Get started": {"demo": demo.demo, "doctor": doctor.doctor},
}

for _heading, _commands in _COMMANDS.items():
    for _name, _command in _commands.items():
        app.command(
            _name, rich_help_panel=_heading, context_settings={"auto_envvar_prefix": "GPULDA"}
        )(flattened(handled(_command)))


def main() -> None:
    """Run the command with this process's arguments."""
    startup.before_imports()
    try:
        app(prog_name="dask-gpulda")
    finally:
        gc.freeze()  # The interpreter would walk every object several times as it exits.
