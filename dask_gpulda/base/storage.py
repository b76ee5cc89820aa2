"""Files and versioned folders on any fsspec store. A crash in a write leaves the old one whole.

A folder is the files that its `manifest.json` lists. Each is named after its content, so a new
version never overwrites a file that the old one needs, and the manifest is replaced last, at once.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
from fsspec.implementations.local import LocalFileSystem

from dask_gpulda.errors import GpuLdaError, StorageError

MANIFEST = "manifest.json"

#: Only names of this shape are ever read from a manifest, or removed from a folder.
_OWN_FILE = re.compile(r"[a-z0-9-]+\.(?P<digest>[0-9a-f]{16})\.(npy|json)")
#: What a local file is called until it is whole.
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


def make_folders(fs: Any, path: str) -> None:
    """Make `path` and its parents, where the store has folders.

    In an object store, fsspec would try to create the bucket. A policy that grants one prefix
    refuses that, and a wider one lets a misspelt name make a new bucket.
    """
    store = getattr(fs, "fs", fs)  # A cache or a `dir://` wraps another.
    if not store.async_impl or "ssh" in store.protocol:
        fs.makedirs(path, exist_ok=True)


def _replace(fs: Any, path: str, data: bytes) -> None:
    if not isinstance(fs, LocalFileSystem):
        make_folders(fs, fs._parent(path))
        fs.pipe_file(path, data)  # An object store shows an upload only once it is whole.
        return
    # A writer that finishes clears away unfinished files, and cannot tell ours from a dead one's.
    for _ in range(4):
        with suppress(FileNotFoundError):
            _replace_local(Path(path), data)
            return
    _replace_local(Path(path), data)


def _replace_local(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = Path(f"{path}.{uuid.uuid4().hex}.tmp")
    try:
        with unfinished.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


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


class Folder:
    """A folder at a URL. It pickles, so that workers can write into it."""

    def __init__(self, url: Url, storage_options: Options = None) -> None:
        self.url, self._options = os.fspath(url), storage_options or {}
        fs, path = self._locate()
        if isinstance(fs, LocalFileSystem):
            self.url = path  # absolute, since workers have other working directories

    def __str__(self) -> str:
        return without_credentials(self.url)

    def __truediv__(self, name: str) -> Folder:
        return Folder(f"{self.url.rstrip('/')}/{name}", self._options)

    def _locate(self) -> tuple[Any, str]:
        with explained("opened", self.url):
            fs, path = fsspec.url_to_fs(self.url, **self._options)
        fs.invalidate_cache()  # other processes write here too
        return fs, path.rstrip("/")

    def names(self) -> list[str]:
        """What the folder holds; nothing if it does not exist."""
        fs, path = self._locate()
        with explained("listed", self.url), suppress(FileNotFoundError):
            return sorted(p.rstrip("/").rpartition("/")[2] for p in fs.ls(path, detail=False))
        return []

    def remove(self) -> None:
        fs, path = self._locate()
        with explained("removed", self.url), suppress(FileNotFoundError):
            fs.rm(path, recursive=True)

    def _write(self, name: str, data: bytes) -> str:
        fs, path = self._locate()
        with explained("written", self.url):
            _replace(fs, f"{path}/{name}", data)
        return name

    def _read(self, name: str) -> bytes:
        fs, path = self._locate()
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
        return self._write(f"{stem}.{_digest(data)}.{suffix}", data)

    def read(self, name: str) -> Any:
        """What `write` wrote under this name, checked against the name."""
        if not (parts := _OWN_FILE.fullmatch(name)):
            raise DamagedError(f"the manifest of {self} lists a foreign file, {name!r}")
        data = self._read(name)
        if _digest(data) != parts["digest"]:
            raise DamagedError(f"{name} in {self} is damaged: its checksum does not match")
        if name.endswith(".npy"):
            return np.load(io.BytesIO(data), allow_pickle=False)
        return json.loads(data)

    def commit(self, kind: str, version: int, content: dict[str, Any]) -> None:
        """Write the manifest, then remove the files of earlier versions and broken attempts."""
        content = json.loads(json.dumps({"format": kind, "version": version, **content}))
        text = json.dumps({**content, "checksum": _seal(content)}, indent=1) + "\n"
        self._write(MANIFEST, text.encode())
        fs, path = self._locate()
        for name in self.names():
            whole = left["name"] if (left := _UNFINISHED.fullmatch(name)) else name
            own = _OWN_FILE.fullmatch(whole) or (left and whole == MANIFEST)
            if own and f'"{name}"' not in text:
                with suppress(OSError):  # A leftover wastes only space.
                    fs.rm_file(f"{path}/{name}")

    def kind(self) -> str | None:
        """The format that the manifest claims, "unknown" if it names none, or None if torn."""
        try:
            content = json.loads(self._read(MANIFEST))
        except ValueError:
            return None
        return str(content.get("format", "unknown")) if isinstance(content, dict) else "unknown"

    def manifest(self, kind: str, newest_version: int) -> dict[str, Any]:
        """The manifest, if it is whole, of this `kind`, and of a version that can be read."""
        try:
            content = json.loads(self._read(MANIFEST))
        except ValueError as error:
            raise DamagedError(f"{MANIFEST} in {self} is damaged: {error}") from error
        if not isinstance(content, dict) or content.get("format") != kind:
            raise DamagedError(f"{self} is not a {kind}: its {MANIFEST} is of something else")
        if content.pop("checksum", None) != _seal(content):
            raise DamagedError(f"{MANIFEST} in {self} is damaged: its checksum does not match")
        if content["version"] > newest_version:
            raise StorageError(
                f"{self} has format version {content['version']}, and this release reads up to "
                f"{newest_version}; upgrade dask-gpulda"
            )
        return content
