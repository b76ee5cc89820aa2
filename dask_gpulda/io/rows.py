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

from dask_gpulda.base.alignment import paired
from dask_gpulda.base.devices import on_gpu, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.model.origins import MODEL_KEY, wordless

#: The columns that `transform(details=True)` adds after the shares.
_DETAILS = ("tokens", "known_share", "outlier")
#: The columns of the labels that the command suggests.
_SUGGESTIONS = ("label", "probability")
# Spreadsheets skip leading spaces, and East Asian editions take the full-width signs too.
_FORMULA = "^([\t\r\n]|[\\s\u00a0\u3000]*[=+@\uff1d\uff0b\uff0d\uff20-])"
_NUMBER = r"^[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?$"


def output_table(notes: dict[str, Any], rows: tuple[Any, ...]) -> pa.Table:
    """The kept columns, `top_topic`, the shares and the details of one partition.

    `rows` has its shares, and then any kept columns. `notes` is what `origins.notes_on` knows of
    the whole, to which a partition may add.
    """
    shares, columns, *_ = *rows, None
    notes = getattr(shares, "attrs", {}) | notes
    shares = on_host(shares)
    own = _share_columns(shares, notes)
    if columns is not None:
        columns = on_host(columns).rename(columns=str)
        # Rows are paired by position. An index that only counts them says nothing against that.
        indexes = getattr(shares, "index", None), columns.index
        counts_only = any(isinstance(index, pd.RangeIndex | None) for index in indexes)
        paired(columns, shares.shape[0], None if counts_only else indexes[0], "kept columns")
        if clashes := [name for name in columns.columns if name in own]:
            raise InputError(
                f"the kept column {clashes[0]!r} has the name of a column of the output"
            )
        own = arrow_columns(columns) | own
    return pa.table(own, metadata={MODEL_KEY: notes["model"]} if "model" in notes else None)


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


def on_host(value: Any) -> Any:
    """An array or a frame of the GPU as that of NumPy, SciPy or pandas."""
    if on_gpu(value) and hasattr(value, "to_pandas"):
        # Arrow's types, since NumPy's would turn whole numbers into floats for one null.
        return value.to_pandas(arrow_type=not any(kind == "category" for kind in value.dtypes))
    return to_host(value)


def _share_columns(shares: Any, notes: dict[str, Any]) -> dict[str, Any]:
    if scipy.sparse.issparse(shares):
        ranks = _ranked_columns(shares.tocsr())
        return {"top_topic": ranks["top_topic_1"], **ranks}
    if not isinstance(shares, pd.DataFrame):
        rows = np.asarray(shares)
        return _dense_columns(rows, _numbered(rows.shape[1]), notes)
    shares = shares.rename(columns=str)
    if tuple(shares.columns) == _SUGGESTIONS and shares["label"].dtype.kind != "f":
        return _each_column(shares)
    if "top_topic_1" in shares.columns:
        return {"top_topic": pa.array(shares["top_topic_1"]), **_each_column(shares)}
    has_details = tuple(shares.columns[-len(_DETAILS) :]) == _DETAILS
    n_topics = shares.shape[1] - has_details * len(_DETAILS)
    names = list(shares.columns[:n_topics])
    if not names or names not in (_numbered(n_topics), notes.get("names")):
        raise InputError(
            f"shares must have the columns that transform gives (topic_0, ...), not "
            f"{names[:5]}; pass any others as columns="
        )
    dense = _dense_columns(shares.iloc[:, :n_topics].to_numpy(), names, notes)
    return dense | _each_column(shares.iloc[:, n_topics:])


def _numbered(n_topics: int) -> list[str]:
    return [f"topic_{topic}" for topic in range(n_topics)]


def _each_column(frame: pd.DataFrame) -> dict[str, pa.Array]:
    return {name: pa.array(frame[name], from_pandas=True) for name in frame.columns}


def _dense_columns(rows: np.ndarray, names: list[str], notes: dict[str, Any]) -> dict[str, Any]:
    """A document with no known word gets nulls, which an average in SQL passes over."""
    if rows.dtype == object:  # pandas' nullable floats
        rows = np.where(pd.isna(rows), np.nan, rows).astype(np.float32)
    missing = wordless(rows.astype(np.float32, copy=False), notes) | np.isnan(rows[:, 0])
    mask = missing if missing.any() else None
    by_topic = [pa.array(values, mask=mask) for values in np.ascontiguousarray(rows.T)]
    top_topic = pa.array(rows.argmax(axis=1), pa.int32(), mask=mask)
    return {"top_topic": top_topic, **dict(zip(names, by_topic, strict=True))}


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
