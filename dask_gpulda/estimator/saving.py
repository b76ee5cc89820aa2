"""Between an estimator and its saved form."""

from __future__ import annotations

import pkgutil
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import clone

from dask_gpulda.base.storage import Folder, Options, Url, without_credentials
from dask_gpulda.errors import StorageError
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.model.encoding import plain
from dask_gpulda.model.format import SavedModel, Tokenizer, read_model, write_model

Estimator = TypeVar("Estimator", bound=BaseLDA)

#: The classes that a folder may name. Nothing else is imported for a file.
_ESTIMATORS = ("LDA", "LabeledLDA", "CovariateLDA")


class Saveable(BaseLDA):
    """The methods by which an `LDA` becomes a folder, and comes back."""

    def save(
        self,
        path: Url,
        *,
        overwrite: bool = True,
        metadata: dict[str, Any] | None = None,
        storage_options: Options = None,
    ) -> None:
        """Write the model as a folder. A crash on the way leaves an earlier model there whole.

        `metadata` is JSON to keep with the model, in place of `metadata_`.
        """
        folder = Folder(path, storage_options)
        saved = SavedModel(
            model=self.model_,
            estimator=_name_of(type(self)),
            parameters=_parameters(self),
            facts=self._facts,
            metadata=self.metadata_ if metadata is None else metadata,
        )
        revision = write_model(folder, saved, overwrite, self._origins.get(folder.place))
        # A new mapping, since copies of the estimator share the old one.
        self._origins = {**self._origins, folder.place: revision}

    @classmethod
    def load(
        cls, path: Url, *, tokenizer: Tokenizer = None, storage_options: Options = None
    ) -> Self:
        """Read what `save` wrote. It runs no code from the folder, and needs no GPU.

        `tokenizer` is the function that the vectorizer was given, of which only the name is saved.
        The loaded model has ``device="auto"``, unless it was saved with ``"cpu"``.
        """
        folder = Folder(path, storage_options)
        saved, revision = read_model(folder, tokenizer)
        kind = _class_for(saved.estimator, cls, folder)
        lda = kind(**_arguments(saved))._hold(saved.model, saved.facts)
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


def _arguments(saved: SavedModel) -> dict[str, Any]:
    """The reverse of `_parameters`."""
    arguments, vectorizer = dict(saved.parameters), saved.model.vectorizer
    if "vectorizer" in arguments:
        was_given = arguments["vectorizer"] and vectorizer is not None
        arguments["vectorizer"] = clone(vectorizer) if was_given else None
    if arguments.get("device") == "cuda":
        arguments["device"] = "auto"
    if arguments.get("seed_words") is not None:
        arguments["seed_words"] = dict(arguments["seed_words"])
    return arguments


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
    return pkgutil.resolve_name(f"dask_gpulda:{name}")
