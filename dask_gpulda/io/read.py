"""`read_corpus`: from paths to a lazy corpus."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from dask.utils import parse_bytes

from dask_gpulda.base.client import current_client, usable_threads
from dask_gpulda.errors import InputError
from dask_gpulda.io import columns
from dask_gpulda.io.corpus import Corpus
from dask_gpulda.io.documents import Selection
from dask_gpulda.io.files import Paths, SourceFile, expand_all
from dask_gpulda.io.filters import Filter
from dask_gpulda.io.formats import find_formats
from dask_gpulda.io.options import ReadOptions, character, checked_split, option
from dask_gpulda.io.readers.arrow import ArrowReader
from dask_gpulda.io.readers.delimited import DelimitedReader
from dask_gpulda.io.readers.excel import ExcelReader
from dask_gpulda.io.readers.jsonl import JsonReader
from dask_gpulda.io.readers.ldac import read_ldac
from dask_gpulda.io.readers.long import read_long
from dask_gpulda.io.readers.orc import OrcReader
from dask_gpulda.io.readers.parquet import ParquetReader
from dask_gpulda.io.readers.parquet_gpu import text_on_gpu
from dask_gpulda.io.readers.plain import FilesReader, LinesReader
from dask_gpulda.io.readers.triplets import read_triplets
from dask_gpulda.io.samples import ColumnSample
from dask_gpulda.io.spans import Plan, Reader
from dask_gpulda.io.vocabulary import Vocabulary, given_vocabulary, vocabulary_beside

_READERS: dict[str, type[Reader]] = {
    "parquet": ParquetReader,
    "arrow": ArrowReader,
    "orc": OrcReader,
    "csv": DelimitedReader,
    "tsv": DelimitedReader,
    "xlsx": ExcelReader,
    "jsonl": JsonReader,
    "lines": LinesReader,
    "files": FilesReader,
}
_COUNT_READERS: dict[str, Callable[..., Any]] = {
    "ldac": read_ldac,
    "uci": partial(read_triplets, format="uci"),
    "mm": partial(read_triplets, format="mm"),
}


def read_corpus(
    paths: Paths,
    *,
    text_column: str | Iterable[str] | None = None,
    keep: str | Iterable[str] = (),
    filters: Any = None,
    split: str | int | None = None,
    vocabulary: Vocabulary | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    header: bool | None = None,
    header_rows: int | None = None,
    skip_rows: int | None = None,
    sheet: str | int | None = None,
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
        Files, globs or folders, local or by fsspec URL, plain or compressed. A Delta Lake table is
        read at its current version. Members of another corpus's `files` will do too.
    text_column : str or list of str, optional
        The column that holds text or token lists, or several of text, to be joined. Letter case,
        spaces and underscores do not matter, and "post.body" is a nested field. Without a header,
        the columns are `column_1`, `column_2`, ...
    keep : str or list of str
        Columns for `Corpus.columns`. Besides a table's own, there are Hive's partition keys,
        `file`, `folder` and, for one document a line, `line`.
    filters : list, optional
        The rows to read, as in Dask and Arrow: ``[("lang", "==", "en"), ("year", ">=", 2020)]``
        must all hold, and of a list of such lists any one. An Arrow expression will do too.
    split : "paragraph" or int, optional
        Make a document of each paragraph, or of each run of so many words. Kept columns repeat,
        beside `row`, the document's number from 0, and `part`.
    vocabulary : path, URL, list of str or dict, optional
        The words of a count format, one a line. ``vocab.NAME.txt`` beside ``docword.NAME.txt``,
        and ``NAME.vocab`` beside ``NAME``, are found without it.
    format : str, optional
        "parquet", "arrow" (also Feather), "orc", "csv", "tsv", "xlsx", "jsonl", "lines" (a document
        a line), "files" (a document a file), "long" (a table of document, word and count), "uci",
        "ldac" or "mm" (Matrix Market).
    encoding : str, optional
        Needed for anything but UTF-8, UTF-16, UTF-32 and Windows-1252.
    delimiter, quote, escape : str, optional
        For CSV: one character, "tab" or "none". `escape` protects a quote, as Spark's ``\\`` does.
    header : bool, optional
        Whether a CSV file or a sheet names its columns.
    header_rows : int, optional
        The rows of the header, as in a survey's export. The first of them names the columns.
    skip_rows : int, optional
        The number of lines above the header, or above the first document.
    sheet : str or int, optional
        A workbook's sheet, by its name or its position from 0.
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
    keep, split = _names(keep), checked_split(split)
    listed, lone = expand_all(paths, storage_options)
    excluded = set(exclude)
    if not (files := [file for file in listed if file.url not in excluded]):
        raise InputError("every input file is excluded, so there is nothing to read")
    if format == "tsv" and delimiter is None:
        delimiter = "tab"
    options = ReadOptions(
        text_columns=_names(text_column),
        encoding=encoding,
        delimiter=character("delimiter", delimiter),
        quote=character("quote", quote),
        escape=character("escape", escape),
        header=header,
        header_rows=header_rows,
        skip_rows=skip_rows,
        sheet=sheet,
        partition_size=_partition_size(partition_size, files),
    )
    formats = find_formats(files, format, options, lone)
    corpus = partial(Corpus, files=tuple(files), format=formats[0])
    words, word_files = given_vocabulary(vocabulary, options, storage_options)

    if formats[0] in _COUNT_READERS:
        _refuse_for_counts(
            files[0], keep=keep, text_column=text_column, filters=filters, split=split
        )
        if words is None:
            words, word_files = vocabulary_beside(files, options)
        counts = _COUNT_READERS[formats[0]](files, words, options)
        return corpus(counts, words and words[: counts.shape[1]], vocabulary_files=word_files)

    # Jobs often leave a file of no bytes for an empty partition. Only as a document does it count.
    read_as = zip(files, formats, strict=True)
    readers = [_READERS[name](f, options) for f, name in read_as if f.size or name == "files"]
    if (sample := ColumnSample.of(readers, only_text=not keep and filters is None)) is None:
        others = f", and so are the other {len(files) - 1} files" if len(files) > 1 else ""
        raise InputError(f"{files[0].url} is empty{others}")
    kept = {sample.spelt(name, "keep"): name for name in keep}
    where = Filter.of(filters, sample.schema, partial(sample.spelt, asked_by="filters"))
    if roles := _long_roles(sample, format, options):
        _refuse_for_counts(sample.first, split=split)
        plan, schema = _plan(readers, sample, [*roles, *kept], where, options)
        place = sample.first.url if len(files) == 1 else f"{sample.first.url} or a later file"
        long = read_long(plan, schema, words, place)
        return corpus(*long, format="long", vocabulary_files=word_files)
    if words is not None:
        raise InputError(
            f"{option('vocabulary')} names the columns of a count format, and {sample.first.url} "
            "holds text; to fix the words of text, use CountVectorizer(vocabulary=...)"
        )

    texts = sample.text_columns(options.text_columns)
    # The names help to recognise the header of a later file, or to see that it has none.
    options = replace(options, text_columns=tuple(texts))
    plan, schema = _plan(readers, sample, [*texts, *kept], where, options)
    is_parquet = set(formats) == {"parquet"}
    documents, frame = Selection(schema, texts, kept, split).collections(plan, is_parquet)
    result = corpus(documents, columns=frame, text_column=texts if len(texts) > 1 else texts[0])
    if is_parquet and len(texts) == 1 and not split and not any(s.tested for s in plan.spans):
        object.__setattr__(result, "_for_gpu", partial(text_on_gpu, plan, schema[0]))
    return result


def _names(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if several else [given] * (given is not None)))


def _refuse_for_counts(file: SourceFile, **given: Any) -> None:
    for name, value in given.items():
        if value is not None and not (isinstance(value, list | tuple) and not value):
            raise InputError(f"{file.url} holds counts and no text; leave out {option(name)}")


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


def _long_roles(sample: ColumnSample, format: str | None, options: ReadOptions) -> list[str] | None:
    """The document, word and count columns, if the table is a long one."""
    names, url = sample.names, sample.first.url
    if format != "long":
        has_text = options.text_columns or "text" in map(columns.fold, names)
        return None if has_text else columns.long_columns(names)
    if len(names) < 3:
        raise InputError(
            f"{url}: a long table needs a document, a word and a count column, and this one has "
            f"only {columns.listed(names)}; see {option('delimiter')}"
        )
    return columns.long_columns(names) or names[:3]


def _plan(
    readers: list[Reader],
    sample: ColumnSample,
    names: list[str],
    where: Filter,
    options: ReadOptions,
) -> tuple[Plan, pa.Schema]:
    """How to read the columns `names`, each with a type that holds its values in every file."""
    sampled = pa.schema(map(sample.field, dict.fromkeys([*names, *where.names])))
    where.kept_rows(sampled.empty_table())  # A value of the wrong type is refused now.
    plan = Plan.of([replace(one, options=options) for one in readers], sampled, options, where)

    def field(name: str) -> pa.Field:
        if name not in sample.names:
            return sampled.field(name)
        spans = [span for span in plan.spans if name in span.fields]
        filled = [span for span in spans if (span.file, name) not in sample.unfilled]
        kinds = [span.fields[name].type for span in filled or spans]
        if not spans or len(spans) < len(list(plan.spans)):  # Some files declare no types.
            kinds += sample.kinds[name]
        if name not in options.text_columns:
            return pa.field(name, columns.common_type(kinds))
        # Any other type is that of a column without values, or is refused on reading.
        kinds = list(filter(columns.document_type, kinds))
        return pa.field(name, columns.document_type(columns.common_type(kinds)) or columns.TEXT)

    return plan, pa.schema(map(field, dict.fromkeys(names)))
