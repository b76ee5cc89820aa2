"""Keeps an output away from the inputs and the model, which it would destroy or be taken for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from glob import has_magic
from typing import NamedTuple

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.utils import glob_translate

from dask_gpulda.base.storage import Options, Url, explained, without_credentials
from dask_gpulda.errors import StorageError


class Place(NamedTuple):
    """A file, a folder or a glob, by the one name that all its spellings and links lead to."""

    store: str
    path: str

    @staticmethod
    def of(fs: AbstractFileSystem, path: str) -> Place:
        """The place of a path in a file system."""
        while "cache" in str(fs.protocol) or fs.protocol == "dir":  # These wrap another.
            fs, path = fs.fs, fs._join(path) if fs.protocol == "dir" else path
        if "file" in fs.protocol:
            return Place("", os.path.realpath(path))
        server = [fs.storage_options.get(name) for name in ("host", "port", "account_name")]
        return Place(f"{fs.protocol} {server}", path.rstrip("/"))

    @staticmethod
    def at(url: Url, storage_options: Options) -> Place:
        """The place of a path or a URL."""
        with explained("opened", url):
            return Place.of(*url_to_fs(os.fspath(url), **(storage_options or {})))

    def holds(self, other: Place) -> bool:
        """Whether `other` is this place, lies within it, or matches it."""
        if self.store != other.store:
            return False
        if f"{other.path}/".startswith(f"{self.path}/"):
            return True
        patterns = [self.path, f"{self.path}/**"] * has_magic(self.path)
        return any(re.match(glob_translate(pattern), other.path) for pattern in patterns)


def check_apart(out: Url, others: Iterable[Url], storage_options: Options = None) -> None:
    """Raise if `out` is, holds or lies within one of the paths, folders or globs `others`."""
    refuse_overlap(out, [Place.at(other, storage_options) for other in others], storage_options)


def refuse_overlap(out: Url, others: Iterable[Place], storage_options: Options) -> None:
    """`check_apart`, for places."""
    place = Place.at(out, storage_options)
    for other in others:
        if other.holds(place) or place.holds(other):
            relation = "lies within" if other.holds(place) else "holds"
            raise StorageError(
                f"the output {without_credentials(os.fspath(out))} "
                f"{'is' if place == other else relation} {without_credentials(other.path)}, which "
                "this job reads; choose an output apart from the input and the model"
            )
