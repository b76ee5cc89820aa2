"""The flags and the commands for models with labels or with covariates."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from dask_gpulda.cli import flags, models, tables
from dask_gpulda.cli.groups import flag
from dask_gpulda.cli.log import event
from dask_gpulda.errors import InputError

_variant = partial(flag, rich_help_panel="Labels and covariates")


@dataclass(frozen=True)
class Labelling:
    """Where the documents' labels are."""

    labels: Annotated[
        str | None, _variant("Give each label in this column its own topics.", metavar="COLUMN")
    ] = None
    label_separator: Annotated[
        str | None, _variant("What stands between a document's labels, such as ;", metavar="TEXT")
    ] = None

    def _check_separator(self) -> None:
        if self.label_separator is not None and not (self.labels and self.label_separator):
            raise InputError("--label-separator needs --labels, and cannot be empty")

    @property
    def keep(self) -> list[str]:
        return [] if self.labels is None else [self.labels]

    def y(self, corpus: Any) -> Any:
        if self.label_separator is None:
            return self.labels
        column = corpus.columns[self.labels]
        return column.map_partitions(_split, self.label_separator, meta=(self.labels, object))

    def check_update(self, lda: Any) -> None:
        self._check_separator()
        if not hasattr(lda, "partial_fit"):
            raise InputError(
                "a model with covariates cannot be updated, since its coefficients are a "
                "regression on all documents; run fit on them all, with --start-from"
            )
        if hasattr(lda, "classes_") and self.labels is None:
            raise InputError("the model has labels, so --labels must name their column")
        if self.labels is not None and not hasattr(lda, "classes_"):
            raise InputError("--labels is for a model that was fitted with --labels")


def _split(column: Any, separator: str) -> Any:
    import pandas as pd

    def labels(cell: Any) -> Any:
        return [label.strip() for label in cell.split(separator)] if isinstance(cell, str) else cell

    return pd.Series(map(labels, column.tolist()), column.index, object, column.name)


@dataclass(frozen=True)
class VariantFlags(Labelling):
    """Which class `fit` makes, and that class's own parameters."""

    topics_per_label: Annotated[
        int | None, _variant("The topics of each label: 1.", metavar="N", min=1)
    ] = None
    free_topics: Annotated[
        int | None, _variant("Topics that belong to no label: 0.", metavar="N", min=0)
    ] = None
    formula: Annotated[
        str | None,
        _variant("Let topics depend on columns, as in 'party + bs(day, df=8)'.", metavar="TEXT"),
    ] = None
    coef_scale: Annotated[
        float | None, _variant("How large the formula's effects may be: 1.", metavar="X")
    ] = None

    def check(self, modelling: flags.Modelling) -> None:
        self._check_separator()
        if self.labels is None and (self.topics_per_label, self.free_topics) != (None, None):
            raise InputError("--topics-per-label and --free-topics need --labels")
        if self.formula is None and self.coef_scale is not None:
            raise InputError("--coef-scale needs --formula")
        if self.labels is not None and self.formula is not None:
            raise InputError("a model takes --labels or --formula, not both")
        if self.labels is not None and (modelling.topics or modelling.candidates):
            raise InputError("the labels decide the number of topics; see --free-topics")
        if self.labels is not None and str(modelling.chains) not in ("1", "auto"):
            raise InputError("the labels decide which topic is which, so --chains must be 1")
        if self.formula is not None and modelling.chooses:
            raise InputError("--formula needs a number of topics; choose it in a fit without one")

    @property
    def keep(self) -> list[str]:
        if self.formula is None:
            return super().keep
        from dask_gpulda.findings.formula import columns_of

        return columns_of(self.formula)

    def estimator(self, parameters: dict[str, Any]) -> Any:
        """The estimator, given `LDA`'s parameters."""
        import dask_gpulda

        own = {
            "topics_per_label": self.topics_per_label,
            "n_free": self.free_topics,
            "formula": self.formula,
            "coef_scale": self.coef_scale,
        }
        parameters = parameters | {name: value for name, value in own.items() if value is not None}
        if self.labels is not None:
            del parameters["n_components"], parameters["n_init"]
            return dask_gpulda.LabeledLDA(**parameters)
        return (dask_gpulda.LDA if self.formula is None else dask_gpulda.CovariateLDA)(**parameters)


def given(own_flags: Labelling) -> dict[str, Any]:
    """The flags that were given, for a run's settings."""
    return {name: value for name, value in vars(own_flags).items() if value is not None}


def with_covariates(
    source: models.ModelAndCorpus, lda: Any, common: flags.Common, keep: list[str]
) -> Any:
    """The corpus with the columns of the model's formula too; None if the files lack one."""
    from dask_gpulda.findings.formula import columns_of

    try:
        return source.corpus(lda, common, *keep, *columns_of(lda.formula))
    except InputError as error:
        event("warning", f"going by the words alone, without covariates: {error}", logging.WARNING)
        return None


def predict(
    *,
    source: models.ModelAndCorpus,
    out: flags.RowsOut,
    keep: flags.Keep = None,
    overwrite: flags.Overwrite = False,
    common: flags.Common,
) -> None:
    """Write each document's likeliest label and its probability, by a model with --labels."""
    from dask_gpulda.io import check_output, write_shares
    from dask_gpulda.variants.prediction import suggestions

    writing: dict[str, Any] = {"overwrite": overwrite, "storage_options": common.storage_options}
    check_output(out, **writing)
    with source.opened(common, *keep or []) as (lda, corpus):
        if not hasattr(lda, "classes_"):
            raise InputError(f"{source.model} has no labels; fit it with --labels")
        labels = suggestions(lda, corpus, lda._predictor)
        kept = corpus.columns
        if kept is not None:
            kept = kept.rename(columns={name: f"kept_{name}" for name in labels.columns})
        rows = write_shares(labels, out, columns=kept, model=lda, **writing)
    event("written", f"Wrote {rows:,} rows to {out}", rows=rows)


def coefficients(
    *,
    model: flags.Model,
    at: Annotated[
        list[str] | None,
        flag(
            "Give the topics' expected shares where a column has this value. Repeatable.",
            metavar="COLUMN=VALUE",
        ),
    ] = None,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """List how each topic's prior depends on the covariates, by a model with --formula."""
    import pandas as pd

    from dask_gpulda.findings.formula import columns_of

    lda = models.load(model, None, common.storage_options)
    if not hasattr(lda, "coef_"):
        raise InputError(f"{model} has no covariates; fit it with --formula")
    table = pd.DataFrame({"topic": range(lda.n_components), "name": lda.topic_names_})
    if at:
        if wrong := [text for text in at if "=" not in text]:
            raise InputError(f"--at must look like party=D, not {wrong[0]!r}")
        row = {column: value for column, _, value in (text.partition("=") for text in at)}
        if others := sorted(row.keys() - columns_of(lda.formula)):
            raise InputError(f"--at names {others[0]!r}, which is not in {lda.formula!r}")
        table["share"] = lda.prior(row).to_numpy()[0]
    else:
        table = table.merge(lda.coef_.index.to_frame(index=False), how="cross")
        table["coefficient"] = lda.coef_.to_numpy().T.ravel()
    output.give(table, common)
