"""Puts the questions of `model/` to a user's corpus, wherever it is."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from toolz import compose_left, identity

from dask_gpulda import estimator
from dask_gpulda.base import alignment
from dask_gpulda.base.devices import DeviceName
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import columns, inputs, timelines
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.checks import one_of, whole
from dask_gpulda.estimator.scoring import Bound, Scorer, bind
from dask_gpulda.model import (
    completion,
    drift,
    excerpts,
    export,
    group_shares,
    quality,
    questions,
    ranking,
    windows,
)
from dask_gpulda.model.questions import Question

#: `score` warns if it leaves out at least this share of the documents.
_MANY_LEFT_OUT = 0.05

#: gensim's window for "c_v", from Röder et al. (2015).
_C_V_WINDOW = 110

_NO_DOCUMENTS = "X has no documents"


def ask(
    lda: BaseLDA,
    X: Any,
    asked: Sequence[Question],
    frames: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[Any]:
    """Each question's answer, from one pass over `X`. The rest of the arguments are `bind`'s."""
    bound = bind(lda, X, frames, **options)
    task = partial(_answers, bound.scorer, asked)
    merge, finish = partial(questions.merged, asked), partial(questions.finished, asked)
    if not (answers := _fold(bound, task, merge, finish)):
        raise InputError(_NO_DOCUMENTS)
    return answers


def ask_in_place(
    lda: BaseLDA, X: Any, question: Question, frames: Mapping[str, Any], read: Callable[..., Any]
) -> Any:
    """`read(runs, device)` of an answer that has a row a document, and stays where it was made."""
    bound = bind(lda, X, frames)
    task = compose_left(partial(_answers, bound.scorer, [question]), _only_answer)
    read = partial(_in_runs, read, bound.scorer.inference.device)
    if inputs.is_lazy(bound.documents):
        return read(estimator.partitions.summaries(bound, task))
    return bound.at_once(compose_left(task, read))


def _only_answer(answers: list[Any]) -> Any:
    return answers[0] if answers else ()


def _in_runs(read: Callable[..., Any], device: DeviceName, rows: Any) -> Any:
    runs = alignment.Runs(rows)
    if not runs.n_rows:
        raise InputError(_NO_DOCUMENTS)
    return read(runs, device)


def _fold(
    bound: Bound,
    task: Callable[..., Any],
    merge: Callable[..., Any],
    finish: Callable[..., Any] = identity,
) -> Any:
    if inputs.is_lazy(bound.documents):
        return alignment.reduced(estimator.partitions.summaries(bound, task), merge, finish)
    return bound.at_once(compose_left(task, finish))


def _answers(scorer: Scorer, asked: Sequence[Question], documents: Any, *frames: Any) -> list[Any]:
    return questions.answers(asked, *scorer.read(documents, *frames))


def likelihood(lda: BaseLDA, X: Any, **own_priors: Any) -> completion.Likelihood:
    return ask(lda, X, [completion.Completion()], **own_priors)[0]


def score(lda: BaseLDA, X: Any, **own_priors: Any) -> float:
    found = likelihood(lda, X, **own_priors)
    if not found.n_hidden:
        raise InputError("there is no token to score: X has too few words that the model knows")
    if found.n_without_topic >= _MANY_LEFT_OUT * found.n_documents:
        warnings.warn(
            f"{found.n_without_topic:,.0f} of {found.n_documents:,.0f} documents have no word that "
            "the model knows, and are left out of the score; drift(X) names the unknown words",
            stacklevel=3,
        )
    return float(found.log_likelihood / found.n_hidden)


def drift_of(lda: BaseLDA, X: Any) -> drift.Drift:
    asked: list[Question] = [drift.TokenUse(), completion.Completion()]
    return drift.drift(lda.model_, *ask(lda, X, asked, count_unknown=True))


def coherence(lda: BaseLDA, X: Any, measure: str, n_words: int, window: int | None) -> np.ndarray:
    one_of("measure", measure, quality.MEASURES)
    top_columns = lda.model_.top_columns(whole("n_words", n_words))
    if top_columns.shape[1] < 2:
        raise InputError("coherence needs at least 2 words a topic")
    question = quality.Cooccurrence(top_columns)
    if window is None and measure != "c_v":
        (together,) = ask(lda, X, [question])
        return quality.scores(together, top_columns, measure)
    if measure == "u_mass":
        raise InputError("'u_mass' counts whole documents, so it takes no window")
    window = _C_V_WINDOW if window is None else whole("window", window, 2)
    bound = bind(lda, X)
    if not bound.scorer.is_text:
        raise InputError(
            f"{measure!r} with a window of {window} tokens needs their order, so X must be text or "
            "token lists, not counts"
        )
    task = partial(_in_windows, bound.scorer, top_columns, window)
    together = _fold(bound, task, question.merge)
    return quality.scores(together, top_columns, measure)


def _in_windows(scorer: Scorer, top_columns: np.ndarray, window: int, documents: Any) -> Any:
    model, device = scorer.inference.model, scorer.inference.device
    starts, columns = inputs.vectorizer_of(model).sequence_partition(documents, device)
    return windows.in_windows(starts, columns, top_columns, model.n_words, window)


def typical_documents(lda: BaseLDA, X: Any, n: int, quote: bool) -> pd.DataFrame:
    question = ranking.Typical(whole("n", n), _quoter(lda) if quote else None)
    (leaders,) = ask(lda, X, [question])
    return question.frame(leaders, lda.model_)


def similar_documents(lda: BaseLDA, document: Any, X: Any, n: int, quote: bool) -> pd.DataFrame:
    n = whole("n", n)
    has_rows = inputs.is_table(document) or getattr(document, "ndim", 1) == 2
    bound = bind(lda, columns.eager(document) if has_rows else [document])
    shares = bound.at_once(partial(_all_shares, bound.scorer))
    if shares.shape[0] != 1:
        raise InputError(f"documents are compared with one document, not with {shares.shape[0]}")
    if not shares.nnz:
        raise InputError("the given document has no word that the model knows")
    question = ranking.Similar(n, _quoter(lda) if quote else None, shares.toarray()[0])
    (leaders,) = ask(lda, X, [question])
    return question.frame(leaders)


def _quoter(lda: BaseLDA) -> ranking.Quote:
    return partial(excerpts.quoted, words=lda.model_.word_names)


def _all_shares(scorer: Scorer, documents: Any) -> Any:
    inference, partition = scorer.read(documents)
    return inference.top_shares(partition.counts, inference.model.n_topics)


def shares_by(
    lda: BaseLDA, X: Any, by: Any, period: str | None, date_format: str | None, names: bool
) -> pd.DataFrame:
    frame = columns.as_frame("groups", by, X)
    question = group_shares.ByGroup(timelines.grouping(frame, period, date_format))
    (sums,) = ask(lda, X, [question], {"groups": frame})
    return question.frame(sums, lda.model_, names)


def pyldavis_inputs(lda: BaseLDA, X: Any) -> dict[str, Any]:
    # pyLDAvis uses documents only to size the topics, so one long document draws the same picture.
    as_one = inputs.is_lazy(X) or inputs.is_corpus(X)
    (documents,) = ask(lda, X, [export.DocumentShares(as_one)])
    return export.pyldavis_inputs(lda.model_, documents)
