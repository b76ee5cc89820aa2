"""Between an estimator and its saved form."""

from __future__ import annotations

import pkgutil
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from dask_gpulda.base.storage import Folder, without_credentials
from dask_gpulda.errors import StorageError
from dask_gpulda.estimator.base import FACTS, BaseLDA
from dask_gpulda.model.encoding import plain
from dask_gpulda.model.format import SavedModel, Tokenizer, read_model, write_model

Estimator = TypeVar("Estimator", bound=BaseLDA)

#: The classes that a folder may name, and where they are. Nothing else is imported for a file.
_ESTIMATORS = {
    "LDA": "dask_gpulda:LDA",
    "LabeledLDA": "dask_gpulda:LabeledLDA",
    "CovariateLDA": "dask_gpulda:CovariateLDA",
}


def save(lda: BaseLDA, folder: Folder, overwrite: bool, metadata: dict[str, Any] | None) -> None:
    saved = SavedModel(
        model=lda.model_,
        estimator=_name_of(type(lda)),
        parameters=_parameters(lda),
        facts={name: getattr(lda, f"{name}_") for name in FACTS},
        metadata=lda.metadata_ if metadata is None else metadata,
    )
    revision = write_model(folder, saved, overwrite, lda._origins.get(folder.place))
    # A new mapping, since copies of the estimator share the old one.
    lda._origins = {**lda._origins, folder.place: revision}


def load(asked: type[Estimator], folder: Folder, tokenizer: Tokenizer) -> Estimator:
    saved, revision = read_model(folder, tokenizer)
    parameters, vectorizer = saved.parameters, saved.model.vectorizer
    if "vectorizer" in parameters:
        was_given = parameters["vectorizer"] and vectorizer is not None
        parameters["vectorizer"] = clone(vectorizer) if was_given else None
    if parameters.get("device") == "cuda":
        parameters["device"] = "auto"
    if parameters.get("seed_words") is not None:
        parameters["seed_words"] = dict(parameters["seed_words"])
    lda = _class_for(saved.estimator, asked, folder)(**parameters)._hold(saved.model, saved.facts)
    lda.metadata_, lda._origins = saved.metadata, {folder.place: revision}
    return lda


def _parameters(lda: BaseLDA) -> dict[str, Any]:
    parameters = lda.get_params(deep=False)
    parameters.pop("storage_options", None)
    if parameters.get("checkpoint_dir") is not None:
        parameters["checkpoint_dir"] = without_credentials(plain(lda.checkpoint_dir))
    if isinstance(lda.random_state, np.random.RandomState | np.random.Generator):
        parameters["random_state"] = lda.seed_
    if "vectorizer" in parameters:
        parameters["vectorizer"] = lda.vectorizer is not None
    # As pairs, since JSON's keys would not tell topic 3 from the topic named "3".
    if parameters.get("seed_words") is not None:
        parameters["seed_words"] = list(parameters["seed_words"].items())
    return parameters


def _name_of(kind: type) -> str:
    """The name under which `kind` is saved: a user's subclass goes by that of our class."""
    ours = (base for base in kind.__mro__ if base.__module__.startswith("dask_gpulda."))
    return next(base.__name__ for base in ours if base.__name__ in _ESTIMATORS)


def _class_for(name: str, asked: type[Estimator], folder: Folder) -> type[Estimator]:
    if name == _name_of(asked):
        return asked
    if name not in _ESTIMATORS:
        raise StorageError(
            f"{folder} holds a {name!r}, which this release lacks; upgrade dask-gpulda"
        )
    if _name_of(asked) != "LDA":
        raise StorageError(f"{folder} holds a model of {name}, not {asked.__name__}; use LDA.load")
    return pkgutil.resolve_name(_ESTIMATORS[name])
