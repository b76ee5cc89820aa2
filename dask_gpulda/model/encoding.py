"""A model as JSON and plain arrays, which is how folders and pickles hold it.

`docs/formats.md` describes the entries.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda.errors import InputError
from dask_gpulda.model.topic_model import TopicModel

FORMAT, VERSION = "dask-gpulda model", 3

#: Stores an array or a JSON value under a stem, and returns what is to stand for it.
Put = Callable[[str, Any], Any]
#: The reverse of `Put`.
Get = Callable[[Any], Any]

#: A matrix is written in blocks of words with about this many nonzeros.
_BLOCK_ENTRIES = 1 << 25


def plain(value: Any) -> Any:
    """`value` in JSON's types."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    raise InputError(f"{value!r} cannot be saved with a model, which holds only JSON and arrays")


def encode(model: TopicModel, put: Put) -> dict[str, Any]:
    """The entries for all of `model` but its vectorizer, whose functions only a pickle can hold."""
    fitted = {
        "doc_topic_prior": model.doc_topic_prior,
        "topic_word_prior": model.topic_word_prior,
        "stability": model.stability,
    }
    annexes = enumerate(sorted(model.annexes.items()))
    return {
        "shape": plain(model.counts.shape),
        "fitted": plain(fitted),
        "names": plain(dict(sorted(model.given_names.items()))),
        "blocks": _encode_counts("block", model.counts, put),
        "average": None if model.average is None else _encode_counts("average", model.average, put),
        "words": None if model.words is None else put("words", model.words),
        "annexes": {name: _encode_annex(f"annex-{i}", annex, put) for i, (name, annex) in annexes},
    }


def decode(content: Mapping[str, Any], get: Get) -> TopicModel:
    """The reverse of `encode`. Raises `ValueError` if the counts are no valid matrix."""
    fitted, n_topics, average = content["fitted"], content["shape"][1], content["average"]
    return TopicModel(
        counts=_decode_counts(content["blocks"], n_topics, get),
        doc_topic_prior=np.array(fitted["doc_topic_prior"], np.float64),
        topic_word_prior=fitted["topic_word_prior"],
        words=None if content["words"] is None else get(content["words"]),
        average=None if average is None else _decode_counts(average, n_topics, get),
        given_names={int(topic): name for topic, name in content["names"].items()},
        stability=None if fitted["stability"] is None else np.array(fitted["stability"]),
        annexes={name: _decode_annex(annex, get) for name, annex in content["annexes"].items()},
    )


def _encode_matrix(stem: str, matrix: sparse.csr_matrix, columns: Any, put: Put) -> dict[str, Any]:
    """`columns` is the type in which they are stored."""
    arrays = {
        "starts": matrix.indptr.astype(np.int64),
        "topics": matrix.indices.astype(columns),
        "counts": matrix.data,
    }
    return {name: put(f"{stem}-{name}", array) for name, array in arrays.items()}


def _decode_matrix(entry: Mapping[str, Any], n_columns: int, get: Get) -> sparse.csr_matrix:
    counts, columns, starts = (get(entry[name]) for name in ("counts", "topics", "starts"))
    shape = len(starts) - 1, n_columns
    matrix = sparse.csr_matrix((counts, columns.astype(np.int32), starts), shape)
    matrix.check_format()
    return matrix


def _encode_counts(stem: str, counts: sparse.csr_matrix, put: Put) -> list[dict[str, Any]]:
    cuts = np.searchsorted(counts.indptr, np.arange(_BLOCK_ENTRIES, counts.nnz, _BLOCK_ENTRIES))
    edges = pairwise([0, *cuts.tolist(), counts.shape[0]])
    return [
        _encode_matrix(f"{stem}-{block}", counts[first:end], np.uint16, put)
        for block, (first, end) in enumerate(edges)
    ]


def _decode_counts(blocks: list[dict[str, Any]], n_topics: int, get: Get) -> sparse.csr_matrix:
    return sparse.vstack([_decode_matrix(block, n_topics, get) for block in blocks], format="csr")


def _encode_annex(stem: str, annex: Mapping[str, Any], put: Put) -> dict[str, Any]:
    """The JSON, with null for each array, and the arrays, each with the keys that lead to it."""
    arrays: list[dict[str, Any]] = []

    def without_arrays(value: Any, keys: list[str | int]) -> Any:
        if isinstance(value, np.ndarray) or sparse.issparse(value):
            arrays.append({"at": keys, **_encode_array(f"{stem}-{len(arrays)}", value, put)})
            return None
        if isinstance(value, Mapping):
            if not all(isinstance(key, str) for key in value):
                raise InputError(f"the keys of a model's annex must be text, not {[*value]!r:.80}")
            return {key: without_arrays(item, [*keys, key]) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [without_arrays(item, [*keys, i]) for i, item in enumerate(value)]
        return plain(value)

    return {"values": put(stem, without_arrays(annex, [])), "arrays": arrays}


def _decode_annex(entry: Mapping[str, Any], get: Get) -> dict[str, Any]:
    annex = get(entry["values"])
    for array in entry["arrays"]:
        holder = annex
        for key in array["at"][:-1]:
            holder = holder[key]
        holder[array["at"][-1]] = _decode_array(array, get)
    return annex


def _encode_array(stem: str, array: Any, put: Put) -> dict[str, Any]:
    shape = plain(array.shape)
    if sparse.issparse(array):
        matrix = sparse.csr_matrix(array)
        return {"shape": shape, "sparse": _encode_matrix(stem, matrix, np.int32, put)}
    if array.dtype == object:  # NumPy would pickle these.
        return {"shape": shape, "objects": put(stem, plain(list(array.ravel())))}
    return {"shape": shape, "dense": put(stem, array)}


def _decode_array(entry: Mapping[str, Any], get: Get) -> Any:
    if "sparse" in entry:
        return _decode_matrix(entry["sparse"], entry["shape"][1], get)
    if "objects" in entry:
        return np.fromiter(get(entry["objects"]), object).reshape(entry["shape"])
    return get(entry["dense"])
