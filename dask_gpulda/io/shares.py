"""Writing topic shares: each worker writes its rows, and the result is put in place when whole."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from dask_gpulda.errors import GpuLdaError, InputError, StorageError
from dask_gpulda.io.files import PathLike, public_url
from dask_gpulda.io.rows import output_table, write_csv

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}


@dataclass(frozen=True)
class _Target:
    fs: AbstractFileSystem
    path: str
    shown: str
    is_folder: bool
    delimiter: str | None  # None for Parquet
    compression: str | None


def write_shares(
    shares: Any,
    out: PathLike,
    *,
    columns: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> int:
    """Write the result of `LDA.transform` as a table, in input order.

    A row holds the kept columns, `top_topic`, and either `topic_0`, `topic_1`, ... or, after
    ``transform(X, top=n)``, `top_topic_1`, `top_share_1`, ... The workers write the rows, so each
    must be able to reach `out`. In CSV, text that a spreadsheet would run gets a leading ``'``.

    Parameters
    ----------
    shares : frame, array or sparse matrix
        What `LDA.transform` returned, eager or lazy, from either device.
    out : str or path
        A path or an fsspec URL. One that ends in ``.parquet``, ``.csv`` or ``.tsv`` (the last
        two also with ``.gz``, ``.bz2`` or ``.xz``) becomes one file. One with no extension, or
        a closing slash, becomes a folder of Parquet files, which is faster for large outputs.
    columns : frame, optional
        Columns to put first, row for row; usually `Corpus.columns`.
    overwrite : bool, default False
        Whether an existing output may be replaced. It stays until the new one is whole.
    storage_options : dict, optional
        Passed to fsspec.

    Returns
    -------
    int
        The number of rows written.

    Examples
    --------
    >>> corpus = read_corpus("news.csv", keep=["id"])  # doctest: +SKIP
    >>> write_shares(lda.transform(corpus), "out.parquet", columns=corpus.columns)  # doctest: +SKIP
    """
    target = _target(out, storage_options)
    _check_free(target, overwrite)
    pairs = _partitions(shares, columns)
    parent, name = posixpath.split(target.path)
    # The leading dot hides unfinished output from readers of the parent folder.
    staging = posixpath.join(parent, f".{name}.{uuid.uuid4().hex[:12]}.partial")
    extension = "parquet" if target.delimiter is None else "csv"
    parts = [f"{staging}/parts/part-{index:06}.{extension}" for index in range(len(pairs))]
    try:
        # Object stores have no folders to make, and s3fs would create a misspelt bucket.
        if not target.fs.async_impl:
            with _writing(target):
                target.fs.makedirs(f"{staging}/parts", exist_ok=True)
        tasks = [
            dask.delayed(_write_part)(target, part, *pair, header=part == parts[0])
            for part, pair in zip(parts, pairs, strict=True)
        ]
        n_rows = sum(dask.compute(*tasks))
        whole = f"{staging}/parts" if target.is_folder else parts[0]
        if len(parts) > 1 and not target.is_folder:
            whole = f"{staging}/whole"
            dask.delayed(_join_parts)(target, parts, whole).compute()
        _check_free(target, overwrite)
        _put_in_place(target, whole)
    finally:
        with contextlib.suppress(OSError):
            target.fs.rm(staging, recursive=True)
    return n_rows


def check_output(
    out: PathLike, *, overwrite: bool = False, storage_options: dict[str, Any] | None = None
) -> None:
    """Raise now, before any long work, if `write_shares` would refuse `out`."""
    _check_free(_target(out, storage_options), overwrite)


def _target(out: PathLike, storage_options: dict[str, Any] | None) -> _Target:
    url = os.fspath(out)
    shown = public_url(url)
    stem, extension = posixpath.splitext(url.lower())
    if compression := _COMPRESSIONS.get(extension):
        extension = posixpath.splitext(stem)[1]
    if extension not in _DELIMITERS and (compression or extension not in ("", ".parquet", ".pq")):
        raise InputError(
            f"{shown}: the output must end in .parquet, .csv or .tsv, or in / for a Parquet folder"
        )
    try:
        fs, path = url_to_fs(url, **(storage_options or {}))
    except (ImportError, ValueError) as error:
        raise StorageError(f"{shown} cannot be written: {error}") from error
    return _Target(
        fs, path.rstrip("/"), shown, not extension, _DELIMITERS.get(extension), compression
    )


@contextlib.contextmanager
def _writing(target: _Target) -> Iterator[None]:
    """Name the output in whatever a store raises; stores share no base."""
    try:
        yield
    except (GpuLdaError, MemoryError):
        raise
    except Exception as error:
        raise StorageError(
            f"{target.shown} cannot be written ({error}); on a cluster, the client and every "
            "worker must reach it by that name"
        ) from error


def _check_free(target: _Target, overwrite: bool) -> None:
    with _writing(target):
        target.fs.invalidate_cache()
        is_folder = target.fs.isdir(target.path)
        inside = target.fs.find(target.path) if is_folder else []
        if not inside and (is_folder or not target.fs.exists(target.path)):
            return
    for path in inside:
        name = path[len(target.path) + 1 :]
        if "/" in name or not name.startswith(
            ("part-", "part.", ".part-", "_SUCCESS", "._SUCCESS")
        ):
            raise StorageError(
                f"{target.shown} is a folder that holds other files ({name}), and is never "
                "replaced; choose another output"
            )
    if not overwrite:
        raise StorageError(f"{target.shown} exists; overwrite=True (--overwrite) replaces it")


def _partitions(shares: Any, columns: Any) -> list[tuple[Any, Any]]:
    """Matching pieces of the shares and the kept columns."""
    if columns is not None and not hasattr(columns, "columns"):
        if not hasattr(columns, "to_frame"):
            raise InputError(f"columns must be a DataFrame, not a {type(columns).__name__}")
        columns = columns.to_frame()
    if getattr(shares, "ndim", None) != 2:
        raise InputError(f"shares must be what transform returns, not a {type(shares).__name__}")
    if not isinstance(shares, da.Array | dd.DataFrame):
        return [(shares, columns.compute() if isinstance(columns, dd.DataFrame) else columns)]
    if isinstance(shares, da.Array):
        blocks = list(shares.rechunk({1: -1}).to_delayed().ravel())
    else:
        blocks = shares.to_delayed()
    if columns is None:
        return [(block, None) for block in blocks]
    if isinstance(columns, dd.DataFrame):
        if columns.npartitions != len(blocks):
            raise InputError(
                f"the shares have {len(blocks)} partitions and the columns {columns.npartitions}; "
                "take both from the same frame or corpus"
            )
        return list(zip(blocks, columns.to_delayed(), strict=True))
    edges = np.cumsum([0, *dask.compute(*(block.shape[0] for block in blocks))])
    if edges[-1] != len(columns):
        raise InputError(f"the shares have {edges[-1]} rows and the columns {len(columns)}")
    return [(block, columns.iloc[edges[i] : edges[i + 1]]) for i, block in enumerate(blocks)]


def _write_part(target: _Target, path: str, shares: Any, columns: Any, header: bool) -> int:
    table = output_table(shares, columns)
    with _writing(target), target.fs.open(path, "wb", compression=target.compression) as sink:
        if target.delimiter is None:
            with _parquet_writer(sink, table.schema) as writer:
                writer.write_table(table)
        else:
            write_csv(table, sink, target.delimiter, header)
    return table.num_rows


def _parquet_writer(sink: Any, schema: pa.Schema) -> pq.ParquetWriter:
    # Shares seldom repeat, so a dictionary of them only costs time.
    repeating = [field.name for field in schema if field.type != pa.float32()]
    return pq.ParquetWriter(sink, schema, use_dictionary=repeating)


def _join_parts(target: _Target, parts: list[str], whole: str) -> None:
    """Copy the parts into one file, with one of them in memory at a time."""
    fs = target.fs
    with _writing(target), fs.open(whole, "wb") as sink:
        fs.invalidate_cache()
        if target.delimiter is not None:
            for part in parts:
                with fs.open(part, "rb") as source:
                    shutil.copyfileobj(source, sink, 2**24)
            return
        # A partition in which a kept column is all null does not know that column's type.
        schemas = [pq.read_schema(part, filesystem=fs) for part in parts]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        with _parquet_writer(sink, schema) as writer:
            for part in parts:
                with fs.open(part, "rb") as source:
                    writer.write_table(pq.ParquetFile(source).read().cast(schema))


def _move(fs: AbstractFileSystem, source: str, destination: str) -> None:
    fs.invalidate_cache()
    if fs.async_impl and fs.isdir(source):
        # fsspec's recursive move fails on a folder that is only a prefix of some keys.
        keys = fs.find(source)
        fs.copy(keys, [destination + key.removeprefix(source) for key in keys])
        fs.rm(keys)
    else:
        fs.mv(source, destination, recursive=fs.isdir(source))


def _put_in_place(target: _Target, whole: str) -> None:
    """One rename for a file. No store swaps folders at once, so the old one first moves aside."""
    fs, path = target.fs, target.path
    with _writing(target):
        if not (fs.isdir(path) or (target.is_folder and fs.exists(path))):
            _move(fs, whole, path)
            return
        aside = f"{path}.{uuid.uuid4().hex[:12]}.old"
        _move(fs, path, aside)
        try:
            _move(fs, whole, path)
        except BaseException:
            if fs.exists(path):
                fs.rm(path, recursive=True)
            _move(fs, aside, path)
            raise
        fs.rm(aside, recursive=True)
