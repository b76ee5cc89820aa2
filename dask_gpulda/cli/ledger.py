"""The files that a model has counted, known by their content and kept inside the model."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
from toolz import partition_all

from dask_gpulda.base import upgrades
from dask_gpulda.base.client import compute
from dask_gpulda.cli.log import event
from dask_gpulda.errors import InputError
from dask_gpulda.io import SourceFile
from dask_gpulda.lda import LDA
from dask_gpulda.model.identity import COUNTED

#: A digest is of the digests of such pieces, so that many threads or workers can share one file.
_PIECE_BYTES = 2**24
_MOST_TASKS = 256

#: A file, the place of a piece in it, and its greatest length.
Piece = tuple[SourceFile, int, int]

#: The arguments of `read_corpus` that take only some of a file's documents.
_SELECTING = ("filters", "sheet")


def digests(files: Sequence[SourceFile]) -> dict[str, str]:
    """A digest of all the bytes of each file, by URL. A cluster's workers read them."""
    distinct = {file.url: file for file in files}.values()
    pieces = [piece for file in distinct for piece in _pieces(file)]
    groups = partition_all(len(pieces) // _MOST_TASKS + 1, pieces)
    tasks = [dask.delayed(partial(_digest_pieces, group), pure=False)() for group in groups]
    found = (digest for group in compute(*tasks) for digest in group)
    whole = {file.url: hashlib.sha256() for file in files}
    for (file, _, _), digest in zip(pieces, found, strict=True):
        whole[file.url].update(digest)
    return {url: digest.hexdigest()[:32] for url, digest in whole.items()}


def _pieces(file: SourceFile) -> list[Piece]:
    if file.transcoded:  # It is served whole, and its size is not known.
        return [(file, 0, -1)]
    return [(file, start, _PIECE_BYTES) for start in range(0, file.size, _PIECE_BYTES)]


def _digest_pieces(pieces: Sequence[Piece]) -> list[bytes]:
    return [hashlib.sha256(_read(*piece)).digest() for piece in pieces]


def _read(file: SourceFile, start: int, length: int) -> bytes:
    with file.open() as handle:
        handle.seek(start)
        return handle.read(length)


class Ledger:
    """A model's entries for files of which the same rows were read as `reading` takes."""

    def __init__(self, lda: LDA, reading: dict[str, Any]) -> None:
        self._lda = lda
        self._rows = repr([reading[name] for name in _SELECTING if reading.get(name) is not None])
        entries = lda.model_.annexes.get(COUNTED, {}).get("files", [])
        self._entries = [entry for entry in entries if entry.get("rows", "[]") == self._rows]

    def unseen(self, files: Sequence[SourceFile]) -> list[SourceFile]:
        """The files that may hold new documents, as far as their listing tells."""
        seen = {(entry["url"], entry["size"], entry["version"]) for entry in self._entries}
        return [
            file
            for file in files
            if file.size and not (file.version and (file.url, file.size, file.version) in seen)
        ]

    def uncounted(self, files: Sequence[SourceFile], count_changed: bool) -> dict[str, str]:
        """The digest of each file with new content, by URL; of several copies, of the first."""
        names = {entry["digest"]: entry["url"] for entry in self._entries if "digest" in entry}
        counted_urls = {entry["url"] for entry in self._entries}
        by_ends = self._known_by_ends(files)
        new, copies = {}, []
        for url, digest in digests([file for file in files if file.url not in by_ends]).items():
            if digest not in names:
                names[digest], new[url] = url, digest
            elif names[digest] != url:
                copies.append(f"{url}, a copy of {names[digest]}")
        if not count_changed and (changed := [url for url in new if url in counted_urls]):
            raise InputError(
                f"{changed[0]} has changed since the model counted it, so its old documents could "
                "be counted twice. Put new documents in new files, or pass --count-changed if it "
                "holds only new ones"
            )
        if copies:
            _warn(f"passing over {len(copies):,} file(s) that repeat another, such as {copies[0]}")
        return new

    def _known_by_ends(self, files: Sequence[SourceFile]) -> set[str]:
        """The URLs of the files that an earlier release, which kept no whole digest, counted."""
        ends = {(entry["size"], entry["ends"]) for entry in self._entries if "ends" in entry}
        sizes = {size for size, _ in ends}
        known = [
            file.url
            for file in files
            if file.size in sizes
            and (file.size, upgrades.ends_digest(file.size, partial(_read, file))) in ends
        ]
        if known:
            _warn(
                f"passing over {len(known):,} file(s), such as {known[0]}, whose size and ends are "
                "those of a file that an earlier release counted"
            )
        return set(known)

    def enter(self, files: Sequence[SourceFile], known: dict[str, str]) -> None:
        """Note in the model that it has counted `files`, whose digests are `known`."""
        entries = [
            {
                "url": file.url,
                "size": file.size,
                "version": file.version,
                "digest": known[file.url],
                "rows": self._rows,
            }
            for file in files
            if file.size
        ]
        if n_copies := len(entries) - len({entry["digest"] for entry in entries}):
            _warn(f"{n_copies:,} file(s) of the input repeat another, and were counted as well")
        model = self._lda.model_
        counted = dict(model.annexes.get(COUNTED, {}))
        counted["files"] = [*counted.get("files", []), *entries]
        self._lda._revise(dataclasses.replace(model, annexes={**model.annexes, COUNTED: counted}))


def _warn(message: str) -> None:
    event("warning", message, logging.WARNING)
