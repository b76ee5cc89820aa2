"""Writing topic shares: each worker writes its rows, and the result is put in place when whole."""

from __future__ import annotations

import contextlib
import shutil
from typing import Any

import dask.array as da
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from dask.delayed import Delayed

from dask_gpulda.base import alignment
from dask_gpulda.base.client import compute
from dask_gpulda.base.storage import Options, Url
from dask_gpulda.errors import InputError
from dask_gpulda.io.output import Destination
from dask_gpulda.io.overlap import refuse_overlap
from dask_gpulda.io.rows import arrow_columns, as_text, conformed, on_host, output_table, write_csv
from dask_gpulda.io.tasks import places_read, task
from dask_gpulda.model.origins import notes_on


def write_shares(
    shares: Any,
    out: Url,
    *,
    columns: Any = None,
    model: Any = None,
    overwrite: bool = False,
    storage_options: Options = None,
) -> int:
    """Write the result of `LDA.transform` as a table, in input order.

    A row holds the kept columns, `top_topic`, and either `topic_0`, `topic_1`, ... or, after
    ``transform(X, top=n)``, `top_topic_1`, `top_share_1`, ... A document with no known word
    gets nulls. The workers write the rows, so each must be able to reach `out`. In CSV, text that
    a spreadsheet would run gets a leading ``'``.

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
    model : LDA, optional
        The model that made `shares`, whose identity goes in Parquet's metadata. A frame names
        its model by itself; an array does not.
    overwrite : bool, default False
        Whether an existing output may be replaced. It stays until the new one is whole. A file
        that `shares` or `columns` are read from is never replaced.
    storage_options : dict, optional
        Passed to fsspec.

    Returns
    -------
    int
        The number of rows written.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> out = pathlib.Path(tempfile.mkdtemp(), "shares.csv")
    >>> write_shares(np.array([[0.25, 0.75]]), out, columns=pd.DataFrame({"id": [7]}))
    1
    >>> out.read_text().split()
    ['"id","top_topic","topic_0","topic_1"', '7,1,0.25,0.75']
    """
    output = Destination.at(out, storage_options)
    refuse_overlap(out, [*places_read(shares), *places_read(columns)], storage_options)
    output.check_free(overwrite)
    tables = _tables(shares, columns, notes_on(shares, model))
    with output.staged():
        n_rows = _write_parts(output, tables)
        whole = output.parts if output.is_folder else output.part(0)
        if len(tables) > 1 and not output.is_folder:
            (whole,) = compute(task(_join_parts, output, len(tables))())
        output.check_free(overwrite)
        output.put_in_place(whole, len(tables))
    return n_rows


def write_table(
    frame: pd.DataFrame, out: Url, *, overwrite: bool = False, storage_options: Options = None
) -> None:
    """Write a small frame, less its index, from this process and by the rules of `write_shares`."""
    output = Destination.at(out, storage_options)
    output.check_free(overwrite)
    periods = frame.columns[[isinstance(kind, pd.PeriodDtype) for kind in frame.dtypes]]
    table = pa.table(arrow_columns(frame.astype(dict.fromkeys(periods, "string"))))
    with output.staged():
        _write_part(output, 0, table)
        output.put_in_place(output.parts if output.is_folder else output.part(0), 1)


def _tables(shares: Any, columns: Any, notes: dict[str, Any]) -> list[Delayed]:
    """The rows of the output, as a lazy Arrow table for each partition."""
    if columns is not None and not hasattr(columns, "columns"):
        if not hasattr(columns, "to_frame"):
            raise InputError(f"columns must be a DataFrame, not a {type(columns).__name__}")
        columns = columns.to_frame()
    if getattr(shares, "ndim", None) != 2:
        raise InputError(f"shares must be what transform returns, not a {type(shares).__name__}")
    if not isinstance(shares, da.Array | dd.DataFrame):
        columns = compute(columns)[0] if isinstance(columns, dd.DataFrame) else columns
        return [task(output_table, notes, (shares, columns))()]
    if isinstance(shares, da.Array):
        shares = shares.rechunk({1: -1})
    frames = {} if columns is None else {"kept columns": on_host(columns)}
    return list(map(task(output_table, notes), alignment.zipped(shares, frames)))


def _write_parts(output: Destination, tables: list[Delayed]) -> int:
    """Write a file for each table, all with the same columns, and return the number of rows."""
    write = task(_write_part)
    results = compute(*(write(output, index, table) for index, table in enumerate(tables)))
    n_rows, schemas = zip(*results, strict=True)
    # A partition with no value in some column knows neither its type nor, for a rank of sparse
    # shares, that it exists. That is rare, so such a partition is simply written again.
    filled = [schema for n, schema in zip(n_rows, schemas, strict=True) if n] or schemas[:1]
    try:
        common = pa.unify_schemas(filled, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"a kept column changes its type between partitions: {error}") from error
    unlike = [index for index, schema in enumerate(schemas) if not schema.equals(common, True)]
    compute(*(write(output, index, tables[index], common) for index in unlike))
    return sum(n_rows)


def _write_part(
    output: Destination, index: int, table: pa.Table, schema: pa.Schema | None = None
) -> tuple[int, pa.Schema]:
    """Write one partition, in `schema` if given. Returns its number of rows and its schema."""
    table = table if output.delimiter is None else as_text(table)
    table = table if schema is None else conformed(table, schema)
    # Some readers stumble over a compressed stream of no bytes in the middle of a file.
    compression = output.compression if len(table) or index == 0 else None
    with (
        output.writing(),
        output.fs.open(output.part(index), "wb", compression=compression) as sink,
    ):
        if output.delimiter is None:
            with _parquet_writer(sink, table.schema) as writer:
                writer.write_table(table)
        else:
            write_csv(table, sink, output.delimiter, header=index == 0)
    return table.num_rows, table.schema


def _parquet_writer(sink: Any, schema: pa.Schema) -> pq.ParquetWriter:
    # Shares seldom repeat, so a dictionary of them only costs time.
    repeating = [field.name for field in schema if field.type != pa.float32()]
    return pq.ParquetWriter(sink, schema, use_dictionary=repeating)


def _join_parts(output: Destination, n_parts: int) -> str:
    """Copy the parts into one file, with one of them in memory at a time. Returns its path."""
    fs, whole = output.fs, f"{output.staging}/whole"
    with output.writing(), fs.open(whole, "wb") as sink, contextlib.ExitStack() as stack:
        fs.invalidate_cache()
        for index in range(n_parts):
            with fs.open(output.part(index), "rb") as source:
                if output.delimiter is not None:
                    shutil.copyfileobj(source, sink, 2**24)
                    continue
                table = pq.ParquetFile(source).read()
            if index == 0:
                writer = stack.enter_context(_parquet_writer(sink, table.schema))
            writer.write_table(table)
    return whole
