import os
import traceback
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow.fs import LocalFileSystem

from dask_gpulda.base.storage import Folder, without_credentials, write_file
from dask_gpulda.errors import GpuLdaError
from dask_gpulda.io import read_corpus, write_shares

HEX = "0123456789abcdef" * 2


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("ftp://ann:secret@host/a@b.csv", "ftp://host/a@b.csv"),
        ("sftp://ann@example.org:se@cret@host:22/a", "sftp://host:22/a"),
        ("s3://AKIA:se/cr+et@bucket/a", "s3://bucket/a"),
        ("redis://:secret@host", "redis://host"),
        ("https://secret@host/a.csv?X-Amz-Signature=secret", "https://host/a.csv"),
        ("az://box/a.csv?sv=2024&sig=secret", "az://box/a.csv"),
        ("zip://a.csv::ftp://ann:secret@host/a.zip", "zip://a.csv::ftp://host/a.zip"),
        ("abfs://box@account.dfs.core.windows.net/a", None),
        ("s3://bucket/year=202?/part-?.csv", None),
        ("hdfs://host:8020/mail/ann@example.org.txt", None),
        ("file://C:/mail/ann@example.org.txt", None),
    ],
)
def test_a_url_is_shown_without_its_credentials(url, shown):
    assert without_credentials(f"'{url}' is gone") == f"'{shown or url}' is gone"


class Refusing(MemoryFileSystem):
    """A store whose errors quote the path without its scheme."""

    protocol = "refusing"

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("refusing://")

    def refuse(self, path, *args, **options):
        raise PermissionError(f"no access to {path}")

    ls = info = exists = find = cat_file = pipe_file = makedirs = refuse


@pytest.mark.parametrize(
    "use",
    [
        read_corpus,
        lambda url: write_shares([[1.0]], url),
        lambda url: write_file(url, b""),
        lambda url: Folder(url).names(),
        lambda url: Folder(url).write("words", []),
        lambda url: Folder(url).manifest("model", 1),
    ],
)
@pytest.mark.parametrize("scheme", ["refusing", "unheard-of"])
def test_no_error_or_traceback_shows_a_password(scheme, use):
    fsspec.register_implementation("refusing", Refusing, clobber=True)
    url = f"{scheme}://ann:hunter2@host/a.csv"
    with pytest.raises(GpuLdaError, match=f"{scheme}://host/a.csv") as caught:
        use(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_an_object_store_is_never_asked_to_make_a_bucket(tmp_path, monkeypatch):
    monkeypatch.setattr(MemoryFileSystem, "async_impl", True)
    monkeypatch.setattr(MemoryFileSystem, "makedirs", Refusing.refuse)
    folder = Folder(f"memory://{tmp_path.name}/team/model")
    folder.commit("model", 1, {"words": folder.write("words", ["tide"])})
    assert folder.read(folder.manifest("model", 1)["words"]) == ["tide"]


def test_the_next_save_clears_away_what_a_killed_one_left(tmp_path):
    own = [f"manifest.json.{HEX}.tmp", f"words.{HEX[:16]}.json.{HEX}.tmp", f"a.html.{HEX}.tmp"]
    for name in *own, f"thesis.txt.{HEX}.tmp":
        (tmp_path / name).write_text("half")
    Folder(tmp_path).commit("model", 1, {})
    write_file(tmp_path / "a.html", b"whole")
    assert Folder(tmp_path).names() == ["a.html", "manifest.json", f"thesis.txt.{HEX}.tmp"]


def test_a_write_outlasts_another_that_clears_away_its_file(tmp_path, monkeypatch):
    def finish_another(descriptor):
        monkeypatch.undo()
        write_file(tmp_path / "a.html", b"first")

    monkeypatch.setattr(os, "fsync", finish_another)
    write_file(tmp_path / "a.html", b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"second"]


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_what_is_written_over_a_file_or_a_folder_keeps_its_mode(mode, tmp_path):
    write_file(tmp_path / "a.html", b"old")
    folder = Folder(tmp_path)
    folder.commit("model", 1, {"words": folder.write("words", ["old"])})
    for path in tmp_path.iterdir():
        path.chmod(mode)
    write_file(tmp_path / "a.html", b"new")
    folder.commit("model", 1, {"words": folder.write("words", ["new"])})
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [mode] * 3


class LikeHdfs(ArrowFSWrapper):
    """fsspec reaches HDFS through Arrow, whose disk also makes no folder unasked."""

    protocol = "likehdfs"

    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)


def test_a_file_system_gets_its_folders_and_never_shows_half_a_file(tmp_path, monkeypatch):
    fsspec.register_implementation("likehdfs", LikeHdfs, clobber=True)
    write_file(url := f"likehdfs://{tmp_path}/new/a.html", b"old")

    def cut_short(self, path, data):
        Path(path).write_bytes(data[:1])
        raise OSError("the connection was lost")

    monkeypatch.setattr(LikeHdfs, "pipe_file", cut_short)
    with pytest.raises(GpuLdaError, match="connection was lost"):
        write_file(url, b"new")
    assert [path.read_bytes() for path in (tmp_path / "new").iterdir()] == [b"old"]


def test_a_folder_that_is_only_a_marker_is_empty(monkeypatch):
    monkeypatch.setattr(MemoryFileSystem, "ls", lambda self, path, detail: [f"{path}/"])
    assert Folder("memory://bucket/model").names() == []
