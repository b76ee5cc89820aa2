"""Mocks of what S3, Google's and Azure's stores do that a disk does not."""

import gzip

import fsspec
import numpy as np
import pandas as pd
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from dask_gpulda.errors import StorageError
from dask_gpulda.io import write_shares
from tests.io.samples import TEXTS, as_csv, texts

SHARES = np.float32([[0.25, 0.75], [0.875, 0.125]])


class Upload(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        return self.fs.cat_file(self.path, start, end)

    def _upload_chunk(self, final=False):
        self.fs.objects[self.path] = self.buffer.getvalue()


class Bucket(AbstractFileSystem):
    """Keys and no folders. A copy takes a few requests to arrive, and needs its source."""

    protocol, async_impl = "bucket", True
    objects, gzipped, pending = {}, set(), {}
    can_remove = True

    def ls(self, path, detail=True, **options):
        for copy, (source, wait) in list(self.pending.items()):
            self.pending[copy] = source, wait - 1
            if not wait:
                self.objects[copy] = self.objects.get(self.pending.pop(copy)[0], b"")
        prefix, found = f"{self._strip_protocol(path)}/".lstrip("/"), {}
        for key, data in list(self.objects.items()):
            if key.startswith(prefix):
                name, slash, _ = key.removeprefix(prefix).partition("/")
                kind = "directory" if slash else "file"
                found[name] = {"name": prefix + name, "type": kind, "size": len(data)}
                found[name]["contentEncoding"] = "gzip" if key in self.gzipped else None
        if not found:
            raise FileNotFoundError(path)
        return list(found.values()) if detail else [info["name"] for info in found.values()]

    def find(self, path, withdirs=False, detail=False, **options):
        keys = sorted(key for key in self.objects if f"{key}/".startswith(f"{path}/"))
        return {key: self.info(key) for key in keys} if detail else keys

    def cat_file(self, path, start=None, end=None, **options):
        data = self.objects[path]
        return gzip.decompress(data) if path in self.gzipped else data[start:end]

    def _open(self, path, mode="rb", **options):
        return Upload(self, path, mode)

    def cp_file(self, source, copy):
        self.objects[copy], self.pending[copy] = b"", (source, 3)

    def rm(self, paths, recursive=False):
        if not self.can_remove:
            raise RuntimeError("Failed to remove")
        for key in self.find(paths) if isinstance(paths, str) else paths:
            del self.objects[key]


@pytest.fixture
def objects(monkeypatch):
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    for name in "objects", "gzipped", "pending":
        monkeypatch.setattr(Bucket, name, type(getattr(Bucket, name))())
    return Bucket.objects


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet"])
def test_an_object_that_is_stored_in_gzip_and_served_expanded_is_read_whole(objects, name):
    frame = pd.DataFrame({"id": 1, "text": 30 * TEXTS})
    data = {
        "a.jsonl": frame.to_json(orient="records", lines=True).encode(),
        "a.parquet": frame.to_parquet(compression=None, use_dictionary=False),
    }.get(name, as_csv([frame.columns, *frame.to_numpy()]).encode())
    objects[f"b/{name}"] = gzip.compress(data)
    Bucket.gzipped.add(f"b/{name}")
    for size in None, 1000:
        assert texts(f"bucket://b/{name}", partition_size=size) == 30 * TEXTS


def written(objects, prefix):
    (key,) = [key for key in objects if key.startswith(prefix) and not key.endswith("/")]
    return pd.read_parquet(f"bucket://{key}")["top_topic"].tolist()


def test_a_folder_that_a_console_made_is_empty(objects):
    objects["b/out/"] = b""
    write_shares(SHARES, "bucket://b/out/")
    with pytest.raises(StorageError, match="exists"):
        write_shares(SHARES, "bucket://b/out/")
    write_shares(SHARES[1:], "bucket://b/out/", overwrite=True)
    assert written(objects, "b/") == [0]


@pytest.mark.parametrize("name", ["o.parquet", "folder"])
def test_a_copy_is_waited_for_and_a_failed_clearing_away_is_no_error(objects, name, monkeypatch):
    monkeypatch.setattr(Bucket, "can_remove", False)
    write_shares(SHARES, f"bucket://b/{name}")
    assert not Bucket.pending
    assert written(objects, f"b/{name}") == [1, 0]
