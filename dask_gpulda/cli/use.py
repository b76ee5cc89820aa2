"""The commands that use a model: `transform`, `topics` and `report`."""

import json
from typing import Annotated

import typer

from dask_gpulda.cli import flags, models
from dask_gpulda.cli.connect import running_on
from dask_gpulda.cli.groups import flag
from dask_gpulda.cli.log import event, say
from dask_gpulda.errors import StorageError


def transform(
    *,
    model: flags.Model,
    inputs: flags.Inputs,
    out: Annotated[
        str,
        flag(
            "A .parquet, .csv or .tsv file, or a folder/ for Parquet.", "--out", "-o", metavar="URL"
        ),
    ],
    keep: Annotated[
        list[str] | None, flag("Copy this column to the output. Repeatable.", metavar="COLUMN")
    ] = None,
    top: Annotated[
        int | None, flag("Write only the N largest shares of a row.", metavar="N", min=1)
    ] = None,
    overwrite: flags.Overwrite = False,
    tokenizer: flags.Tokenizer = None,
    reading: flags.Reading,
    placement: flags.Placement,
    common: flags.Common,
) -> None:
    """Write each document's topic shares, in input order."""
    from dask_gpulda.io import check_output, list_files, write_shares

    storage = common.storage_options
    lda = models.load(model, tokenizer, storage).set_params(device=placement.device)
    # Before the seconds that a cluster takes to start.
    check_output(out, overwrite=overwrite, storage_options=storage)
    list_files(inputs, storage)
    with running_on(placement):
        corpus = models.read_for(lda, inputs, reading, storage, keep=keep or ())
        shares = lda.transform(corpus, top=top)
        rows = write_shares(
            shares, out, columns=corpus.columns, overwrite=overwrite, storage_options=storage
        )
    event("written", f"Wrote {rows:,} rows to {out}", rows=rows)


def topics(
    *,
    model: flags.Model,
    words: Annotated[int, flag("Words for each topic.", metavar="N", min=1)] = 10,
    as_json: Annotated[bool, flag("Print JSON.", "--json", envvar="GPULDA_JSON")] = False,
    common: flags.Common,
) -> None:
    """Print each topic's number, share of the corpus and top words."""
    lda = models.load(model, None, common.storage_options)
    pairs = zip(lda.topic_shares().tolist(), lda.top_words(words), strict=True)
    rows = list(enumerate(pairs))
    if as_json:
        listed = [{"topic": topic, "share": share, "words": top} for topic, (share, top) in rows]
        say(json.dumps(listed))
        return
    say("topic  share  words")
    for topic, (share, top) in rows:
        say(f"{topic:>5} {share:>6.1%}  {', '.join(top) or '(empty)'}")


def report(
    *,
    model: flags.Model,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT...]", help="A corpus, for coherence and typical documents."),
    ] = None,
    out: Annotated[str, flag("The page to write.", "--out", "-o", metavar="URL")] = "report.html",
    overwrite: flags.Overwrite = False,
    tokenizer: flags.Tokenizer = None,
    reading: flags.Reading,
    placement: flags.Placement,
    common: flags.Common,
) -> None:
    """Write one HTML page for exploring the topics, which works offline."""
    storage = common.storage_options
    lda = models.load(model, tokenizer, storage).set_params(device=placement.device)
    if not overwrite and models.exists(out, storage):
        raise StorageError(f"{out} exists; pass --overwrite to replace it")
    if inputs:
        with running_on(placement):
            lda.report(out, models.read_for(lda, inputs, reading, storage), storage_options=storage)
    else:
        lda.report(out, storage_options=storage)
    event("written", f"Wrote {out}")
