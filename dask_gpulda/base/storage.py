"""Files and versioned folders on any fsspec store. A crash in a write leaves the old one whole.

A folder is the files that its `manifest.json` lists. Each is named after its content, so a new
version never overwrites a file that the old one needs, and the manifest is replaced last, at once.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import os
import re
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.local import LocalFileSystem

from dask_gpulda.errors import GpuLdaError, StorageError

MANIFEST = "manifest.json"

#: Only names of this shape are ever read from a manifest, or removed from a folder.
_OWN_FILE = re.compile(r"[a-z0-9-]+(\.g(?P<generation>\d+))?\.(?P<digest>[0-9a-f]{16})\.(npy|json)")
#: What a file is called until it is whole.
_UNFINISHED = re.compile(r"(?P<name>.+)\.[0-9a-f]{32}\.tmp")

_CREDENTIALS = re.compile(
    r"""
    # A user and a password. AWS's secret keys hold slashes, and digits alone are a port.
    (?<=://)(?<!file://) [^/:\s\[]* : (?: (?!\d+/) (?:(?!://)[^@\s])* @ )? (?:[^/\s]*@)? (?<=@)
    # A token in place of both. Elsewhere a lone name is Azure's container, or a login.
    | (?:(?<=http://)|(?<=https://)) [^/\s]+ @
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Outside the web, a question mark is more often part of a glob.
_SIGNED = re.compile(
    r"""(https?://[^?\s]* | ://[^?\s]*(?=\?\S*?(?:sig|token|key|secret|passw|credential)[\w-]*=))
    (\?[^\s'"]*)""",
    re.VERBOSE | re.IGNORECASE,
)

Url = str | os.PathLike[str]
Options = dict[str, Any] | None


class DamagedError(StorageError):
    """A folder's files are missing, or are not what its manifest says."""


def without_credentials(text: str) -> str:
    """`text`, with the user, password and signature taken out of every URL in it.

    Every URL goes through here on its way to a saved file, a log or a message.

    >>> without_credentials("cannot open https://ann:secret@example.org/a.csv?signature=1f")
    'cannot open https://example.org/a.csv'
    """
    return _SIGNED.sub(r"\1", _CREDENTIALS.sub("", text))


@contextmanager
def explained(
    action: str, url: Url, *, error: type[GpuLdaError] = StorageError, if_missing: str = ""
) -> Iterator[None]:
    """Turn what a store raises into `error`: "`url` cannot be `action`: the reason".

    Stores, and the decompressors and parsers that read from them, share no base class of errors.
    `if_missing` is advice to add when something was not found.
    """
    try:
        yield
    except (GpuLdaError, MemoryError, Warning):
        raise
    except Exception as cause:
        url, reason = os.fspath(url), str(cause) or type(cause).__name__
        if isinstance(cause, FileNotFoundError):
            reason = f"not found ({reason})" + (f"; {if_missing}" if if_missing else "")
        # A store may quote the path without its scheme, where no pattern would know a password.
        secrets = _CREDENTIALS.findall(url) + [query for _, query in _SIGNED.findall(url)]
        for secret in secrets:
            reason = reason.replace(secret, "")
        message = f"{url} cannot be {action}: {reason}"
        hidden = secrets or without_credentials(reason) != reason
        raise error(without_credentials(message)) from (None if hidden else cause)


def _has_folders(fs: Any) -> bool:
    """Whether this is a file system, such as a disk, HDFS or SFTP, and no object store."""
    while isinstance(getattr(fs, "fs", None), fsspec.AbstractFileSystem):
        fs = fs.fs  # A cache or a `dir://` wraps another.
    if isinstance(fs, ArrowFSWrapper):
        return fs.fs.type_name not in ("s3", "gcs", "abfs")
    return not fs.async_impl or "ssh" in fs.protocol


def make_folders(fs: Any, path: str) -> None:
    """Make `path` and its parents, where the store has folders.

    In an object store, fsspec would try to create the bucket. A policy that grants one prefix
    refuses that, and a wider one lets a misspelt name make a new bucket.
    """
    if _has_folders(fs):
        fs.makedirs(path, exist_ok=True)


def keep_mode(fs: Any, old: str, new: str) -> None:
    """Give `new` the permissions and the group of `old`, if that exists and they are on a disk."""
    if not isinstance(fs, LocalFileSystem):
        return
    try:
        status = Path(old).stat()
    except FileNotFoundError:
        return
    # Only a group's members may give a file to it, and a mounted bucket has no modes.
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(new, -1, status.st_gid)
    if stat.S_IMODE(Path(new).stat().st_mode) != stat.S_IMODE(status.st_mode):
        Path(new).chmod(stat.S_IMODE(status.st_mode))


def _replace(fs: Any, path: str, data: bytes) -> None:
    """Have `data` at `path`, whole or not at all, and with the permissions of what it replaces."""
    if not _has_folders(fs) or "memory" in fs.protocol:
        fs.pipe_file(path, data)  # These show an upload only once it is whole.
        return
    # A writer that finishes clears away unfinished files, and cannot tell ours from a dead one's.
    for _ in range(4):
        with suppress(FileNotFoundError):
            _write_and_rename(fs, path, data)
            return
    _write_and_rename(fs, path, data)


def _write_and_rename(fs: Any, path: str, data: bytes) -> None:
    fs.makedirs(fs._parent(path), exist_ok=True)
    unfinished = f"{path}.{uuid.uuid4().hex}.tmp"
    try:
        if isinstance(fs, LocalFileSystem):
            # A folder's files have new names each time, so they take after its manifest.
            listed = _OWN_FILE.fullmatch(Path(path).name)
            with Path(unfinished).open("wb") as file:
                keep_mode(fs, str(Path(path).with_name(MANIFEST)) if listed else path, unfinished)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            Path(unfinished).replace(path)
        else:
            fs.pipe_file(unfinished, data)
            # These do not rename over a file, and WebHDFS does not even say so.
            if ("webhdfs" in fs.protocol or "smb" in fs.protocol) and fs.exists(path):
                fs.rm_file(path)
            fs.mv(unfinished, path)
    except BaseException:
        with suppress(OSError):
            fs.rm_file(unfinished)
        raise


def write_file(url: Url, data: bytes, storage_options: Options = None) -> None:
    """Write one file, whole or not at all, and clear away what killed attempts left of it."""
    with explained("written", url):
        fs, path = fsspec.url_to_fs(os.fspath(url), **(storage_options or {}))
        _replace(fs, path, data)
    if isinstance(fs, LocalFileSystem):
        with suppress(OSError):  # A leftover wastes only space.
            for other in Path(path).parent.iterdir():
                if (left := _UNFINISHED.fullmatch(other.name)) and left["name"] == Path(path).name:
                    other.unlink()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _seal(content: dict[str, Any]) -> str:
    return _digest(json.dumps(content, sort_keys=True).encode())


def check_version(holder: object, version: int, newest: int) -> None:
    """Refuse what a later release has stored."""
    if version > newest:
        raise StorageError(
            f"{holder} has format version {version}, and this release reads up to {newest}; "
            "upgrade dask-gpulda"
        )


def sealed(kind: str, version: int, content: dict[str, Any]) -> dict[str, Any]:
    """The manifest of `content`, as it will read, with its checksum."""
    content = json.loads(json.dumps({"format": kind, "version": version, **content}))
    return {**content, "checksum": _seal(content)}


def manifest_bytes(manifest: dict[str, Any]) -> bytes:
    return (json.dumps(manifest, indent=1) + "\n").encode()


class Folder:
    """A folder at a URL. It pickles, so that workers can write into it."""

    def __init__(self, url: Url, storage_options: Options = None) -> None:
        self.url, self._options = os.fspath(url), storage_options or {}
        fs, path = self.locate()
        if isinstance(fs, LocalFileSystem):
            self.url = path  # absolute, since workers have other working directories

    def __str__(self) -> str:
        return without_credentials(self.url)

    def __truediv__(self, name: str) -> Folder:
        return Folder(f"{self.url.rstrip('/')}/{name}", self._options)

    @property
    def place(self) -> str:
        """What all names of this folder have in common, such as those through a link."""
        fs, path = self.locate()
        if isinstance(fs, LocalFileSystem):
            return os.path.realpath(path)
        host = fs.storage_options.get("host", "")
        return without_credentials(f"{type(fs).__name__}://{host}/{path}")

    def locate(self) -> tuple[Any, str]:
        """The store, and the path in it."""
        with explained("opened", self.url):
            fs, path = fsspec.url_to_fs(self.url, **self._options)
        fs.invalidate_cache()  # other processes write here too
        return fs, path.rstrip("/")

    def names(self) -> list[str]:
        """What the folder holds; nothing if it does not exist."""
        fs, path = self.locate()
        with explained("listed", self.url), suppress(FileNotFoundError):
            # A folder that was made in a web console is an empty object, which lists as itself.
            inside = {entry.rstrip("/") for entry in fs.ls(path, detail=False)} - {path}
            return sorted(entry.rpartition("/")[2] for entry in inside)
        return []

    def remove(self) -> None:
        fs, path = self.locate()
        with explained("removed", self.url), suppress(FileNotFoundError):
            fs.rm(path, recursive=True)

    def write_bytes(self, name: str, data: bytes) -> str:
        fs, path = self.locate()
        with explained("written", self.url):
            _replace(fs, f"{path}/{name}", data)
        return name

    def read_bytes(self, name: str) -> bytes:
        fs, path = self.locate()
        with explained("read", self.url):
            try:
                return bytes(fs.cat_file(f"{path}/{name}"))
            except (FileNotFoundError, NotADirectoryError):
                raise DamagedError(f"{self} has no {name}") from None

    def write(self, stem: str, value: Any) -> str:
        """Write a NumPy array, or else JSON, and return the file's name for the manifest."""
        if isinstance(value, np.ndarray):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            data, suffix = buffer.getvalue(), "npy"
        else:
            data, suffix = json.dumps(value).encode(), "json"
        return self.write_bytes(f"{stem}.{_digest(data)}.{suffix}", data)

    def read(self, name: str) -> Any:
        """What `write` wrote under this name, checked against the name."""
        if not (parts := _OWN_FILE.fullmatch(name)):
            raise DamagedError(f"the manifest of {self} lists a foreign file, {name!r}")
        data = self.read_bytes(name)
        if _digest(data) != parts["digest"]:
            raise DamagedError(f"{name} in {self} is damaged: its checksum does not match")
        if name.endswith(".npy"):
            return np.load(io.BytesIO(data), allow_pickle=False)
        return json.loads(data)

    def commit(self, kind: str, version: int, content: dict[str, Any]) -> None:
        """Write the manifest, then remove the files of earlier versions and broken attempts.

        This is for writers that all write the same. `dask_gpulda.base.rivals` is for others.
        """
        manifest = sealed(kind, version, content)
        self.write_bytes(MANIFEST, manifest_bytes(manifest))
        self.tidy(manifest)

    def tidy(self, manifest: dict[str, Any], last_generation: float = math.inf) -> None:
        """Remove our own files, up to that generation, that `manifest` does not list."""
        text = json.dumps(manifest)
        fs, path = self.locate()
        for name in self.names():
            whole = left["name"] if (left := _UNFINISHED.fullmatch(name)) else name
            if own := _OWN_FILE.fullmatch(whole):
                unused = int(own["generation"] or 0) <= last_generation and f'"{name}"' not in text
            else:
                unused = left is not None and whole == MANIFEST
            if unused:
                # A leftover wastes only space. Azure's failures are RuntimeErrors.
                with suppress(OSError, RuntimeError):
                    fs.rm_file(f"{path}/{name}")

    def manifest(self, kind: str, newest_version: int) -> dict[str, Any]:
        """The manifest, if it is whole, of this `kind`, and of a version that can be read."""
        try:
            content = json.loads(self.read_bytes(MANIFEST))
        except ValueError as error:
            raise DamagedError(f"{MANIFEST} in {self} is damaged: {error}") from error
        if not isinstance(content, dict) or content.get("format") != kind:
            raise DamagedError(f"{self} is not a {kind}: its {MANIFEST} is of something else")
        unsealed = {name: value for name, value in content.items() if name != "checksum"}
        if content.get("checksum") != _seal(unsealed):
            raise DamagedError(f"{MANIFEST} in {self} is damaged: its checksum does not match")
        check_version(self, content["version"], newest_version)
        return content
