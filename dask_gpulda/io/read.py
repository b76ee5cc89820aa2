"""`read_corpus`: from paths to a lazy corpus."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
from dask.utils import parse_bytes

from dask_gpulda.base.client import current_client, usable_threads
from dask_gpulda.errors import InputError
from dask_gpulda.io import columns
from dask_gpulda.io.corpus import Corpus
from dask_gpulda.io.files import Paths, SourceFile, expand_all
from dask_gpulda.io.formats import find_formats
from dask_gpulda.io.options import Options, character, option
from dask_gpulda.io.readers.delimited import DelimitedReader
from dask_gpulda.io.readers.jsonl import JsonReader
from dask_gpulda.io.readers.ldac import read_ldac
from dask_gpulda.io.readers.long import read_long
from dask_gpulda.io.readers.parquet import ParquetReader, RowGroups
from dask_gpulda.io.readers.parquet_gpu import text_on_gpu
from dask_gpulda.io.readers.plain import FilesReader, LinesReader
from dask_gpulda.io.readers.triplets import read_triplets
from dask_gpulda.io.spans import FROM_PATH, Plan, Reader
from dask_gpulda.io.vocabulary import Vocabulary, given_vocabulary, vocabulary_beside

_READERS: dict[str, type[Reader]] = {
    "parquet": ParquetReader,
    "csv": DelimitedReader,
    "tsv": DelimitedReader,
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
    keep = [keep] if isinstance(keep, str) else [str(name) for name in keep or ()]
    listed, lone = expand_all(paths, storage_options)
    excluded = set(exclude)
    if not (files := [file for file in listed if file.url not in excluded]):
        raise InputError("every input file is excluded, so there is nothing to read")
    if format == "tsv" and delimiter is None:
        delimiter = "tab"
    options = Options(
        text_column=None if text_column is None else str(text_column),
        encoding=encoding,
        delimiter=character("delimiter", delimiter),
        quote=character("quote", quote),
        escape=character("escape", escape),
        header=header,
        skip_rows=skip_rows,
        partition_size=_partition_size(partition_size, files),
    )
    formats = find_formats(files, format, options, lone)
    corpus = partial(Corpus, files=tuple(files), format=formats[0])
    words, word_files = given_vocabulary(vocabulary, options, storage_options)

    if formats[0] in _COUNT_READERS:
        if keep or text_column is not None:
            raise InputError(
                f"{files[0].url} holds counts and no columns; leave out {option('keep')} and "
                f"{option('text_column')}"
            )
        if words is None:
            words, word_files = vocabulary_beside(files, options)
        counts = _COUNT_READERS[formats[0]](files, words, options)
        return corpus(counts, words and words[: counts.shape[1]], vocabulary_files=word_files)

    # Jobs often leave a file of no bytes for an empty partition. Only as a document does it count.
    read_as = zip(files, formats, strict=True)
    readers = [_READERS[name](f, options) for f, name in read_as if f.size or name == "files"]
    first, sample = _first_sample(readers, files)
    kept = _kept_names(keep, first, sample)
    if roles := _long_roles(sample, format, options, first.url):
        plan, schema = _plan(readers, first, sample, [*roles, *kept], options)
        place = first.url if len(files) == 1 else f"{first.url} or a later file"
        long = read_long(plan, schema, words, place)
        return corpus(*long, format="long", vocabulary_files=word_files)
    if words is not None:
        raise InputError(
            f"{option('vocabulary')} names the columns of a count format, and {first.url} holds "
            "text; to fix the words of text, use CountVectorizer(vocabulary=...)"
        )

    text = columns.choose_text_column(sample, options.text_column, first.url)
    # The name helps to recognise the header of a later file, or to see that it has none.
    plan, schema = _plan(readers, first, sample, [text, *kept], replace(options, text_column=text))
    # Parquet's text is read without the kept columns, and they without it.
    apart = set(formats) == {"parquet"}
    frame = plan.frame(pa.schema([schema[0]]) if apart else schema)
    others = plan.frame(pa.schema(map(schema.field, kept))) if apart and kept else frame
    kept_frame = others[list(kept)].rename(columns=kept) if kept else None
    result = corpus(frame[text], columns=kept_frame, text_column=text)
    object.__setattr__(result, "_for_gpu", partial(text_on_gpu, plan, schema[0]) if apart else None)
    return result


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


def _first_sample(readers: list[Reader], files: list[SourceFile]) -> tuple[SourceFile, pa.Table]:
    """The first file that has columns, and its first rows."""
    for reader in readers:
        with reader.file.reading():
            if reader.file.size and (sample := reader.sample()).num_columns:
                return reader.file, sample
    others = f", and so are the other {len(files) - 1} files" if len(files) > 1 else ""
    raise InputError(f"{files[0].url} is empty{others}")


def _kept_names(keep: list[str], file: SourceFile, sample: pa.Table) -> dict[str, str]:
    """From the file's spelling of each kept column to the user's."""
    known, kept = [*sample.column_names, *file.path_columns()], dict[str, str]()
    for wanted in keep:
        name = columns.match(wanted, sample.column_names, file.url)
        kept.setdefault(name or columns.require(wanted, known, file.url, "keep"), wanted)
    return kept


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


def _plan(
    readers: list[Reader], first: SourceFile, sample: pa.Table, names: list[str], options: Options
) -> tuple[Plan, pa.Schema]:
    """How to read the columns `names`, each with a type that holds its values in every file."""
    inside = [name for name in names if name in sample.column_names]
    plan = Plan.of([replace(reader, options=options) for reader in readers], inside, options)
    # A Parquet file declares its types. For other formats, the first file's sample stands.
    declared = {first: {name: sample.field(name) for name in inside}}
    declared |= {s.file: s.fields for s in chain(*plan.groups) if isinstance(s, RowGroups)}

    def field(name: str) -> pa.Field:
        if name not in inside:
            return pa.field(name, columns.TEXT, metadata=FROM_PATH)
        kind = columns.common_type(fields[name].type for fields in declared.values())
        if name == options.text_column:
            kind = columns.document_type(kind) or columns.TEXT
        return pa.field(name, kind)

    return plan, pa.schema(map(field, dict.fromkeys(names)))
