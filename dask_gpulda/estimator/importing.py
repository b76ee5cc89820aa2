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


def from_topic_word(
    kind: type[Estimator],
    weights: Any,
    vocabulary: Iterable[str] | None,
    doc_topic_prior: Any,
    vectorizer: Any,
) -> Estimator:
    words = inputs.column_names(weights) if vocabulary is None else inputs.as_words(vocabulary)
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
        vectorizer = CountVectorizer(**{name: getattr(vectorizer, name) for name in shared})
    alpha = getattr(model, "doc_topic_prior_", None)
    return from_topic_word(kind, model.components_, words, alpha, vectorizer)


def from_mallet(
    kind: type[Estimator], state_file: Url, vectorizer: Any, storage_options: Options
) -> Estimator:
    return _holding(kind, importing.from_mallet(state_file, storage_options), vectorizer)


def _holding(kind: type[Estimator], model: TopicModel, given: Any) -> Estimator:
    if model.words is not None:
        # The other tool's rules are not known, so text is only cut into words and looked up.
        lowercase = all(word == word.lower() for word in model.words)
        plain = CountVectorizer(lowercase=lowercase, keep_marks=True)
        vectorizer = own_vectorizer(given or plain).set_params(vocabulary=model.words)
        model = dataclasses.replace(model, vectorizer=vectorizer.fit([]))
    facts = {"n_tokens": round(model.topic_totals.sum())}
    return kind(model.n_topics, vectorizer=given and own_vectorizer(given))._hold(model, facts)
