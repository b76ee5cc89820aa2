"""Corpora in, and topic shares out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dask_gpulda.io.corpus import Corpus
    from dask_gpulda.io.files import SourceFile, list_files
    from dask_gpulda.io.options import FORMATS
    from dask_gpulda.io.output import check_output
    from dask_gpulda.io.overlap import check_apart
    from dask_gpulda.io.read import read_corpus
    from dask_gpulda.io.shares import write_shares, write_table

__all__ = [
    "FORMATS",
    "Corpus",
    "SourceFile",
    "check_apart",
    "check_output",
    "list_files",
    "read_corpus",
    "write_shares",
    "write_table",
]

# Imported on first use: listing files or checking an output should not wait for Dask and pandas.
_HOMES = {
    "FORMATS": "options",
    "Corpus": "corpus",
    "SourceFile": "files",
    "check_apart": "overlap",
    "check_output": "output",
    "list_files": "files",
    "read_corpus": "read",
    "write_shares": "shares",
    "write_table": "shares",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
