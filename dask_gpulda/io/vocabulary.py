"""The list of words that goes with a count matrix."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from dask_gpulda.base.storage import Url
from dask_gpulda.errors import InputError
from dask_gpulda.io.files import SourceFile, list_files, source_at
from dask_gpulda.io.lines import runs
from dask_gpulda.io.options import ReadOptions, option

Vocabulary = Url | Iterable[str] | Mapping[Any, Any]


def given_vocabulary(
    vocabulary: Vocabulary | None, options: ReadOptions, storage_options: dict[str, Any] | None
) -> tuple[list[str] | None, tuple[SourceFile, ...]]:
    """The words of the `vocabulary` option, and the file that they came from, if any."""
    if isinstance(vocabulary, str | os.PathLike):
        files = list_files(vocabulary, storage_options)
        if len(files) > 1:
            raise InputError(f"{option('vocabulary')} must be one file, not {len(files)}")
        return _read_words(files[0], options), tuple(files)
    if isinstance(vocabulary, Mapping):
        # gensim's Dictionary maps numbers to words, and scikit-learn's `vocabulary_` the reverse.
        pairs = (pair if isinstance(pair[0], str) else pair[::-1] for pair in vocabulary.items())
        return _in_order(dict(pairs), "vocabulary"), ()
    return None if vocabulary is None else _checked(list(vocabulary), "vocabulary"), ()


def vocabulary_beside(
    files: list[SourceFile], options: ReadOptions
) -> tuple[list[str] | None, tuple[SourceFile, ...]]:
    """The words of the file that UCI and gensim put beside a corpus, if it is there."""
    found = {}
    for file in files:
        folder, name = posixpath.split(file.path)
        plain = posixpath.splitext(name)[0] if file.compressed else name
        uci = re.sub(r"^docword\.", "vocab.", plain)
        names = [uci, f"{uci}.gz"] * (uci != plain) + [f"{name}.vocab", f"{plain}.vocab"]
        paths = [posixpath.join(folder, candidate) for candidate in names]
        if path := next(filter(file.fs.isfile, paths), None):
            found[path] = source_at(file.fs, path)
    sources = tuple(found.values())
    lists = [_read_words(source, options) for source in sources]
    for source, words in zip(sources, lists, strict=True):
        if words != lists[0]:
            raise InputError(
                f"{sources[0].url} and {source.url} differ, so their corpora cannot be read as one"
            )
    return (lists[0] if lists else None), sources


def _read_words(file: SourceFile, options: ReadOptions) -> list[str]:
    """One word a line, or what gensim's `Dictionary.save_as_text` writes."""
    text = b"".join(run.utf8() for run in runs(file, options, 2**22)).decode()
    lines = [line.strip() for line in text.split("\n")]
    while lines and not lines[-1]:
        lines.pop()
    if len(lines) > 1 and re.fullmatch(r"\d+\t.*\t\d+", lines[1]):
        rows = [line.split("\t") for line in lines[lines[0].isdigit() :]]
        if all(len(row) == 3 and row[0].isdecimal() for row in rows):
            return _in_order({row[1]: int(row[0]) for row in rows}, file.url)
    if "" in lines:
        raise InputError(
            f"{file.url}, line {lines.index('') + 1} is blank, so the words below it may belong "
            "to other columns; remove it, or put its word there"
        )
    return _checked(lines, file.url)


def _in_order(columns: dict[str, int], place: str) -> list[str]:
    if set(columns.values()) != set(range(len(columns))):
        raise InputError(f"{place}: the words must be numbered 0 to {len(columns) - 1}, each once")
    return _checked(sorted(columns, key=columns.__getitem__), place)


def _checked(words: list[str], place: str) -> list[str]:
    if not words or not all(isinstance(word, str) for word in words):
        raise InputError(f"{place} must hold words, one at least")
    if len(set(words)) < len(words):
        word = Counter(words).most_common(1)[0][0]
        first = words.index(word)
        second = words.index(word, first + 1)
        raise InputError(f"{place}: {word!r} is both word {first + 1} and word {second + 1}")
    return words
