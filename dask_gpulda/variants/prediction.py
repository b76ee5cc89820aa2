"""From topic shares to labels: a label's score is its topics' share, with all topics allowed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dask_gpulda.base import alignment
from dask_gpulda.base.devices import to_host
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.inputs import is_corpus, is_lazy, is_table
from dask_gpulda.estimator.queries import ask
from dask_gpulda.lda import LDA
from dask_gpulda.model.inference import Inference, Slice
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.variants.labels import distinct_cells


@dataclass(frozen=True, eq=False)
class Predictor:
    classes: np.ndarray
    #: Each topic's index into `classes`, or -1. The labels' topics come first, in order.
    topic_labels: np.ndarray

    def probabilities(self, shares: np.ndarray) -> np.ndarray:
        owned = shares[:, : np.count_nonzero(self.topic_labels >= 0)]
        shape = len(owned), len(self.classes), owned.shape[1] // len(self.classes)
        by_label = owned.reshape(shape).sum(axis=2, dtype=np.float64)
        return by_label / by_label.sum(axis=1, keepdims=True)

    def labels(self, shares: np.ndarray) -> np.ndarray:
        return self.classes[self.probabilities(shares).argmax(axis=1)]

    def framed(self, result: np.ndarray, index: pd.Index) -> Any:
        if result.ndim == 2:
            return pd.DataFrame(result, index, self.classes)
        return pd.Series(result, index, name="label", dtype=self.classes.dtype)


def predicted(lda: LDA, X: Any, predictor: Predictor, of_shares: Callable[..., np.ndarray]) -> Any:
    """`of_shares` of the documents' shares: with the index of a Series, and lazy if `X` is."""
    empty = of_shares(np.empty((0, len(predictor.topic_labels))))
    if not (is_lazy(X) or is_corpus(X)):
        (result,) = [empty] if _is_empty(X) else ask(lda, X, [_OfShares(of_shares)])
        is_text = is_table(X) and X.ndim == 1
        return predictor.framed(result, alignment.in_pandas(X.index)) if is_text else result
    shares = lda.transform(X)
    if is_table(shares):
        meta = predictor.framed(empty, alignment.in_pandas(shares._meta.index))
        task = partial(_of_frame, predictor, of_shares)
        return shares.map_partitions(task, meta=meta, enforce_metadata=False)
    if empty.ndim == 1:
        return shares.map_blocks(of_shares, drop_axis=1, meta=empty)
    return shares.map_blocks(of_shares, chunks=(shares.chunks[0], empty.shape[1]), meta=empty)


def suggestions(lda: LDA, corpus: Any, predictor: Predictor) -> Any:
    """A lazy frame of each document's `label` and `probability`: nulls if no word is known."""
    shares = lda.transform(corpus, names=True)
    task = partial(_suggested, predictor, Inference(lda.model_, "cpu").prior_shares)
    return shares.map_partitions(task, meta=task(shares._meta), enforce_metadata=False)


def _suggested(predictor: Predictor, prior_shares: np.ndarray, shares: Any) -> pd.DataFrame:
    shares = alignment.in_pandas(shares)
    by_label = predictor.probabilities(shares.to_numpy())
    labels = pd.array(predictor.classes.tolist())[by_label.argmax(axis=1)]
    frame = pd.DataFrame({"label": labels, "probability": by_label.max(axis=1)}, shares.index)
    frame.iloc[(shares.to_numpy() == prior_shares).all(axis=1)] = None
    return frame


def accuracy(lda: LDA, X: Any, labels: Any, predictor: Predictor) -> float:
    ((n_right, n_labelled),) = ask(lda, X, [_Hits(predictor)], {"labels": labels})
    if not n_labelled:
        raise InputError("no document has a label to compare with")
    return float(n_right / n_labelled)


def _is_empty(X: Any) -> bool:
    return getattr(X, "shape", ())[:1] == (0,) or (isinstance(X, list | tuple) and not X)


def _of_frame(predictor: Predictor, of_shares: Callable[..., np.ndarray], shares: Any) -> Any:
    shares = alignment.in_pandas(shares)
    return predictor.framed(of_shares(shares.to_numpy()), shares.index)


@dataclass(frozen=True)
class _OfShares(Question):
    """Only a slice's shares exist at once, which with many labels is far less than all."""

    of_shares: Callable[..., np.ndarray]

    def answer(self, documents: Slice, partition: CorpusPart) -> np.ndarray:
        return self.of_shares(to_host(documents.shares))

    def merge(self, answers: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(answers)


@dataclass(frozen=True)
class _Hits(Question):
    """The documents whose predicted label is one of theirs, and those that have any."""

    predictor: Predictor

    def answer(self, documents: Slice, partition: CorpusPart) -> np.ndarray:
        codes, cells = distinct_cells(partition.frame("labels", documents))
        guesses = self.predictor.labels(to_host(documents.shares)).tolist()
        pairs = [(guess, cells[code]) for guess, code in zip(guesses, codes, strict=True)]
        n_right = sum(str(guess) in map(str, own) for guess, own in pairs)
        return np.array([n_right, sum(bool(own) for _, own in pairs)])

    def merge(self, answers: Sequence[np.ndarray]) -> np.ndarray:
        return np.sum(answers, axis=0)
