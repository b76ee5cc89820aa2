"""A stored file as UTF-8: decompression and encodings."""

from __future__ import annotations

import bz2
import codecs
import gzip
import lzma
import re
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dask_gpulda.errors import InputError
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.options import Options, option

CHUNK_SIZE = 2**18
#: A compressed file may expand to this much at any ratio.
_HARMLESS_SIZE = 2**26

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_NOT_TEXT = {
    rb"%PDF-": "a PDF; extract its text first",
    rb"\xd0\xcf\x11\xe0": "an Office file; save it as CSV or text",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image, not text",
    rb"PAR1\x15": "Parquet; leave it uncompressed, and name it .parquet",
    rb"ARROW1\0|Obj\x01|SQLite format 3\0|\x80[\x04\x05]\x95": "a binary table; save it as Parquet",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": "a tar archive; unpack it",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
}


@dataclass(frozen=True)
class Storage:
    """How a file's text is stored."""

    #: None while only ASCII has been seen.
    encoding: str | None
    #: Whether lines end in a lone carriage return.
    old_mac: bool
    #: Bytes of text for a stored byte, or None if the file is not compressed.
    ratio: float | None

    @property
    def transcoded(self) -> bool:
        """Whether the text has to be decoded from its start."""
        return self.encoding not in (None, "utf-8", "cp1252")

    @property
    def seekable(self) -> bool:
        """Whether a range of stored bytes can be read alone."""
        return self.ratio is None and not self.transcoded and not self.old_mac


def examine(file: SourceFile, options: Options, size: int = 0) -> tuple[Storage, bytes, bool]:
    """How `file` is stored, `size` bytes or more of its start, and whether that is all of it."""
    with closing(_expanded(file, options, size + 2 * CHUNK_SIZE)) as chunks:
        head, ratio = next(chunks, (b"", None))
        encoding = _find_encoding(head, file, options)
        complete, read = False, [head]
        while not complete and len(read) * CHUNK_SIZE <= size + CHUNK_SIZE:
            chunk, ratio = next(chunks, (b"", ratio))
            complete = not chunk
            read.append(chunk)
    storage = Storage(encoding, False, ratio)
    head = b"".join(_transcode(iter(read), file, storage, complete))
    if head.count(b"\r") > 3 * head.count(b"\n"):
        storage, head = Storage(encoding, True, ratio), _unix_lines(head)
    return storage, head, complete


def stream(file: SourceFile, storage: Storage, options: Options) -> Iterator[bytes]:
    """The whole file in chunks, which `to_utf8` finishes once they are cut at line ends."""
    chunks = (chunk for chunk, _ in _expanded(file, options, file.size))
    for chunk in _transcode(chunks, file, storage, True):
        yield _unix_lines(chunk) if storage.old_mac else chunk


def to_utf8(data: bytes, storage: Storage, file: SourceFile) -> bytes:
    """Whole lines of `file` as UTF-8. Raises UnicodeDecodeError where they cannot be."""
    if storage.transcoded or data.isascii():
        return data
    if storage.encoding == "cp1252":
        return data.decode("cp1252").encode()
    try:
        offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        if storage.encoding is None and _is_western(data):
            warnings.warn(
                f"{file.url} is not UTF-8, and is read as Windows-1252; "
                f"{option('encoding')} names another encoding",
                stacklevel=1,
            )
            return data.decode("cp1252").encode()
        data.decode()  # Raises, with the position.
    return data


def undecodable(place: str, error: UnicodeDecodeError) -> InputError:
    """The error for bytes that are not in the encoding which was given or found."""
    return InputError(
        f"{place}: byte 0x{error.object[error.start]:02x} is not valid "
        f"{'cp1252' if error.encoding == 'charmap' else error.encoding}; name the file's "
        f"encoding with {option('encoding')}, such as cp1252, cp1251, shift_jis or gb18030"
    )


def _unix_lines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _expanded(
    file: SourceFile, options: Options, wanted: int
) -> Generator[tuple[bytes, float | None]]:
    """Decompressed chunks, each with the ratio so far. About `wanted` bytes will be taken."""
    with file.open(min(max(wanted, CHUNK_SIZE), 2**24)) as stored:
        magic = stored.read(10)
        stored.seek(0)
        source, total = _decompressor(stored, magic, file), 0
        while chunk := source.read(CHUNK_SIZE):
            total += len(chunk)
            if source is stored:
                yield chunk, None
            else:
                options.check_expansion(file.url, stored.tell(), total, _HARMLESS_SIZE)
                yield chunk, total / max(stored.tell(), 1)


def _decompressor(stored: Any, magic: bytes, file: SourceFile) -> Any:
    """Goes by content: browsers and stores often compress or expand a file and keep its name."""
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
        raise InputError(f"{file.url} is a workbook or an Office document; save it as CSV or text")
    if len(names) != 1:
        raise InputError(f"{file.url} is an archive of {len(names)} files; unpack it")
    return archive.open(names[0])


def _find_encoding(head: bytes, file: SourceFile, options: Options) -> str | None:
    for pattern, what in _NOT_TEXT.items():
        if re.match(pattern, head):
            raise InputError(f"{file.url} is {what}")
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if options.encoding:
        return codecs.lookup(options.encoding).name.removesuffix("-sig")
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 20, 1, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    if even + odd > max(len(head) / 10, 8):
        raise InputError(
            f"{file.url} is full of NUL bytes, so it is not text, or it needs {option('encoding')}"
        )
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head[:-4])
    except UnicodeDecodeError:
        return None
    return None if head[:-4].isascii() else "utf-8"


def _is_western(data: bytes) -> bool:
    """Whether this is Windows-1252, whose letters beyond ASCII mostly stand among ASCII ones.

    In Cyrillic, Greek and East Asian encodings they come in runs. Damaged UTF-8 shows itself by
    the characters that still decode.
    """
    runs = re.findall(rb"[\x80-\xff]+", data)
    high = sum(map(len, runs))
    in_long_runs = sum(len(run) for run in runs if len(run) > 2)
    as_utf8 = len(b" ".join(runs).decode(errors="ignore").replace(" ", "").encode())
    undefined = re.search(rb"[\x81\x8d\x8f\x90\x9d]", data)
    return not undefined and in_long_runs <= 0.3 * high and as_utf8 <= 0.2 * high


def _transcode(
    chunks: Iterator[bytes], file: SourceFile, storage: Storage, complete: bool
) -> Iterator[bytes]:
    if not storage.transcoded:
        yield from chunks
        return
    decoder, line = codecs.getincrementaldecoder(str(storage.encoding))(), 1
    try:
        for chunk in chunks:
            text = decoder.decode(chunk)
            line += text.count("\n")
            yield text.encode()
        yield decoder.decode(b"", complete).encode()
    except UnicodeDecodeError as error:
        line += error.object[: error.start].count(b"\n")
        raise undecodable(f"{file.url}, line {line}", error) from None
    except UnicodeError as error:
        raise InputError(f"{file.url}: {error}; check {option('encoding')}") from None
