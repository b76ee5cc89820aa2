"""What `read_corpus` returns."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass

import dask.array as da
import dask.dataframe as dd

from dask_gpulda.io.files import SourceFile


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Documents that are still in their files. `LDA` takes one wherever it takes text or counts.

    Attributes
    ----------
    documents : dask.dataframe.Series or dask.array.Array
        Text or token lists, backed by Arrow; for a count format, an array of SciPy CSR blocks.
    vocabulary : list of str or None
        The word of each column of a count matrix, where that is known.
    columns : dask.dataframe.DataFrame or None
        The kept columns, with the rows and partitions of `documents`.
    files : tuple of SourceFile
        The files, in reading order, each with its `url`, `size` and `version`.
    format : str
        The format of the first file, one of `FORMATS`.
    text_column : str or None
        The column that `documents` comes from; None for a count format.
    vocabulary_files : tuple of SourceFile
        Where `vocabulary` was read from.
    """

    documents: dd.Series | da.Array
    vocabulary: list[str] | None = None
    columns: dd.DataFrame | None = None
    files: tuple[SourceFile, ...] = ()
    format: str = ""
    text_column: str | None = None
    vocabulary_files: tuple[SourceFile, ...] = ()

    def documents_on(self, device: str) -> dd.Series | da.Array:
        """`documents`, for tasks that work on "cpu" or on "cuda"."""
        return self.documents

    @property
    def fingerprint(self) -> str:
        """A digest that changes when a file is added, removed or rewritten."""
        stamps = [
            (file.url, file.size, file.version) for file in self.files + self.vocabulary_files
        ]
        return hashlib.sha256(json.dumps(stamps).encode()).hexdigest()

    def __repr__(self) -> str:
        return (
            f"Corpus(format={self.format!r}, files={len(self.files)}, "
            f"partitions={self.documents.npartitions}, text_column={self.text_column!r})"
        )
