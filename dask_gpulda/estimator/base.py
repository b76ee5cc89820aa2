"""What `LDA` holds, its parameters and its fitted attributes, by scikit-learn's conventions."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from dask_gpulda.base import upgrades
from dask_gpulda.base.credentials import hidden, revealed
from dask_gpulda.base.storage import Options, Url, check_version
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.checks import one_of
from dask_gpulda.model import encoding
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer, boilerplate, default_vectorizer

#: What a fit records beside the model, with the values of a model that was not fitted here. Each
#: is an attribute with an underscore after it, and is saved.
FACTS: dict[str, Any] = {
    "n_iter": 0,
    "n_tokens": 0,
    "n_shards": None,
    "seed": None,
    "balance": None,
    "history": [],
    "device": None,
    "transport": None,
    "n_init": None,
    "schedule": None,
}

#: The key of `metadata_` under which the command lists the runs that made a model.
RUNS = "runs"

#: The parameters that may hold credentials. A `Pipeline` shows them without asking this class.
_SECRET = ("checkpoint_dir", "storage_options")


class BaseLDA(CallbackSupportMixin, TransformerMixin, BaseEstimator):
    """The state of an `LDA`, whose docstring describes the parameters and attributes."""

    n_iter_: int
    n_tokens_: int
    seed_: int | None
    history_: list[dict[str, Any]]
    metadata_: dict[str, Any]
    #: The revision that this model was last loaded from or saved as, in each folder.
    _origins: Mapping[str, str] = {}
    #: Whether `transform` answers a frame of counts with an array, as scikit-learn does.
    _counts_give_arrays = False

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: Any = None,
        topic_word_prior: float | None = None,
        learning_method: str = "gibbs",
        max_iter: int | str = "auto",
        average: bool | str = "auto",
        n_init: int | str = "auto",
        evaluate_every: int = 0,
        perp_tol: float | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        schedule: str = "auto",
        transport: str = "auto",
        n_shards: int | None = None,
        n_processors: int | None = None,
        accumulator: str = "auto",
        checkpoint_dir: Url | None = None,
        checkpoint_every: str | int = "60s",
        storage_options: Options = None,
        memory_limit: str | int | None = None,
        vectorizer: CountVectorizer | None = None,
        seed_words: Mapping[int | str, Iterable[str]] | None = None,
        random_state: Any = None,
        verbose: int = 0,
        learning_decay: float | None = None,
        learning_offset: float | None = None,
        batch_size: int | None = None,
        total_samples: float | None = None,
        mean_change_tol: float | None = None,
        max_doc_update_iter: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.learning_method = learning_method
        self.max_iter = max_iter
        self.average = average
        self.n_init = n_init
        self.evaluate_every = evaluate_every
        self.perp_tol = perp_tol
        self.device = device
        self.n_jobs = n_jobs
        self.schedule = schedule
        self.transport = transport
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
        self.learning_decay = learning_decay
        self.learning_offset = learning_offset
        self.batch_size = batch_size
        self.total_samples = total_samples
        self.mean_change_tol = mean_change_tol
        self.max_doc_update_iter = max_doc_update_iter

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. ``vectorizer__min_df`` and the like also reach the default one."""
        nested = any(name.startswith("vectorizer__") for name in params)
        if nested and params.get("vectorizer", self.vectorizer) is None:
            params["vectorizer"] = default_vectorizer()
        return super().set_params(**params)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` return "pandas" or "polars" frames; lazy results become Dask frames."""
        if transform is not None:
            library = one_of("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": library}  # the name that `clone` copies
        return self

    def _hold(self, model: TopicModel, facts: Mapping[str, Any]) -> Self:
        """Take a new model. `facts` has those of `FACTS` that are known."""
        self.metadata_, self._origins = {}, {}
        return self._revise(model, facts)

    def _revise(self, model: TopicModel, facts: Mapping[str, Any] | None = None) -> Self:
        """Take a changed form of the model, and if it was sampled again the new `facts`."""
        self.__dict__.pop("_components", None)
        self._model = model
        # The command's runs no longer say how this model was made.
        self.metadata_ = {key: value for key, value in self.metadata_.items() if key != RUNS}
        if facts is not None:
            for name, unknown in FACTS.items():
                setattr(self, f"{name}_", facts.get(name, copy.copy(unknown)))
        return self

    def _suit(self, model: TopicModel) -> None:
        """Take the parameters that go with the topics of `model`."""
        self.n_components = model.n_topics
        if self.doc_topic_prior is not None:
            self.doc_topic_prior = model.doc_topic_prior.tolist()

    @property
    def _facts(self) -> dict[str, Any]:
        return {name: getattr(self, f"{name}_") for name in FACTS}

    @property
    def model_(self) -> TopicModel:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")
        return self._model

    @property
    def word_topic_(self) -> sparse.csr_matrix:
        return self.model_.counts

    @property
    def doc_topic_prior_(self) -> np.ndarray:
        return self.model_.doc_topic_prior

    @property
    def topic_word_prior_(self) -> float:
        return self.model_.topic_word_prior

    @property
    def vectorizer_(self) -> CountVectorizer | None:
        return self.model_.vectorizer

    @property
    def components_(self) -> np.ndarray:
        if "_components" not in vars(self):
            self._components = self.model_.components()
        return self._components

    @components_.setter
    def components_(self, components: np.ndarray) -> None:
        warnings.warn(
            "components_ is a copy, so transform, top_words and save ignore what is assigned to "
            "it; LDA.from_topic_word(weights, vocabulary) makes a model of other topics",
            stacklevel=2,
        )
        self._components = components

    @property
    def vocabulary_(self) -> dict[str, int] | None:
        return self.model_.vocabulary

    @property
    def n_features_in_(self) -> int:
        return self.model_.n_words

    @property
    def topic_names_(self) -> list[str]:
        return list(self.model_.names)

    @property
    def boilerplate_words_(self) -> list[str]:
        return boilerplate([words for words in self.model_.top_words(10) if words])

    @property
    def stability_(self) -> np.ndarray | None:
        return self.model_.stability

    @property
    def origins_(self) -> list[list[int]]:
        if "origins" not in self.model_.annexes:
            raise AttributeError("only a model that dask_gpulda.editing has made has origins_")
        return [list(topics) for topics in self.model_.annexes["origins"]["topics"]]

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, hidden(value) if name in _SECRET else value)

    def __copy__(self) -> Self:
        """Shares the model, which going by way of `__getstate__` would rebuild."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The model goes in its versioned format, so that a pickle names no internal class."""
        state = {name: revealed(value) for name, value in super().__getstate__().items()}
        state.pop("_components", None)
        state.pop("_origins", None)
        if model := state.pop("_model", None):
            state["_encoded"] = encoding.encode(model, put=lambda stem, value: value)
            state["_encoded"]["vectorizer"] = model.vectorizer
        return {**state, "_version": encoding.VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrades.estimator_state(dict(state))
        check_version("this pickle", state.pop("_version"), encoding.VERSION)
        if content := state.pop("_encoded", None):
            model = encoding.decode(content, get=lambda value: value)
            state["_model"] = dataclasses.replace(model, vectorizer=content["vectorizer"])
        # A parameter that is newer than the pickle takes its default.
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:
                setattr(self, name, parameter.default)
        for name, value in state.items():
            setattr(self, name, value)


def model_of(lda: Any) -> TopicModel:
    """For a public function that takes an estimator."""
    if not (isinstance(lda, BaseLDA) and lda.__sklearn_is_fitted__()):
        raise InputError(f"the model must be a fitted LDA, which this {type(lda).__name__} is not")
    return lda.model_
