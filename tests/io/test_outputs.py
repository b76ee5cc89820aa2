"""An output destroys no input, and says no more of a document than is known."""

import multiprocessing
import stat
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from dask_gpulda.errors import StorageError
from dask_gpulda.io import check_apart, read_corpus, write_shares
from dask_gpulda.model.origins import noted
from tests.io.samples import TEXTS, as_csv, texts

PRIOR = np.float32([0.3, 0.7])
SHARES = np.float32([[0.3, 0.6], PRIOR, [0.9, 0.1]])


def lengths(documents):
    return documents.str.len().astype("float32").to_frame("topic_0")


@pytest.mark.parametrize(
    "rebuilt",
    [
        lambda rows: rows,
        lambda rows: np.vstack([rows[[0]], rows[1:]]).astype(float),
        lambda rows: dd.from_pandas(pd.DataFrame(rows).add_prefix("topic_"), 2),
    ],
    ids=["as given", "stacked", "lazy frame"],
)
@pytest.mark.parametrize("name", ["o.parquet", "o.csv"])
def test_a_row_that_is_only_the_prior_is_written_as_nulls(tmp_path, rebuilt, name):
    write_shares(rebuilt(noted(SHARES, identity="abc", prior_row=PRIOR)), tmp_path / name)
    table = (pd.read_csv if name == "o.csv" else pd.read_parquet)(tmp_path / name)
    assert table.isna().to_numpy().tolist() == [3 * [False], 3 * [True], 3 * [False]]


def test_a_frame_keeps_its_names_its_details_and_its_model(tmp_path):
    details = {"tokens": [4, 0, 2], "known_share": [1, 0, 0.5], "outlier": [0.1, np.nan, 0.9]}
    frame = pd.DataFrame(SHARES, columns=["Oil", "Rain"]).assign(**details)
    frame = noted(frame, identity="abc", prior_row=PRIOR, names=["Oil", "Rain"])
    write_shares(frame[1:], tmp_path / "o.parquet")
    table = pq.read_table(tmp_path / "o.parquet")
    assert table.column_names == ["top_topic", *frame]
    assert table.select(["Oil", "tokens"]).to_pylist()[0] == {"Oil": None, "tokens": 0}
    assert table.schema.metadata[b"dask_gpulda.model"] == b"abc"


@pytest.mark.parametrize(
    ("out", "other", "relation"),
    [
        ("in/a.csv", "in/../in/a.csv", "is"),
        ("link/a.csv", "in/a.csv", "is"),
        ("in/new/o.csv", "in/", "lies within"),
        ("in/o.csv", "in/*.csv", "lies within"),
        ("in/o.csv", "i*", "lies within"),
        ("in", "in/*.csv", "holds"),
        ("in/o.parquet", "in/*.csv", None),
        ("input", "in", None),
    ],
)
def test_an_output_stays_apart_from_what_is_read(write, tmp_path, out, other, relation):
    (tmp_path / "link").symlink_to(write("in/a.csv", "text").parent)
    if relation is None:
        check_apart(tmp_path / out, [tmp_path / other, f"memory://{tmp_path / out}"])
        return
    with pytest.raises(StorageError, match=f"{out} {relation} "):
        check_apart(tmp_path / out, [tmp_path / other])


@pytest.mark.parametrize(
    "read",
    [
        lambda path: read_corpus(path).documents,
        lambda path: read_corpus(path).documents_on("cuda"),
        lambda path: dd.read_parquet(path)["text"],
    ],
    ids=["corpus", "for a gpu", "dask"],
)
def test_shares_never_replace_the_file_that_they_are_read_from(tmp_path, read):
    pd.DataFrame({"text": TEXTS}).to_parquet(path := tmp_path / "a.parquet")
    for source, out in (path, path), (tmp_path, tmp_path / "b.parquet"):
        with pytest.raises(StorageError, match="which this job reads"):
            write_shares(lengths(read(source)), out, overwrite=True)
    assert texts(tmp_path) == TEXTS


@pytest.mark.parametrize("name", ["o.csv", "folder"])
def test_what_was_private_stays_private(tmp_path, name):
    def modes():
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}

    write_shares(SHARES, tmp_path / name)
    for path in tmp_path.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    before = modes()
    write_shares(SHARES, tmp_path / name, overwrite=True)
    assert modes() == before


def test_dask_may_be_told_that_all_delayed_calls_are_pure(write, tmp_path):
    path = write("a.csv", as_csv())
    with dask.config.set(delayed_pure=True):
        assert texts(path, partition_size=100) == TEXTS
        shares = lengths(read_corpus(path, partition_size=100).documents)
        write_shares(shares, tmp_path / "o.parquet")
    assert pd.read_parquet(tmp_path / "o.parquet")["topic_0"].tolist() == list(map(len, TEXTS))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.parametrize("has_client", [False, True])
def test_a_forked_child_reads_a_corpus(write, request, has_client):
    if has_client:
        request.getfixturevalue("client")
    documents = read_corpus(write("a.csv", as_csv()), partition_size=100).documents

    def read():
        assert documents.compute().tolist() == TEXTS

    read()
    child = multiprocessing.get_context("fork").Process(target=read)
    with warnings.catch_warnings(action="ignore"):
        child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
