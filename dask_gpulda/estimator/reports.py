"""Gathers what the report and the notebook summary show."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import estimator_html_repr

from dask_gpulda.errors import InputError
from dask_gpulda.estimator import grouping, timelines
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.checks import one_of
from dask_gpulda.estimator.queries import ask
from dask_gpulda.findings.prevalence import GroupMeans, Prevalence
from dask_gpulda.findings.trends import Trends
from dask_gpulda.findings.words import WordsByGroup, candidates_of
from dask_gpulda.model import quality
from dask_gpulda.model.groups import Grouping
from dask_gpulda.model.ranking import Quote
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import periods, quoted, render_report, render_summary
from dask_gpulda.report.contents import ByGroups, Findings, OverTime
from dask_gpulda.report.quotations import Quotations

_COHERENCE_WORDS, _DIVERSITY_WORDS = 10, 25
#: The words that are shown for each span of time, in a model of at most so many topics.
_SPAN_WORDS, _MOST_TOPICS_FOR_SPANS = 8, 1000
#: Intervals are worked out for this many groups at most, which is far more than the page shows.
_MOST_GROUPS = 1000


class _Columns(NamedTuple):
    """What the user gave beside the documents, or None."""

    groups: Any
    dates: Any
    cluster: Any


def report(
    lda: BaseLDA,
    X: Any,
    groups: Any,
    dates: Any,
    date_format: str | None,
    spelling: str,
    cluster: Any = None,
) -> str:
    one_of("spelling", spelling, ("python", "command"))
    if X is None and (groups is not None or dates is not None):
        raise InputError("groups and dates belong to documents, so the report needs X too")
    if cluster is not None and groups is None and dates is None:
        raise InputError("cluster widens the intervals of groups or dates, so give one of those")
    if date_format is not None and dates is None:
        raise InputError("date_format says how dates are written, so give dates too")
    columns = _Columns(groups, dates, cluster)
    return render_report(
        lda.model_,
        Findings() if X is None else _findings(lda, X, columns, date_format),
        n_sweeps=lda.n_iter_,
        diversity=lda.model_.diversity(_DIVERSITY_WORDS),
        history=lda.history_,
        spelling=spelling,
    )


def _findings(lda: BaseLDA, X: Any, columns: _Columns, date_format: str | None) -> Findings:
    """All that the page shows of a corpus, from one pass over its text."""
    model = lda.model_
    frames = {
        name: grouping.as_frame(name, given, X)
        for name, given in columns._asdict().items()
        if given is not None
    }
    cluster = "cluster" if "cluster" in frames else None
    top_columns = model.top_columns(_COHERENCE_WORDS)
    asked: dict[str, Any] = {
        "quotations": Quotations.of(model),
        "together": quality.Cooccurrence(top_columns),
    }
    if "groups" in frames:
        asked["groups"] = Prevalence("groups", timelines.grouping(frames["groups"]), cluster)
        asked["overall"] = Prevalence()
    if "dates" in frames:
        asked |= _about_dates(model, frames["dates"], date_format, cluster)
    answers = dict(zip(asked, ask(lda, X, list(asked.values()), frames), strict=True))

    def table(name: str) -> Any:
        return asked[name].frame(answers[name], model) if name in asked else None

    by_group = over_time = coherence = trends = None
    if "groups" in frames:
        shares = asked["groups"].frame(_largest(answers["groups"]), model)
        by_group = ByGroups(shares, table("overall"), len(answers["groups"].keys))
    if "dates" in frames:
        with suppress(InputError):  # The documents of a single date have no trend.
            trends = table("trends")
        over_time = OverTime(asked["trends"].timeline, table("dates"), trends, table("words"))
    if model.n_words > 1:
        coherence = quality.scores(answers["together"], top_columns, "c_npmi")
    return Findings(answers["quotations"], coherence, by_group, over_time, cluster is not None)


def _largest(groups: GroupMeans) -> GroupMeans:
    kept = np.sort(np.argsort(-groups.documents[:, 0], kind="stable")[:_MOST_GROUPS])
    return groups._replace(
        keys=groups.keys.iloc[kept],
        documents=groups.documents[kept],
        units=groups.units[kept],
        means=groups.means[kept],
        variances=groups.variances[kept],
    )


def _about_dates(
    model: TopicModel, dates: Any, date_format: str | None, cluster: str | None
) -> dict[str, Any]:
    if len(dates.columns) != 1:
        raise InputError("dates must be one column, with a date for each document")
    timeline = periods.for_chart(timelines.timeline(dates, date_format))
    asked: dict[str, Any] = {
        "dates": Prevalence("dates", Grouping({0: timeline}), cluster),
        "trends": Trends("dates", timeline, cluster),
    }
    if model.n_topics <= _MOST_TOPICS_FOR_SPANS and timeline.first < timeline.last:
        spans = Grouping({0: periods.Spans.of(timeline)})
        asked["words"] = WordsByGroup("dates", spans, candidates_of(model), _SPAN_WORDS)
    return asked


def quoter(model: TopicModel) -> Quote:
    """What gives documents' texts, or for counts their commonest words."""
    return partial(quoted, words=model.word_names)


def summary(lda: BaseLDA) -> str:
    if not lda.__sklearn_is_fitted__():
        return str(estimator_html_repr(lda))
    # scikit-learn's diagram reads every fitted attribute, which would build `components_`.
    return render_summary(repr(lda), lda.model_, lda.n_iter_)
