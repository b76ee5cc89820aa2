"""The text of Parquet files, decoded by cuDF where it is to be tokenised: on the GPU."""

from __future__ import annotations

import io
import itertools
import logging
from importlib.util import find_spec
from typing import Any, cast

import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from dask_gpulda.base.devices import gpu_problem
from dask_gpulda.io.files import in_threads
from dask_gpulda.io.readers.parquet import HARMLESS_SIZE, RowGroups, column_chunks
from dask_gpulda.io.segments import Request, Segment, read_frame

#: cuDF decodes a row group at once, so a larger one stays on the host, and goes over in slices.
_MOST_BYTES = 2**31


def read_on_gpu(request: Request, segments: list[Segment], *needed: None) -> Any:
    """A partition of the first column, as a cuDF Series if it can be, and else as pandas'."""
    field, reads = request.schema[0], [cast(RowGroups, segment.read) for segment in segments]
    is_text = reads and all(read.text and read.text.kind == field.type for read in reads)
    fits = sum(segment.size for segment in segments) <= _MOST_BYTES
    if is_text and fits and gpu_problem() is None and find_spec("cudf"):
        try:
            return _decode(request, reads).rename(field.name)
        except (MemoryError, OverflowError, RuntimeError) as error:
            # Arrow has more room and more codecs, and names the file if one is damaged.
            logging.getLogger("dask_gpulda").info("Arrow reads what cuDF could not: %s", error)
    return read_frame(request, segments, *needed)[field.name]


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
            read = RowGroups(read.file, joined.pop().groups + read.groups, read.text)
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
        assert read.text is not None
        footer = pq.read_metadata(handle)
        ranges = [(0, 4), (file.size - footer.serialized_size - 8, file.size)]
        for chunk in column_chunks(footer, read.groups, [read.text.name]):
            start = min(
                chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset
            )
            ranges.append((start, start + chunk.total_compressed_size))
        # The system gives zeroed pages no memory until they are written.
        likeness = io.BytesIO(bytes(file.size))
        for start, stop in ranges:
            handle.seek(start)
            likeness.seek(start)
            likeness.write(handle.read(stop - start))
    return likeness
