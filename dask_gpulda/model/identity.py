"""A model's identity: a digest of all that its results depend on."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda.model.encoding import plain
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer

#: The annex that says which input a model has counted. No result depends on it.
COUNTED = "counted"


def identity(model: TopicModel) -> str:
    """32 hex digits, which saving, pickling and the device leave as they are.

    Examples
    --------
    >>> model = TopicModel(sparse.csr_matrix([[5, 0], [1, 2]]), np.full(2, 0.1), 0.01)
    >>> identity(model) == identity(model.renamed({0: "Tides"}))
    False
    """
    described = {
        "counts": model.counts,
        "average": model.average,
        "doc_topic_prior": model.doc_topic_prior.tolist(),
        "topic_word_prior": model.topic_word_prior,
        "words": model.words,
        "names": model.given_names,
        "stability": None if model.stability is None else model.stability.tolist(),
        "vectorizer": None if model.vectorizer is None else _rules(model.vectorizer),
        "annexes": {name: annex for name, annex in model.annexes.items() if name != COUNTED},
    }
    text = json.dumps(described, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _rules(vectorizer: CountVectorizer) -> dict[str, Any]:
    """Parameters at their defaults are left out, so that a release may add one."""
    config, defaults = vectorizer.to_config(), CountVectorizer().to_config()["parameters"]
    config["parameters"] = {
        name: value
        for name, value in config["parameters"].items()
        if value != defaults[name] and name != "device"
    }
    return config


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if sparse.issparse(value):
        matrix = sparse.csr_matrix(value)
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        starts, columns = matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32)
        return [matrix.shape, starts, columns, matrix.data]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufmM":
        content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return [value.dtype.name, value.shape, hashlib.sha256(content.data).hexdigest()]
    return plain(value)
