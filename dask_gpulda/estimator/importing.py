"""Makes a fitted `LDA` of another tool's model, with a vectorizer for its words."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.feature_extraction import text as sklearn_text

from dask_gpulda.base.storage import Options, Url
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import checks, inputs
from dask_gpulda.estimator.saving import Estimator
from dask_gpulda.estimator.scikit_learn import own_vectorizer
from dask_gpulda.model import importing
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer
from dask_gpulda.text.imported import guessed_parameters


def from_topic_word(
    kind: type[Estimator],
    weights: Any,
    vocabulary: Iterable[str] | None,
    doc_topic_prior: Any,
    vectorizer: Any,
) -> Estimator:
    if vocabulary is None:
        vocabulary = inputs.column_names(weights) or getattr(vectorizer, "vocabulary_", None)
    words = None if vocabulary is None else inputs.as_words(vocabulary)
    weights = importing.checked_weights(weights)
    n_topics = checks.whole("the number of topics", len(weights), 1, checks.MOST_TOPICS)
    given = 1 / n_topics if doc_topic_prior is None else doc_topic_prior
    model = importing.from_weights(weights, words, checks.doc_topic_prior(given, n_topics))
    return _holding(kind, model, vectorizer)


def from_gensim(kind: type[Estimator], model: Any, vectorizer: Any) -> Estimator:
    if not hasattr(getattr(model, "state", None), "get_lambda"):
        raise InputError(f"from_gensim takes a trained LdaModel, not this {type(model).__name__}")
    words = [model.id2word[column] for column in range(model.num_terms)]
    alpha = np.asarray(model.alpha, np.float64)
    return from_topic_word(kind, model.state.get_lambda(), words, alpha, vectorizer)


def from_sklearn(kind: type[Estimator], model: Any, vectorizer: Any) -> Estimator:
    if not hasattr(model, "components_"):
        raise InputError(
            f"from_sklearn takes a fitted LatentDirichletAllocation, not {type(model).__name__}"
        )
    words = getattr(model, "feature_names_in_", None)
    if vectorizer is not None:
        if not hasattr(vectorizer, "vocabulary_"):
            raise InputError("vectorizer must be the fitted CountVectorizer that the model read")
        words = vectorizer.vocabulary_
    if isinstance(vectorizer, sklearn_text.TfidfVectorizer):
        warnings.warn("text will be counted, and not weighted by TF-IDF", stacklevel=3)
        shared = sklearn_text.CountVectorizer().get_params().keys() - {"dtype"}
        counting = CountVectorizer(**{name: getattr(vectorizer, name) for name in shared})
        vectorizer = counting.set_params(vocabulary=words).fit([])
    alpha = getattr(model, "doc_topic_prior_", None)
    return from_topic_word(kind, model.components_, words, alpha, vectorizer)


def from_mallet(
    kind: type[Estimator], state_file: Url, vectorizer: Any, storage_options: Options
) -> Estimator:
    return _holding(kind, importing.from_mallet(state_file, storage_options), vectorizer)


def _reader_of(words: list[str], given: Any) -> CountVectorizer:
    """A fitted vectorizer is the one that the model read with, and keeps exactly its rules."""
    if given is None:
        return CountVectorizer(**guessed_parameters(words)).for_words(words)
    if isinstance(given, CountVectorizer):
        return given.for_words(words)
    own = own_vectorizer(given)
    if hasattr(given, "vocabulary_"):
        return own.set_params(vocabulary=words).fit([])
    return own.for_words(words)


def _holding(kind: type[Estimator], model: TopicModel, given: Any) -> Estimator:
    if model.words is not None:
        model = dataclasses.replace(model, vectorizer=_reader_of(model.words, given))
    facts = {"n_tokens": round(model.topic_totals.sum())}
    return kind(model.n_topics, vectorizer=given and own_vectorizer(given))._hold(model, facts)
