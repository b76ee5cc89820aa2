"""The limit on what a columnar file may expand to, checked as its batches are decoded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.io.columns import document_type
from dask_gpulda.io.options import ReadOptions

#: A row group, a stripe or a record batch may expand to this much at any ratio.
HARMLESS = 2**30


def within_limit(
    batches: Iterable[pa.RecordBatch], url: str, stored: int, options: ReadOptions
) -> Iterator[pa.RecordBatch]:
    """The batches, for as long as they are no bomb for their `stored` bytes."""
    expanded = 0
    for batch in batches:
        expanded += 8 * len(batch) + batch.nbytes + sum(map(_hidden_size, batch.columns))
        options.check_expansion(url, stored, expanded, HARMLESS)
        yield batch


def _hidden_size(array: pa.Array) -> int:
    """The bytes of the strings that `array` only refers to, by codes or by views."""
    if pa.types.is_struct(array.type):
        return sum(map(_hidden_size, array.flatten()))
    if hasattr(array.type, "value_field") and not pa.types.is_map(array.type):
        values = array.flatten()
        return 8 * len(values) + _hidden_size(values)
    if array.type in (pa.string_view(), pa.binary_view()) and len(array):
        lengths = memoryview(array.buffers()[1]).cast("B")[: 16 * (array.offset + len(array))]
        return sum(lengths.cast("I")[4 * array.offset :: 4])
    if not pa.types.is_dictionary(array.type) or document_type(array.type) is None:
        return 0
    words = array.dictionary.cast(pa.large_binary())
    return pc.sum(pc.binary_length(words).take(array.indices), min_count=0).as_py()
