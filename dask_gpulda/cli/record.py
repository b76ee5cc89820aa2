"""What a model was made from. It is saved with the model, so that no work is done twice."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from dask_gpulda.cli.log import event
from dask_gpulda.errors import InputError

if TYPE_CHECKING:
    from dask_gpulda import LDA
    from dask_gpulda.io import SourceFile

#: The size, the store's version and a digest of each file, by URL.
Stamps = dict[str, dict[str, Any]]
#: The runs that made a model, oldest first. Each has its `settings` and the `files` that it added.
Record = list[dict[str, Any]]

_KEY = "runs"
_SAMPLE_BYTES = 2**16

#: The defaults of flags that release 1 lacked. They are not recorded, so that a model of that
#: release is still known for the result of the same command.
_LATER_DEFAULTS = {"n_init": 1, "clean": True, "phrases": False, "lemmatize": False}


def of(lda: LDA) -> Record:
    """A model's record; empty if the command did not make it."""
    return list(lda.metadata_.get(_KEY, []))


def recorded(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of the library's `arguments` that belong in a run's settings."""
    return {
        name: value
        for name, value in arguments.items()
        if (name, value) not in _LATER_DEFAULTS.items()
    }


def digest_of(lda: LDA) -> str:
    """Tells models apart, even those that were made in Python and so have no record."""
    return hashlib.sha256(lda.topic_shares().tobytes()).hexdigest()[:24]


def extended(record: Record, settings: dict[str, Any], files: Stamps) -> Record:
    """`record` and one more run, as it will read once it has been saved as JSON."""
    # A list, since the order of the files shapes the model.
    listed = [{"url": url, **stamp} for url, stamp in files.items()]
    return [*record, json.loads(json.dumps({"settings": settings, "files": listed}))]


def as_metadata(record: Record, metadata: dict[str, Any]) -> dict[str, Any]:
    """`metadata`, with `record` in it."""
    return {**metadata, _KEY: record}


def counted(record: Record) -> Stamps:
    """The latest stamp of every file that a model has counted."""
    return {
        file["url"]: {name: value for name, value in file.items() if name != "url"}
        for run in record
        for file in run["files"]
    }


def stamps(files: Iterable[SourceFile], known: Stamps | None = None) -> Stamps:
    """The stamps of `files`. Those that are as `known` has them are not opened."""

    def stamp(file: SourceFile) -> tuple[str, dict[str, Any]]:
        listed = {"size": file.size, "version": file.version}
        before = (known or {}).get(file.url, {})
        unchanged = file.version and listed.items() <= before.items()
        return file.url, before if unchanged else {**listed, "digest": _digest(file)}

    with ThreadPoolExecutor(16) as pool:
        return dict(pool.map(stamp, files))


def _digest(file: SourceFile) -> str:
    """Of the size and both ends: enough to know a file that was fetched again, or renamed."""
    digest = hashlib.sha256(str(file.size).encode())
    # Ranges, because an open remote file reads tens of megabytes ahead.
    with file.reading():
        for start in sorted({0, max(0, file.size - _SAMPLE_BYTES)}):
            end = min(start + _SAMPLE_BYTES, file.size)
            digest.update(file.fs.cat_file(file.path, start=start, end=end) if end else b"")
    return digest.hexdigest()[:24]


def uncounted(files: Stamps, record: Record, count_changed: bool) -> Stamps:
    """Those of `files` whose documents the model does not hold yet."""
    names = {file["digest"]: file["url"] for run in record for file in run["files"]}
    known = counted(record)
    new = {url: stamp for url, stamp in files.items() if stamp["digest"] not in names}
    if not count_changed and (changed := [url for url in new if url in known]):
        raise InputError(
            f"{changed[0]} has changed since the model counted it, so its old documents could be "
            "counted twice. Put new documents in new files, or pass --count-changed if it holds "
            "only new ones"
        )
    if copies := [
        url for url in files if url not in new and url not in known and files[url]["size"]
    ]:
        first = f"{copies[0]}, a copy of {names[files[copies[0]]['digest']]}"
        message = f"passing over {len(copies)} file(s) counted under another name, such as {first}"
        event("warning", message, logging.WARNING)
    return new
