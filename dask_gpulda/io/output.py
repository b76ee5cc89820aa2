"""Where a table is written: in a hidden folder first, from which it is put in place when whole."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import stat
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

from fsspec import AbstractFileSystem, url_to_fs

from dask_gpulda.base.storage import (
    Options,
    Url,
    explained,
    keep_mode,
    make_folders,
    without_credentials,
)
from dask_gpulda.errors import InputError, StorageError

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_COPY_SECONDS = 3600
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
#: What a folder of output may hold, whether we, Dask or Spark wrote it.
_PART = re.compile(r"(part[-.]|\.part-|\.?_SUCCESS)[^/]*")


def check_output(out: Url, *, overwrite: bool = False, storage_options: Options = None) -> None:
    """Raise now, before any long work, if `write_shares` would refuse `out`."""
    Destination.at(out, storage_options).check_free(overwrite)


@dataclass(frozen=True)
class Destination:
    """One attempt to write a file, or a folder of parts."""

    # Dask logs the arguments of a task that fails, and these three may hold credentials.
    fs: AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)
    url: str = field(repr=False)
    is_folder: bool
    #: None for Parquet.
    delimiter: str | None
    compression: str | None
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    @staticmethod
    def at(out: Url, storage_options: Options) -> Destination:
        """The output that a path or a URL names, in the format that its extension says."""
        url = os.fspath(out)
        stem, extension = posixpath.splitext(without_credentials(url).lower())
        if compression := _COMPRESSIONS.get(extension):
            extension = posixpath.splitext(stem)[1]
        if extension not in _DELIMITERS and (
            compression or extension not in ("", ".parquet", ".pq")
        ):
            raise InputError(
                f"{without_credentials(url)}: the output must end in .parquet, .csv or .tsv, or in "
                "/ for a Parquet folder"
            )
        with explained("written", url):
            fs, path = url_to_fs(url, **(storage_options or {}))
        delimiter = _DELIMITERS.get(extension)
        return Destination(fs, path.rstrip("/"), url, not extension, delimiter, compression)

    def __str__(self) -> str:
        return without_credentials(self.url)

    @property
    def staging(self) -> str:
        """Where the output is put together. The dot hides it from readers of the parent folder."""
        parent, name = posixpath.split(self.path)
        return posixpath.join(parent, f".{name}.{self.attempt}.partial")

    @property
    def parts(self) -> str:
        """The folder in which each partition gets a file."""
        return f"{self.staging}/parts"

    def part(self, index: int) -> str:
        """The file for one partition's rows."""
        return f"{self.parts}/part-{index:06}.{'parquet' if self.delimiter is None else 'csv'}"

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """Name the output in whatever the store raises."""
        advice = "on a cluster, the client and every worker must reach it by that name"
        return explained("written", self.url, if_missing=advice)

    def check_free(self, overwrite: bool) -> None:
        """Raise unless the output may be written."""
        with self.writing():
            self.fs.invalidate_cache()
            is_folder = self.fs.isdir(self.path)
            inside = self._files(self.path) if is_folder else []
            if not inside and (is_folder or not self.fs.exists(self.path)):
                return
        for path in inside:
            if not _PART.fullmatch(name := path[len(self.path) + 1 :]):
                raise StorageError(
                    f"{self} is a folder that holds other files ({name}), and is never replaced; "
                    "choose another output"
                )
        if not overwrite:
            raise StorageError(f"{self} exists; overwrite=True (--overwrite) replaces it")

    @contextlib.contextmanager
    def staged(self) -> Iterator[None]:
        """Have a staging folder for a while. Success also removes those of killed attempts."""
        try:
            with self.writing():
                make_folders(self.fs, self.parts)
                self._hide_if_private()
            yield
        finally:
            self._discard(self.staging)
        parent, name = posixpath.split(self.path)
        with contextlib.suppress(OSError):
            for path in self.fs.ls(parent, detail=False):
                if re.search(rf"/\.{re.escape(name)}\.[0-9a-f]{{12}}\.partial/?$", path):
                    self._discard(path)

    def _hide_if_private(self) -> None:
        """What is to replace a file that only its owner may read is never open to others."""
        if "file" in self.fs.protocol and self.fs.exists(self.path):
            mode = self.fs.info(self.path)["mode"]
            if not mode & (stat.S_IRGRP | stat.S_IROTH):
                self.fs.chmod(self.staging, stat.S_IRWXU)

    def _files(self, folder: str) -> list[str]:
        """Less the empty objects by which a store's web console marks the folders that it makes."""
        return [key for key in self.fs.find(folder) if key != folder and not key.endswith("/")]

    def _discard(self, paths: str | list[str]) -> None:
        """A leftover wastes only space. Azure reports a failure as a RuntimeError."""
        with contextlib.suppress(OSError, RuntimeError):
            self.fs.rm(paths, recursive=isinstance(paths, str))

    def put_in_place(self, whole: str, n_parts: int) -> None:
        """One rename for a file. No store swaps folders at once, so the old one moves aside."""
        fs, path = self.fs, self.path
        with self.writing():
            if self.is_folder and (n_found := len(self._files(whole))) != n_parts:
                raise StorageError(
                    f"{self}: only {n_found} of its {n_parts} parts are there; is another job "
                    "writing it, or does that name lead elsewhere on a worker?"
                )
            is_folder = fs.isdir(path)
            old_files = self._files(path) if is_folder else [path] * fs.exists(path)
            if is_folder == self.is_folder:
                keep_mode(fs, path, whole)
            for index in range(n_parts if self.is_folder and old_files else 0):
                keep_mode(fs, old_files[-1], self.part(index))
            # An object store has no folders to be in the way, only the files in them.
            is_in_the_way = bool(old_files) or (is_folder and not fs.async_impl)
            if not is_in_the_way or not (is_folder or self.is_folder):
                self._move(whole, path)
                return
            self._move(path, aside := f"{path}.{self.attempt}.old")
            try:
                self._move(whole, path)
            except BaseException:
                self._discard(path)
                self._move(aside, path)
                raise
            self._discard(aside)

    def _move(self, source: str, destination: str) -> None:
        fs = self.fs
        fs.invalidate_cache()
        if not fs.async_impl:
            fs.mv(source, destination, recursive=fs.isdir(source))
            return
        # fsspec's own move fails on a folder that is only a prefix, and waits for no copy.
        keys = self._files(source) if fs.isdir(source) else [source]
        copies = [destination + key.removeprefix(source) for key in keys]
        fs.copy(keys, copies)
        self._await_copies(copies, fs.sizes(keys))
        if source.startswith(self.staging):
            return  # That folder is discarded anyway.
        fs.rm(keys)

    def _await_copies(self, copies: list[str], sizes: list[int]) -> None:
        """Azure only starts a copy, which is empty and needs its source until it is whole."""
        deadline, pause = time.monotonic() + _COPY_SECONDS, 0.02
        while self.fs.sizes(copies) != sizes:
            if time.monotonic() > deadline:
                raise StorageError(f"{self}: the store has not finished its copy in an hour")
            time.sleep(pause := min(2 * pause, 5))
            self.fs.invalidate_cache()
