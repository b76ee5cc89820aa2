"""The runs that made a model, saved in its metadata so that a retry does no work twice."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterable

    from dask_gpulda import LDA
    from dask_gpulda.io import SourceFile

#: The `url`, `size` and `version` of a file.
Stamp = dict[str, Any]
#: The runs that made a model, oldest first. Each has its `settings` and the `files` that it added.
Record = list[dict[str, Any]]


def of(lda: LDA) -> Record:
    """A model's record; empty if the command did not make it, or it was changed in Python."""
    from dask_gpulda.estimator.base import RUNS

    return list(lda.metadata_.get(RUNS, []))


def stamps(files: Iterable[SourceFile]) -> list[Stamp]:
    """What tells that a file is as it was. Only one whose store keeps no version is read."""
    from dask_gpulda.cli.ledger import digests

    files = list(files)
    unversioned = digests([file for file in files if not file.version])
    return [
        {"url": file.url, "size": file.size, "version": file.version or unversioned[file.url]}
        for file in files
    ]


def extended(record: Record, settings: dict[str, Any], files: list[Stamp]) -> Record:
    """`record` and one more run, as it will read once it has been saved as JSON."""
    return [*record, json.loads(json.dumps({"settings": settings, "files": files}))]


def as_metadata(record: Record, metadata: dict[str, Any]) -> dict[str, Any]:
    """`metadata`, with `record` in it."""
    from dask_gpulda.estimator.base import RUNS

    return {**metadata, RUNS: record}
