"""Gathers what the report and the notebook summary show."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import estimator_html_repr

from dask_gpulda.errors import InputError
from dask_gpulda.estimator import columns, timelines
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.checks import one_of
from dask_gpulda.estimator.queries import ask
from dask_gpulda.findings.prevalence import GroupMeans, Prevalence
from dask_gpulda.findings.trends import Trends
from dask_gpulda.findings.words import WordsByGroup, candidates_of
from dask_gpulda.model import quality
from dask_gpulda.model.groups import Grouping
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import periods
from dask_gpulda.report.contents import ByGroups, Findings, OverTime
from dask_gpulda.report.page import render_report, render_summary
from dask_gpulda.report.quotations import Quotations

_COHERENCE_WORDS = 10
#: The words that are shown for each span of time, in a model of at most so many topics.
_SPAN_WORDS, _MOST_TOPICS_FOR_SPANS = 8, 1000
#: Intervals are worked out for this many groups at most, which is far more than the page shows.
_MOST_GROUPS = 1000


def report(
    lda: BaseLDA,
    X: Any,
    groups: Any,
    dates: Any,
    date_format: str | None,
    spelling: str,
    cluster: Any,
) -> str:
    one_of("spelling", spelling, ("python", "command"))
    if X is None and (groups is not None or dates is not None):
        raise InputError("groups and dates belong to documents, so the report needs X too")
    if cluster is not None and groups is None and dates is None:
        raise InputError("cluster widens the intervals of groups or dates, so give one of those")
    if date_format is not None and dates is None:
        raise InputError("date_format says how dates are written, so give dates too")
    frames = columns.as_frames(X, groups=groups, dates=dates, cluster=cluster)
    return render_report(
        lda.model_,
        Findings if X is None else partial(_findings, lda, X, frames, date_format),
        n_sweeps=lda.n_iter_,
        history=lda.history_,
        spelling=spelling,
    )


def _findings(lda: BaseLDA, X: Any, frames: dict[str, Any], date_format: str | None) -> Findings:
    """All that the page shows of a corpus, from one pass over its text."""
    model = lda.model_
    clustered = "cluster" in frames
    top_columns = model.top_columns(_COHERENCE_WORDS)
    asked: dict[str, Any] = {
        "quotations": Quotations.of(model),
        "together": quality.Cooccurrence(top_columns),
    }
    if "groups" in frames:
        asked["groups"] = Prevalence("groups", timelines.grouping(frames["groups"]), clustered)
        asked["overall"] = Prevalence()
    if "dates" in frames:
        asked |= _about_dates(model, frames["dates"], date_format, clustered)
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
    return Findings(answers["quotations"], coherence, by_group, over_time, clustered)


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
    model: TopicModel, dates: Any, date_format: str | None, clustered: bool
) -> dict[str, Any]:
    timeline = periods.for_chart(timelines.timeline(dates, date_format))
    asked: dict[str, Any] = {
        "dates": Prevalence("dates", Grouping({0: timeline}), clustered),
        "trends": Trends(timeline, clustered),
    }
    if model.n_topics <= _MOST_TOPICS_FOR_SPANS and timeline.first < timeline.last:
        spans = Grouping({0: periods.Spans.of(timeline)})
        asked["words"] = WordsByGroup("dates", spans, candidates_of(model), _SPAN_WORDS)
    return asked


def summary(lda: BaseLDA) -> str:
    if not lda.__sklearn_is_fitted__():
        return str(estimator_html_repr(lda))
    # scikit-learn's diagram reads every fitted attribute, which would build `components_`.
    return render_summary(repr(lda), lda.model_, lda.n_iter_)
