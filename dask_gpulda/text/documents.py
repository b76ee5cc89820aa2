"""Whatever holds a user's documents, as one of the few forms that the tokenisers take."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dask_gpulda.base.devices import on_gpu
from dask_gpulda.errors import InputError
from dask_gpulda.text.device_strings import DeviceStrings

#: Documents in one process: `DeviceStrings`, strings or token lists in Arrow, or a Python list.
Column = Any

#: The Arrow type of all text here, since a partition may pass 2 GiB.
STRING = pa.large_string()

TOKEN_LISTS = (list, tuple, np.ndarray)

#: Even an empty document takes working memory, as much as text of this size.
_BYTES_OF_A_ROW = 8

_PRINTED_LIST = re.compile(r"""[\[(]['"].*['"],?[\])]""", re.DOTALL)
_JUDGED_ROWS = 8


def is_text(X: Any) -> bool:
    """Whether `X` holds text or token lists rather than numbers.

    Computes nothing and consumes no iterator: a Dask Bag or a generator is taken to be text.
    """
    if scipy.sparse.issparse(X):
        return False
    X = _from_polars(X)
    if isinstance(X, pa.Table | pa.RecordBatch):
        return any(map(is_text, X.columns))
    if isinstance(X, pa.Array | pa.ChunkedArray):
        return _is_text_type(X.type)
    if is_frame(X):
        kinds = zip(X.columns, X.dtypes, strict=True)
        columns = (X[name] for name, kind in kinds if not _is_number_dtype(kind))
        # A name that is used twice selects a frame.
        return any(is_frame(column) or is_text(column) for column in columns)
    if hasattr(X, "dtype"):
        if _is_number_dtype(X.dtype):
            return False
        if hasattr(X.dtype, "to_arrow"):  # cuDF's lists
            return _is_text_type(X.dtype.to_arrow())
        if is_lazy(X) or on_gpu(X):
            return True
    elif isinstance(X, Iterator) or is_lazy(X):
        return True
    return isinstance(X, Iterable) and _starts_with_text(X) is not False


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask collection. Dask is not imported for the answer."""
    return hasattr(type(X), "__dask_graph__")


def _from_polars(X: Any) -> Any:
    """A Polars Series or frame as Arrow, which shares its memory; anything else unchanged."""
    is_polars = type(X).__module__.partition(".")[0] == "polars"
    return X.to_arrow() if is_polars and hasattr(X, "to_arrow") else X


def is_frame(X: Any) -> bool:
    """Whether `X` is a pandas, cuDF or Dask frame. A Dask Series has `columns` too."""
    return hasattr(X, "columns") and getattr(X, "ndim", 2) == 2


def _is_number_dtype(dtype: Any) -> bool:
    return getattr(dtype, "kind", "O") in "biufcmM"


def _is_text_type(kind: pa.DataType) -> bool:
    if hasattr(kind, "value_type"):
        return _is_text_type(kind.value_type)
    return pa.types.is_null(kind) or "string" in str(kind) or "binary" in str(kind)


def _starts_with_text(values: Iterable[Any]) -> bool | None:
    """Judges by the first value that is neither null nor an empty list; None if there is none."""
    for value in values:
        if isinstance(value, TOKEN_LISTS):
            if (verdict := _starts_with_text(value)) is not None:
                return verdict
        elif not is_null(value):
            return isinstance(value, str | bytes)
    return None


def is_null(value: Any) -> bool:
    """Whether `value` is one of the ways in which Python and pandas spell a missing document."""
    return value is None or value is pd.NA or (isinstance(value, float) and value != value)


def only_column(X: Any) -> Any:
    """The column of a one-column frame or array; anything else unchanged."""
    X = _from_polars(X)
    if isinstance(X, pa.Table | pa.RecordBatch):
        names = X.column_names
    elif is_frame(X):
        names = list(X.columns)
    else:
        return X[:, 0] if getattr(X, "shape", ())[1:] == (1,) else X
    if len(names) != 1:
        raise InputError(f"expected one column of text, but got {names}; select the one to use")
    return X[names[0]]


def as_column(X: Any) -> Column:
    """Eager documents, left in cuDF's or Arrow's memory where they already are."""
    if isinstance(X, DeviceStrings):
        return X
    X = only_column(X)
    if on_gpu(X) and hasattr(X, "to_arrow"):
        if X.dtype.name == "category":
            # Copied, since cuDF 26.10 can misplace the nulls of a slice when it converts it.
            X = X.copy().astype(X.dtype.categories.dtype)
        if X.to_pylibcudf()[0].type().id().name == "STRING":
            return DeviceStrings.of(X.fillna("") if X.has_nulls else X)
        X = X.to_arrow()
    if isinstance(getattr(X, "array", None), pd.arrays.ArrowExtensionArray):
        X = pa.array(X.array)
    if isinstance(X, pa.Array | pa.ChunkedArray):
        return _from_arrow(X)
    if isinstance(X, str | bytes | os.PathLike):
        raise InputError(
            f"expected a collection of documents, but got one {type(X).__name__}; put a single "
            "document in a list, or read files with read_corpus"
        )
    if isinstance(X, Mapping) or scipy.sparse.issparse(X) or not isinstance(X, Iterable):
        raise InputError(f"expected a collection of documents, but got {type(X).__name__}")
    return X.tolist() if hasattr(X, "tolist") else list(X)


def _from_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    strings = (pa.string(), STRING)
    if array.type in (*strings, pa.string_view()):
        array = array.cast(STRING)
        array = array.fill_null("") if array.null_count else array
    elif getattr(array.type, "value_type", None) in strings:
        array = array.cast(pa.large_list(STRING))
    else:
        return array.to_pylist()
    return contiguous(array)


def contiguous(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The values as one array, copied only if they are in several."""
    if isinstance(array, pa.Array):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def as_strings(documents: list[Any], decode: Callable[[Any], Any]) -> Column:
    """Decoded documents: in Arrow if all are strings or null, else still a list."""
    try:
        documents = ["" if is_null(document) else decode(document) for document in documents]
    except UnicodeDecodeError as error:
        raise InputError(f"a document's bytes are not {error.encoding}: {error}") from error
    if all(isinstance(document, str) for document in documents):
        return to_arrow(documents)
    return documents


def to_arrow(strings: list[Any]) -> pa.Array:
    """Python strings in Arrow. A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD."""
    try:
        return pa.array(strings, STRING)
    except UnicodeEncodeError:
        return pa.array([string and without_surrogates(string) for string in strings], STRING)


def without_surrogates(string: str) -> str:
    return string.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def unpack(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each of some Arrow strings begins, from 0, and a view of their bytes."""
    _, offset_buffer, data = strings.buffers()
    if not len(strings) or data is None:
        return np.zeros(len(strings) + 1, np.int64), np.zeros(0, np.uint8)
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset :][: len(strings) + 1]
    data = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]
    return offsets - offsets[0] if offsets[0] else offsets, data


def to_list(column: Column) -> list[Any]:
    """The documents as Python objects."""
    return column if isinstance(column, list) else off_gpu(column).to_pylist()


def off_gpu(column: Column) -> Column:
    """The documents on the host."""
    return column.to_arrow() if isinstance(column, DeviceStrings) else column


def sizes_of(column: Column) -> np.ndarray:
    """About how many bytes of text each document is worth."""
    if isinstance(column, DeviceStrings):
        sizes = np.diff(column.offsets)
    elif isinstance(column, list):
        sizes = np.array([_size(document) for document in column], np.int64)
    elif column.type == STRING:
        sizes = pc.binary_length(column).to_numpy()
    else:
        sizes = 8 * pc.list_value_length(column).fill_null(0).to_numpy()
    return np.add(sizes, _BYTES_OF_A_ROW, dtype=np.int64)


def portions(column: Column, n_bytes: int) -> list[Column]:
    """Consecutive slices of about `n_bytes` each. There is always one, if only an empty one."""
    row_bytes = sizes_of(column)
    if row_bytes.sum() <= n_bytes:
        return [column]
    portion = (row_bytes.cumsum() - row_bytes) // n_bytes
    edges = [0, *(np.flatnonzero(np.diff(portion)) + 1).tolist(), len(column)]
    return [column[start:stop] for start, stop in pairwise(edges)]


def joined(partitions: list[Any]) -> Column:
    """The documents of several partitions as one column."""
    columns = [as_column(partition) for partition in partitions]
    columns = [column for column in columns if len(column)] or columns[:1]
    if len(columns) == 1:
        return columns[0]
    if all(isinstance(column, DeviceStrings) for column in columns):
        return DeviceStrings.joined(columns)
    columns = [off_gpu(column) for column in columns]
    if all(isinstance(c, pa.Array) and c.type == columns[0].type for c in columns):
        return pa.concat_arrays(columns)
    return [document for column in columns for document in to_list(column)]


def looks_like_printed_lists(column: Column) -> bool:
    """Whether the first documents are lists of tokens that were turned into strings."""
    head = to_list(column[:_JUDGED_ROWS])
    texts = [text for text in head if isinstance(text, str) and text not in ("", "[]")]
    return bool(texts) and all(map(_PRINTED_LIST.fullmatch, texts))


def _size(document: Any) -> int:
    if isinstance(document, TOKEN_LISTS):
        return 8 * len(document)
    return len(document) if isinstance(document, str | bytes) else 1
