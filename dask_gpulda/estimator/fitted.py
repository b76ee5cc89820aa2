"""What a fitted `LDA` holds, and how it is saved. It needs neither a cluster nor a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from dask_gpulda.base.storage import Folder, Options, Url
from dask_gpulda.estimator.parameters import whole
from dask_gpulda.model.format import SavedModel, read_model, write_model
from dask_gpulda.text import CountVectorizer

#: Fitted attributes that are saved as JSON, each with an underscore after it.
_SAVED = (
    *("doc_topic_prior", "topic_word_prior", "n_iter", "n_tokens", "n_shards"),
    *("seed", "balance", "history", "device"),
)
_BUILT_ON_USE = ("components_", "vocabulary_")


class FittedModel:
    """The half of `LDA` that holds the result."""

    word_topic_: sparse.csr_matrix
    doc_topic_prior_: np.ndarray
    topic_word_prior_: float
    vectorizer_: CountVectorizer | None
    n_features_in_: int
    metadata_: dict[str, Any]
    _words: list[str] | None
    get_params: Callable[..., dict[str, Any]]

    def _hold(
        self,
        word_topic: sparse.csr_matrix,
        words: list[str] | None,
        vectorizer: CountVectorizer | None,
        **fitted: Any,
    ) -> None:
        for name in _BUILT_ON_USE:
            vars(self).pop(name, None)
        self.word_topic_, self._words, self.vectorizer_ = word_topic, words, vectorizer
        self.n_features_in_, self.metadata_ = word_topic.shape[0], {}
        for name in _SAVED:
            setattr(self, f"{name}_", fitted[name])
        self.doc_topic_prior_ = np.array(self.doc_topic_prior_, np.float64)

    def __sklearn_is_fitted__(self) -> bool:
        return "word_topic_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name not in _BUILT_ON_USE}

    @cached_property
    def components_(self) -> np.ndarray:
        """Topics by words: counts plus the prior. Built on first use."""
        check_is_fitted(self)
        components = self.word_topic_.T.astype(np.float64).toarray(order="C")
        components += self.topic_word_prior_
        return components

    @cached_property
    def vocabulary_(self) -> dict[str, int] | None:
        """The column of each word; None if the model was fitted on counts without words."""
        check_is_fitted(self)
        return None if self._words is None else {w: i for i, w in enumerate(self._words)}

    def _word_names(self) -> np.ndarray:
        return np.array(self._words or list(map(str, range(self.n_features_in_))), dtype=object)

    def _top_columns(self, n_words: int) -> np.ndarray:
        by_topic, n_words = self.word_topic_.tocsc(), min(n_words, self.n_features_in_)
        top = np.empty((by_topic.shape[1], n_words), np.intp)
        for topic, (first, end) in enumerate(
            zip(by_topic.indptr, by_topic.indptr[1:], strict=False)
        ):
            words, counts = by_topic.indices[first:end], by_topic.data[first:end]
            if len(words) > n_words:
                kept = counts >= np.partition(counts, -n_words)[-n_words]
                words, counts = words[kept], counts[kept]
            best = words[np.lexsort((words, -counts))]
            top[topic] = np.concatenate([best, np.setdiff1d(np.arange(n_words), best)])[:n_words]
        return top

    def top_words(self, n_words: int = 10) -> list[list[str]]:
        """Each topic's most probable words, in order. Words without names are column numbers."""
        check_is_fitted(self)
        return self._word_names()[self._top_columns(whole("n_words", n_words))].tolist()

    def save(
        self,
        path: Url,
        *,
        overwrite: bool = True,
        metadata: dict[str, Any] | None = None,
        storage_options: Options = None,
    ) -> None:
        """Write the model as a folder. A crash on the way leaves an earlier model there whole.

        Parameters
        ----------
        path : path or fsspec URL
        overwrite : bool
            Whether a model that is already there may be replaced.
        metadata : dict, optional
            JSON to keep with the model, in place of `metadata_`.
        storage_options : dict, optional
            Passed to fsspec. The estimator's own `storage_options` are never saved.
        """
        check_is_fitted(self)
        parameters = self.get_params(deep=False)
        del parameters["storage_options"]  # they may hold credentials
        if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
            parameters["random_state"] = vars(self)["seed_"]
        parameters["vectorizer"] = parameters["vectorizer"] is not None
        model = SavedModel(
            word_topic=self.word_topic_,
            words=self._words,
            parameters=parameters,
            fitted={name: getattr(self, f"{name}_") for name in _SAVED},
            vectorizer=None if self.vectorizer_ is None else self.vectorizer_.to_config(),
            metadata=self.metadata_ if metadata is None else metadata,
        )
        write_model(Folder(path, storage_options), model, overwrite)

    @classmethod
    def load(
        cls,
        path: Url,
        *,
        tokenizer: Callable[[str], Iterable[Any]] | None = None,
        storage_options: Options = None,
    ) -> Self:
        """Read what `save` wrote. It runs no code from the folder, and needs no GPU.

        The loaded model has ``device="auto"``, unless it was saved with ``"cpu"``.

        Parameters
        ----------
        path : path or fsspec URL
        tokenizer : callable, optional
            The function that the vectorizer was given, of which only the name is saved.
        storage_options : dict, optional
            Passed to fsspec.
        """
        model = read_model(Folder(path, storage_options))
        parameters, vectorizer = dict(model.parameters), None
        if model.vectorizer is not None:
            vectorizer = CountVectorizer.from_config(model.vectorizer, model.words or (), tokenizer)
        for_text = parameters["vectorizer"] and vectorizer is not None
        parameters["vectorizer"] = clone(vectorizer) if for_text else None
        parameters["device"] = parameters["device"].replace("cuda", "auto")
        if seeds := parameters["seed_words"]:
            parameters["seed_words"] = {int(topic): words for topic, words in seeds.items()}
        lda = cls(**parameters)
        lda._hold(model.word_topic, model.words, vectorizer, **model.fitted)
        lda.metadata_ = model.metadata
        return lda
