"""The topic of each token of a text, under the shares that `transform` gives that text."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dask_gpulda.errors import InputError
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text.documents import without_surrogates
from dask_gpulda.text.locating import Located

#: The most probabilities, of a word in a topic, that are held at once.
_MOST_ENTRIES = 1 << 24


def token_topics(
    model: TopicModel, texts: Sequence[str], wholes: Sequence[str] | None = None
) -> list[pd.DataFrame]:
    """For each text, a row for each of `CountVectorizer.locate`'s terms.

    A "known" term has the `topic` with the largest share times probability of the term, and that
    topic's `probability` for this token. If that topic was dropped, so is the term's `status`.
    If the texts are passages, the shares are those of the `wholes` that they come from.
    """
    if model.vectorizer is None:
        raise InputError("the model was fitted on counts, and has no vectorizer to read text with")
    counts = model.vectorizer.count_partition(list(texts if wholes is None else wholes), "cpu")
    inference = Inference(model, "cpu", trusted=True).with_dropped
    frames = []
    for text, shares in zip(texts, inference.shares(counts), strict=True):
        located = model.vectorizer.locate(text)
        known = [term.status == "known" for term in located]
        columns = [model.vectorizer.vocabulary_[t.term] for t in located if t.status == "known"]
        topics = np.full(len(located), -1)
        probabilities = np.full(len(located), np.nan)
        topics[known], probabilities[known] = _likeliest(inference, shares, columns)
        frames.append(_frame(text, located, topics, probabilities, model.n_topics))
    return frames


def _likeliest(
    inference: Inference, shares: np.ndarray, columns: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest topic of each column's word in a document, and its probability."""
    words, place = np.unique(np.array(columns, np.intp), return_inverse=True)
    topics, probabilities = np.empty(len(words), int), np.empty(len(words))
    step = _MOST_ENTRIES // len(shares)
    for first in range(0, len(words), step):
        rows = slice(first, first + step)
        weights = inference.word_probs(words[rows])[:, : len(shares)] * shares.astype(np.float64)
        topics[rows] = weights.argmax(axis=1)
        probabilities[rows] = weights.max(axis=1) / weights.sum(axis=1)
    return topics[place], probabilities[place]


def _frame(
    text: str, located: list[Located], topics: np.ndarray, probabilities: np.ndarray, n_topics: int
) -> pd.DataFrame:
    is_dropped = topics >= n_topics
    return pd.DataFrame(
        {
            "start": np.array([term.start for term in located], np.int64),
            "end": np.array([term.end for term in located], np.int64),
            "term": np.array([term.term for term in located], object),
            "topic": pd.arrays.IntegerArray(topics, mask=(topics < 0) | is_dropped),
            "probability": np.where(is_dropped, np.nan, probabilities),
            "status": np.where(
                is_dropped, "dropped", np.array([t.status for t in located], object)
            ),
            "text": np.array([without_surrogates(text[t.start : t.end]) for t in located], object),
        }
    )
