"""Between an `LDA` and its saved form."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from dask_gpulda.base.storage import Folder
from dask_gpulda.estimator.base import FACTS, RELEASE_1_PARAMETERS, BaseLDA
from dask_gpulda.model.format import SavedModel, read_model, write_model

Estimator = TypeVar("Estimator", bound=BaseLDA)


def save(lda: BaseLDA, folder: Folder, overwrite: bool, metadata: dict[str, Any] | None) -> None:
    model, parameters = lda.model_, lda._without_credentials().get_params(deep=False)
    del parameters["storage_options"]
    if isinstance(lda.random_state, np.random.RandomState | np.random.Generator):
        parameters["random_state"] = lda.seed_
    parameters["vectorizer"] = lda.vectorizer is not None
    facts = {name: getattr(lda, f"{name}_") for name in FACTS}
    metadata = lda.metadata_ if metadata is None else metadata
    write_model(folder, SavedModel(model, parameters, facts, metadata), overwrite)


def load(
    kind: type[Estimator], folder: Folder, tokenizer: Callable[[str], Iterable[Any]] | None
) -> Estimator:
    saved = read_model(folder, tokenizer)
    parameters, vectorizer = {**RELEASE_1_PARAMETERS, **saved.parameters}, saved.model.vectorizer
    was_given = parameters["vectorizer"] and vectorizer is not None
    parameters["vectorizer"] = clone(vectorizer) if was_given else None
    parameters["device"] = parameters["device"].replace("cuda", "auto")
    if seeds := parameters["seed_words"]:
        parameters["seed_words"] = {int(topic): words for topic, words in seeds.items()}
    lda = kind(**parameters)._hold(saved.model, saved.facts)
    lda.metadata_ = saved.metadata
    return lda
