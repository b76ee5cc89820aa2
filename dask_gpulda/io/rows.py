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

from dask_gpulda.errors import InputError
from dask_gpulda.hardware import on_gpu, to_host

# Spreadsheets skip leading spaces, and East Asian editions take the full-width signs too.
_FORMULA = "^([\t\r\n]|[\\s\u00a0\u3000]*[=+@\uff1d\uff0b\uff0d\uff20-])"
_NUMBER = r"^[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?$"


def output_table(shares: Any, columns: Any) -> pa.Table:
    """The kept columns, `top_topic` and the shares of one partition."""
    own = _share_columns(_on_host(shares))
    if columns is None:
        return pa.table(own)
    columns = _on_host(columns).rename(columns=str)
    if len(columns) != shares.shape[0]:
        raise InputError(
            f"{shares.shape[0]} rows of shares meet {len(columns)} rows of kept columns; "
            "take both from the same frame or corpus"
        )
    if clashes := [name for name in columns.columns if name in own]:
        raise InputError(f"the kept column {clashes[0]!r} has the name of a column of the output")
    try:
        table = pa.Table.from_pandas(columns, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"the kept columns cannot be written: {error}") from error
    return pa.table({name: _decoded(table[name]) for name in table.column_names} | own)


def write_csv(table: pa.Table, sink: Any, delimiter: str, header: bool) -> None:
    """Write UTF-8 in which no cell is a formula."""
    names = _without_formulas(pa.array(table.column_names)).to_pylist()
    safe = pa.table([_without_formulas(column) for column in table.columns], names=names)
    options = pyarrow.csv.WriteOptions(include_header=header, delimiter=delimiter)
    pyarrow.csv.write_csv(safe, sink, options)


def _on_host(value: Any) -> Any:
    return value.to_pandas() if on_gpu(value) and hasattr(value, "to_pandas") else to_host(value)


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Categories differ from one partition to the next, so write their values."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _share_columns(shares: Any) -> dict[str, np.ndarray]:
    if scipy.sparse.issparse(shares):
        columns = _ranked_columns(shares.tocsr())
    elif isinstance(shares, pd.DataFrame):
        columns = {str(name): shares[name].to_numpy() for name in shares.columns}
    else:
        by_topic = np.ascontiguousarray(np.asarray(shares).T)
        columns = {f"topic_{topic}": values for topic, values in enumerate(by_topic)}
    if "top_topic_1" in columns:
        return {"top_topic": columns["top_topic_1"], **columns}
    if not columns or list(columns) != [f"topic_{topic}" for topic in range(len(columns))]:
        raise InputError(
            f"shares must have the columns that transform gives (topic_0, ...), not "
            f"{list(columns)[:5]}; pass any others as columns="
        )
    return {"top_topic": np.argmax(list(columns.values()), axis=0).astype(np.int32), **columns}


def _ranked_columns(shares: scipy.sparse.csr_matrix) -> dict[str, np.ndarray]:
    lengths = np.diff(shares.indptr)
    n_top = int(lengths.max(initial=1))
    if (lengths != n_top).any():
        raise InputError("sparse shares must have the same number of entries in every row")
    topics, values = shares.indices.reshape(-1, n_top), shares.data.reshape(-1, n_top)
    order = np.lexsort((topics, -values))
    topics, values = np.take_along_axis(topics, order, 1), np.take_along_axis(values, order, 1)
    columns = {}
    for rank in range(n_top):
        columns[f"top_topic_{rank + 1}"] = topics[:, rank].astype(np.int32)
        columns[f"top_share_{rank + 1}"] = values[:, rank]
    return columns


def _without_formulas(column: Any) -> Any:
    kind = column.type
    if pa.types.is_nested(kind):
        values = column.to_pylist()
        dumped = [
            v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values
        ]
        return pa.array(dumped, pa.large_string())
    if "string" not in str(kind) and "binary" not in str(kind):
        return column
    text = column.cast(pa.large_string())
    risky = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
