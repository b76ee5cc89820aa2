"""Corpora in; topic shares and models out."""

from dask_gpulda.io.corpus import Corpus
from dask_gpulda.io.files import SourceFile, list_files
from dask_gpulda.io.options import FORMATS
from dask_gpulda.io.read import read_corpus
from dask_gpulda.io.shares import check_output, write_shares

__all__ = [
    "FORMATS",
    "Corpus",
    "SourceFile",
    "check_output",
    "list_files",
    "read_corpus",
    "write_shares",
]
