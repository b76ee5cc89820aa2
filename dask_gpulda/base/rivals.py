"""A folder that several processes replace and read at once. `docs/formats.md` says what holds.

Each save is a generation, one after that of the manifest which it replaces, and its files are named
for it. So the files that a finished save removes are never those of a save that began after it.
Savers of one generation are kept apart by a lock on a disk, and by a conditional write of the
manifest in an object store. Readers take no lock, and start again if the manifest has changed.
"""

from __future__ import annotations

import errno
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from fsspec.implementations.local import LocalFileSystem

from dask_gpulda.base.storage import (
    MANIFEST,
    DamagedError,
    Folder,
    explained,
    manifest_bytes,
    sealed,
)
from dask_gpulda.errors import StorageError

T = TypeVar("T")
Manifest = dict[str, Any]
#: Writes an array or a JSON value under a stem, and returns the file's name.
Write = Callable[[str, Any], str]

LOCK = ".lock"
_LOCK_SECONDS = 3600
#: How a disk says that it has no locks, as Lustre and NFS may.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)
_ATTEMPTS = 20


def peek(folder: Folder) -> Manifest | None:
    """The manifest, unchecked: None if there is none, and empty if it is torn."""
    try:
        content = json.loads(folder.read_bytes(MANIFEST))
    except DamagedError:
        return None
    except ValueError:
        return {}
    return {"format": "unknown", **(content if isinstance(content, dict) else {})}


def read_whole(folder: Folder, read: Callable[[], T]) -> T:
    """What `read` makes of one version of the folder, though savers may remove its files."""
    while True:
        before = _mark(peek(folder))
        try:
            return read()
        except StorageError:
            if _mark(peek(folder)) == before:
                raise


def replace(
    folder: Folder,
    kind: str,
    version: int,
    *,
    check: Callable[[Manifest | None], None],
    fill: Callable[[Write], Manifest],
) -> Manifest:
    """Save the content that `fill` writes, over a manifest that `check` does not raise for."""
    with _locked(folder):
        for _ in range(_ATTEMPTS):
            # The condition is taken first, so that it fails for any later change.
            condition = _condition(folder)
            current = peek(folder)
            check(current)
            generation = (current or {}).get("generation", 0) + 1
            content = fill(_writer(folder, generation))
            manifest = sealed(kind, version, {"generation": generation, **content})
            if _mark(peek(folder)) == _mark(current) and _commit(folder, manifest, condition):
                # With no lock or condition, a rival of this generation may yet replace ours.
                folder.tidy(manifest, last_generation=generation - 1)
                return manifest
    raise StorageError(f"{folder} was not saved, since other processes keep replacing it")


def _mark(manifest: Manifest | None) -> str | None:
    """What tells one manifest from another."""
    return None if manifest is None else manifest.get("checksum", "")


def _writer(folder: Folder, generation: int) -> Write:
    return lambda stem, value: folder.write(f"{stem}.g{generation}", value)


@contextmanager
def _locked(folder: Folder) -> Iterator[None]:
    """Hold the folder's lock, if it can have one. The system frees it when its holder dies."""
    fs, path = folder.locate()
    if not isinstance(fs, LocalFileSystem):
        yield
        return
    import filelock  # Loading a model should not wait for this import.

    with ExitStack() as stack:
        with explained("written", folder.url):
            Path(path).mkdir(parents=True, exist_ok=True)
            # Whoever may save here must be able to open it, whatever the first saver's umask.
            lock = filelock.FileLock(Path(path, LOCK), mode=0o666, fallback_to_soft=False)
            try:
                stack.enter_context(lock.acquire(timeout=_LOCK_SECONDS))
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
        yield


def _condition(folder: Folder) -> dict[str, Any]:
    """The arguments with which `pipe_file` replaces only the manifest that is there now."""
    fs, path = folder.locate()
    scheme = next((name for name in ("s3", "gs", "abfs") if name in fs.protocol), None)
    if scheme is None or not fs.async_impl:
        return {}
    with explained("read", folder.url):
        try:
            info = fs.info(f"{path}/{MANIFEST}")
        except FileNotFoundError:
            return {"mode": "create"}
    if scheme == "s3":
        return {"IfMatch": info["ETag"]}
    if scheme == "gs":
        return {"if_generation_match": info["generation"]}
    from azure.core import MatchConditions

    return {"etag": info["etag"], "match_condition": MatchConditions.IfNotModified}


def _commit(folder: Folder, manifest: Manifest, condition: dict[str, Any]) -> bool:
    """Whether the manifest was written, or else a rival's came first."""
    if not condition:
        folder.write_bytes(MANIFEST, manifest_bytes(manifest))
        return True
    fs, path = folder.locate()
    with explained("written", folder.url):
        try:
            fs.pipe_file(f"{path}/{MANIFEST}", manifest_bytes(manifest), **condition)
        except Exception as error:
            # Each store refuses with its own error, and may refuse the retry of our own write.
            if _mark(peek(folder)) == _mark(manifest):
                return True
            if _condition(folder) != condition or "ConditionalRequestConflict" in repr(
                error.__cause__
            ):
                return False
            if getattr(error, "errno", None) == errno.ENOSYS:  # Not all that speak S3 have this.
                return _commit(folder, manifest, {})
            raise
    return True
