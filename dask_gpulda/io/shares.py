"""Writing topic shares: each worker writes its rows, and the result is put in place when whole."""

from __future__ import annotations

import contextlib
import functools
import os
import posixpath
import re
import shutil
import uuid
from dataclasses import dataclass, field
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from dask.delayed import Delayed
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from dask_gpulda.base.storage import Url, explained, make_folders, without_credentials
from dask_gpulda.errors import InputError, StorageError
from dask_gpulda.io.rows import as_text, conformed, output_table, write_csv

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}


@dataclass(frozen=True)
class _Target:
    # Dask logs the arguments of a task that fails, and these three may hold credentials.
    fs: AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)
    url: str = field(repr=False)
    is_folder: bool
    #: None for Parquet.
    delimiter: str | None
    compression: str | None
    #: Tells this attempt's unfinished files from those of any other.
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    def __str__(self) -> str:
        return without_credentials(self.url)

    @property
    def staging(self) -> str:
        """Where the output is put together. The dot hides it from readers of the parent folder."""
        parent, name = posixpath.split(self.path)
        return posixpath.join(parent, f".{name}.{self.attempt}.partial")

    def part(self, index: int) -> str:
        """The file for one partition's rows."""
        extension = "parquet" if self.delimiter is None else "csv"
        return f"{self.staging}/parts/part-{index:06}.{extension}"

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """Name the output in whatever the store raises."""
        advice = "on a cluster, the client and every worker must reach it by that name"
        return explained("written", self.url, if_missing=advice)


def write_shares(
    shares: Any,
    out: Url,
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
    tables = _tables(shares, columns)
    try:
        with target.writing():
            make_folders(target.fs, f"{target.staging}/parts")
        n_rows = _write_parts(target, tables)
        whole = f"{target.staging}/parts" if target.is_folder else target.part(0)
        if len(tables) > 1 and not target.is_folder:
            whole = dask.delayed(_join_parts)(target, len(tables)).compute()
        _check_free(target, overwrite)
        if target.is_folder:
            _check_whole(target, len(tables))
        _put_in_place(target, whole)
    finally:
        with contextlib.suppress(OSError):
            target.fs.rm(target.staging, recursive=True)
    _clear_killed_attempts(target)
    return n_rows


def check_output(
    out: Url, *, overwrite: bool = False, storage_options: dict[str, Any] | None = None
) -> None:
    """Raise now, before any long work, if `write_shares` would refuse `out`."""
    _check_free(_target(out, storage_options), overwrite)


def _target(out: Url, storage_options: dict[str, Any] | None) -> _Target:
    url = os.fspath(out)
    shown = without_credentials(url)
    stem, extension = posixpath.splitext(url.lower())
    if compression := _COMPRESSIONS.get(extension):
        extension = posixpath.splitext(stem)[1]
    if extension not in _DELIMITERS and (compression or extension not in ("", ".parquet", ".pq")):
        raise InputError(
            f"{shown}: the output must end in .parquet, .csv or .tsv, or in / for a Parquet folder"
        )
    with explained("written", url):
        fs, path = url_to_fs(url, **(storage_options or {}))
    return _Target(
        fs, path.rstrip("/"), url, not extension, _DELIMITERS.get(extension), compression
    )


def _check_free(target: _Target, overwrite: bool) -> None:
    with target.writing():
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
                f"{target} is a folder that holds other files ({name}), and is never "
                "replaced; choose another output"
            )
    if not overwrite:
        raise StorageError(f"{target} exists; overwrite=True (--overwrite) replaces it")


def _tables(shares: Any, columns: Any) -> list[Delayed]:
    """The rows of the output, as a lazy Arrow table for each partition."""
    if columns is not None and not hasattr(columns, "columns"):
        if not hasattr(columns, "to_frame"):
            raise InputError(f"columns must be a DataFrame, not a {type(columns).__name__}")
        columns = columns.to_frame()
    if getattr(shares, "ndim", None) != 2:
        raise InputError(f"shares must be what transform returns, not a {type(shares).__name__}")
    to_table = functools.partial(output_table, attrs=dict(getattr(shares, "attrs", {})))
    table = dask.delayed(to_table, name="output-table")
    if not isinstance(shares, da.Array | dd.DataFrame):
        return [table(shares, columns.compute() if isinstance(columns, dd.DataFrame) else columns)]
    if isinstance(shares, da.Array):
        shares = shares.rechunk({1: -1})
    if isinstance(columns, dd.DataFrame):
        if columns.npartitions != shares.npartitions:
            raise InputError(
                f"the shares have {shares.npartitions} partitions and the columns "
                f"{columns.npartitions}; take both from the same frame or corpus"
            )
        if isinstance(shares, da.Array):
            return list(map(table, _partitions(shares), _partitions(columns)))
        # As one expression, both sides come from the same reading, and from the same shuffle,
        # which gives its rows in another order each time.
        return _partitions(
            shares.map_partitions(
                to_table,
                columns,
                meta=shares._meta,
                enforce_metadata=False,
                clear_divisions=True,
            )
        )
    parts = _partitions(shares)
    if columns is None:
        return [table(part, None) for part in parts]
    edges = np.cumsum([0, *dask.compute(*(part.shape[0] for part in parts))])
    if edges[-1] != len(columns):
        raise InputError(f"the shares have {edges[-1]} rows and the columns {len(columns)}")
    return [table(part, columns.iloc[edges[i] : edges[i + 1]]) for i, part in enumerate(parts)]


def _partitions(collection: da.Array | dd.DataFrame) -> list[Delayed]:
    if isinstance(collection, da.Array):
        return list(collection.to_delayed().ravel())
    # Tuning merges a file's partitions, and the more of them the fewer columns are read.
    with dask.config.set({"optimization.tune.active": False}):
        return collection.to_delayed()


def _write_parts(target: _Target, tables: list[Delayed]) -> int:
    """Write a file for each table, all with the same columns, and return the number of rows."""
    write = dask.delayed(_write_part)
    results = dask.compute(*(write(target, index, table) for index, table in enumerate(tables)))
    n_rows, schemas = zip(*results, strict=True)
    # A partition with no value in some column knows neither its type nor, for a rank of sparse
    # shares, that it exists. That is rare, so such a partition is simply written again.
    filled = [schema for n, schema in zip(n_rows, schemas, strict=True) if n] or schemas[:1]
    try:
        common = pa.unify_schemas(filled, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"a kept column changes its type between partitions: {error}") from error
    unlike = [index for index, schema in enumerate(schemas) if schema != common]
    dask.compute(*(write(target, index, tables[index], common) for index in unlike))
    return sum(n_rows)


def _write_part(
    target: _Target, index: int, table: pa.Table, schema: pa.Schema | None = None
) -> tuple[int, pa.Schema]:
    """Write one partition, in `schema` if given. Returns its number of rows and its schema."""
    table = table if target.delimiter is None else as_text(table)
    table = table if schema is None else conformed(table, schema)
    # Some readers stumble over a compressed stream of no bytes in the middle of a file.
    compression = target.compression if len(table) or index == 0 else None
    with (
        target.writing(),
        target.fs.open(target.part(index), "wb", compression=compression) as sink,
    ):
        if target.delimiter is None:
            with _parquet_writer(sink, table.schema) as writer:
                writer.write_table(table)
        else:
            write_csv(table, sink, target.delimiter, header=index == 0)
    return table.num_rows, table.schema


def _parquet_writer(sink: Any, schema: pa.Schema) -> pq.ParquetWriter:
    # Shares seldom repeat, so a dictionary of them only costs time.
    repeating = [field.name for field in schema if field.type != pa.float32()]
    return pq.ParquetWriter(sink, schema, use_dictionary=repeating)


def _join_parts(target: _Target, n_parts: int) -> str:
    """Copy the parts into one file, with one of them in memory at a time. Returns its path."""
    fs, whole = target.fs, f"{target.staging}/whole"
    with target.writing(), fs.open(whole, "wb") as sink, contextlib.ExitStack() as stack:
        fs.invalidate_cache()
        for index in range(n_parts):
            with fs.open(target.part(index), "rb") as source:
                if target.delimiter is not None:
                    shutil.copyfileobj(source, sink, 2**24)
                    continue
                table = pq.ParquetFile(source).read()
            if index == 0:
                writer = stack.enter_context(_parquet_writer(sink, table.schema))
            writer.write_table(table)
    return whole


def _check_whole(target: _Target, n_parts: int) -> None:
    with target.writing():
        n_found = len(target.fs.find(f"{target.staging}/parts"))
    if n_found != n_parts:
        raise StorageError(
            f"{target}: only {n_found} of its {n_parts} parts are there; is another job writing "
            "it, or does that name lead elsewhere on a worker?"
        )


def _clear_killed_attempts(target: _Target) -> None:
    """Remove the staging folders that earlier writers of this output had no chance to."""
    parent, name = posixpath.split(target.path)
    with contextlib.suppress(OSError):  # A leftover wastes only space.
        for path in target.fs.ls(parent, detail=False):
            if re.search(rf"/\.{re.escape(name)}\.[0-9a-f]{{12}}\.partial/?$", path):
                target.fs.rm(path, recursive=True)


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
    with target.writing():
        if not (fs.isdir(path) or (target.is_folder and fs.exists(path))):
            _move(fs, whole, path)
            return
        aside = f"{path}.{target.attempt}.old"
        _move(fs, path, aside)
        try:
            _move(fs, whole, path)
        except BaseException:
            if fs.exists(path):
                fs.rm(path, recursive=True)
            _move(fs, aside, path)
            raise
        fs.rm(aside, recursive=True)
