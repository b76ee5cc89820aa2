"""The topic of each token of a text, under the shares that `transform` gives that text."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from dask_gpulda.errors import InputError
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text.locating import Located

#: The most probabilities, of a word in a topic, that are held at once.
_MOST_ENTRIES = 1 << 24


class TokenTopics(NamedTuple):
    """A text's terms. One that is not "known" has the topic -1, and some topics may be dropped."""

    terms: list[Located]
    topics: np.ndarray
    probabilities: np.ndarray


def token_topics(
    model: TopicModel, texts: Sequence[str], wholes: Sequence[str] | None = None
) -> list[TokenTopics]:
    """Gives each token the topic with the largest share times probability of its term.

    If the texts are passages, the shares are those of the `wholes` that they come from.
    """
    if (vectorizer := model.vectorizer) is None:
        raise InputError("the model was fitted on counts, and has no vectorizer to read text with")
    counts = vectorizer.count_partition(list(texts if wholes is None else wholes), "cpu")
    inference = Inference(model, "cpu", trusted=True).with_dropped
    found = []
    for text, shares in zip(texts, inference.shares(counts), strict=True):
        terms = vectorizer.locate(text)
        known = [term.status == "known" for term in terms]
        columns = [vectorizer.vocabulary_[one.term] for one in compress(terms, known)]
        topics, probabilities = np.full(len(terms), -1), np.full(len(terms), np.nan)
        topics[known], probabilities[known] = _likeliest(inference, shares, columns)
        found.append(TokenTopics(terms, topics, probabilities))
    return found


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
