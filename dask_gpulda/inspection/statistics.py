"""What a corpus shows under a model, with its uncertainty. ``docs/findings.md`` has the methods."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd

from dask_gpulda.base import alignment
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import columns, inputs, timelines
from dask_gpulda.estimator.base import model_of
from dask_gpulda.estimator.checks import whole
from dask_gpulda.estimator.queries import ask, ask_in_place
from dask_gpulda.findings.correlations import MOST_TOPICS, Correlations
from dask_gpulda.findings.design import learn_design
from dask_gpulda.findings.effects import Effects
from dask_gpulda.findings.prevalence import Prevalence
from dask_gpulda.findings.trends import Trends
from dask_gpulda.findings.words import WordsByGroup, candidates_of
from dask_gpulda.lda import LDA


def effects(
    model: LDA, X: Any, formula: str, data: Any = None, cluster: Any = None
) -> pd.DataFrame:
    """How each topic's share of a document changes with covariates.

    Parameters
    ----------
    model : LDA
        A fitted model of any kind.
    X : corpus
        Whatever `LDA.transform` takes, eager or Dask.
    formula : str
        Such as ``"party + bs(day, df=5)"``; see ``docs/formulas.md``. Documents that lack one of
        its values are left out, with a warning.
    data : frame, optional
        The formula's columns, a row a document. None is the corpus's kept columns.
    cluster : column, optional
        Documents with one value, such as a speaker's, are not taken as independent. It may be the
        name of a column of `data`, or of a kept column.

    Returns
    -------
    DataFrame
        For each topic and term: topic, name, term, estimate, std_error, the 95% interval from low
        to high, p_value, and q_value, which is corrected over the topics.

    Examples
    --------
    >>> texts = ["rocket orbit launch"] * 30 + ["bread flour oven"] * 30
    >>> lda = LDA(2, max_iter=50, random_state=0).fit(texts)
    >>> desk = pd.DataFrame({"desk": ["science"] * 25 + ["food", "science"] * 5 + ["food"] * 25})
    >>> found = effects(lda, texts, "desk", desk).query("term == 'desk[T.science]' and low > 0")
    >>> "rocket" in found["name"].item(), round(found["estimate"].item(), 1)
    (True, 0.8)
    """
    fitted = model_of(model)
    data = None if data is None else columns.as_data("data", data, X)
    covariates = columns.covariates(formula, data, X)
    if inputs.is_corpus(X):
        covariates = alignment.persisted(covariates)
    if data is not None and (names := columns.names_among(list(data.columns), cluster)):
        cluster = data[names]
    frames = columns.as_frames(X, covariates=covariates, cluster=cluster)
    question = Effects(learn_design(formula, covariates), fitted.n_topics, "cluster" in frames)
    return question.frame(ask_in_place(model, X, question, frames, question.regress), fitted)


def prevalence(
    model: LDA,
    X: Any,
    groups: Any = None,
    period: str | None = None,
    cluster: Any = None,
    *,
    date_format: str | None = None,
) -> pd.DataFrame:
    """Each group's or period's mean shares: group, topic, name, documents, share, low and high.

    `groups`, `period` and `date_format` are as for `LDA.shares_by`; several columns of groups keep
    their names. With no groups, the shares are the corpus's. `cluster` is as for `effects`.
    """
    fitted = model_of(model)
    if groups is None and (period is not None or date_format is not None):
        raise InputError("period and date_format are about dates, so groups must give those")
    frames = columns.as_frames(X, groups=groups, cluster=cluster)
    question = Prevalence(clustered="cluster" in frames)
    if groups is not None:
        by = timelines.grouping(frames["groups"], period, date_format)
        question = Prevalence("groups", by, "cluster" in frames)
    (means,) = ask(model, X, [question], frames)
    if means.keys.empty:
        raise InputError("no document of X has a word that the model knows")
    return question.frame(means, fitted)


def trends(
    model: LDA, X: Any, dates: Any, cluster: Any = None, *, date_format: str | None = None
) -> pd.DataFrame:
    """The topics from the largest rise to the largest fall.

    The columns are topic, name, change, low, high, p_value and q_value. `change` is that of the
    topic's share, along a straight line from the first date to the last. `dates` may be plain
    numbers. Without `cluster`, the documents of one date are a cluster, from ten dates on.
    """
    fitted = model_of(model)
    frames = columns.as_frames(X, dates=dates, cluster=cluster)
    question = Trends(timelines.timeline(frames.get("dates"), date_format), "cluster" in frames)
    return question.frame(ask(model, X, [question], frames)[0], fitted)


def words_by(
    model: LDA,
    X: Any,
    groups: Any,
    period: str | None = None,
    n_words: int = 10,
    *,
    topics: int | str | Iterable[int | str] | None = None,
    date_format: str | None = None,
) -> pd.DataFrame:
    """The words by which each group's or period's use of a topic stands out.

    The columns are topic, group, rank, word, the word's probability in the group's topic, that
    probability in all groups (overall), and name. `topics` are numbers or names; None is all.
    """
    fitted, n_words = model_of(model), whole("n_words", n_words)
    chosen = None
    if topics is not None:
        listed = [topics] if isinstance(topics, str) or not isinstance(topics, Iterable) else topics
        if not (chosen := [fitted.topic_number(topic) for topic in listed]):
            raise InputError("topics must name at least one topic, or be None for all")
    frame = columns.as_frame("groups", groups, X)
    by = timelines.grouping(frame, period, date_format)
    question = WordsByGroup("groups", by, candidates_of(fitted, chosen), n_words)
    return question.frame(ask(model, X, [question], {"groups": frame})[0], fitted)


def correlations(model: LDA, X: Any) -> pd.DataFrame:
    """Each pair of topics, the closest first: topic, other_topic, correlation and their names.

    The correlation is 0 for topics that meet as often as a Dirichlet prior would have them meet.
    """
    fitted, question = model_of(model), Correlations()
    if fitted.n_topics > MOST_TOPICS:
        raise InputError(f"correlations take at most {MOST_TOPICS:,} topics; see editing.reduce")
    return question.frame(ask(model, X, [question])[0], fitted)
