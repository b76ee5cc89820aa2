"""LDA-C: a document a line, as `n word:count ...`, with words numbered from 0."""

from __future__ import annotations

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.base.client import compute
from dask_gpulda.errors import InputError
from dask_gpulda.io import matrix
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.lines import Body, LineReader, Lines
from dask_gpulda.io.matrix import Tally, Triplets
from dask_gpulda.io.options import ReadOptions
from dask_gpulda.io.spans import Plan
from dask_gpulda.io.tasks import task

_SCHEMA = pa.schema({"words": pa.large_list(pa.int64()), "counts": pa.large_list(pa.float64())})


class _LdaCReader(LineReader):
    def body(self, names: list[str]) -> Body:
        return Body(0, _parse)


def read_ldac(files: list[SourceFile], words: list[str] | None, options: ReadOptions) -> da.Array:
    """The documents of `files`, one after another."""
    plan = Plan.of([_LdaCReader(file, options) for file in files], _SCHEMA, options)
    tables = plan.partitions(_SCHEMA)
    entries = list(map(task(_entries), tables))
    tallies, lengths = compute(list(map(task(Tally.of), entries)), list(map(task(len), tables)))
    if not any(lengths):
        raise InputError(f"{files[0].url} is empty")
    total = Tally.total(tallies, files[0].url)
    ranges = [(0, length, [part]) for part, length in zip(entries, lengths, strict=True)]
    return matrix.to_array(ranges, total.width(words, files[0].url), total.dtype)


def _parse(lines: Lines, schema: pa.Schema) -> pa.Table:
    pattern = rf"\d{{1,15}}(\s+\d{{1,15}}:{matrix.NUMBER})*"
    numbers, edges = matrix.numbers(lines, pattern, "n word:count ...")
    declared, lengths = numbers[edges[:-1]], np.diff(edges) // 2
    if len(wrong := np.flatnonzero(declared != lengths)):
        raise InputError(
            f"{lines.place_of_filled(wrong[0])} announces {declared[wrong[0]]:.0f} words and has "
            f"{lengths[wrong[0]]}; is the line cut short?"
        )
    words, counts = np.delete(numbers, edges[:-1]).reshape(-1, 2).T
    offsets = np.append(0, np.cumsum(lengths))
    matrix.check_counts(counts, lambda entry: lines.place_of_filled((offsets <= entry).sum() - 1))
    lists = [pa.LargeListArray.from_arrays(offsets, v) for v in (words.astype(np.int64), counts)]
    return pa.table(lists, schema=schema)


def _entries(table: pa.Table) -> Triplets:
    doc = np.repeat(np.arange(len(table)), pc.list_value_length(table["words"]).to_numpy())
    return Triplets(doc, *(pc.list_flatten(column).to_numpy() for column in table.columns))
