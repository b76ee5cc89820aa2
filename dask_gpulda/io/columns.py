"""Finding columns by name, and the one that holds the text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import pyarrow as pa

from dask_gpulda.errors import InputError
from dask_gpulda.io.options import Options, option

TEXT = pa.large_string()
TOKENS = pa.large_list(TEXT)
#: A JSON object or array: it can be kept, as its JSON, but is no document.
NESTED = pa.json_(TEXT)

#: What people call a text column, and the three columns of a long table.
TEXT_NAMES = {
    "text", "body", "content", "contents", "document", "article", "abstract", "message", "review",
    "comment", "description", "tokens", "tweet", "sentence", "fulltext", "texte", "texto", "inhalt",
}  # fmt: skip
LONG_NAMES = (
    {"doc", "docid", "document", "documentid", "id"},
    {"word", "wordid", "term", "termid", "token", "tokenid", "feature"},
    {"count", "counts", "n", "freq", "frequency", "tf"},
)

# Scripts that put no spaces between words: Thai to Myanmar, Khmer, and those of China and Japan.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]{{1,2}}|[^\\W\\d_][^\\s{_UNSPACED}]*")


def fold(name: str) -> str:
    """A name less its letter case, spaces and underscores."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def is_text_name(field: str, options: Options) -> bool:
    """Whether `field` is what a text column is usually called, or what the user called it."""
    asked = options.text_column is not None and fold(field) == fold(options.text_column)
    return asked or fold(field) in TEXT_NAMES


def count_words(text: str) -> int:
    """Roughly how many words `text` starts with, in any script."""
    return len(_WORD.findall(text[:4000]))


def match(wanted: str, names: Iterable[str], place: str) -> str | None:
    """The column that `wanted` means: the exact name, or else the one that folds to it."""
    names = list(names)
    found = [n for n in names if n == wanted] or [n for n in names if fold(n) == fold(wanted)]
    if len(found) > 1:
        raise InputError(f"{place}: {wanted!r} could be any of the columns {listed(found)}")
    return found[0] if found else None


def require(wanted: str, names: Sequence[str], place: str, asked_by: str | None = None) -> str:
    """Like `match`, for a column that an option, or else an earlier file, says is there."""
    if (found := match(wanted, names, place)) is None:
        advice = f"see {option(asked_by)}" if asked_by else "every file needs the columns in use"
        raise InputError(f"{place} has no column {wanted!r}, only {listed(names)}; {advice}")
    return found


def common_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """The type that holds the values of a column that has these types in different files."""
    plain = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds}
    try:
        schemas = [pa.schema([("column", kind)]) for kind in plain]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return TEXT
    return TEXT if common in (pa.string(), pa.string_view(), pa.null(), NESTED) else common


def listed(names: Sequence[str]) -> str:
    """Column names for a message."""
    more = f" and {len(names) - 50} more" if len(names) > 50 else ""
    return ", ".join(repr(name[:80]) for name in names[:50]) + more


def document_type(kind: pa.DataType) -> pa.DataType | None:
    """`TEXT` or `TOKENS` for a column that can hold documents, else None."""
    if pa.types.is_dictionary(kind):
        return document_type(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return TOKENS if document_type(kind.value_type) == TEXT else None
    name = str(kind).removeprefix("large_").removesuffix("_view")
    return TEXT if name in ("string", "binary", "null") else None


def choose_text_column(sample: pa.Table, wanted: str | None, place: str) -> str:
    """The column that was named, or else the one obvious text column of `sample`."""
    names = sample.column_names
    if wanted is not None:
        name = require(wanted, names, place, "text_column")
        if document_type(sample[name].type) is None:
            raise InputError(
                f"{place}: column {name!r} holds {sample[name].type}, not text or lists of words; "
                f"{option('text_column')} takes one of {listed(names)}"
            )
        return name
    words = [
        (_mean_words(column), name)
        for name, column in zip(names, sample.columns, strict=True)
        if document_type(column.type)
    ]
    if not words:
        kinds = ", ".join(f"{field.name!r} is {field.type}" for field in list(sample.schema)[:20])
        hint = "; JSON needs a record for each document" * (NESTED in sample.schema.types)
        raise InputError(f"{place} has no column of text or of lists of words ({kinds}){hint}")
    words.sort(reverse=True)
    prose = [(length, name) for length, name in words if length >= 3]
    clues = (
        [name for _, name in words if fold(name) == "text"],
        # A title beside a body is no rival; an answer beside a question is.
        [name for length, name in prose if length * 5 > prose[0][0]],
        [] if prose else [name for _, name in words if fold(name) in TEXT_NAMES],
        # Labels and identifiers are single words, and no corpus.
        [name for length, name in words if length >= 1.5 or len(names) == 1],
    )
    for candidates in clues:
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(
        f"{place}: no single column is clearly the text; "
        f"name one of {listed(names)} with {option('text_column')}"
    )


def long_columns(names: Sequence[str]) -> list[str] | None:
    """The document, word and count columns, if the names are those of a long table."""
    roles = [[name for name in names if fold(name) in known] for known in LONG_NAMES]
    if len(roles[0]) > 1:
        roles[0] = [name for name in roles[0] if fold(name) != "id"]
    return [role[0] for role in roles] if all(len(role) == 1 for role in roles) else None


def _mean_words(column: pa.ChunkedArray) -> float:
    values = [value for value in column.slice(0, 200).to_pylist() if value]
    values = [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values]
    lengths = [count_words(v) if isinstance(v, str) else len(v) for v in values]
    return sum(lengths) / max(len(lengths), 1)
