"""The text of Parquet files, decoded by cuDF where it is to be tokenised: on the GPU."""

from __future__ import annotations

import io
import itertools
import logging
import threading
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, cast

import pyarrow.parquet as pq
from dask.delayed import Delayed
from fsspec.implementations.local import LocalFileSystem

from dask_gpulda.backend import twin
from dask_gpulda.base.client import ask_workers, current_client, usable_threads
from dask_gpulda.base.devices import gpu_problem
from dask_gpulda.io.files import in_threads
from dask_gpulda.io.readers.parquet import HARMLESS_SIZE, RowGroups, column_chunks
from dask_gpulda.io.segments import (
    Request,
    Segment,
    n_slices,
    read_frame,
    take_rows,
    task,
)

#: cuDF gives each page to a few threads, so a call takes 20 ms however few pages it has. A task
#: therefore decodes several partitions, up to this much text.
_JOINED_BYTES = 2**29
#: Decoding takes 2.6 times the text. A worker may hold two results besides, and has to tokenise.
_MEMORY_TO_JOINED, _MEMORY_TO_LARGEST = 16, 8
#: A remote file is fetched in ranges of this size, several at once.
_FETCHED_BYTES = 2**24
#: Dask's local scheduler has a thread a core, and one GPU.
_DECODING = threading.Lock()


def partitions_on_gpu(
    groups: list[list[Segment]], request: Request, memory_limit: int | None
) -> list[Delayed]:
    """The first column of the `partitions` of a plan, each a cuDF Series if it can be."""
    client = current_client()
    free = list(ask_workers(client, _free_bytes).values()) if client else [_free_bytes()]
    usable = min(*free, memory_limit or max(free))
    sizes = [sum(segment.size for segment in group) for group in groups]
    # Every GPU is left a task, and small partitions are taken as a wish for little memory.
    room = usable // _MEMORY_TO_JOINED * len(free) // usable_threads(client)
    most = min(
        _JOINED_BYTES, room, sum(sizes) // len(free), max(32 * request.partition_size, 2**25)
    )
    runs: list[list[list[Segment]]] = []
    filled = 0
    for group, size in zip(groups, sizes, strict=True):
        if not runs or filled + size > most:
            runs.append([])
            filled = 0
        runs[-1].append(group)
        filled += size
    largest = min(usable // _MEMORY_TO_LARGEST, 2**31)
    parts = []
    for run in runs:
        segments = [segment for group in run for segment in group]
        whole = task(_read_partition, request, segments, largest)()
        edges = [0]
        for group in run:
            start, count = edges[-1], n_slices(group, request)
            n_rows = sum(cast(RowGroups, segment.read).n_rows for segment in group)
            edges += [start + n_rows * (index + 1) // count for index in range(count)]
        cuts = [task(take_rows, start, stop)(whole) for start, stop in itertools.pairwise(edges)]
        parts += cuts if len(cuts) > 1 else [whole]
    return parts


def _free_bytes() -> int:
    if gpu_problem() or not find_spec("cudf"):
        return 0
    return twin("cuda").memory.free_bytes() or 0


def _read_partition(request: Request, segments: list[Segment], largest: int) -> Any:
    """More than `largest` bytes stay on the host, from which the tokeniser takes portions."""
    field, reads = request.schema[0], [cast(RowGroups, segment.read) for segment in segments]
    is_text = reads and all(read.text and read.text.kind == field.type for read in reads)
    if is_text and sum(segment.size for segment in segments) <= largest:
        try:
            return _decode(request, reads).rename(field.name)
        except (ImportError, MemoryError, OverflowError, RuntimeError) as error:
            # Arrow has more room and more codecs, and names the file if one is damaged.
            logging.getLogger("dask_gpulda").info("Arrow reads what cuDF could not: %s", error)
    return read_frame(request, segments, *[None] * len(segments))[field.name]


def _decode(request: Request, reads: list[RowGroups]) -> Any:
    import cudf
    import pylibcudf

    parts = []
    # A call takes sources of one kind. Few calls are faster, as a call's pages decode side by side.
    for (text, _), alike in itertools.groupby(_joined(reads), lambda r: (r.text, _is_local(r))):
        assert text is not None
        run = list(alike)
        sources = in_threads(_source, run)
        options = (
            pylibcudf.io.parquet.ParquetReaderOptions.builder(pylibcudf.io.SourceInfo(sources))
            .use_pandas_metadata(False)
            .use_arrow_schema(False)
            .allow_mismatched_pq_schemas(True)
            .build()
        )
        options.set_column_names([text.name])
        options.set_row_groups([read.groups for read in run])
        with _DECODING:
            (column,) = pylibcudf.io.parquet.read_parquet(options).tbl.columns()
        stored = sum(read.file.size for read in run)
        size = column.device_buffer_size()
        request.options.check_expansion(run[0].file.url, stored, size, HARMLESS_SIZE)
        parts.append(cudf.Series.from_pylibcudf(column))
    return parts[0] if len(parts) == 1 else cudf.concat(parts, ignore_index=True)


def _joined(reads: list[RowGroups]) -> list[RowGroups]:
    """Neighbouring segments of a file as one."""
    joined = reads[:1]
    for read in reads[1:]:
        if read.file == joined[-1].file and read.groups[0] > joined[-1].groups[-1]:
            last = joined.pop()
            read = replace(read, groups=last.groups + read.groups, n_rows=last.n_rows + read.n_rows)
        joined.append(read)
    return joined


def _is_local(read: RowGroups) -> bool:
    return isinstance(read.file.fs, LocalFileSystem)


def _source(read: RowGroups) -> str | io.BytesIO:
    """A local file's path, or a likeness of a remote one that has only the bytes cuDF will read."""
    file = read.file
    with file.open() as handle:  # This also checks that the file has not changed.
        if _is_local(read):
            return file.path
        footer = pq.read_metadata(handle)
    assert read.text is not None
    ranges = [(0, 4), (file.size - footer.serialized_size - 8, file.size)]
    for chunk in column_chunks(footer, read.groups, [read.text.name]):
        start = min(chunk.dictionary_page_offset or file.size, chunk.data_page_offset)
        stop = start + chunk.total_compressed_size
        ranges += itertools.pairwise([*range(start, stop, _FETCHED_BYTES), stop])
    # The system gives zeroed pages no memory until they are written.
    likeness = io.BytesIO(bytes(file.size))

    def fetch(own: list[tuple[int, int]]) -> None:
        with file.open() as handle, likeness.getbuffer() as buffer:
            for start, stop in own:
                handle.seek(start)
                buffer[start:stop] = handle.read(stop - start)

    n_threads = min(1 + sum(stop - start for start, stop in ranges) // (2 * _FETCHED_BYTES), 8)
    in_threads(fetch, [ranges[thread::n_threads] for thread in range(n_threads)])
    return likeness
