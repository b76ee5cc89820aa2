"""`dask-gpulda explain`: why one text got its topics."""

import sys
from typing import Annotated, Any

import typer

from dask_gpulda.cli import flags, models, tables
from dask_gpulda.cli.log import printable, say


def explain(
    *,
    model: flags.Model,
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="One document, or - to read it from stdin.")
    ],
    output: tables.TableOutput,
    tokenizer: flags.Tokenizer = None,
    common: flags.Common,
) -> None:
    """Show the topic of each word of one text."""
    from dask_gpulda.inspection.explanation import explain

    lda = models.load(model, tokenizer, common.storage_options)
    explanation = explain(lda, sys.stdin.read() if text == "-" else text)
    if output.out is None and not output.as_json:
        if sys.stdout.isatty():
            _print_in_colour(explanation)
        tables.show(explanation.topics.drop(columns="colour"))
        say()
    output.give(explanation.copy(), common)


def _print_in_colour(explanation: Any) -> None:
    from rich.console import Console
    from rich.text import Text

    styles = {row.topic: f"black on {row.colour}" for row in explanation.topics.itertuples()}
    shown = Text()
    for piece, row in explanation.stretches():
        lines = piece.replace("\r", "").expandtabs().split("\n")
        style = styles[row.topic] if row and row.status == "known" else "dim"
        shown.append("\n".join(map(printable, lines)), style)
    shown.append("\n\n")
    for topic, style in styles.items():
        shown.append(f" topic {topic} ", style).append(" ")
    Console().print(shown, end="\n\n")
