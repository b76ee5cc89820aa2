"""Sums the partitions' tables of totals (see `counting.term_totals`) in bounded memory.

The tables are summed in a tree whose levels also split them by a hash of the term. The terms end
up in buckets of bounded size, so that each bucket can be pruned by itself.
"""

from __future__ import annotations

import math
from operator import getitem

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from toolz import partition_all

from dask_gpulda.base.devices import DeviceName
from dask_gpulda.base.graphs import FAN_IN
from dask_gpulda.base.runner import Ref, Runner
from dask_gpulda.text.documents import STRING, contiguous
from dask_gpulda.text.twins import TextTwin, twin_for

#: Rows that one task sums, unless `gpulda.text.bucket-terms` says otherwise.
_BUCKET_TERMS = {"cpu": 2_000_000, "cuda": 16_000_000}


def sum_in_buckets(runner: Runner, tables: list[Ref], n_rows: int, device: DeviceName) -> list[Ref]:
    """Tables of totals, no two of which share a term. `n_rows` is the length of all `tables`."""
    import dask  # Scoring a list of texts should not wait for this import.

    task = runner.task
    limit = dask.config.get("gpulda.text.bucket-terms", _BUCKET_TERMS[device])
    # The n buckets hold the terms of one hash modulo n each, still spread over several tables.
    buckets = [tables]
    while len(buckets[0]) > 1:
        n = len(buckets)
        ways = min(FAN_IN, math.ceil(n_rows / (n * limit)))
        if ways > 1:
            narrower = []
            for bucket in buckets:
                split = [task(_split, table, n, ways, device) for table in bucket]
                narrower += [[task(getitem, parts, way) for parts in split] for way in range(ways)]
            buckets = narrower
        buckets = [
            [task(sum_tables, list(group), device) for group in partition_all(FAN_IN, bucket)]
            for bucket in buckets
        ]
    return [bucket[0] for bucket in buckets]


def _twin_of(table: pa.Table, device: DeviceName) -> TextTwin:
    """The kernels take strings. Keys of sequences come sifted, and are few enough for the host."""
    return twin_for(device if table["term"].type == STRING else "cpu")


def _split(table: pa.Table, n_buckets: int, ways: int, device: DeviceName) -> list[pa.Table]:
    """A table of one of `n_buckets`, by the next digit of its terms' hashes."""
    digits = _twin_of(table, device).hashes(contiguous(table["term"])) // n_buckets % ways
    return [table.filter(digits == way) for way in range(ways)]


def sum_tables(tables: list[pa.Table], device: DeviceName) -> pa.Table:
    """One table with a row for each term, which is a string or the key of a sequence."""
    if len(tables) == 1:
        return tables[0]
    table, twin = pa.concat_tables(tables), _twin_of(tables[0], device)
    with twin.working():
        numbers, distinct = twin.encode(table["term"])
        counted = table.column_names[1:]
        sums = [twin.sums(numbers, table[name], len(distinct)) for name in counted]
    return pa.table([distinct, *sums], table.column_names)


def best(table: pa.Table, rank: np.ndarray, n: int) -> pa.Table:
    """The `n` rows of lowest rank, in no order. Ties go to the terms that sort first."""
    if len(table) <= n or n == 0:
        return table[:n]
    last = np.partition(rank, n - 1)[n - 1]
    sure, tied = table.filter(rank < last), table.filter(rank == last)
    return pa.concat_tables([sure, tied.take(pc.sort_indices(tied["term"])[: n - len(sure)])])
