"""Where a table is written: in a hidden folder first, from which it is put in place when whole."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

from fsspec import AbstractFileSystem, url_to_fs

from dask_gpulda.base.storage import Options, Url, explained, make_folders, without_credentials
from dask_gpulda.errors import InputError, StorageError

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
#: What a folder of output may hold, whether we, Dask or Spark wrote it.
_PART = re.compile(r"(part[-.]|\.part-|\.?_SUCCESS)[^/]*")


def check_output(out: Url, *, overwrite: bool = False, storage_options: Options = None) -> None:
    """Raise now, before any long work, if `write_shares` would refuse `out`."""
    Output.at(out, storage_options).check_free(overwrite)


@dataclass(frozen=True)
class Output:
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
    def at(out: Url, storage_options: Options) -> Output:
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
        return Output(fs, path.rstrip("/"), url, not extension, delimiter, compression)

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
            inside = self.fs.find(self.path) if is_folder else []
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
            yield
        finally:
            with contextlib.suppress(OSError):
                self.fs.rm(self.staging, recursive=True)
        parent, name = posixpath.split(self.path)
        with contextlib.suppress(OSError):  # A leftover wastes only space.
            for path in self.fs.ls(parent, detail=False):
                if re.search(rf"/\.{re.escape(name)}\.[0-9a-f]{{12}}\.partial/?$", path):
                    self.fs.rm(path, recursive=True)

    def put_in_place(self, whole: str, n_parts: int) -> None:
        """One rename for a file. No store swaps folders at once, so the old one moves aside."""
        fs, path = self.fs, self.path
        with self.writing():
            if self.is_folder and (n_found := len(fs.find(whole))) != n_parts:
                raise StorageError(
                    f"{self}: only {n_found} of its {n_parts} parts are there; is another job "
                    "writing it, or does that name lead elsewhere on a worker?"
                )
            if not (fs.isdir(path) or (self.is_folder and fs.exists(path))):
                self._move(whole, path)
                return
            self._move(path, aside := f"{path}.{self.attempt}.old")
            try:
                self._move(whole, path)
            except BaseException:
                if fs.exists(path):
                    fs.rm(path, recursive=True)
                self._move(aside, path)
                raise
            fs.rm(aside, recursive=True)

    def _move(self, source: str, destination: str) -> None:
        self.fs.invalidate_cache()
        if self.fs.async_impl and self.fs.isdir(source):
            # fsspec's recursive move fails on a folder that is only a prefix of some keys.
            keys = self.fs.find(source)
            self.fs.copy(keys, [destination + key.removeprefix(source) for key in keys])
            self.fs.rm(keys)
        else:
            self.fs.mv(source, destination, recursive=self.fs.isdir(source))
