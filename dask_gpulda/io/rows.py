"""The rows of the output: shares in any form as one Arrow table, and that table as CSV."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse

from dask_gpulda.base.devices import on_gpu, to_host
from dask_gpulda.errors import InputError

# Spreadsheets skip leading spaces, and East Asian editions take the full-width signs too.
_FORMULA = "^([\t\r\n]|[\\s\u00a0\u3000]*[=+@\uff1d\uff0b\uff0d\uff20-])"
_NUMBER = r"^[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?$"


def output_table(shares: Any, columns: Any, attrs: dict[str, Any]) -> pa.Table:
    """The kept columns, `top_topic` and the shares of one partition.

    `attrs` is what `transform` noted on its result: the topics' `names`, if they head the columns,
    and the `prior_shares` that a document with no known word is given.
    """
    attrs = getattr(shares, "attrs", {}) | attrs
    shares = _on_host(shares)
    own = _share_columns(shares, attrs)
    if columns is None:
        return pa.table(own)
    columns = _on_host(columns).rename(columns=str)
    _check_paired(shares, columns)
    if clashes := [name for name in columns.columns if name in own]:
        raise InputError(f"the kept column {clashes[0]!r} has the name of a column of the output")
    return pa.table(arrow_columns(columns) | own)


def arrow_columns(frame: pd.DataFrame) -> dict[str, pa.ChunkedArray]:
    """The columns by name. Categories are decoded, since each partition has its own."""
    try:
        table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"the kept columns cannot be written: {error}") from error
    return {
        name: column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """`table` with the columns and the types of `schema`. Those that it lacks are null."""
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.column_names and table[field.name].null_count < len(table)
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def as_text(table: pa.Table) -> pa.Table:
    """`table` as the fields of a CSV file, none of them a formula."""
    names = _as_field(pa.chunked_array([table.column_names])).to_pylist()
    return pa.table([_as_field(column) for column in table.columns], names=names)


def write_csv(table: pa.Table, sink: Any, delimiter: str, header: bool) -> None:
    """Write what `as_text` gave, in UTF-8."""
    options = pyarrow.csv.WriteOptions(include_header=header, delimiter=delimiter)
    with pyarrow.csv.CSVWriter(sink, table.schema, write_options=options) as writer:
        for batch in table.to_batches():
            if len(batch):  # For an empty batch, Arrow writes out its uninitialised buffer.
                writer.write_batch(batch)


def _on_host(value: Any) -> Any:
    if on_gpu(value) and hasattr(value, "to_pandas"):
        # Arrow's types, since NumPy's would turn whole numbers into floats for one null.
        return value.to_pandas(arrow_type=not any(kind == "category" for kind in value.dtypes))
    return to_host(value)


def _check_paired(shares: Any, columns: pd.DataFrame) -> None:
    advice = "take both from the same frame or corpus"
    if len(columns) != shares.shape[0]:
        raise InputError(
            f"{shares.shape[0]} rows of shares meet {len(columns)} rows of kept columns; {advice}"
        )
    # Rows are paired by position. An index that only counts them says nothing against that.
    indexes = [frame.index for frame in (shares, columns) if isinstance(frame, pd.DataFrame)]
    labels = [index for index in indexes if not isinstance(index, pd.RangeIndex)]
    if len(labels) == 2 and not labels[0].equals(labels[1]) and labels[0].isin(labels[1]).all():
        raise InputError(f"the shares and the kept columns have their rows in two orders; {advice}")


def _share_columns(shares: Any, attrs: dict[str, Any]) -> dict[str, Any]:
    if scipy.sparse.issparse(shares):
        columns = _ranked_columns(shares.tocsr())
    elif isinstance(shares, pd.DataFrame):
        columns = {str(name): pa.array(shares[name], from_pandas=True) for name in shares.columns}
    else:
        by_topic = np.ascontiguousarray(np.asarray(shares).T)
        columns = {f"topic_{topic}": pa.array(values) for topic, values in enumerate(by_topic)}
    if "top_topic_1" in columns:
        return {"top_topic": columns["top_topic_1"], **columns}
    numbered = [f"topic_{topic}" for topic in range(len(columns))]
    if not columns or list(columns) not in (numbered, attrs.get("names")):
        raise InputError(
            f"shares must have the columns that transform gives (topic_0, ...), not "
            f"{list(columns)[:5]}; pass any others as columns="
        )
    rows = shares.to_numpy(np.float32) if isinstance(shares, pd.DataFrame) else np.asarray(shares)
    prior = np.asarray(attrs.get("prior_shares", ()), np.float32)
    wordless = (rows == prior).all(axis=1) if len(prior) == len(columns) else None
    return {"top_topic": pa.array(rows.argmax(axis=1), pa.int32(), mask=wordless), **columns}


def _ranked_columns(shares: scipy.sparse.csr_matrix) -> dict[str, pa.Array]:
    """The entries of each row, largest first. The ranks that a row does not fill are null."""
    lengths = np.diff(shares.indptr)
    filled = np.arange(lengths.max(initial=1)) < lengths[:, None]
    topics, values = np.zeros(filled.shape, np.int32), np.full(filled.shape, -1, shares.dtype)
    topics[filled], values[filled] = shares.indices, shares.data
    order = np.lexsort((topics, -values))
    topics, values = np.take_along_axis(topics, order, 1), np.take_along_axis(values, order, 1)
    columns = {}
    for rank, missing in enumerate(~filled.T):
        columns[f"top_topic_{rank + 1}"] = pa.array(topics[:, rank], mask=missing)
        columns[f"top_share_{rank + 1}"] = pa.array(values[:, rank], mask=missing)
    return columns


def _as_field(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_duration(kind):
        # Arrow would write the number that stores a period or a duration, without its unit.
        column = pa.chunked_array([pa.array(column.to_pandas().astype("string"))])
    elif pa.types.is_nested(kind):
        dumped = [
            None if value is None else json.dumps(value, ensure_ascii=False, default=str)
            for value in column.to_pylist()
        ]
        return pa.chunked_array([dumped], pa.large_string())
    elif "string" not in str(kind) and "binary" not in str(kind):
        return column
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise InputError("a kept column holds bytes that are not text; write Parquet") from None
    risky = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
