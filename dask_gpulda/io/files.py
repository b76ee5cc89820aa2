"""From paths, globs, folders and URLs to a list of files in a fixed order."""

from __future__ import annotations

import contextlib
import copy
import io
import os
import posixpath
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from glob import has_magic
from typing import Any, TypeVar
from urllib.parse import unquote

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from dask_gpulda.base.storage import Url, explained, without_credentials
from dask_gpulda.errors import InputError
from dask_gpulda.io.tables import DeltaFile, current_files

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Up to this size a file is fetched whole, since simple web servers do not serve ranges.
SMALL_FILE = 2**25
#: More items than this are taken one by one, for as long as each takes no more than this.
_MANY, _QUICK_SECONDS = 50, 0.002
_COMPRESSED = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".lz4", ".zip")
_VERSION_KEYS = (
    "ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "last_modified",
    "created",
)  # fmt: skip
_COUNTS = re.compile(r"docword\..*|.*\.(mm|mtx|uci|lda-?c)(\.\w+)?")
_COMPANION = re.compile(r"vocab\..*|.*\.(vocab|index)")
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e)(\.(md|txt|rst))?|thumbs\.db|desktop\.ini|.*\.crc|.*_\$folder\$|~\$.*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SourceFile:
    """One input file, as it was when it was listed.

    Attributes
    ----------
    url : str
        Where it is, with no password or signature.
    size : int
        Its stored size in bytes.
    version : str
        Its ETag or modification time, whichever the store has.
    name : str
        Its path below the folder, or the fixed part of the glob, that it was found by.
    """

    url: str
    size: int
    version: str
    name: str
    path: str = field(repr=False)
    fs: AbstractFileSystem = field(repr=False, compare=False)
    #: The folder or the glob that it was found by, or else its path.
    found_by: str = field(repr=False, compare=False)
    #: Whether the store keeps it in gzip and serves it expanded: whole, and larger than `size`.
    transcoded: bool = field(repr=False, compare=False)
    #: Given for a file of a Delta table.
    delta: DeltaFile | None = field(default=None, repr=False, compare=False)

    @property
    def compressed(self) -> bool:
        """Whether the name says that the file is compressed."""
        return self.name.lower().endswith(_COMPRESSED)

    @property
    def extension(self) -> str:
        """The extension in lower case, less that of the compression."""
        stem = posixpath.splitext(self.name)[0] if self.compressed else self.name
        return posixpath.splitext(stem)[1].lower()

    def path_columns(self) -> dict[str, Any]:
        """The columns that all rows share: `file`, `folder`, and Hive's or Delta's partitions."""
        columns: dict[str, Any] = {"file": self.name, "folder": posixpath.dirname(self.name)}
        for folder in self.url.split("/")[:-1]:
            key, equals, value = folder.partition("=")
            if key and equals:
                null = value == "__HIVE_DEFAULT_PARTITION__"
                columns[unquote(key)] = None if null else unquote(value)
        return columns | (self.delta.partition if self.delta else {})

    def reading(self) -> contextlib.AbstractContextManager[None]:
        """Name this file in whatever a store, a decompressor or a parser raises."""
        url = self.fs.unstrip_protocol(self.path).removeprefix("file://")
        advice = "on a cluster, every worker must reach it by that name"
        return explained("read", url, error=InputError, if_missing=advice)

    @contextlib.contextmanager
    def open(self, read_ahead: int = 2**19) -> Iterator[Any]:
        """The stored bytes. Left to itself, s3fs reads 50 MB ahead of every look at a header."""
        # A forked child cannot use its parent's connections. A copy makes its own.
        fs = copy.copy(self.fs) if self.fs.async_impl else self.fs
        if self.transcoded:
            with self.reading():
                yield io.BytesIO(fs.cat_file(self.path, concurrency=1))
            return
        options: dict[str, Any] = {"block_size": read_ahead}
        if self.url.startswith("http") and self.size <= SMALL_FILE:
            options["cache_type"] = "all"
        with self.reading(), fs.open(self.path, "rb", **options) as handle:
            # Partitions are cut by the listed size, so a change would lose rows unnoticed.
            if getattr(handle, "size", None) not in (None, self.size) and self.size:
                raise InputError(f"{self.url} has changed since it was listed; read it again")
            yield handle


Paths = Url | SourceFile | Iterable[Url | SourceFile]


def in_threads(function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """`function` of each item, several at once: stores are slow, and Arrow frees the GIL."""
    results: list[Result] = []
    if len(items) <= 1 or len(items) > _MANY:
        # Many small files on a local disk take half as long without threads that share the GIL.
        due = time.monotonic() + _MANY * _QUICK_SECONDS
        for item in items:
            results.append(function(item))
            if time.monotonic() > (due := due + _QUICK_SECONDS):
                break
    with ThreadPoolExecutor(16) as pool:
        return [*results, *pool.map(function, items[len(results) :])]


def list_files(paths: Paths, storage_options: dict[str, Any] | None = None) -> list[SourceFile]:
    """The files that `read_corpus` finds for `paths`, in its order. None of them is opened."""
    return expand_all(paths, storage_options)[0]


def expand_all(paths: Any, storage_options: dict[str, Any] | None) -> tuple[list[SourceFile], bool]:
    """All the files, and whether the input is one file that was named outright."""
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike)
    listings = in_threads(
        lambda path: _expand(path, storage_options), list(paths) if several else [paths]
    )
    if not listings:
        raise InputError("there is no input: the list of paths is empty")
    files = [file for found, _ in listings for file in found]
    # A folder of counts holds their list of words and gensim's index too.
    if any(_COUNTS.fullmatch(posixpath.basename(file.name)) for file in files):
        files = [f for f in files if not _COMPANION.fullmatch(posixpath.basename(f.name))] or files
    return files, len(listings) == 1 and not listings[0][1]


def _expand(
    path: Url | SourceFile, storage_options: dict[str, Any] | None
) -> tuple[list[SourceFile], bool]:
    """The files that one path names, and whether it is a folder or a glob."""
    if isinstance(path, SourceFile):
        return [path], False
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"an input must be a path or a URL, not {path!r:.80}")
    shown = without_credentials(os.fspath(path))
    with explained("read", path, error=InputError):
        fs, root = url_to_fs(os.fspath(path), **(storage_options or {}))
        if "tar" in fs.protocol:
            raise InputError(f"{shown}: a tar archive cannot be read in parallel; unpack it")
        fs.invalidate_cache()
        asked = root
        # A name such as "survey [final].csv" is a file before it is a glob.
        if fs.isfile(root):
            return [source_at(fs, root)], False
        if is_folder := fs.isdir(root):
            found = fs.find(root, detail=True)
        elif has_magic(root):
            found = _glob(fs, root)
            root = posixpath.dirname(re.split(r"[*?\[]", root)[0])
        else:
            _check_exists(fs, root, shown)
            raise InputError(f"{shown} is not a regular file; save the stream to a file first")
        files, ordered = [], sorted(found, key=_natural_order)
        for own, delta in current_files(fs, root, ordered, is_folder).items():
            if _is_data(name := own[len(root) :].lstrip("/")):
                # A listing gives a link's own size, and lacks what a table has gained since.
                is_listed = own in found and not found[own].get("islink")
                file = _source(fs, own, found[own] if is_listed else fs.info(own), name, asked)
                files.append(file if delta is None else _in_table(file, delta))
    if not files:
        raise InputError(f"{shown}: no file found (names that start with . or _ are passed over)")
    return files, True


def _in_table(file: SourceFile, delta: DeltaFile) -> SourceFile:
    """A file that loses rows stays as it is, so its version has to say that."""
    deletions = f" less {zlib.crc32(delta.packed_deletions):08x}" * bool(delta.packed_deletions)
    return replace(file, delta=delta, version=file.version + deletions)


def source_at(fs: AbstractFileSystem, path: str) -> SourceFile:
    """One file, named by its last component."""
    return _source(fs, path, fs.info(path), posixpath.basename(without_credentials(path)), path)


def _check_exists(fs: AbstractFileSystem, path: str, shown: str) -> None:
    # `exists` is also False when access is denied; `info` raises the true cause.
    try:
        fs.info(path)
    except FileNotFoundError:
        raise InputError(f"{shown} does not exist") from None


def _glob(fs: AbstractFileSystem, pattern: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for path, info in fs.glob(pattern, detail=True).items():
        found.update(fs.find(path, detail=True) if info["type"] == "directory" else {path: info})
    return found


def _is_data(name: str) -> bool:
    *folders, base = name.split("/")
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in (*folders, base))
    return bool(base) and not hidden and not _NOT_DATA.fullmatch(base)


def _natural_order(path: str) -> tuple[list[int | str], str]:
    """Sorts part.2 before part.10, as Dask does."""
    parts = re.split(r"(\d+)", path)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path


def _source(
    fs: AbstractFileSystem, path: str, info: dict[str, Any], name: str, found_by: str
) -> SourceFile:
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
    url = without_credentials(fs.unstrip_protocol(path)).removeprefix("file://")
    if info.get("size") is None:
        raise InputError(f"{url}: the server does not say how large the file is; download it first")
    transcoded = info.get("contentEncoding") == "gzip"
    return SourceFile(url, info["size"], version, name, path, fs, found_by, transcoded)
