"""`read_corpus`: from paths to a lazy corpus."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import pyarrow as pa
from dask.utils import parse_bytes

from dask_gpulda.base.client import current_client, usable_threads
from dask_gpulda.errors import InputError
from dask_gpulda.io import columns
from dask_gpulda.io.corpus import Corpus
from dask_gpulda.io.files import Paths, SourceFile, expand_all, in_threads
from dask_gpulda.io.formats import check_one_kind, find_formats
from dask_gpulda.io.options import FORMATS, Options, character, limit, option
from dask_gpulda.io.readers.delimited import DelimitedReader
from dask_gpulda.io.readers.jsonl import JsonReader
from dask_gpulda.io.readers.ldac import read_ldac
from dask_gpulda.io.readers.long import read_long
from dask_gpulda.io.readers.parquet import ParquetReader
from dask_gpulda.io.readers.parquet_gpu import partitions_on_gpu
from dask_gpulda.io.readers.plain import FilesReader, LinesReader
from dask_gpulda.io.readers.triplets import read_triplets
from dask_gpulda.io.segments import (
    Reader,
    Request,
    Segment,
    collection,
    partitions,
    plan,
    read_frame,
    read_table,
    task,
    to_pandas,
)
from dask_gpulda.io.vocabulary import Vocabulary, given_vocabulary, vocabulary_beside

_READERS: dict[str, Callable[[SourceFile], Reader]] = {
    "parquet": ParquetReader,
    "csv": DelimitedReader,
    "tsv": DelimitedReader,
    "jsonl": JsonReader,
    "lines": LinesReader,
    "files": FilesReader,
}


def read_corpus(
    paths: Paths,
    *,
    text_column: str | None = None,
    keep: str | Iterable[str] = (),
    vocabulary: Vocabulary | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    exclude: Iterable[str] = (),
    partition_size: int | str | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Corpus:
    """Open files of documents, to be read in partitions by the workers.

    Whatever is left as None is found from the files. Where they are ambiguous, an error names the
    file, the line and the option that settles it. Text is read lazily. For a count format the
    workers go through the files once now, to check them and to find the shape of the matrix.

    Parameters
    ----------
    paths : path, URL or list of them
        Files, globs or folders, local or by fsspec URL, plain or compressed. Members of another
        corpus's `files` will do too.
    text_column : str, optional
        The column that holds text or token lists. Letter case, spaces and underscores do not
        matter. Without a header, the columns are `column_1`, `column_2`, ...
    keep : str or list of str
        Columns for `Corpus.columns`. Besides a table's own, there are Hive's partition keys,
        `file`, `folder` and, for one document a line, `line`.
    vocabulary : path, URL, list of str or dict, optional
        The words of a count format, one a line. ``vocab.NAME.txt`` beside ``docword.NAME.txt``,
        and ``NAME.vocab`` beside ``NAME``, are found without it.
    format : str, optional
        "parquet", "csv", "tsv", "jsonl", "lines" (a document a line), "files" (a document a
        file), "long" (a table of document, word and count), "uci", "ldac" or "mm" (Matrix Market).
    encoding : str, optional
        Needed for anything but UTF-8, UTF-16, UTF-32 and Windows-1252.
    delimiter, quote, escape : str, optional
        For CSV: one character, "tab" or "none". `escape` protects a quote, as Spark's ``\\`` does.
    header : bool, optional
        Whether a CSV file names its columns.
    skip_rows : int, optional
        The number of lines above the header, or above the first document.
    exclude : list of str
        The `url` of each file to pass over, such as those that a model has already counted.
    partition_size : int or str, optional
        Bytes of text in a partition, such as "256MB". The default is 128 MiB, or down to 16 MiB
        where that gives every worker thread a partition. No result depends on it.
    storage_options : dict, optional
        Passed to fsspec.

    Returns
    -------
    Corpus

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "news.csv")
    >>> _ = path.write_text("id;text\\n007;The ferry was late\\n008;Wheat prices rose\\n")
    >>> corpus = read_corpus(path, keep="id")
    >>> corpus.documents.compute().tolist(), corpus.columns.compute()["id"].tolist()
    (['The ferry was late', 'Wheat prices rose'], ['007', '008'])
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"{option('format')} must be one of {', '.join(FORMATS)}, not {format!r}")
    options = Options(
        text_column=None if text_column is None else str(text_column),
        encoding=encoding,
        delimiter=character("delimiter", delimiter),
        quote=character("quote", quote),
        escape=character("escape", escape),
        header=header,
        skip_rows=skip_rows,
        max_document_size=limit("max-document-size"),
        max_expansion=limit("max-expansion"),
    )
    if format == "tsv" and delimiter is None:
        options = replace(options, delimiter="\t")
    keep = [keep] if isinstance(keep, str) else [str(name) for name in keep or ()]
    files, lone = expand_all(paths, storage_options)
    if excluded := set(exclude):
        files = [file for file in files if file.url not in excluded]
        if not files:
            raise InputError("every input file is excluded, so there is nothing to read")
    if format in (None, "long"):
        formats = find_formats(files, options, lone)
        if format == "long":
            formats = ["csv" if name in ("lines", "files") else name for name in formats]
        check_one_kind(files, formats)
    else:
        formats = [str(format)] * len(files)
    size = _partition_size(partition_size, files)
    words, word_files = None, list[SourceFile]()
    if vocabulary is not None:
        words, word_files = given_vocabulary(vocabulary, options, storage_options)

    if formats[0] in ("uci", "ldac", "mm"):
        if keep or text_column is not None:
            raise InputError(
                f"{files[0].url} holds counts and no columns; leave out {option('keep')} and "
                f"{option('text_column')}"
            )
        if words is None:
            words, word_files = vocabulary_beside(files, options)
        if formats[0] == "ldac":
            counts = read_ldac(files, words, options, size)
        else:
            counts = read_triplets(files, formats[0], words, options, size)
        words = words and words[: counts.shape[1]]
        return Corpus(counts, words, None, tuple(files), formats[0], None, tuple(word_files))

    # Jobs often leave a file of no bytes for an empty partition. Only as a document does it count.
    read_as = zip(files, formats, strict=True)
    openers = [partial(_READERS[name], f) for f, name in read_as if f.size or name == "files"]
    readers = in_threads(operator.call, openers)
    file, sample = _first_sample(readers, files, options)
    if roles := _long_roles(sample, format, options, file.url):
        request, _ = _request(readers, file, sample, roles, keep, options, size)
        place = file.url if len(files) == 1 else f"{file.url} or a later file"
        tables = partitions(plan(readers, request), request, read_table)
        counts, words, tables = read_long(tables, words, place)
        meta = to_pandas(request.full_schema.remove(2).remove(1).empty_table())
        frame = collection(list(map(task(to_pandas), tables)), meta)
        return Corpus(counts, words, frame, tuple(files), "long", None, tuple(word_files))
    if words is not None:
        raise InputError(
            f"{option('vocabulary')} names the columns of a count format, and {file.url} holds "
            "text; to fix the words of text, use CountVectorizer(vocabulary=...)"
        )
    text = columns.choose_text_column(sample, options.text_column, file.url)
    # The name helps to recognise the header of a later file, or to see that it has none.
    options = replace(options, text_column=text)
    request, asked_as = _request(readers, file, sample, [text], keep, options, size)
    corpus = partial(Corpus, files=tuple(files), format=formats[0], text_column=text)
    groups = plan(readers, request)
    if set(formats) != {"parquet"}:
        frame = _frame(groups, request)
        return corpus(frame[text], columns=_kept(frame, asked_as))
    # The text is read without the kept columns, and they without it.
    text_alone = replace(request, schema=pa.schema([request.schema[0]]), path_columns=())
    others = replace(
        request, schema=request.schema if text in asked_as else request.schema.remove(0)
    )
    kept = _kept(_frame(groups, others), asked_as) if keep else None
    columnar = corpus(_frame(groups, text_alone)[text], columns=kept)
    object.__setattr__(columnar, "_for_gpu", partial(_on_gpu, groups, text_alone))
    return columnar


def _partition_size(wanted: int | str | None, files: list[SourceFile]) -> int:
    if wanted is None:
        stored = sum(file.size * (3 if file.compressed else 1) for file in files)
        return min(max(stored // usable_threads(current_client()), 2**24), 2**27)
    try:
        size = parse_bytes(wanted)
    except (ValueError, TypeError, AttributeError):
        size = 0
    if size < 1:
        raise InputError(f"{option('partition_size')} must be a size like '128MB', not {wanted!r}")
    return size


def _first_sample(
    readers: list[Reader], files: list[SourceFile], options: Options
) -> tuple[SourceFile, pa.Table]:
    """The first file that has columns, and its first rows."""
    for reader in readers:
        with reader.file.reading():
            if reader.file.size and (sample := reader.sample(options)).num_columns:
                return reader.file, sample
    others = f", and so are the other {len(files) - 1} files" if len(files) > 1 else ""
    raise InputError(f"{files[0].url} is empty{others}")


def _long_roles(
    sample: pa.Table, format: str | None, options: Options, url: str
) -> list[str] | None:
    """The document, word and count columns, if the table is a long one."""
    names = sample.column_names
    if format != "long":
        has_text = options.text_column is not None or "text" in map(columns.fold, names)
        return None if has_text else columns.long_columns(names)
    if len(names) < 3:
        raise InputError(
            f"{url}: a long table needs a document, a word and a count column, and this one has "
            f"only {columns.listed(names)}; see {option('delimiter')}"
        )
    return columns.long_columns(names) or names[:3]


def _request(
    readers: list[Reader],
    file: SourceFile,
    sample: pa.Table,
    needed: list[str],
    keep: list[str],
    options: Options,
    size: int,
) -> tuple[Request, dict[str, str]]:
    """The `needed` and the kept columns of `file` and its like, and how the user spelt the kept."""
    asked_as: dict[str, str] = {}
    for wanted in keep:
        name = columns.match(wanted, sample.column_names, file.url)
        known = [*sample.column_names, *file.path_columns()]
        asked_as.setdefault(name or columns.require(wanted, known, file.url, "keep"), wanted)
    from_path = tuple(name for name in asked_as if name not in sample.column_names)
    types = {}
    for name in [*needed, *(name for name in asked_as if name not in from_path)]:
        declared = {reader.declared_type(name) for reader in readers} - {None}
        kind = columns.common_type([sample[name].type, *declared])
        is_text = name == options.text_column
        types[name] = (columns.document_type(kind) or columns.TEXT) if is_text else kind
    return Request(options, pa.schema(types), size, from_path), asked_as


def _frame(groups: list[list[Segment]], request: Request) -> dd.DataFrame:
    meta = to_pandas(request.full_schema.empty_table())
    return collection(partitions(groups, request, read_frame), meta)


def _kept(frame: dd.DataFrame, asked_as: dict[str, str]) -> dd.DataFrame | None:
    return frame[list(asked_as)].rename(columns=asked_as) if asked_as else None


def _on_gpu(groups: list[list[Segment]], request: Request, memory_limit: int | None) -> dd.Series:
    meta = to_pandas(request.schema.empty_table()).iloc[:, 0]
    return collection(partitions_on_gpu(groups, request, memory_limit), meta)
