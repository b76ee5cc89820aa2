"""The methods by which an `LDA` takes other tools' models, and gives its topics to them."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.feature_extraction import text as sklearn_text

from dask_gpulda import estimator
from dask_gpulda.base.storage import Options, Url, write_file
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import checks, inputs
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.checks import whole
from dask_gpulda.model import export, importing
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer
from dask_gpulda.text.imported import guessed_parameters


class Exchangeable(BaseLDA):
    """``docs/other-tools.md`` has the details."""

    def topics_frame(self, n_words: int = 10) -> pd.DataFrame:
        """A row for each top word of each topic: topic, rank, word, probability, count and name."""
        return export.topics_frame(self.model_, whole("n_words", n_words))

    def to_parquet(self, path: Url, n_words: int = 10, *, storage_options: Options = None) -> None:
        """Write `topics_frame(n_words)` as one Parquet file."""
        write_file(path, self.topics_frame(n_words).to_parquet(index=False), storage_options)

    def to_mallet_keys(
        self, path: Url | None = None, n_words: int = 20, *, storage_options: Options = None
    ) -> str:
        """The text of MALLET's topic-keys file, which is also written to `path` if one is given."""
        keys = export.mallet_keys(self.model_, whole("n_words", n_words))
        if path is not None:
            write_file(path, keys.encode(), storage_options)
        return keys

    def to_pyldavis(self, X: Any) -> dict[str, Any]:
        """The arguments for ``pyLDAvis.prepare(**arguments)``, with the model's topic numbers."""
        return estimator.queries.pyldavis_inputs(self, X)

    def to_gensim(self) -> Any:
        """A ``gensim.models.LdaModel`` with the same topics, priors and words. Needs gensim."""
        return export.gensim_model(self.model_)

    @classmethod
    def from_topic_word(
        cls,
        weights: Any,
        vocabulary: Iterable[str] | None,
        doc_topic_prior: Any = None,
        *,
        vectorizer: Any = None,
    ) -> Self:
        """A fitted model from topics by words, as counts or probabilities.

        `vectorizer` has the rules by which text is cut into these words; None takes plain words.
        """
        if vocabulary is None:
            vocabulary = inputs.column_names(weights) or getattr(vectorizer, "vocabulary_", None)
        words = None if vocabulary is None else inputs.as_words(vocabulary)
        weights = importing.checked_weights(weights)
        n_topics = whole("the number of topics", len(weights), 1, checks.MOST_TOPICS)
        given = 1 / n_topics if doc_topic_prior is None else doc_topic_prior
        model = importing.from_weights(weights, words, checks.doc_topic_prior(given, n_topics))
        return cls._holding(model, vectorizer)

    @classmethod
    def from_gensim(cls, model: Any, *, vectorizer: Any = None) -> Self:
        """A fitted model from gensim's `LdaModel` or `LdaMulticore`."""
        if not hasattr(getattr(model, "state", None), "get_lambda"):
            kind = type(model).__name__
            raise InputError(f"from_gensim takes a trained LdaModel, not this {kind}")
        words = [model.id2word[column] for column in range(model.num_terms)]
        alpha = np.asarray(model.alpha, np.float64)
        return cls.from_topic_word(model.state.get_lambda(), words, alpha, vectorizer=vectorizer)

    @classmethod
    def from_sklearn(cls, model: Any, vectorizer: Any = None) -> Self:
        """A fitted model from scikit-learn's, and the fitted vectorizer that made its counts."""
        if not hasattr(model, "components_"):
            raise InputError(
                f"from_sklearn takes a fitted LatentDirichletAllocation, not {type(model).__name__}"
            )
        words = getattr(model, "feature_names_in_", None)
        if vectorizer is not None:
            if not hasattr(vectorizer, "vocabulary_"):
                raise InputError(
                    "vectorizer must be the fitted CountVectorizer that the model read"
                )
            words = vectorizer.vocabulary_
        if isinstance(vectorizer, sklearn_text.TfidfVectorizer):
            warnings.warn("text will be counted, and not weighted by TF-IDF", stacklevel=2)
            shared = sklearn_text.CountVectorizer().get_params().keys() - {"dtype"}
            counting = CountVectorizer(**{name: getattr(vectorizer, name) for name in shared})
            vectorizer = counting.set_params(vocabulary=words).fit([])
        alpha = getattr(model, "doc_topic_prior_", None)
        return cls.from_topic_word(model.components_, words, alpha, vectorizer=vectorizer)

    @classmethod
    def from_mallet(
        cls, state_file: Url, *, vectorizer: Any = None, storage_options: Options = None
    ) -> Self:
        """A fitted model from the file that MALLET's ``--output-state`` writes."""
        return cls._holding(importing.from_mallet(state_file, storage_options), vectorizer)

    @classmethod
    def _holding(cls, model: TopicModel, given: Any) -> Self:
        own = None if given is None else estimator.scikit_learn.own_vectorizer(given)
        if model.words is not None:
            model = dataclasses.replace(model, vectorizer=_reader_of(model.words, given))
        facts = {"n_tokens": round(model.topic_totals.sum())}
        return cls(model.n_topics, vectorizer=own)._hold(model, facts)


def _reader_of(words: list[str], given: Any) -> CountVectorizer:
    """A fitted vectorizer is the one that the model read with, and keeps exactly its rules."""
    if given is None:
        return CountVectorizer(**guessed_parameters(words)).for_words(words)
    if isinstance(given, CountVectorizer):
        return given.for_words(words)
    own = estimator.scikit_learn.own_vectorizer(given)
    if hasattr(given, "vocabulary_"):
        return own.set_params(vocabulary=words).fit([])
    return own.for_words(words)
