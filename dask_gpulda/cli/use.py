"""The commands that write a file from a model: `transform`, `report` and `name`."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from dask_gpulda.cli import flags, models, values, variants
from dask_gpulda.cli.groups import flag
from dask_gpulda.cli.log import event
from dask_gpulda.errors import InputError, StorageError

_AnyInputs = Annotated[
    list[str] | None,
    typer.Argument(metavar="[INPUT...]", help="A corpus, for coherence and typical documents."),
]


def transform(
    *,
    source: models.ModelAndCorpus,
    out: flags.RowsOut,
    keep: flags.Keep = None,
    top: Annotated[
        int | None, flag("Write only the N largest shares of a row.", metavar="N", min=1)
    ] = None,
    names: flags.Names = False,
    details: Annotated[
        bool, flag("Add the columns tokens, known_share and outlier.", "--details")
    ] = False,
    overwrite: flags.Overwrite = False,
    common: flags.Common,
) -> None:
    """Write each document's topic shares, in input order."""
    from dask_gpulda.io import check_output, write_shares

    storage, kept = common.storage_options, values.distinct(keep or [])
    check_output(out, overwrite=overwrite, storage_options=storage)
    with source.opened(common, *kept) as (lda, corpus):
        if hasattr(lda, "formula"):
            corpus = variants.with_covariates(source, lda, common, kept) or corpus
        shares = lda.transform(corpus, top=top, names=names, details=details)
        rows = write_shares(
            shares,
            out,
            columns=None if corpus.columns is None or not kept else corpus.columns[kept],
            model=lda,
            overwrite=overwrite,
            storage_options=storage,
        )
    event("written", f"Wrote {rows:,} rows to {out}", rows=rows)


@dataclass(frozen=True, kw_only=True)
class _ModelAndAnyCorpus(models.ModelAndCorpus):
    inputs: _AnyInputs = None  # type: ignore[assignment]


def report(
    *,
    source: _ModelAndAnyCorpus,
    out: Annotated[str, flag("The page to write.", "--out", "-o", metavar="URL")] = "report.html",
    groups: Annotated[
        str | None, flag("Show the topics by the values of this column.", metavar="COLUMN")
    ] = None,
    dates: flags.Dates = None,
    date_format: flags.DateFormat = None,
    cluster: flags.Cluster = None,
    overwrite: flags.Overwrite = False,
    common: flags.Common,
) -> None:
    """Write one HTML page for exploring the topics, which works offline."""
    storage = common.storage_options
    columns: Any = {"groups": groups, "dates": dates, "cluster": cluster}
    if any(columns.values()) and not source.inputs:
        raise InputError("--groups, --dates and --cluster name columns, so give INPUT too")
    if not overwrite and models.exists(out, storage):
        raise StorageError(f"{out} exists; pass --overwrite to replace it")
    page: Any = {"date_format": date_format, "spelling": "command", "storage_options": storage}
    if source.inputs:
        with source.opened(common, *columns.values()) as (lda, corpus):
            lda.report(out, corpus, **columns, **page)
    else:
        models.load(source.model, source.tokenizer, storage).report(out, **page)
    event("written", f"Wrote {out}")


def name(
    *,
    model: flags.Model,
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="Names by topic number, in JSON."),
    ] = None,
    typed: Annotated[
        list[str] | None,
        flag(
            "Name a topic, as in 3=Oil; 3= takes a name back. Repeatable.",
            "--set",
            metavar="TOPIC=NAME",
            envvar="GPULDA_SET",
        ),
    ] = None,
    common: flags.Common,
) -> None:
    """Name topics, and save the model in place. Other topics keep their names."""
    if file is None and not typed:
        raise InputError("name needs a FILE of names, or --set TOPIC=NAME")
    storage = common.storage_options
    names = {} if file is None else _names_in(file, storage)
    names |= values.topic_names(typed or [])
    models.load(model, None, storage).set_topic_names(names).save(model, storage_options=storage)
    event("named", f"Named {len(names):,} topic(s) of {model}", topics=len(names))


def _names_in(url: str, storage: models.Options) -> dict[str, Any]:
    with models.input_file(url, storage) as file:
        names = json.load(file)
    if not isinstance(names, dict):
        raise InputError(f'{url} must hold names by topic number, as in {{"3": "Oil"}}')
    return names
