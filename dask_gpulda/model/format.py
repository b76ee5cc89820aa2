"""A fitted model as a versioned folder, with no pickle. `docs/formats.md` describes it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base.storage import MANIFEST, DamagedError, Folder
from dask_gpulda.errors import InputError, StorageError
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer
from dask_gpulda.version import __version__

FORMAT, VERSION = "dask-gpulda model", 2

#: A matrix is written in blocks of words with about this many nonzeros.
_BLOCK_ENTRIES = 1 << 25


class SavedModel(NamedTuple):
    """A model, and beside it plain JSON."""

    model: TopicModel
    parameters: dict[str, Any]
    #: What the fit recorded.
    facts: dict[str, Any]
    metadata: dict[str, Any]


def plain(value: Any) -> Any:
    """`value` in JSON's types."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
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


def _check_target(folder: Folder, overwrite: bool) -> None:
    if MANIFEST not in folder.names():
        return
    if not overwrite:
        raise StorageError(f"{folder} already holds a model; pass overwrite=True to replace it")
    if folder.kind() not in (FORMAT, None):
        raise StorageError(
            f"{folder} has a {MANIFEST} that is not a model's; choose another folder"
        )


def write_model(folder: Folder, saved: SavedModel, overwrite: bool) -> None:
    model = saved.model
    fitted = {
        "doc_topic_prior": model.doc_topic_prior,
        "topic_word_prior": model.topic_word_prior,
        "stability": model.stability,
        **saved.facts,
    }
    content = plain(
        {
            "written_by": __version__,
            "shape": model.counts.shape,
            "parameters": saved.parameters,
            "fitted": fitted,
            "names": dict(sorted(model.given_names.items())),
            "metadata": saved.metadata,
        }
    )
    _check_target(folder, overwrite)
    content["blocks"] = _write_matrix(folder, "block", model.counts)
    if model.average is not None:
        content["average"] = _write_matrix(folder, "average", model.average)
    vectorizer = None if model.vectorizer is None else model.vectorizer.to_config()
    for name, value in (("words", model.words), ("vectorizer", vectorizer)):
        content[name] = None if value is None else folder.write(name, value)
    folder.commit(FORMAT, VERSION, content)


def _write_matrix(folder: Folder, stem: str, matrix: sparse.csr_matrix) -> list[dict[str, str]]:
    cuts = np.searchsorted(matrix.indptr, np.arange(_BLOCK_ENTRIES, matrix.nnz, _BLOCK_ENTRIES))
    blocks = []
    for block, (first, end) in enumerate(pairwise([0, *cuts.tolist(), matrix.shape[0]])):
        starts = matrix.indptr[first : end + 1].astype(np.int64)
        entries = slice(starts[0], starts[-1])
        arrays = {
            "starts": starts - starts[0],
            "topics": matrix.indices[entries].astype(np.uint16),
            "counts": matrix.data[entries],
        }
        blocks.append(
            {name: folder.write(f"{stem}-{block}-{name}", array) for name, array in arrays.items()}
        )
    return blocks


def read_model(folder: Folder, tokenizer: Callable[[str], Iterable[Any]] | None) -> SavedModel:
    """The model of any released version. `tokenizer` is the function that its vectorizer names."""
    if MANIFEST not in folder.names():
        raise StorageError(f"there is no model at {folder}: it has no {MANIFEST}")
    content = folder.manifest(FORMAT, VERSION)
    words, config = (content[n] and folder.read(content[n]) for n in ("words", "vectorizer"))
    facts, n_topics, average = content["fitted"], content["shape"][1], content.get("average")
    stability = facts.pop("stability", None)
    model = TopicModel(
        counts=_read_matrix(folder, content["blocks"], n_topics),
        doc_topic_prior=np.array(facts.pop("doc_topic_prior"), np.float64),
        topic_word_prior=facts.pop("topic_word_prior"),
        words=words,
        average=None if average is None else _read_matrix(folder, average, n_topics),
        given_names={int(topic): name for topic, name in content.get("names", {}).items()},
        stability=None if stability is None else np.array(stability),
        vectorizer=config and CountVectorizer.from_config(config, words or (), tokenizer),
    )
    return SavedModel(model, content["parameters"], facts, content["metadata"])


def _read_matrix(folder: Folder, listed: list[dict[str, str]], n_topics: int) -> sparse.csr_matrix:
    blocks = []
    for files in listed:
        counts, topics, starts = (folder.read(files[n]) for n in ("counts", "topics", "starts"))
        shape = len(starts) - 1, n_topics
        try:
            blocks.append(sparse.csr_matrix((counts, topics.astype(np.int32), starts), shape))
            blocks[-1].check_format()
        except ValueError as error:
            raise DamagedError(f"the counts in {folder} are not a valid matrix: {error}") from error
    return sparse.vstack(blocks, format="csr")
