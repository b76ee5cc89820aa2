"""A stored file as UTF-8: decompression, encodings and line ends."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import re
import warnings
import zipfile
from typing import Any

import pyarrow as pa
from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom

from dask_gpulda.errors import InputError
from dask_gpulda.io.options import Options, option

#: A compressed file may expand to this much at any ratio.
_HARMLESS = 2**26
_NOT_TEXT = {
    rb"%PDF-": "a PDF; extract its text first",
    rb"\xd0\xcf\x11\xe0": "an Office file; save it as CSV or text",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image, not text",
    rb"PAR1\x15": "Parquet; leave it uncompressed, and name it .parquet",
    rb"ARROW1\0|Obj\x01|SQLite format 3\0|\x80[\x04\x05]\x95": "a binary table; save it as Parquet",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": "a tar archive; unpack it",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
}


class Decoder:
    """The text of an open file, as bytes that `to_utf8` finishes once they are cut into lines."""

    def __init__(self, stored: Any, url: str, options: Options) -> None:
        self._stored, self._url, self._options = stored, url, options
        source = _decompressed(stored, url)
        self._stream: Any = io.BufferedReader(source, 2**18)
        head = self._stream.peek()
        encoding = _encoding(head, url, options)
        lone_returns = head.count(b"\r") > 3 * head.count(b"\n")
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
            check(self._url, self._stored.tell(), self.offset, _HARMLESS)
        return b"".join(parts)


def to_utf8(data: bytes, url: str, options: Options) -> bytes:
    """Whole lines as UTF-8. Raises UnicodeDecodeError where they cannot be."""
    try:
        if not data.isascii():
            pa.array([data], pa.large_binary()).cast(pa.large_string())
        return data
    except pa.ArrowInvalid:
        # Whole characters beside the faulty bytes show that this is UTF-8 after all, but damaged.
        n_ascii = len(data.decode("ascii", "ignore"))
        damaged = len(data.decode(errors="ignore").encode()) - n_ascii > (len(data) - n_ascii) / 5
    # Short samples of the other code pages are too alike to tell apart, so the user names those.
    unusual = b"\n".join(line for line in data.split(b"\n") if not line.isascii())[: 2**16]
    if options.encoding or damaged or not from_bytes(unusual, cp_isolation=["cp1252"]):
        return data.decode().encode()
    message = f"{url} is not UTF-8, and is read as Windows-1252; {option('encoding')} names another"
    warnings.warn(message, stacklevel=1)
    return data.decode("cp1252").encode()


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
        raise InputError(f"{url} is a workbook or an Office document; save it as CSV or text")
    if len(names) != 1:
        raise InputError(f"{url} is an archive of {len(names)} files; unpack it")
    return archive.open(names[0])


def _encoding(head: bytes, url: str, options: Options) -> str:
    for pattern, what in _NOT_TEXT.items():
        if re.match(pattern, head):
            raise InputError(f"{url} is {what}")
    marked = identify_sig_or_bom(head)[0]
    name = marked if marked in ("utf_8", "utf_16", "utf_32") else options.encoding
    if name is None and head.count(0) > max(len(head) / 20, 1):
        if not (found := from_bytes(head[:4096], cp_isolation=["utf_16_le", "utf_16_be"]).best()):
            raise InputError(
                f"{url} is full of NUL bytes, so it is not text, or it needs {option('encoding')}"
            )
        name = found.encoding
    return codecs.lookup(name or "utf-8").name.removesuffix("-sig")
