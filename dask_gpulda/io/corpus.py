"""What `read_corpus` returns."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd

    from dask_gpulda.io.files import SourceFile


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Documents that are still in their files. `LDA` takes one wherever it takes text or counts.

    Attributes
    ----------
    documents : dask.dataframe.Series or dask.array.Array
        Text or token lists, backed by Arrow; for a count format, an array of SciPy CSR matrices.
    vocabulary : list of str or None
        The word of each column of a count matrix, where that is known.
    columns : dask.dataframe.DataFrame or None
        The kept columns, with the rows and partitions of `documents`; after `split`, also `row`
        and `part`.
    files : tuple of SourceFile
        The files, in reading order, each with its `url`, `size` and `version`.
    format : str
        The format of the first file, one of `FORMATS`.
    text_column : str, list of str or None
        The column or columns that `documents` come from; None for a count format.
    vocabulary_files : tuple of SourceFile
        Where `vocabulary` was read from.
    """

    documents: dd.Series | da.Array
    vocabulary: list[str] | None = None
    columns: dd.DataFrame | None = None
    files: tuple[SourceFile, ...] = ()
    format: str = ""
    text_column: str | list[str] | None = None
    vocabulary_files: tuple[SourceFile, ...] = ()
    # Not an argument, so that a copy with other `documents` does not inherit it.
    _for_gpu: Callable[[int | None, bool], dd.Series] | None = field(default=None, init=False)

    def documents_on(
        self, device: str, memory_limit: int | None = None, joined: bool = False
    ) -> dd.Series | da.Array:
        """`documents`, with the same rows and partitions, for tasks on "cpu" or on "cuda".

        For "cuda", a worker that has cuDF decodes Parquet on its GPU, within `memory_limit` bytes.
        Such a partition is a cuDF Series, although the collection says pandas, so it should not be
        fetched to the client. With `joined`, partitions that are decoded together stay one.
        """
        if device == "cuda" and self._for_gpu:
            return self._for_gpu(memory_limit, joined)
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
