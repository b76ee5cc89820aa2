import csv

import dask.array as da
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from dask_gpulda.errors import InputError, StorageError
from dask_gpulda.io import check_output, read_corpus, write_shares, write_table
from tests.io.samples import IDS, as_csv

SHARES = np.random.default_rng(0).dirichlet(np.ones(3), 24).astype(np.float32)
FRAME = pd.DataFrame(SHARES).add_prefix("topic_")
KEPT = pd.DataFrame({"id": [f"{row:03}" for row in range(24)]})
EXPECTED = pd.concat([KEPT.assign(top_topic=SHARES.argmax(1).astype(np.int32)), FRAME], axis=1)


def lazy(frame):
    return dd.from_pandas(frame, npartitions=12)


def read_back(path):
    if ".csv" in str(path) or ".tsv" in str(path):
        separator = "\t" if ".tsv" in str(path) else ","
        return pd.read_csv(path, sep=separator, dtype=EXPECTED.dtypes.to_dict())
    return pd.read_parquet(path).astype({"id": KEPT["id"].dtype})


@pytest.mark.parametrize("name", ["o.parquet", "o.csv", "o.tsv", "o.csv.gz", "new/folder"])
def test_rows_are_written_in_order_with_nothing_left_over(tmp_path, name):
    assert write_shares(lazy(FRAME), tmp_path / name, columns=lazy(KEPT)) == 24
    pd.testing.assert_frame_equal(read_back(tmp_path / name), EXPECTED, check_exact=True)
    assert list((tmp_path / name).parent.iterdir()) == [tmp_path / name]


@pytest.mark.parametrize("columns", [KEPT, KEPT["id"], lazy(KEPT)], ids=["frame", "series", "lazy"])
@pytest.mark.parametrize(
    "shares",
    [SHARES, FRAME, lazy(FRAME), da.from_array(SHARES, (2, 2))],
    ids=["array", "frame", "lazy frame", "lazy array"],
)
def test_every_form_of_shares_gives_the_same_table(tmp_path, shares, columns):
    write_shares(shares, tmp_path / "o.parquet", columns=columns)
    pd.testing.assert_frame_equal(read_back(tmp_path / "o.parquet"), EXPECTED)


@pytest.mark.gpu
def test_shares_may_be_on_the_gpu(tmp_path):
    import cudf
    import cupy

    on_device = cudf.from_pandas(FRAME)
    for shares in cupy.asarray(SHARES), on_device, lazy(FRAME).to_backend("cudf"):
        write_shares(shares, tmp_path / "o.csv", columns=cudf.from_pandas(KEPT), overwrite=True)
        pd.testing.assert_frame_equal(read_back(tmp_path / "o.csv"), EXPECTED)


def test_the_top_few_are_ranked(tmp_path):
    sparse = scipy.sparse.csr_matrix(np.array([[0.25, 0, 0.5], [0, 0.75, 0.125]], np.float32))
    write_shares(sparse, tmp_path / "a.parquet")
    table = pd.read_parquet(tmp_path / "a.parquet")
    assert list(table) == ["top_topic", "top_topic_1", "top_share_1", "top_topic_2", "top_share_2"]
    assert table.to_numpy().tolist() == [[2, 2, 0.5, 0, 0.25], [1, 1, 0.75, 2, 0.125]]
    write_shares(table.drop(columns="top_topic"), tmp_path / "b.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "b.parquet"), table)


@pytest.mark.parametrize("name", ["o.parquet", "o.csv", "folder"])
def test_a_document_without_topics_has_null_ranks(tmp_path, name):
    rows = np.array([[0, 0, 0], [0, 0, 0], [0.25, 0, 0.5], [0, 0, 0]], np.float32)
    ranks = {"top_topic_1": 2, "top_share_1": 0.5, "top_topic_2": 0, "top_share_2": 0.25}
    expected = pd.DataFrame([{}, {}, ranks, {}]).convert_dtypes()
    sparse = da.from_array(rows, (2, 3)).map_blocks(scipy.sparse.csr_matrix)
    for shares in sparse, dd.from_pandas(expected, 2):
        write_shares(shares, tmp_path / name, overwrite=True)
        read = pd.read_csv if name == "o.csv" else pd.read_parquet
        table = read(tmp_path / name, dtype_backend="numpy_nullable")
        assert table.pop("top_topic").tolist() == [pd.NA, pd.NA, 2, pd.NA]
        pd.testing.assert_frame_equal(table, expected, check_dtype=False)
        assert table["top_topic_2"].dtype.kind == "i"


@pytest.mark.parametrize(
    "arrange",
    [
        lambda frame: frame,
        lambda frame: frame[frame["id"] % 3 > 0],
        lambda frame: frame.shuffle("text", ignore_index=True).map_partitions(
            lambda part: part.sample(frac=1, ignore_index=True)
        ),
    ],
    ids=["as read", "filtered", "in random order"],
)
def test_shares_and_columns_of_one_dask_frame_stay_paired(tmp_path, arrange):
    frame = pd.DataFrame({"id": range(24), "unused": 0, "text": ["a" * n for n in range(24)]})
    lazy(frame).to_parquet(tmp_path / "in")
    frame = arrange(dd.read_parquet(tmp_path / "in"))
    shares = frame["text"].map_partitions(lambda text: text.str.len().to_frame("topic_0"))
    assert write_shares(shares, tmp_path / "o.parquet", columns=frame[["id"]]) == len(frame)
    table = pd.read_parquet(tmp_path / "o.parquet")
    assert table["id"].tolist() == table["topic_0"].tolist()


def test_the_next_write_clears_away_what_a_killed_one_left(write, tmp_path):
    write(".o.csv.0123456789ab.partial/parts/part-000000.csv", "half")
    other = write(".p.csv.0123456789ab.partial/whole", "half")
    write_shares(SHARES, tmp_path / "o.csv")
    assert set(tmp_path.iterdir()) == {tmp_path / "o.csv", other.parent}


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1"]
    harmless = ["-5", "+1.5e3", "a=b", 'a,"b"\n=c']
    columns = pd.DataFrame({"=name": risky + harmless})
    columns["label"] = columns["=name"].astype("category")
    columns["list"] = [[value] for value in risky + harmless]
    write_shares(SHARES[:11], tmp_path / "o.csv", columns=columns)
    with (tmp_path / "o.csv").open(newline="", encoding="utf-8") as file:
        name, label, listed, *_ = zip(*csv.reader(file), strict=True)
    assert name == ("'=name", *(f"'{value}" for value in risky), *harmless)
    assert (label[1:], listed[1]) == (name[1:], '["=1+1"]')
    write_shares(SHARES[:11], tmp_path / "o.parquet", columns=columns)
    assert pd.read_parquet(tmp_path / "o.parquet")["=name"].tolist() == risky + harmless


@pytest.mark.parametrize("name", ["o.parquet", "o.csv", "folder"])
def test_a_small_table_is_written_by_the_same_rules(tmp_path, name):
    write_table(pd.DataFrame({"month": [pd.Period("2024-05")], "word": "=A1"}), tmp_path / name)
    table = (pd.read_csv if name == "o.csv" else pd.read_parquet)(tmp_path / name)
    assert table.to_numpy().tolist() == [["2024-05", "'=A1" if name == "o.csv" else "=A1"]]
    with pytest.raises(StorageError, match="exists"):
        write_table(table, tmp_path / name)


def fail_late(part):
    if len(part) and part.index[0] > 20:
        raise InputError("the last partition is bad")
    return part


@pytest.mark.parametrize("name", ["o.parquet", "o.csv", "folder"])
def test_old_output_is_replaced_only_when_asked_and_only_by_a_whole_one(tmp_path, name):
    out = tmp_path / name
    write_shares(lazy(FRAME), out, columns=KEPT)
    with pytest.raises(StorageError, match="exists.*--overwrite"):
        check_output(out)
    with pytest.raises(StorageError, match="exists.*--overwrite"):
        write_shares(SHARES[:1], out)
    with pytest.raises(InputError, match="last partition"):
        write_shares(lazy(FRAME).map_partitions(fail_late), out, overwrite=True)
    pd.testing.assert_frame_equal(read_back(out), EXPECTED)
    write_shares(SHARES[:1], out, columns=KEPT[:1], overwrite=True)
    pd.testing.assert_frame_equal(read_back(out), EXPECTED[:1])
    assert list(tmp_path.iterdir()) == [out]


def test_a_folder_of_other_files_is_never_replaced(write, tmp_path):
    thesis = write("work/thesis.txt", "years of work")
    with pytest.raises(StorageError, match=r"holds other files \(thesis.txt\)"):
        write_shares(SHARES, tmp_path / "work", overwrite=True)
    assert thesis.read_text() == "years of work"


@pytest.mark.parametrize(
    ("shares", "name", "columns", "message"),
    [
        (SHARES, "o.xlsx", None, "must end in .parquet"),
        (SHARES, "o.csv", KEPT[:3], "24 documents meet kept columns for 3"),
        (lazy(FRAME), "o.csv", dd.from_pandas(KEPT, 2), "12 partitions and their kept columns 2"),
        (SHARES, "o.csv", EXPECTED[["top_topic"]], "kept column 'top_topic'"),
        (KEPT, "o.csv", None, "columns that transform gives"),
        (FRAME.iloc[[0, 2, 1]], "o.csv", KEPT.iloc[[1, 2, 0]], "in two orders"),
    ],
    ids=["extension", "rows", "partitions", "name", "no shares", "order"],
)
def test_a_mismatch_writes_nothing(tmp_path, shares, name, columns, message):
    with pytest.raises(InputError, match=message):
        write_shares(shares, tmp_path / name, columns=columns)
    assert not list(tmp_path.iterdir())


def test_empty_partitions_and_null_columns_are_written(tmp_path):
    frame = lazy(FRAME.assign(id=[None] * 20 + [1.5] * 4, row=range(24)).astype({"id": object}))
    frame = frame[frame["row"] > 5]
    assert write_shares(frame[list(FRAME)], tmp_path / "o.parquet", columns=frame[["id"]]) == 18


@pytest.mark.parametrize("name", ["o.parquet", "folder"])
def test_a_url_is_written_through_fsspec(tmp_path, name):
    url = f"memory://{tmp_path.name}/{name}"
    write_shares(SHARES[:1], url)
    write_shares(lazy(FRAME), url, columns=KEPT, overwrite=True)
    pd.testing.assert_frame_equal(read_back(url), EXPECTED)
    assert len(fsspec.filesystem("memory").ls(tmp_path.name)) == 1


def test_workers_write_the_kept_columns_of_a_corpus(client, write, tmp_path):
    corpus = read_corpus(write("a.csv", as_csv()), keep="doc_id", partition_size=200)
    shares = corpus.documents.str.len().astype("float32").to_frame("topic_0")
    write_shares(shares, tmp_path / "o.parquet", columns=corpus.columns)
    assert pd.read_parquet(tmp_path / "o.parquet")["doc_id"].tolist() == IDS
