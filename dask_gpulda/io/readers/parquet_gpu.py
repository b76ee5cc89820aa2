"""The text of Parquet files, decoded by cuDF where it is to be tokenised: on the GPU."""

from __future__ import annotations

import io
import itertools
import logging
import threading
from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from dask_gpulda.backend import twin
from dask_gpulda.base.client import ask_workers, current_client, usable_threads
from dask_gpulda.base.devices import gpu_problem
from dask_gpulda.base.packing import packed
from dask_gpulda.io.columns import INNER, document_type
from dask_gpulda.io.files import SMALL_FILE, SourceFile, in_threads
from dask_gpulda.io.options import ReadOptions
from dask_gpulda.io.readers.parquet import RowGroups, stored_columns
from dask_gpulda.io.spans import HARMLESS_BATCHES, Plan, read_table, take_rows, to_pandas
from dask_gpulda.io.tasks import collection, reading, task

#: cuDF gives each page to a few threads, so a call takes 20 ms however few pages it has. A task
#: therefore decodes several partitions, up to this much text.
_JOINED_BYTES = 2**29
#: Decoding takes 2.6 times the text. A worker may hold two results besides, and has to tokenise.
_MEMORY_TO_JOINED, _MEMORY_TO_LARGEST = 16, 8
#: A remote file is fetched in ranges of this size, several at once.
_FETCHED_BYTES = 2**24
#: Dask's local scheduler has a thread a core, and one GPU.
_DECODING = threading.Lock()


def text_on_gpu(plan: Plan, text: pa.Field, memory_limit: int | None, joined: bool) -> Any:
    """The column `text` of the plan's frame, with each partition a cuDF Series if it can be."""
    client, options = current_client(), plan.options
    free = list(ask_workers(client, _free_bytes).values()) if client else [_free_bytes()]
    usable = min(*free, memory_limit or max(free))
    most = min(
        _JOINED_BYTES,
        usable // _MEMORY_TO_JOINED * len(free) // usable_threads(client),
        sum(map(_size, plan.groups)) // len(free),  # Every GPU is left a task.
        max(32 * options.partition_size, 2**25),  # Small partitions are a wish for little memory.
    )
    largest, parts = min(usable // _MEMORY_TO_LARGEST, 2**31), []
    for groups in packed(plan.groups, _size, most):
        spans = list(itertools.chain(*groups))
        files = [span.file for span in spans]
        whole = reading(files, _read_text, text, spans, options, largest)()
        edges = [0]
        for group in groups:
            n_rows, count = (
                sum(cast(RowGroups, span).n_rows for span in group),
                plan.n_slices(group),
            )
            edges += [edges[-1] + n_rows * (index + 1) // count for index in range(count)]
        cuts = [task(take_rows, start, stop)(whole) for start, stop in itertools.pairwise(edges)]
        parts += [whole] if len(cuts) == 1 or (joined and len(groups) > 1) else cuts
    return collection(parts, to_pandas(pa.schema([text]).empty_table())[text.name])


def _size(spans: list[Any]) -> int:
    return sum(span.size for span in spans)


def _free_bytes() -> int:
    if gpu_problem() or not find_spec("cudf"):
        return 0
    return twin("cuda").memory.free_bytes() or 0


def _read_text(text: pa.Field, spans: list[RowGroups], options: ReadOptions, largest: int) -> Any:
    """More than `largest` bytes stay on the host, from which the tokeniser takes portions."""
    if all(_suits_cudf(span, text) for span in spans) and 0 < _size(spans) <= largest:
        try:
            return _decode(text.name, spans, options).rename(text.name)
        except (ImportError, MemoryError, OverflowError, RuntimeError) as error:
            # Arrow has more room and more codecs, and names the file if one is damaged.
            logging.getLogger("dask_gpulda").info("Arrow reads what cuDF could not: %s", error)
    return to_pandas(read_table(pa.schema([text]), cast(Any, spans)))[text.name]


def _suits_cudf(span: RowGroups, text: pa.Field) -> bool:
    """Whether the text is a column of its own, stored as strings, all of whose rows are wanted."""
    field, delta = span.fields.get(text.name), span.file.delta
    if field is None or field.metadata == INNER or (delta and delta.packed_deletions):
        return False
    return document_type(field.type) == text.type and "string" in str(field.type)


def _decode(text: str, spans: list[RowGroups], options: ReadOptions) -> Any:
    import cudf
    import pylibcudf

    def kind(span: RowGroups) -> tuple[str, str, bool]:
        # The metadata has the field id, on which cuDF wants the files of one call to agree.
        field = span.fields[text]
        return field.name, f"{field} {field.metadata}", isinstance(span.file.fs, LocalFileSystem)

    parts = []
    # A call takes sources of one kind. Few calls are faster, as a call's pages decode side by side.
    for (name, *_), alike in itertools.groupby(spans, kind):
        files = _by_file(alike)
        # cuDF keeps no reference to a buffer, so `sources` has to outlive the reading.
        sources = in_threads(partial(_source, name), files)
        request = (
            pylibcudf.io.parquet.ParquetReaderOptions.builder(pylibcudf.io.SourceInfo(sources))
            .use_pandas_metadata(False)
            .use_arrow_schema(False)
            .allow_mismatched_pq_schemas(True)
            .build()
        )
        request.set_column_names([name])
        request.set_row_groups([groups for _, groups in files])
        with _DECODING:
            (column,) = pylibcudf.io.parquet.read_parquet(request).tbl.columns()
        stored = sum(file.size for file, _ in files)
        options.check_expansion(
            files[0][0].url, stored, column.device_buffer_size(), HARMLESS_BATCHES
        )
        parts.append(cudf.Series.from_pylibcudf(column))
    return parts[0] if len(parts) == 1 else cudf.concat(parts, ignore_index=True)


def _by_file(spans: Iterable[RowGroups]) -> list[tuple[SourceFile, list[int]]]:
    """The files in order, with the row groups of each. A file that is listed twice stays two."""
    files: list[tuple[SourceFile, list[int]]] = []
    for span in spans:
        if not files or files[-1][0] != span.file or span.groups[0] <= files[-1][1][-1]:
            files.append((span.file, []))
        files[-1][1].extend(span.groups)
    return files


def _source(name: str, wanted: tuple[SourceFile, list[int]]) -> str | io.BytesIO:
    """A local file's path, or a likeness of a remote one that has the bytes cuDF will read."""
    file, groups = wanted
    with file.open() as handle:  # This also checks that the file has not changed.
        if isinstance(file.fs, LocalFileSystem):
            return file.path
        if file.size <= SMALL_FILE or file.transcoded:
            return io.BytesIO(handle.read())
        footer = pq.read_metadata(handle)
        ranges = [(0, 4), (file.size - footer.serialized_size - 8, file.size)]
        for leaf in stored_columns(footer, groups, [name]):
            start = min(leaf.dictionary_page_offset or file.size, leaf.data_page_offset)
            stop = start + leaf.total_compressed_size
            ranges += itertools.pairwise([*range(start, stop, _FETCHED_BYTES), stop])
        starts, stops = map(list, zip(*ranges, strict=True))
        fetched = file.fs.cat_ranges([file.path] * len(ranges), starts, stops)
        # The system gives zeroed pages no memory until they are written.
        likeness = io.BytesIO(bytes(file.size))
        for start, stop, data in zip(starts, stops, fetched, strict=True):
            if isinstance(data, Exception):
                raise data
            likeness.getbuffer()[start:stop] = data
    return likeness
