"""The estimator: parameters and scikit-learn's conventions, and no algorithm."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.feature_extraction import text as sklearn_text
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dask_gpulda.base.cells import wrong_width
from dask_gpulda.base.client import current_client, resolve_device
from dask_gpulda.base.storage import Options, Url
from dask_gpulda.cluster.fit import fit
from dask_gpulda.cluster.job import Job
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import apply, inputs, parameters
from dask_gpulda.estimator.fitted import FittedModel
from dask_gpulda.estimator.inspection import TopicInspection
from dask_gpulda.estimator.progress import reporting
from dask_gpulda.model.inference import Topics
from dask_gpulda.sampling.protocol import Priors
from dask_gpulda.text import CountVectorizer, default_vectorizer, is_text


class LDA(  # type: ignore[call-arg]
    FittedModel,
    TopicInspection,
    CallbackSupportMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # scikit-learn's wrapper would compute a lazy result
):
    """Latent Dirichlet allocation, on GPUs or CPUs, in this process or on the current Dask client.

    Parameters
    ----------
    n_components : int
        The number of topics, from 1 to 32,768.
    doc_topic_prior : float or array of shape (n_components,), optional
    topic_word_prior : float, optional
        A given prior stays fixed; one left at None is learned.
    learning_method : {"gibbs", "gibbs-strict", "cvb", "cvb0"}
        Only "cvb0" takes fractional counts.
    max_iter : int
        Sweeps over all tokens.
    evaluate_every : int
        Record the log-likelihood and the speed in `history_` every so many sweeps; 0 is never.
    perp_tol : float, optional
        Stop when perplexity falls by less than this fraction between two evaluations.
    device : {"auto", "cuda", "cpu"}
        "auto" is "cuda" if every worker has a GPU.
    n_jobs : int, optional
        CPU threads; None is the worker's threads, or all cores without a cluster.
    schedule : {"diagonal", "allreduce"}
        How shards share the word-topic counts.
    n_shards : int, optional
        Document shards; None is one for each worker, and fewer where that is faster.
    n_processors : int, optional
        The processors inside a shard, for the methods other than "gibbs".
    accumulator : str
        The method of the sparse products that reduce counts; see `dask_gpulda.spgemm`.
    checkpoint_dir : path or fsspec URL, optional
        Where checkpoints go. The same call resumes from them.
    checkpoint_every : str or int
        A duration or a number of sweeps. Without `checkpoint_dir`, state is copied between workers.
    storage_options : dict, optional
        Passed to fsspec for `checkpoint_dir`.
    memory_limit : str or int, optional
        Device memory that a worker may use, such as "8GB". Past it, tokens are streamed.
    vectorizer : CountVectorizer, optional
        Turns text into counts; None is `default_vectorizer()`. A copy of it is fitted.
    seed_words : dict, optional
        Words to pull topics towards, by topic number.
    random_state : int or RandomState, optional
    verbose : int
        Whether to show progress, speed and time left on standard error.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features_in_)
        Counts plus the prior.
    word_topic_ : sparse matrix of shape (n_features_in_, n_components)
        The counts alone.
    vocabulary_, vectorizer_
        None if the model was fitted on bare counts.
    doc_topic_prior_, topic_word_prior_, n_iter_, n_tokens_, n_features_in_, history_
    device_, n_shards_, seed_
        What the fit chose. With the data and the parameters, these fix the model bit for bit.
    balance_ : float
        The share of their time that shards and processors had tokens to sample.

    Examples
    --------
    >>> texts = ["rocket orbit launch rocket", "bread flour oven bread"] * 20
    >>> lda = LDA(n_components=2, max_iter=50, random_state=0).fit(texts)
    >>> sorted(words[0] for words in lda.top_words(1))
    ['bread', 'rocket']
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: Any = None,
        topic_word_prior: float | None = None,
        learning_method: str = "gibbs",
        max_iter: int = 500,
        evaluate_every: int = 0,
        perp_tol: float | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        schedule: str = "diagonal",
        n_shards: int | None = None,
        n_processors: int | None = None,
        accumulator: str = "auto",
        checkpoint_dir: Url | None = None,
        checkpoint_every: str | int = "60s",
        storage_options: Options = None,
        memory_limit: str | int | None = None,
        vectorizer: CountVectorizer | None = None,
        seed_words: Mapping[int, Iterable[str]] | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.learning_method = learning_method
        self.max_iter = max_iter
        self.evaluate_every = evaluate_every
        self.perp_tol = perp_tol
        self.device = device
        self.n_jobs = n_jobs
        self.schedule = schedule
        self.n_shards = n_shards
        self.n_processors = n_processors
        self.accumulator = accumulator
        self.checkpoint_dir = checkpoint_dir
        self.checkpoint_every = checkpoint_every
        self.storage_options = storage_options
        self.memory_limit = memory_limit
        self.vectorizer = vectorizer
        self.seed_words = seed_words
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: None = None, *, vocabulary: Iterable[str] | None = None) -> Self:
        """Learn the topics.

        Parameters
        ----------
        X : text, token lists, a documents by words matrix, or a `Corpus`; eager or Dask
        y : ignored
        vocabulary : sequence of str, optional
            The word of each column, when `X` is counts.
        """
        job, names = self._job(), None
        X, words = inputs.unwrap(X, vocabulary)
        if is_text(X):
            vectorizer = self._new_vectorizer(words)
            counts = vectorizer.fit_transform(X)
            words = vectorizer.get_feature_names_out().tolist()
        else:
            vectorizer, counts, names = None, inputs.as_matrix(X), inputs.column_names(X)
        self._fit(counts, words or names, vectorizer, job)
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def partial_fit(
        self,
        X: Any,
        y: None = None,
        *,
        decay: float = 1.0,
        grow_vocabulary: bool = False,
        vocabulary: Iterable[str] | None = None,
    ) -> Self:
        """Add documents to the model, for `max_iter` sweeps. Topics keep their numbers and priors.

        Parameters
        ----------
        X, y, vocabulary : as for `fit`, which the first call is
        decay : float in (0, 1]
            What the model's counts are multiplied by first, so that old documents fade.
        grow_vocabulary : bool
            Whether to add the new words of `X`; otherwise they are left out.
        """
        if not isinstance(decay, Real) or not 0 < float(decay) <= 1:
            raise InputError(f"decay must be above 0 and at most 1, not {decay!r}")
        if not self.__sklearn_is_fitted__():
            return self.fit(X, vocabulary=vocabulary)
        return self._update(
            *inputs.unwrap(X, vocabulary, self.n_features_in_), float(decay), grow_vocabulary
        )

    def transform(self, X: Any, top: int | None = None) -> Any:
        """Each document's topic shares, which sum to 1. Lazy if `X` is.

        Parameters
        ----------
        X : as for `fit`
        top : int, optional
            Keep only this many shares a document.

        Returns
        -------
        A float32 array, or for a Series or a frame, a frame with its index and the columns
        ``topic_0``, ... With `top`, a CSR matrix or the columns ``top_topic_1``, ``top_share_1``...
        """
        X, scorer = self._scorer(X)
        if top is not None:
            top = min(parameters.whole("top", top), self.word_topic_.shape[1])
        return self._as_configured(apply.transform(current_client(), X, scorer, top), top)

    def fit_transform(self, X: Any, y: None = None, **fit_params: Any) -> Any:
        """`fit`, then `transform`."""
        X = list(X) if hasattr(X, "__next__") else X
        return self.fit(X, **fit_params).transform(X)

    def score(self, X: Any, y: None = None) -> float:
        """The log-likelihood of a hidden token, by document completion; higher is better.

        Each document's tokens are dealt into two halves by a hash of its content. Its topic shares
        are inferred from one half, and the other is scored.
        """
        log_likelihood, n_hidden = apply.completion(current_client(), *self._scorer(X))
        if not n_hidden:
            raise InputError("there is no token to score: X has too few words that the model knows")
        return log_likelihood / n_hidden

    def perplexity(self, X: Any) -> float:
        """``exp(-score(X))``; lower is better."""
        return math.exp(-self.score(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """``topic_0``, ``topic_1``, ..."""
        check_is_fitted(self)
        return np.array(apply.topic_names(self.word_topic_.shape[1]), dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` return "pandas" or "polars" frames; lazy results become Dask frames."""
        if transform not in (None, "default", "pandas", "polars"):
            raise InputError(
                f"transform must be 'default', 'pandas' or 'polars', not {transform!r}"
            )
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # the name that `clone` copies
        return self

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. ``vectorizer__min_df`` and the like also reach the default one."""
        nested = any(name.startswith("vectorizer__") for name in params)
        if nested and params.get("vectorizer", self.vectorizer) is None:
            params["vectorizer"] = default_vectorizer()
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _job(self) -> Job:
        job = parameters.make_job(self, "cpu")  # a wrong parameter is named before any waiting
        return dataclasses.replace(job, device=resolve_device(self.device, current_client()))

    def _new_vectorizer(self, words: list[str] | None) -> CountVectorizer:
        given = default_vectorizer() if self.vectorizer is None else self.vectorizer
        if type(given) is sklearn_text.CountVectorizer:
            given = CountVectorizer(**given.get_params())
        if not isinstance(given, CountVectorizer):
            raise InputError(f"vectorizer must be a CountVectorizer, not {type(given).__name__}")
        vectorizer = self._on_device(clone(given))
        return vectorizer if words is None else vectorizer.set_params(vocabulary=words)

    def _on_device(self, vectorizer: CountVectorizer) -> CountVectorizer:
        """Text stays off the GPU if the model does. Otherwise it takes cuDF where there is one."""
        return (
            copy.copy(vectorizer).set_params(device="cpu") if self.device == "cpu" else vectorizer
        )

    def _fit(
        self, counts: Any, words: list[str] | None, vectorizer: CountVectorizer | None, job: Job
    ) -> None:
        if words is not None and len(words) != counts.shape[1]:
            raise InputError(f"there are {len(words)} words for {counts.shape[1]} columns")
        if self.seed_words:
            columns = None if words is None else {word: i for i, word in enumerate(words)}
            job = dataclasses.replace(job, seeds=parameters.seed_pairs(self.seed_words, columns))
        with reporting(self, job.device, job.max_iter) as report:
            result = fit(current_client(), counts, job, report)._asdict()
            result["doc_topic_prior"], result["topic_word_prior"] = result.pop("priors")
            self._hold(words=words, vectorizer=vectorizer, device=job.device, **result)

    @with_callbacks
    def _update(self, X: Any, named: list[str] | None, decay: float, grow: bool) -> Self:
        job, words, vectorizer = self._job(), self._words, self.vectorizer_
        if job.n_topics != self.word_topic_.shape[1]:
            raise InputError(
                f"n_components is {job.n_topics}, but the model has {self.word_topic_.shape[1]} "
                "topics; partial_fit cannot change their number"
            )
        if not grow:
            counts = self._as_counts(X, named)
        elif is_text(X):
            vectorizer = self._on_device(self._text_vectorizer()).grown(X)
            counts, words = vectorizer.transform(X), vectorizer.get_feature_names_out().tolist()
        elif words is not None and vectorizer is None and named is not None:
            words = list(dict.fromkeys(words + named))
            counts = inputs.aligned(inputs.as_matrix(X), named, {w: i for i, w in enumerate(words)})
        else:
            raise InputError("grow_vocabulary needs the kind of input, with words, that was fitted")
        earlier = sparse.csr_matrix(self.word_topic_ * (1 if decay == 1 else decay), copy=True)
        earlier.resize(counts.shape[1], job.n_topics)
        alpha, beta = self.doc_topic_prior_, self.topic_word_prior_
        self._fit(counts, words, vectorizer, dataclasses.replace(job, earlier=earlier))
        # The new documents alone may be too few to learn priors from.
        if job.doc_topic_prior is None:
            self.doc_topic_prior_ = alpha
        if job.topic_word_prior is None:
            self.topic_word_prior_ = beta
        return self

    def _text_vectorizer(self) -> CountVectorizer:
        if self.vectorizer_ is None:
            raise InputError("X is text, but the model was fitted on counts and has no vectorizer")
        return self.vectorizer_

    def _as_counts(self, X: Any, vocabulary: list[str] | None = None) -> Any:
        """`X` as counts in the model's columns."""
        check_is_fitted(self)
        X, words = inputs.unwrap(X, vocabulary, self.n_features_in_)
        if is_text(X):
            return self._on_device(self._text_vectorizer()).transform(X)
        counts, words = inputs.as_matrix(X), words or inputs.column_names(X)
        if words is not None and self.vocabulary_ is not None and len(words) == counts.shape[1]:
            return inputs.aligned(counts, words, self.vocabulary_)
        if counts.shape[1] != self.n_features_in_:
            raise wrong_width(counts.shape[1], self.n_features_in_)
        return counts

    def _scorer(self, X: Any) -> tuple[Any, apply.Scorer]:
        """The documents, and the model in the form in which it is applied to them."""
        check_is_fitted(self)
        priors = Priors(self.doc_topic_prior_, self.topic_word_prior_)
        device = resolve_device(self.device, current_client())
        topics = Topics(self.word_topic_, priors, device, parameters.n_threads(self.n_jobs))
        documents, words = inputs.unwrap(X, n_words=self.n_features_in_)
        if is_text(documents):
            return documents, apply.Scorer(topics, self._text_vectorizer())
        if apply.is_table(documents) and documents.ndim == 2:
            return inputs.aligned_frame(documents, self._words, self.n_features_in_), apply.Scorer(
                topics, None
            )
        return self._as_counts(documents, words), apply.Scorer(topics, None)

    def _as_configured(self, shares: Any, top: int | None) -> Any:
        configured = getattr(self, "_sklearn_output_config", {}).get("transform")
        library = configured or get_config()["transform_output"]
        return shares if library == "default" else apply.in_library(shares, top, library)
