"""Folders that are more than their files: Delta, Iceberg and Hudi tables, and saved datasets."""

from __future__ import annotations

import contextlib
import itertools
import json
import posixpath
import re
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from fsspec import AbstractFileSystem

from dask_gpulda.base.storage import without_credentials
from dask_gpulda.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

_PARTITIONS = re.compile(r"(/[^/]*=[^/]*)*$")
#: Matches the files by which each kind of table is known. The first group is its folder.
_SIGNS = {
    "Delta": re.compile(r"(.*?)/_delta_log/.*"),
    "Iceberg": re.compile(r"(.*)/metadata/[^/]*\.metadata\.json(\.gz)?"),
    "Hudi": re.compile(r"(.*?)/\.hoodie/.*"),
}
#: What Hugging Face's `datasets` keeps beside the data. Its caches hold the same rows again.
_BESIDE_A_DATASET = re.compile(r"(dataset_info|dataset_dict|state)\.json|cache-.*\.arrow|.*\.lock")


@dataclass(frozen=True, eq=False)
class DeltaFile:
    """What the log of a Delta table says of one of its files."""

    #: The table's columns less those of `partition`, with the fields of structs among them.
    schema: pa.Schema
    #: The name in the file of each of those. The file lacks any that were added after it.
    stored_names: dict[str, str]
    partition: dict[str, pa.Scalar]
    #: A bit for each row, set if the row has been deleted, and packed by zlib. Empty for none.
    packed_deletions: bytes

    def is_deleted(self, n_rows: int) -> Any:
        """Whether each of the file's rows has been deleted."""
        import numpy as np

        bits = zlib.decompress(self.packed_deletions) if self.packed_deletions else b"\0"
        return np.unpackbits(np.frombuffer(bits, np.uint8), count=n_rows).view(bool)


def current_files(
    fs: AbstractFileSystem, root: str, found: list[str], is_whole: bool
) -> dict[str, DeltaFile | None]:
    """Of the files `found` below `root`, those that hold current rows, in their order.

    `is_whole` says that they are all the files there, and not those that match a glob.
    """
    signs = [*found, *_signs_above(fs, root, found, is_whole)]
    tables = {
        match[1]: kind
        for kind, sign in reversed(_SIGNS.items())  # A Delta table may also pose as the others.
        for match in filter(None, map(sign.fullmatch, signs))
    }
    datasets = {
        posixpath.dirname(path) for path in found if re.search(r"/dataset_(info|dict)\.json$", path)
    }
    files: dict[str, DeltaFile | None] = {}
    read: set[str] = set()
    for path in found:
        table = next((table for table in tables if path.startswith(f"{table}/")), None)
        folder, name = posixpath.split(path)
        if table is None:
            if not (folder in datasets and _BESIDE_A_DATASET.fullmatch(name)):
                files[path] = None
        elif table not in read:
            read.add(table)
            url = without_credentials(fs.unstrip_protocol(table)).removeprefix("file://")
            if tables[table] != "Delta":
                raise InputError(
                    f"{url} is an Apache {tables[table]} table, whose folder also holds deleted "
                    "and replaced rows; export it to Parquet, or pass its rows as a frame"
                )
            listed = set(found)
            for current, entry in _delta_files(fs, table, url):
                if current.startswith(f"{root}/") if is_whole else current in listed:
                    files[current] = entry
    return files


def _signs_above(fs: AbstractFileSystem, root: str, found: list[str], is_whole: bool) -> list[str]:
    """Signs that the listing lacks, since a glob or a partition's folder names part of a table."""
    folders = {posixpath.dirname(path) for path in found if path.endswith(".parquet")}
    tables = {_PARTITIONS.sub("", folder, count=1) for folder in folders}
    tables |= {table.removesuffix("/data") for table in tables}  # Iceberg's files are in there.
    places = [
        f"{table}/{folder}"
        for table in tables
        if not (is_whole and f"{table}/".startswith(f"{root}/"))
        for folder in ("_delta_log", ".hoodie", "metadata")
    ]

    def listing(place: str) -> list[str]:
        with contextlib.suppress(OSError):  # It is not there, or is not ours to list.
            return fs.ls(place, detail=False)
        return []

    with ThreadPoolExecutor(16) as pool:
        return list(itertools.chain(*pool.map(listing, places)))


def _delta_files(fs: AbstractFileSystem, table: str, url: str) -> Iterator[tuple[str, DeltaFile]]:
    """The files of a table's current version, oldest first."""
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(
            f"{url} is a Delta Lake table, which needs deltalake: pip install 'dask-gpulda[delta]'"
        ) from None
    import numpy as np
    import pyarrow as pa

    from dask_gpulda.io.columns import flattened

    with tempfile.TemporaryDirectory() as copy:
        is_local = "file" in fs.protocol
        if not is_local:
            _fetch_log(fs, table, copy)
        log = DeltaTable(table if is_local else copy)
        added = pa.table(log.get_add_actions(flatten=True))
        has_deletions = "deletionVectors" in (log.protocol().reader_features or ())
        deletions = {
            posixpath.basename(unquote(vectors["filepath"][row].as_py())): zlib.compress(
                np.packbits(~np.asarray(vectors["selection_vector"][row].values)).tobytes()
            )
            for vectors in (
                pa.RecordBatchReader.from_stream(log.deletion_vectors()) if has_deletions else ()
            )
            for row in range(len(vectors))
        }
    keys = log.metadata().partition_columns
    stored_names = dict(_stored_names(json.loads(log.schema().to_json())["fields"], "", ""))
    fields = flattened(pa.schema(log.schema().to_arrow()).empty_table()).schema
    schema = pa.schema(f for f in fields if f.name in stored_names and f.name not in keys)
    added = added.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    for row, path in enumerate(added["path"].to_pylist()):
        if urlsplit(path).scheme:
            raise InputError(f"{url} is a shallow clone; read the table that it was cloned from")
        name = unquote(path)
        partition = {key: added[f"partition.{key}"][row] for key in keys}
        deleted = deletions.get(posixpath.basename(name), b"")
        yield f"{table}/{name}", DeltaFile(schema, stored_names, partition, deleted)


def _fetch_log(fs: AbstractFileSystem, table: str, folder: str) -> None:
    """Copy the log since its last checkpoint, so that deltalake needs no credentials of its own."""
    log = fs.find(f"{table}/_delta_log")
    since = 0
    if (last := f"{table}/_delta_log/_last_checkpoint") in log:
        since = json.loads(fs.cat_file(last))["version"]
    wanted = [
        path
        for path in log + fs.glob(f"{table}/**/deletion_vector_*.bin")
        if not path.endswith("/") and ".." not in path.removeprefix(table).split("/")
        if not (version := re.search(r"/(\d{20})\.[^/]*$", path)) or int(version[1]) >= since
    ]
    copies = [Path(folder + path.removeprefix(table)) for path in wanted]
    for copy in copies:
        copy.parent.mkdir(parents=True, exist_ok=True)
    fs.get(wanted, list(map(str, copies)))


def _stored_names(fields: list[Any], prefix: str, stored_prefix: str) -> Iterator[tuple[str, str]]:
    """A table whose columns can be renamed stores them under names that never change."""
    for field in fields:
        name = prefix + field["name"]
        stored = stored_prefix + field["metadata"].get(
            "delta.columnMapping.physicalName", field["name"]
        )
        # A whole struct would show the stored names of its fields, so it is read by its fields.
        if "physicalName" not in json.dumps(field["type"]):
            yield name, stored
        if isinstance(field["type"], dict) and field["type"]["type"] == "struct":
            yield from _stored_names(field["type"]["fields"], f"{name}.", f"{stored}.")
