"""The options and limits of reading, checked once on the client and sent along to the workers."""

from __future__ import annotations

import codecs
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import dask.config
from dask.utils import format_bytes, parse_bytes

from dask_gpulda.errors import InputError

#: The formats whose rows have named columns, and which can therefore be read together.
TABLE_FORMATS = ("parquet", "arrow", "orc", "csv", "tsv", "xlsx", "jsonl")
FORMATS = (*TABLE_FORMATS, "lines", "files", "long", "uci", "ldac", "mm")

_CHARACTER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "space": " ",
    "none": "",
}


def option(name: str) -> str:
    """An option as Python and the command line spell it, for a message."""
    if name == "header":
        return "header=True or False (--header or --no-header)"
    if name == "filters":
        return "filters= (--where)"
    return f"{name}= (--{name.replace('_', '-')})"


def _limit(name: str, default: int | str) -> int:
    """A field that takes its value from Dask's configuration."""
    return field(default_factory=lambda: parse_bytes(dask.config.get(f"gpulda.{name}", default)))


def character(name: str, value: str | None) -> str | None:
    """One ASCII character from what the user typed; "" for none."""
    if value is None:
        return None
    if isinstance(value, str):
        found = _CHARACTER_NAMES.get(value.lower(), value)
        if len(found) <= 1 and found.isascii() and found not in ("\n", "\r", "\0"):
            return found
    raise InputError(f"{option(name)} must be one ASCII character, 'tab' or 'none', not {value!r}")


def checked_split(split: Any) -> str | int | None:
    """The option as "paragraph", a number of words, or None."""
    if isinstance(split, Integral) and not isinstance(split, bool) and int(split) > 0:
        return int(split)
    if split is None or (isinstance(split, str) and split == "paragraph"):
        return split
    raise InputError(f"{option('split')} must be 'paragraph' or a number of words, not {split!r}")


@dataclass(frozen=True)
class ReadOptions:
    """What the user settled. None leaves a matter to be found from the file."""

    text_columns: tuple[str, ...]
    encoding: str | None
    delimiter: str | None
    quote: str | None
    escape: str | None
    header: bool | None
    header_rows: int | None
    skip_rows: int | None
    sheet: str | int | None
    partition_size: int
    max_document_size: int = _limit("max-document-size", "128 MiB")
    max_expansion: int = _limit("max-expansion", 250)

    @property
    def span_size(self) -> int:
        """A task reads about 16 spans at once, since a GPU worker runs one task at a time."""
        return max(self.partition_size // 16, 1)

    @property
    def max_whole_size(self) -> int:
        """The limit on a file that cannot be cut."""
        return 8 * self.max_document_size

    def __post_init__(self) -> None:
        if not isinstance(self.header, bool | None):
            raise InputError(
                f"header must be True, False or None, not {self.header!r}; "
                f"{option('skip_rows')} passes over lines above it"
            )
        numbers = {"skip_rows": (self.skip_rows, 0), "header_rows": (self.header_rows, 1)}
        numbers["sheet"] = None if isinstance(self.sheet, str) else self.sheet, 0
        for name, (number, least) in numbers.items():
            if number is not None and (type(number) is not int or number < least):
                raise InputError(f"{option(name)} must be {least} or more, not {number!r}")
        if self.header is False and self.header_rows:
            raise InputError(f"{option('header_rows')} is for a table that has a header")
        if self.delimiter and self.delimiter in (self.quote, self.escape):
            raise InputError(f"{option('delimiter')} must differ from the quote and the escape")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
                codecs.getincrementaldecoder(self.encoding)
            except LookupError:
                raise InputError(
                    f"{option('encoding')} is {self.encoding!r}, which is no text encoding; "
                    "examples are utf-8, utf-16, cp1252, cp1251, shift_jis and gb18030"
                ) from None

    def too_long(self, place: str, what: str, advice: str = "") -> InputError:
        """The error for a line, a row or a file that is past the limit on one document."""
        return InputError(
            f"{place}: {what} is longer than {format_bytes(self.max_document_size)}, the limit "
            f"for one document (gpulda.max-document-size in Dask's configuration){advice}"
        )

    def check_read_whole(self, name: str, what: str, size: int, advice: str) -> None:
        """Refuse too large a file of a format that one task has to parse."""
        if size > self.max_whole_size:
            most = format_bytes(self.max_whole_size)
            raise InputError(f"{name}: {what} is read whole, up to {most}; {advice}")

    def check_expansion(self, name: str, stored: int, expanded: int, allowance: int) -> None:
        """Refuse a decompression bomb. Up to `allowance` bytes do no harm at any ratio."""
        if expanded > max(allowance, stored * self.max_expansion):
            raise InputError(
                f"{name}: {format_bytes(stored)} expand to {format_bytes(expanded)} or more, "
                f"over {self.max_expansion} times as much, like a decompression bomb; if the "
                "file is sound, raise gpulda.max-expansion in Dask's configuration"
            )
