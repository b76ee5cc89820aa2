"""A fitted model as a versioned folder, with no pickle. `docs/formats.md` describes it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from dask_gpulda.base import rivals, upgrades
from dask_gpulda.base.storage import MANIFEST, DamagedError, Folder
from dask_gpulda.errors import StorageError
from dask_gpulda.model import encoding
from dask_gpulda.model.encoding import FORMAT, plain
from dask_gpulda.model.identity import identity
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer
from dask_gpulda.version import __version__

Tokenizer = Callable[[str], Iterable[Any]] | None


class SavedModel(NamedTuple):
    """A model, and beside it plain JSON."""

    model: TopicModel
    #: The name of the estimator's class.
    estimator: str
    parameters: dict[str, Any]
    #: What the fit recorded.
    facts: dict[str, Any]
    metadata: dict[str, Any]


class OccupiedError(StorageError):
    """A folder holds a model that a save may not replace."""


def revision(manifest: rivals.Manifest) -> str:
    """What two saves share only if they hold the same model and metadata."""
    own = manifest.get("identity", manifest.get("checksum"))
    return json.dumps([own, manifest.get("metadata")], sort_keys=True)


def write_model(folder: Folder, saved: SavedModel, overwrite: bool, origin: str | None) -> str:
    """Save the model, and return its `revision`.

    `origin` is the revision in this folder that the model was made from, if there is one.
    """
    model = saved.model
    described = plain(
        {
            "written_by": __version__,
            "estimator": saved.estimator,
            "identity": identity(model),
            "parameters": saved.parameters,
            "metadata": saved.metadata,
        }
    )
    own = revision(described)

    def check(current: rivals.Manifest | None) -> None:
        if current is None:
            return
        if not overwrite:
            raise OccupiedError(
                f"{folder} already holds a model; pass overwrite=True to replace it"
            )
        if current.get("format", FORMAT) != FORMAT:
            raise StorageError(
                f"{folder} has a {MANIFEST} that is not a model's; choose another folder"
            )
        # To save a model as it was loaded is to restore it, and is no change to a stale one.
        if current and origin not in (None, own) and revision(current) not in (origin, own):
            raise OccupiedError(
                f"another run has replaced the model in {folder} since this one read it, and its "
                "change would be lost; run this again on the new model, or save it elsewhere"
            )

    def fill(write: rivals.Write) -> rivals.Manifest:
        content = encoding.encode(model, write)
        content["fitted"] |= plain(saved.facts)
        content["vectorizer"] = model.vectorizer and write(
            "vectorizer", model.vectorizer.to_config()
        )
        return described | content

    rivals.replace(folder, FORMAT, encoding.VERSION, check=check, fill=fill)
    return own


def read_model(folder: Folder, tokenizer: Tokenizer) -> tuple[SavedModel, str]:
    """The model of any released version, and its `revision`.

    `tokenizer` is the function that its vectorizer names.
    """
    return rivals.read_whole(folder, partial(_read, folder, tokenizer))


def _read(folder: Folder, tokenizer: Tokenizer) -> tuple[SavedModel, str]:
    if rivals.peek(folder) is None:
        raise StorageError(f"there is no model at {folder}: it has no {MANIFEST}")
    content = upgrades.model_manifest(folder.manifest(FORMAT, encoding.VERSION))
    try:
        model = encoding.decode(content, partial(_get, folder))
    except ValueError as error:
        raise DamagedError(f"the counts in {folder} are not a valid matrix: {error}") from error
    if content["vectorizer"] is not None:
        config = folder.read(content["vectorizer"])
        vectorizer = CountVectorizer.from_config(config, model.words or (), tokenizer)
        model = dataclasses.replace(model, vectorizer=vectorizer)
    entries = (content[name] for name in ("estimator", "parameters", "fitted", "metadata"))
    return SavedModel(model, *entries), revision(content)


def _get(folder: Folder, entry: Any) -> Any:
    """An upgraded manifest may hold a value in place of a file's name."""
    return folder.read(entry) if isinstance(entry, str) else entry
