"""Gathers what the report and the notebook summary show."""

from __future__ import annotations

from functools import partial
from typing import Any

from sklearn.utils import estimator_html_repr

from dask_gpulda.errors import InputError
from dask_gpulda.estimator import grouping, timelines
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.checks import one_of
from dask_gpulda.estimator.queries import ask
from dask_gpulda.model import quality
from dask_gpulda.model.group_shares import ByGroup
from dask_gpulda.model.groups import Grouping
from dask_gpulda.model.questions import Question
from dask_gpulda.model.ranking import Quote, Typical
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import Findings, quoted, render_report, render_summary, trends

_COHERENCE_WORDS, _DIVERSITY_WORDS = 10, 25
#: Each topic quotes three documents, or one past this many topics, to keep the page small.
_FEW_TOPICS = 2000


def report(
    lda: BaseLDA, X: Any, groups: Any, dates: Any, date_format: str | None, spelling: str
) -> str:
    one_of("spelling", spelling, ("python", "command"))
    if X is None and (groups is not None or dates is not None):
        raise InputError("groups and dates belong to documents, so the report needs X too")
    return render_report(
        lda.model_,
        None if X is None else partial(_findings, lda, X, groups, dates, date_format),
        n_sweeps=lda.n_iter_,
        diversity=lda.model_.diversity(_DIVERSITY_WORDS),
        history=lda.history_,
        spelling=spelling,
    )


def _findings(lda: BaseLDA, X: Any, groups: Any, dates: Any, date_format: str | None) -> Findings:
    """All that the page shows of a corpus, from one pass over it."""
    model, frames, by = lda.model_, {}, []
    if groups is not None:
        frames["by_group"] = grouping.as_frame("groups", groups, X)
        by.append(ByGroup("by_group", timelines.grouping(frames["by_group"])))
    if dates is not None:
        frames["by_date"] = grouping.as_frame("dates", dates, X)
        timeline = timelines.timeline(frames["by_date"], date_format)
        by.append(ByGroup("by_date", Grouping({0: trends.shown(timeline)})))
    top_columns = model.top_columns(_COHERENCE_WORDS)
    typical = Typical(3 if model.n_topics <= _FEW_TOPICS else 1, quoter(model))
    asked: list[Question] = [typical, quality.Cooccurrence(top_columns), *by]
    leaders, together, *sums = ask(lda, X, asked, frames)
    columns = model.column_names()
    return Findings(
        typical=typical.frame(leaders, model),
        coherence=quality.scores(together, top_columns, "c_npmi") if model.n_words > 1 else None,
        **{one.frame_name: one.frame(own, columns) for one, own in zip(by, sums, strict=True)},
    )


def quoter(model: TopicModel) -> Quote:
    """What gives documents' texts, or for counts their commonest words."""
    return partial(quoted, words=model.word_names)


def summary(lda: BaseLDA) -> str:
    if not lda.__sklearn_is_fitted__():
        return str(estimator_html_repr(lda))
    # scikit-learn's diagram reads every fitted attribute, which would build `components_`.
    return render_summary(repr(lda), lda.model_, lda.n_iter_)
