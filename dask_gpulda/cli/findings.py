"""The commands that give findings. Each is one function of `inspection`."""

from typing import Annotated, Any

from dask_gpulda.cli import flags, models, tables
from dask_gpulda.cli.groups import flag


def effects(
    *,
    source: models.ModelAndCorpus,
    formula: Annotated[str, flag("The covariates, as in 'party + bs(day, df=5)'.", metavar="TEXT")],
    cluster: flags.Cluster = None,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """Estimate how each topic's share changes with covariates, with intervals."""
    from dask_gpulda import inspection
    from dask_gpulda.findings.formula import columns_of

    with source.opened(common, *columns_of(formula), cluster) as (lda, corpus):
        table = inspection.effects(lda, corpus, formula, cluster=cluster)
    output.give(table, common, _printed(table))


def prevalence(
    *,
    source: models.ModelAndCorpus,
    by: flags.GroupsAndDates,
    cluster: flags.Cluster = None,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """Give the topics' shares of each group, each period or the whole, with intervals."""
    from dask_gpulda import inspection

    grouping = by.arguments(required=False)
    with source.opened(common, *by.columns, cluster) as (lda, corpus):
        table = inspection.prevalence(lda, corpus, cluster=cluster, **grouping)
    output.give(table, common)


def trends(
    *,
    source: models.ModelAndCorpus,
    dates: Annotated[str, flag("A column of dates, or of numbers.", metavar="COLUMN")],
    date_format: flags.DateFormat = None,
    cluster: flags.Cluster = None,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """List the topics from the largest rise to the largest fall, with intervals."""
    from dask_gpulda import inspection

    with source.opened(common, dates, cluster) as (lda, corpus):
        table = inspection.trends(lda, corpus, dates, cluster, date_format=date_format)
    output.give(table, common, _printed(table))


def words_by(
    *,
    source: models.ModelAndCorpus,
    by: flags.GroupsAndDates,
    topic: Annotated[
        list[str] | None,
        flag("A topic's number or name. Repeatable; the default is all.", metavar="TOPIC"),
    ] = None,
    words: Annotated[int, flag("Words for each topic and group.", metavar="N", min=1)] = 10,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """List the words by which each group's or period's use of a topic stands out."""
    from dask_gpulda import inspection

    grouping = by.arguments()
    with source.opened(common, *by.columns) as (lda, corpus):
        table = inspection.words_by(lda, corpus, n_words=words, topics=topic or None, **grouping)
    keys = ["topic", "name", *table.columns[1 : 1 + len(by.columns)]]
    lines = table.groupby(keys, sort=False, dropna=False, observed=True)["word"].agg(", ".join)
    output.give(table, common, lines.reset_index(name="words"))


def correlations(
    *, source: models.ModelAndCorpus, output: tables.TableOutput, common: flags.Common
) -> None:
    """List the pairs of topics, from those that occur together most."""
    from dask_gpulda import inspection

    with source.opened(common) as (lda, corpus):
        table = inspection.correlations(lda, corpus)
    output.give(table, common)


def _printed(table: Any) -> Any:
    """With three significant digits, since a p-value or an effect of one unit may be tiny."""
    numbers = table.select_dtypes(float)
    return table.assign(**numbers.map(lambda one: "" if one != one else f"{one:.3g}"))
