"""How each accumulator's kernel is launched, and which rows "hybrid" and "auto" give to which."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from dask_gpulda.base import cuda
from dask_gpulda.spgemm.limits import THREAD_BYTES

#: Shared memory that the kernels take for themselves, beside `THREAD_BYTES` for each thread.
_STATIC_BYTES = 512


class Launch(NamedTuple):
    """The shape of a thread block, and its memory."""

    threads: int
    buckets: int
    table_bytes: int = 0
    scratch_bytes: int = 0
    rows_per_block: int = 1

    @property
    def shared_bytes(self) -> int:
        return THREAD_BYTES * self.threads + self.table_bytes


def _threads(wanted: int) -> int:
    return min(1024, max(32, 1 << (wanted - 1).bit_length()))


def _room(threads: int) -> int:
    return cuda.shared_bytes() - _STATIC_BYTES - THREAD_BYTES * threads


def _in_workspace(threads: int, buckets: int, bucket_bytes: int) -> Launch:
    if buckets * bucket_bytes <= _room(threads):
        return Launch(threads, buckets, table_bytes=buckets * bucket_bytes)
    return Launch(threads, buckets, scratch_bytes=buckets * bucket_bytes)


def team(size: int) -> int:
    """The threads that a row of up to `size` products can keep busy.

    The steps are coarse because each is another launch.
    """
    return 32 if size <= 2**10 else 128 if size <= 2**13 else 512


# Each function below takes what a row needs room for (products, or as `engine` rebins them), its
# team, the columns of the result, and the bytes of a sum, which are 0 in the counting pass.


def _dense(size: int, team: int, n_columns: int, sum_bytes: int) -> Launch:
    word_bytes = 8 + 32 * sum_bytes if sum_bytes else 4
    words = min(-(-n_columns // 32), _room(1024) // word_bytes)
    # A large array leaves room for few thread blocks, which then need more threads.
    threads = _threads(max(team, words * word_bytes // 160))
    return Launch(threads, 32 * words, words * word_bytes)


def _hash(size: int, team: int, n_columns: int, sum_bytes: int) -> Launch:
    buckets = 2 * min(size, n_columns)
    threads = _threads(max(team, buckets // 16))
    bucket_bytes = 4 + sum_bytes
    table_bytes = buckets * bucket_bytes + (2 * buckets if sum_bytes else 0)
    if table_bytes <= _room(threads):
        return Launch(threads, buckets, table_bytes)
    first_level = _room(threads) // bucket_bytes
    return Launch(threads, first_level, first_level * bucket_bytes, buckets * bucket_bytes)


def _sort(size: int, team: int, n_columns: int, sum_bytes: int) -> Launch:
    return _in_workspace(_threads(size // 8), size, 16 + sum_bytes)


def _merge(size: int, team: int, n_columns: int, sum_bytes: int) -> Launch:
    return _in_workspace(_threads(size // 4), size, 20 + sum_bytes)


def _heap(size: int, team: int, n_columns: int, sum_bytes: int) -> Launch:
    threads = _threads(team // 4)
    return _in_workspace(threads, size, 16 * threads)._replace(
        rows_per_block=threads if team == 32 else 1
    )


LAUNCHES: dict[str, Callable[[int, int, int, int], Launch]] = {
    "dense": _dense,
    "hash": _hash,
    "sort": _sort,
    "merge": _merge,
    "heap": _heap,
}


def _hybrid(size: int, n_columns: int) -> str:
    if size <= 32:
        return "sort"
    return "dense" if 32 * size >= n_columns else "hash"


def choose(accumulator: str, n_rows: dict[int, int], n_columns: int) -> dict[int, str]:
    """The kernel for each size of row, given how many rows have up to that many products."""
    if accumulator in LAUNCHES:
        return dict.fromkeys(n_rows, accumulator)
    methods = {size: _hybrid(size, n_columns) for size in n_rows}
    # A dense array is cheap when narrow, and a few rows are not worth another kernel's launches.
    others = sum(n for size, n in n_rows.items() if methods[size] != "dense")
    if accumulator == "auto" and (n_columns <= 2048 or max(others, 512) * n_columns <= 2**27):
        return dict.fromkeys(n_rows, "dense")
    return methods


def longest_row(accumulator: str, n_columns: int) -> int:
    """The intermediate products, a power of two, past which a row is split.

    A strip yields at most `n_columns` entries, so summing the strips is a much shorter row.
    Methods that store every product, not every column, need shorter strips.
    """
    least, per_column = (2**11, 4) if accumulator in ("sort", "merge", "heap") else (2**17, 16)
    return max(least, 1 << (per_column * n_columns - 1).bit_length())
