"""Which format a file is in: by its extension, and where that says little, by its first lines."""

from __future__ import annotations

import re
import warnings
from collections import Counter

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import TEXT_NAMES, fold, long_columns
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.lines import first_bytes
from dask_gpulda.io.options import FORMATS, TABLE_FORMATS, ReadOptions, option

_BY_EXTENSION = {
    ".parquet": "parquet", ".parq": "parquet", ".pq": "parquet",
    ".arrow": "arrow", ".arrows": "arrow", ".feather": "arrow", ".ipc": "arrow", ".orc": "orc",
    ".xlsx": "xlsx", ".xlsm": "xlsx",
    ".csv": "csv", ".tsv": "tsv", ".tab": "tsv",
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl",
    ".mm": "mm", ".mtx": "mm", ".ldac": "ldac", ".lda-c": "ldac", ".uci": "uci",
}  # fmt: skip
_BY_CONTENT = {
    "mm": r"%%MatrixMarket",
    "uci": r"(\d+\s*\n){3}\s*(\d+[ \t]+\d+[ \t]+[\d.]+\s|$)",
    "ldac": r"(0\s*\n)*\d+([ \t]+\d+:[\d.]+)+[ \t\r]*(\n|$)",
    "jsonl": r'(\[\s*)?\{\s*"[^"\n]*"\s*:',
}
_BY_FIRST_BYTES = {
    "parquet": rb"PAR1\x15",
    "arrow": rb"ARROW1\0|\xff{4}",
    "orc": rb"(?s)ORC.{0,12}[\0-\x08]",
}
#: What a line of a tagged export starts with: `AB  - `, `TI `, `%T `, `Title: `, `year = `, `<AU>`.
_TAG = re.compile(
    r"[A-Z][A-Z\d]{1,3}(?=[\s-]|$)|%\S(?= )|<[A-Za-z]{1,10}>|\.[A-Z]\b"
    r"|\s*[^\W\d][\w -]{0,24}?(?=\s*[:=]\s)"
)


def find_formats(
    files: list[SourceFile], given: str | None, options: ReadOptions, lone: bool
) -> list[str]:
    """The format of each file. A `lone` text file holds a document a line, as others hold one."""
    if given not in (None, *FORMATS):
        raise InputError(f"{option('format')} must be one of {', '.join(FORMATS)}, not {given!r}")
    if given is not None and given != "long":
        return [given] * len(files)
    unknown = [f for f in files if f.extension not in _BY_EXTENSION]
    filled = [file for file in unknown if file.size]
    guess = _by_content(filled[0], options, lone) if filled else None
    if guess is None and given == "long":
        guess = "csv"
    elif guess is None:
        guess = "lines" if lone else "files"
        # Large files, or a handful of any length, are more often lists of documents.
        usual = 2**21 if len(unknown) > 10 else 2**12
        if not lone and sum(file.size for file in unknown) > usual * len(unknown):
            warnings.warn(
                f"each file, such as {unknown[0].url}, is read as one document; if each line is "
                f"one, set {option('format')} to 'lines'",
                stacklevel=3,
            )
    formats = [_BY_EXTENSION.get(file.extension, guess) for file in files]
    # A mixture, such as texts beside a table about them, is seldom one corpus.
    for file, name in zip(files, formats, strict=True):
        if name != formats[0] and not {name, formats[0]} <= set(TABLE_FORMATS):
            raise InputError(
                f"{files[0].url} and {file.url} are in different formats; choose the files with a "
                f"glob such as '*{files[0].extension}', or set {option('format')}"
            )
    return formats


def _by_content(file: SourceFile, options: ReadOptions, lone: bool) -> str | None:
    with file.open() as handle:
        start = handle.read(16)
    for name, magic in _BY_FIRST_BYTES.items():
        if re.match(magic, start):
            return name
    head = first_bytes(file, options, 2**16).raw.decode(errors="replace").lstrip("\ufeff \r\n")
    if len(head) > 2**15:
        head = head.rpartition(" ")[0]
    for name, pattern in _BY_CONTENT.items():
        if re.match(pattern, head):
            return name
    if options.delimiter or options.header is not None or options.header_rows:
        return "csv"
    if any(fold(name) != "text" for name in options.text_columns):
        return "csv"
    # Spreadsheets save tab-separated tables as .txt, and Hive's have no extension at all.
    lines = [line.strip() for line in head.split("\n")[:20] if line.strip()]
    doubt = _is_tagged(head) and "a tagged export; export the records as a table instead"
    for delimiter in "\x01\t;|,":
        fields = [field.strip('"\r') for field in head.partition("\n")[0].split(delimiter)]
        tight = len(fields) > 1 and all(len(field) < 40 and field[:1] != " " for field in fields)
        if tight and (TEXT_NAMES & set(map(fold, fields)) or long_columns(fields)):
            return "csv"
        # In prose, a comma or a semicolon has a space after it. The last line may be cut short.
        mark = re.escape(delimiter) + "(?! )" * (delimiter in ";,")
        counts = [len(re.findall(mark, line)) for line in lines[:-1]]
        if len(counts) > 1 and min(counts) >= len(fields) - 1 > 0:
            if delimiter == "\x01":
                return "csv"
            if lone:
                doubt = f"a table; if it is one, set {option('format')} to 'csv'"
    if doubt:
        warnings.warn(f"{file.url} is read as plain text, but looks like {doubt}", stacklevel=4)
    return None


def _is_tagged(head: str) -> bool:
    """Whether a few short tags start most lines, again and again, as the fields of records do."""
    tags = [(_TAG.match(line), line) for line in head.splitlines()[:2000] if line.strip()]
    # An indented line without a tag goes on with the field above it.
    n_lines = sum(bool(tag) or not line[0].isspace() for tag, line in tags)
    repeated = [n for n in Counter(tag[0].strip() for tag, _ in tags if tag).values() if n > 1]
    return len(repeated) >= 3 and sum(repeated) >= 0.4 * n_lines
