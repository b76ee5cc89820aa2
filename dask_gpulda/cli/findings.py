"""The commands that give findings. Each is one function of `inspection`."""

from typing import Annotated, Any, Literal

from dask_gpulda.cli import flags, models, tables
from dask_gpulda.cli.groups import flag
from dask_gpulda.errors import InputError

Groups = Annotated[list[str] | None, flag("A column to group by. Repeatable.", metavar="COLUMN")]
Period = Annotated[
    Literal["day", "week", "month", "quarter", "year", "decade"],
    flag("What --dates are grouped by."),
]
Cluster = Annotated[
    str | None,
    flag("Documents that share this column's value are not independent.", metavar="COLUMN"),
]


def effects(
    *,
    model: flags.Model,
    inputs: flags.Inputs,
    formula: Annotated[str, flag("The covariates, as in 'party + bs(day, df=5)'.", metavar="TEXT")],
    cluster: Cluster = None,
    output: tables.TableOutput,
    tokenizer: flags.Tokenizer = None,
    reading: flags.Reading,
    placement: flags.Placement,
    common: flags.Common,
) -> None:
    """Estimate how each topic's share changes with covariates, with intervals."""
    from dask_gpulda import inspection
    from dask_gpulda.findings.formula import columns_of

    keep = _columns(*columns_of(formula), cluster)
    output.check(common)
    with models.opened(model, inputs, tokenizer, reading, placement, common, keep) as (lda, corpus):
        table = inspection.effects(lda, corpus, formula, cluster=cluster)
    output.give(table, common, _printed(table))


def prevalence(
    *,
    model: flags.Model,
    inputs: flags.Inputs,
    groups: Groups = None,
    dates: flags.Dates = None,
    period: Period = "month",
    date_format: flags.DateFormat = None,
    cluster: Cluster = None,
    output: tables.TableOutput,
    tokenizer: flags.Tokenizer = None,
    reading: flags.Reading,
    placement: flags.Placement,
    common: flags.Common,
) -> None:
    """Give the topics' shares of each group, each period or the whole, with intervals."""
    from dask_gpulda import inspection

    by = _columns(dates, *(groups or []))
    keep = _columns(*by, cluster)
    output.check(common)
    with models.opened(model, inputs, tokenizer, reading, placement, common, keep) as (lda, corpus):
        by_date = _by_date(dates, period, date_format)
        table = inspection.prevalence(lda, corpus, by or None, cluster=cluster, **by_date)
    output.give(table, common)


def trends(
    *,
    model: flags.Model,
    inputs: flags.Inputs,
    dates: Annotated[str, flag("A column of dates, or of numbers.", metavar="COLUMN")],
    date_format: flags.DateFormat = None,
    cluster: Cluster = None,
    output: tables.TableOutput,
    tokenizer: flags.Tokenizer = None,
    reading: flags.Reading,
    placement: flags.Placement,
    common: flags.Common,
) -> None:
    """List the topics from the largest rise to the largest fall, with intervals."""
    from dask_gpulda import inspection

    keep = _columns(dates, cluster)
    output.check(common)
    with models.opened(model, inputs, tokenizer, reading, placement, common, keep) as (lda, corpus):
        table = inspection.trends(lda, corpus, dates, cluster, date_format=date_format)
    output.give(table, common, _printed(table))


def words_by(
    *,
    model: flags.Model,
    inputs: flags.Inputs,
    groups: Groups = None,
    dates: flags.Dates = None,
    period: Period = "month",
    date_format: flags.DateFormat = None,
    topic: Annotated[
        list[str] | None,
        flag("A topic's number or name. Repeatable; the default is all.", metavar="TOPIC"),
    ] = None,
    words: Annotated[int, flag("Words for each topic and group.", metavar="N", min=1)] = 10,
    output: tables.TableOutput,
    tokenizer: flags.Tokenizer = None,
    reading: flags.Reading,
    placement: flags.Placement,
    common: flags.Common,
) -> None:
    """List the words by which each group's or period's use of a topic stands out."""
    from dask_gpulda import inspection

    if not (keep := _columns(dates, *(groups or []))):
        raise InputError("words-by needs --groups COLUMN, --dates COLUMN or both")
    output.check(common)
    with models.opened(model, inputs, tokenizer, reading, placement, common, keep) as (lda, corpus):
        by_date = _by_date(dates, period, date_format)
        table = inspection.words_by(
            lda, corpus, keep, n_words=words, topics=topic or None, **by_date
        )
    keys = ["topic", "name", *table.columns[1 : 1 + len(keep)]]
    lines = table.groupby(keys, sort=False, dropna=False, observed=True)["word"].agg(", ".join)
    output.give(table, common, lines.reset_index(name="words"))


def correlations(
    *,
    model: flags.Model,
    inputs: flags.Inputs,
    output: tables.TableOutput,
    tokenizer: flags.Tokenizer = None,
    reading: flags.Reading,
    placement: flags.Placement,
    common: flags.Common,
) -> None:
    """List the pairs of topics, from those that occur together most."""
    from dask_gpulda import inspection

    output.check(common)
    with models.opened(model, inputs, tokenizer, reading, placement, common) as (lda, corpus):
        table = inspection.correlations(lda, corpus)
    output.give(table, common)


def _columns(*names: str | None) -> list[str]:
    return [name for name in dict.fromkeys(names) if name is not None]


def _by_date(dates: str | None, period: str, date_format: str | None) -> dict[str, Any]:
    return {} if dates is None else {"period": period, "date_format": date_format}


def _printed(table: Any) -> Any:
    """With three significant digits, since a p-value or an effect of one unit may be tiny."""
    numbers = table.select_dtypes(float)
    return table.assign(**numbers.map(lambda one: "" if one != one else f"{one:.3g}"))
