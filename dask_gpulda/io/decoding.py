"""A stored file as UTF-8: decompression, encodings and line ends."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import re
import warnings
import zipfile
from typing import Any

import pyarrow as pa
from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom

from dask_gpulda.errors import InputError
from dask_gpulda.io.options import ReadOptions, option

#: A compressed file may expand to this much at any ratio.
HARMLESS = 2**26
#: A file has one encoding, which is judged by so much of its start.
_JUDGED_BYTES = 2**21
_NOT_TEXT = {
    rb"%PDF-": "a PDF; extract its text first",
    rb"\xd0\xcf\x11\xe0": "an old Office file; save it as .xlsx, CSV or text",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image, not text",
    rb"PAR1\x15": "Parquet; leave it uncompressed, and name it .parquet",
    rb"ARROW1\0|\xff{4}": "in Arrow's format; leave it uncompressed, and name it .arrow",
    rb"Obj\x01|SQLite format 3\0|\x80[\x04\x05]\x95": "a binary table; save it as Parquet",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": "a tar archive; unpack it",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
}


class Decoder:
    """The text of an open file in UTF-8. What was stored as UTF-8 is checked later, by lines."""

    def __init__(self, stored: Any, url: str, options: ReadOptions) -> None:
        self._stored, self._url, self._options = stored, url, options
        source = _decompressed(stored, url)
        self._stream: Any = io.BufferedReader(source, _JUDGED_BYTES)
        head = self._stream.peek()
        for pattern, what in _NOT_TEXT.items():
            if re.match(pattern, head):
                raise InputError(f"{url} is {what}")
        encoding = _encoding(head, url, options)
        lone_returns = head.count(b"\r", 0, 2**18) > 3 * head.count(b"\n", 0, 2**18)
        #: The bytes of text so far, a byte-order mark included.
        self.offset = len(self._stream.read(3 if head.startswith(codecs.BOM_UTF8) else 0))
        #: Whether the text is the stored bytes, so that a task can start anywhere in it.
        self.is_verbatim = source is stored and encoding == "utf-8" and not lone_returns
        if encoding != "utf-8" or lone_returns:
            errors = "surrogateescape" if encoding == "utf-8" else "strict"
            newline = None if lone_returns else ""
            self._stream = io.TextIOWrapper(self._stream, encoding, errors, newline)

    def read(self, size: int) -> bytes:
        """At least `size` bytes, or all that are left."""
        parts, stop, check = [], self.offset + size, self._options.check_expansion
        while self.offset < stop:
            try:
                data = self._stream.read(min(stop - self.offset, 2**24))
            except UnicodeError as error:
                raise InputError(f"{self._url}: {error}; check {option('encoding')}") from None
            if not data:
                break
            parts.append(data.encode(errors="surrogateescape") if isinstance(data, str) else data)
            self.offset += len(parts[-1])
            check(self._url, self._stored.tell(), self.offset, HARMLESS)
        return b"".join(parts)


def as_string(data: bytes) -> pa.Array:
    """`data` as Arrow's one string, unchecked and not copied. Arrow's functions free the GIL."""
    edges = pa.array([0, len(data)], pa.int64()).buffers()[1]
    return pa.LargeStringArray.from_buffers(1, edges, pa.py_buffer(data))


def is_utf8(data: bytes) -> bool:
    """Whether `data` is valid UTF-8."""
    try:
        as_string(data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _decompressed(stored: Any, url: str) -> Any:
    """Goes by content: browsers and stores often compress or expand a file and keep its name."""
    magic = stored.read(10)
    stored.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=stored, mode="rb")
    if re.match(rb"BZh\d(1AY&SY|\x17rE8P)", magic):
        return bz2.BZ2File(stored)
    if magic.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMAFile(stored)
    if codec := {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}.get(magic[:4]):
        return pa.CompressedInputStream(stored, codec)
    if not magic.startswith(b"PK\x03\x04"):
        return stored
    archive = zipfile.ZipFile(stored)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError(f"{url} is an Office document; save it as .xlsx, CSV or text")
    if len(names) != 1:
        raise InputError(f"{url} is an archive of {len(names)} files; unpack it")
    return archive.open(names[0])


def _encoding(head: bytes, url: str, options: ReadOptions) -> str:
    """What a byte-order mark or the user names, or else what charset-normalizer finds."""
    marked = identify_sig_or_bom(head)[0]
    if name := marked if marked in ("utf_8", "utf_16", "utf_32") else options.encoding:
        return codecs.lookup(name).name.removesuffix("-sig")
    is_wide = head.count(0, 0, 2**12) > max(len(head[: 2**12]) / 20, 1)
    sample = head[: 2**12] if is_wide else _foreign_lines(head)
    # Short samples of the other code pages are too alike to tell apart, so the user names those.
    offered = ["utf_16_le", "utf_16_be"] if is_wide else ["cp1252"]
    found = from_bytes(sample, cp_isolation=offered).best() if sample else None
    if is_wide and not found:
        raise InputError(
            f"{url} is full of NUL bytes, so it is not text, or it needs {option('encoding')}"
        )
    if found and not is_wide:
        advice = f"{option('encoding')} names another"
        warnings.warn(f"{url} is not UTF-8, and is read as Windows-1252; {advice}", stacklevel=1)
    return found.encoding if found else "utf-8"


def _foreign_lines(head: bytes) -> bytes:
    """The first lines that are not ASCII, unless one is UTF-8: then the others are damaged."""
    if len(head) > 2**16:  # It may end in the middle of a character.
        head = head.rstrip(bytes(range(128, 256)))
    if is_utf8(head):
        return b""
    lines = list(itertools.islice(itertools.filterfalse(bytes.isascii, io.BytesIO(head)), 300))
    return b"" if any(map(is_utf8, lines)) else b"".join(lines)[: 2**16]
