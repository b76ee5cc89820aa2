"""Finding columns by name, and the one that holds the text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import pyarrow as pa

from dask_gpulda.errors import InputError
from dask_gpulda.io.options import ReadOptions, option

TEXT = pa.large_string()
TOKENS = pa.large_list(TEXT)
#: A JSON object or array: it can be kept, as its JSON, but is no document.
NESTED = pa.json_(TEXT)

#: The metadata of a field that is within a struct or a JSON object.
INNER = {b"within": b"struct"}
#: How a spreadsheet or a statistics package writes a missing value, in lower case.
MISSING = ("", "-", ".", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")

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
    """A name less its letter case, spaces and underscores. A document may be passed for one."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name[:1000])).casefold()


def has_text_name(fields: Iterable[str], options: ReadOptions) -> bool:
    """Whether a field is what a text column is usually called, or what the user called it."""
    return not TEXT_NAMES.union(map(fold, options.text_columns)).isdisjoint(map(fold, fields))


def count_words(text: str) -> int:
    """Roughly how many words `text` starts with, in any script."""
    return len(_WORD.findall(text[:4000]))


def match(wanted: str, names: Iterable[str], place: str | None) -> str | None:
    """The column that `wanted` means: the exact name, or else the one that folds to it.

    Where it could mean several, that is an error at `place`, or without a place no match.
    """
    names = list(names)
    found = [n for n in names if n == wanted] or [n for n in names if fold(n) == fold(wanted)]
    if not found:  # The columns that a header gives one name are numbered.
        found = [n for n in names if re.sub(r"\.\d+$", "", fold(n)) == fold(wanted)]
        found *= len(found) > 1
    if len(found) > 1 and place:
        raise InputError(f"{place}: {wanted!r} could be any of the columns {listed(found)}")
    return found[0] if len(found) == 1 else None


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
        schemas = [pa.schema([("column", kind)]) for kind in plain | {pa.null()}]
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


def flat_fields(fields: Iterable[pa.Field]) -> list[pa.Field]:
    """The fields, and after them those within each struct, as `user.name`."""
    found = list(fields)
    names = {field.name for field in found}
    for outer in found:  # It grows, so that structs within structs are reached.
        for inner in outer.type if pa.types.is_struct(outer.type) else ():
            if (name := f"{outer.name}.{inner.name}") not in names:
                names.add(name)
                found.append(pa.field(name, inner.type, metadata=INNER))
    return found


def flattened(table: pa.Table) -> pa.Table:
    """`table` with the columns of `flat_fields`."""
    values, structs = dict[str, pa.ChunkedArray](), table
    while names := [field.name for field in structs.schema if pa.types.is_struct(field.type)]:
        structs = structs.select(names).flatten()
        values |= dict(zip(structs.column_names, structs.columns, strict=True))
    for field in flat_fields(table.schema)[table.num_columns :]:
        table = table.append_column(field, values[field.name])
    return table


def long_columns(names: Sequence[str]) -> list[str] | None:
    """The document, word and count columns, if the names are those of a long table."""
    roles = [[name for name in names if fold(name) in known] for known in LONG_NAMES]
    if len(roles[0]) > 1:
        roles[0] = [name for name in roles[0] if fold(name) != "id"]
    return [role[0] for role in roles] if all(len(role) == 1 for role in roles) else None
