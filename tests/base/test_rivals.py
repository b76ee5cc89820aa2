"""Savers and readers of one folder, at the same time."""

import errno
import hashlib
import itertools
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from dask_gpulda.base import rivals
from dask_gpulda.base.storage import DamagedError, Folder


def save(folder, *, add):
    """Append to the list that the folder holds, beside a file that all versions share."""
    held = []

    def check(current):
        held[:] = [] if current is None else current["copy"]

    def fill(write):
        items = [*held, add]
        return {"same": write("same", 0), "items": write("items", items), "copy": items}

    rivals.replace(folder, "list", 1, check=check, fill=fill)


def load(folder):
    def read():
        content = folder.manifest("list", 1)
        assert folder.read(content["same"]) == 0
        return folder.read(content["items"])

    return rivals.read_whole(folder, read)


class Bucket(MemoryFileSystem):
    """Conditional writes as S3 has them. `meanwhile` is called before each request."""

    protocol, conditions = ("bucket", "s3"), "kept"
    meanwhile = staticmethod(lambda: None)

    def __init__(self, **options):
        super().__init__(**options)
        self.async_impl, self.mirror_sync_methods = True, False

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("bucket://"))

    def invalidate_cache(self, path=None):
        self.meanwhile()

    def info(self, path, **options):
        return {"ETag": hashlib.md5(self.cat_file(path)).hexdigest(), "type": "file"}

    def rm_file(self, path):
        self.meanwhile()
        self.store.pop(path, None)

    def pipe_file(self, path, value, mode="overwrite", IfMatch=None):
        self.meanwhile()
        if self.conditions == "refused" and (IfMatch or mode == "create"):
            raise OSError(errno.ENOSYS, "NotImplemented")
        if self.conditions == "kept" and IfMatch and IfMatch != self.info(path)["ETag"]:
            raise OSError(errno.EINVAL, "PreconditionFailed")
        super().pipe_file(path, value, mode if self.conditions == "kept" else "overwrite")


fsspec.register_implementation("bucket", Bucket, clobber=True)


def interrupted(monkeypatch, work, rival, request):
    """The result of `work()`, and whether `rival()` got to run before that request of it."""
    requests = itertools.count()

    def meanwhile():
        if next(requests) == request:
            rival()

    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "meanwhile", staticmethod(meanwhile))
        return work(), next(requests) > request


@pytest.mark.parametrize("conditions", ["kept", "ignored", "refused"])
@pytest.mark.parametrize("first", [[], ["old"]])
def test_a_rival_at_any_point_of_a_save_leaves_one_whole_version(
    conditions, first, tmp_path, monkeypatch
):
    monkeypatch.setattr(Bucket, "conditions", conditions)
    results = set()
    for request in itertools.count():
        folder = Folder(f"bucket://{tmp_path.name}/{request}")
        for item in first:
            save(folder, add=item)
        ours, theirs = (partial(save, folder, add=item) for item in ("ours", "theirs"))
        if not interrupted(monkeypatch, ours, theirs, request)[1]:
            break
        results.add(tuple(load(folder)[len(first) :]))
    lost = set() if conditions == "kept" else {("ours",)}
    assert results == {("ours", "theirs"), ("theirs", "ours"), *lost}


def test_a_reader_gets_the_old_or_the_new_wherever_a_save_comes(tmp_path, monkeypatch):
    results = set()
    for request in itertools.count():
        save(folder := Folder(f"bucket://{tmp_path.name}/{request}"), add="old")
        saver = partial(save, folder, add="new")
        items, met = interrupted(monkeypatch, partial(load, folder), saver, request)
        results.add(tuple(items))
        if not met:
            break
    assert results == {("old",), ("old", "new")}


def test_savers_on_a_disk_take_turns_beside_a_reader(tmp_path):
    save(folder := Folder(tmp_path), add=-1)
    with ThreadPoolExecutor(3) as pool:
        saves = [pool.submit(save, folder, add=item) for item in range(12)]
        while not all(one.done() for one in saves):
            assert load(folder)[0] == -1
    assert sorted(load(folder)) == [-1, *range(12)]
    assert len(folder.names()) == 4


def test_a_killed_saver_frees_the_folder_and_later_saves_clear_its_files(tmp_path):
    save(folder := Folder(tmp_path), add="old")
    script = (
        "import os, sys; from dask_gpulda.base import rivals, storage\n"
        "fill = lambda write: (write('half', 1), os.kill(os.getpid(), 9))\n"
        "rivals.replace(storage.Folder(sys.argv[1]), 'list', 1, check=id, fill=fill)"
    )
    assert subprocess.call([sys.executable, "-c", script, tmp_path]) == -signal.SIGKILL
    assert load(folder) == ["old"]
    save(folder, add="new")
    save(folder, add="newer")
    assert load(folder) == ["old", "new", "newer"] and len(folder.names()) == 4


def test_a_disk_without_locks_is_saved_to(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    save(Folder(tmp_path), add="new")
    assert load(Folder(tmp_path)) == ["new"]


def test_real_damage_is_not_taken_for_a_rival(tmp_path):
    save(folder := Folder(tmp_path), add="old")
    next(tmp_path.glob("items.*")).unlink()
    with pytest.raises(DamagedError, match="has no items"):
        load(folder)
