"""A fitted model as a versioned folder, with no pickle. `docs/formats.md` describes it."""

from __future__ import annotations

import os
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base.storage import MANIFEST, DamagedError, Folder
from dask_gpulda.errors import InputError, StorageError
from dask_gpulda.version import __version__

FORMAT, VERSION = "dask-gpulda model", 1

#: Counts are written in blocks of words with about this many nonzeros.
_BLOCK_ENTRIES = 1 << 25


class SavedModel(NamedTuple):
    """Apart from `word_topic`, plain JSON."""

    word_topic: sparse.csr_matrix
    words: list[str] | None
    parameters: dict[str, Any]
    fitted: dict[str, Any]
    vectorizer: dict[str, Any] | None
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


def write_model(folder: Folder, model: SavedModel, overwrite: bool) -> None:
    described = {"parameters": model.parameters, "fitted": model.fitted, "metadata": model.metadata}
    content = {"written_by": __version__, "shape": model.word_topic.shape, **plain(described)}
    _check_target(folder, overwrite)
    counts = model.word_topic
    cuts = np.searchsorted(counts.indptr, np.arange(_BLOCK_ENTRIES, counts.nnz, _BLOCK_ENTRIES))
    edges = [0, *cuts.tolist(), counts.shape[0]]
    content["blocks"] = []
    for block, (first, end) in enumerate(zip(edges, edges[1:], strict=False)):
        starts = counts.indptr[first : end + 1].astype(np.int64)
        entries = slice(starts[0], starts[-1])
        arrays = {
            "starts": starts - starts[0],
            "topics": counts.indices[entries].astype(np.uint16),
            "counts": counts.data[entries],
        }
        content["blocks"].append(
            {name: folder.write(f"block-{block}-{name}", array) for name, array in arrays.items()}
        )
    for name, value in (("words", model.words), ("vectorizer", model.vectorizer)):
        content[name] = None if value is None else folder.write(name, value)
    folder.commit(FORMAT, VERSION, content)


def read_model(folder: Folder) -> SavedModel:
    if MANIFEST not in folder.names():
        raise StorageError(f"there is no model at {folder}: it has no {MANIFEST}")
    content = folder.manifest(FORMAT, VERSION)
    blocks = []
    for files in content["blocks"]:
        counts, topics, starts = (folder.read(files[n]) for n in ("counts", "topics", "starts"))
        shape = len(starts) - 1, content["shape"][1]
        try:
            blocks.append(sparse.csr_matrix((counts, topics.astype(np.int32), starts), shape))
            blocks[-1].check_format()
        except ValueError as error:
            raise DamagedError(f"the counts in {folder} are not a valid matrix: {error}") from error
    words, vectorizer = (content[n] and folder.read(content[n]) for n in ("words", "vectorizer"))
    return SavedModel(
        *(sparse.vstack(blocks, format="csr"), words, content["parameters"], content["fitted"]),
        *(vectorizer, content["metadata"]),
    )
