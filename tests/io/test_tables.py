"""Delta Lake, Arrow, ORC and Excel, nested fields, and folders whose files differ."""

import datetime
import json
import struct
import sys
import zipfile

import dask
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from dask_gpulda.base.devices import on_gpu
from dask_gpulda.errors import InputError
from dask_gpulda.io import read_corpus
from tests.io.samples import IDS, TEXTS, as_csv, kept, needs_orc, texts

TABLE = pa.table({"doc_id": IDS, "story": TEXTS})


def save_arrow(table, path, new=pa.ipc.new_file, compression="zstd", rows=2):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with new(str(path), table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=rows)


SAVERS = {
    "a.parquet": lambda table, path: pq.write_table(table, path, row_group_size=2),
    "a.feather": save_arrow,
    "a.arrow": lambda table, path: save_arrow(table, path, pa.ipc.new_stream),
    "plain.arrow": lambda table, path: save_arrow(table, path, compression=None),
    "a.orc": lambda table, path: pyarrow.orc.write_table(table, path, batch_size=2, stripe_size=1),
    "a.jsonl": lambda table, path: path.write_text("\n".join(map(json.dumps, table.to_pylist()))),
}
ORC = pytest.param("a.orc", marks=needs_orc)
NAMES = [ORC if name == "a.orc" else name for name in SAVERS]


@pytest.mark.parametrize("name", NAMES)
def test_each_format_gives_the_rows_whatever_its_name(tmp_path, name, size):
    SAVERS[name](TABLE, path := tmp_path / name)
    assert texts(path, partition_size=size) == TEXTS
    assert kept(path.rename(tmp_path / "000000_0"), "Doc ID", partition_size=size) == IDS


@pytest.mark.parametrize("name", NAMES)
def test_a_nested_field_is_a_column(tmp_path, name, size):
    posts = [{"post": {"body": text}, "user": {"name": {"id": n}}} for n, text in enumerate(TEXTS)]
    posts += [{"post": None, "user": {"name": None}}]
    SAVERS[name](pa.Table.from_pylist(posts), path := tmp_path / name)
    options = {"text_column": "Post.body", "partition_size": size}
    assert texts(path, **options) == [*TEXTS, None]
    assert kept(path, "user.name.id", **options) == [*range(7), pd.NA]
    assert texts(path, keep="post", filters=[("user.name.id", "<", 2)], **options) == TEXTS[:2]
    with pytest.raises(InputError, match="nested field, of 'post.body'"):
        read_corpus(path)


def test_a_short_column_is_not_taken_for_text_that_is_nested(write):
    record = {"created": "Wed Oct 10 2018", "tweet": {"body": TEXTS[0]}}
    with pytest.raises(InputError, match="'tweet.body' with text_column="):
        read_corpus(write("a.jsonl", json.dumps(record)))


def test_a_json_key_may_have_a_dot_or_be_missing(write):
    lines = ['{"a.b": "one"}', '{"a": {"b": "two"}}', '{"A": {"B": "three"}}', "{}"]
    for n in 2, 3, 4:
        found = texts(write("a.jsonl", "\n".join(lines[-n:])), text_column="a.b")
        assert found == ["one", "two", "three", None][-n:]


@pytest.mark.parametrize("name", ["a.feather", "a.arrow"])
def test_arrow_may_hold_categories_and_views(tmp_path, name):
    for column in pa.array(TEXTS).dictionary_encode(), pa.array(TEXTS, pa.string_view()):
        SAVERS[name](pa.table({"story": column}), tmp_path / name)
        assert texts(tmp_path / name) == TEXTS


def test_a_dataset_that_hugging_face_saved_is_its_data_files(write, tmp_path):
    for name in "dataset_dict.json", "train/dataset_info.json", "train/state.json":
        write(name, '{"splits": ["train"]}')
    for name in "data-00000-of-00001.arrow", "cache-1f2e.arrow":
        SAVERS["a.arrow"](TABLE, tmp_path / "train" / name)
    assert texts(tmp_path) == TEXTS


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", ORC, "a.jsonl"])
@pytest.mark.parametrize("column", ["text", "story"])
def test_no_one_file_settles_the_text_or_a_type(tmp_path, name, column):
    missing = pa.array([None, None], pa.float64())
    first = {column: missing, "title": 2 * ["Rain at the sea"], "shop": missing}
    later = {column: [9 * TEXTS[0]], "title": ["Rain at the sea"], "shop": [2**60 + 1]}
    for index, table in enumerate([first, later]):
        SAVERS[name](pa.table(table), tmp_path / f"{index}{name}")
    assert texts(tmp_path) == [None, None, 9 * TEXTS[0]]
    assert kept(tmp_path, "shop") == [pd.NA, pd.NA, 2**60 + 1]


@pytest.fixture
def delta():
    return pytest.importorskip("deltalake")


@pytest.fixture
def lake(delta, tmp_path):
    """A table that was overwritten, lost a row, and gained a column."""
    rows = pa.table({"text": TEXTS[:4], "year": [2020, 2020, 2021, None], "shop": 4 * ["a/b c"]})
    options = {"partition_by": ["year", "shop"]}
    delta.write_deltalake(
        path := tmp_path / "lake", rows.set_column(0, "text", [IDS[:4]]), **options
    )
    delta.write_deltalake(path, rows, mode="overwrite", **options)
    delta.DeltaTable(path).delete("text = 'NA'")
    delta.DeltaTable(path).create_checkpoint()
    later = pa.table({"text": TEXTS[5:6], "year": [2021], "shop": ["d"], "stars": [5]})
    delta.write_deltalake(path, later, mode="append", schema_mode="merge", **options)
    return path


def test_a_delta_table_is_its_current_version_in_any_store(lake, tmp_path):
    fsspec.filesystem("memory").put(str(lake), str(lake), recursive=True)
    for url in lake, tmp_path, f"memory://{lake}":
        frame = read_corpus(url, keep=["text", "year", "shop", "stars"]).columns.compute()
        assert {row[0]: row[1:] for row in frame.itertuples(index=False, name=None)} == {
            TEXTS[0]: (2020, "a/b c", pd.NA),
            TEXTS[1]: (2020, "a/b c", pd.NA),
            TEXTS[3]: (pd.NA, "a/b c", pd.NA),
            TEXTS[5]: (2021, "d", 5),
        }


def test_a_part_of_a_delta_table_is_current_too(lake):
    assert texts(lake / "year=2020") == texts(lake / "year=2020/*/*.parquet") == TEXTS[:2]


def test_a_filter_on_partitions_leaves_the_decoding_to_the_device(lake, device):
    corpus = read_corpus(lake, filters=[("year", ">", 2020)], text_column="text")
    (part,) = dask.compute(*corpus.documents_on(device).to_delayed())
    assert on_gpu(part) == (device == "cuda")
    assert (part.to_pandas() if on_gpu(part) else part).tolist() == TEXTS[5:6]


def z85(data):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = struct.iter_unpack(">I", data)
    return "".join(digits[word // 85**place % 85] for (word,) in words for place in (4, 3, 2, 1, 0))


def test_deleted_rows_and_renamed_columns_as_databricks_writes_them(delta, write, device, size):
    """deltalake writes neither, so the log is written here, by the protocol."""
    path = write("lake/a.parquet", b"")
    pq.write_table(pa.table({"col-1": TEXTS}), path, row_group_size=3)
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 4)
    vector = {
        "storageType": "i",
        "pathOrInlineDv": z85(bitmap),
        "sizeInBytes": 36,
        "cardinality": 2,
    }
    names = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "col-1"}
    fields = [{"name": "story", "type": "string", "nullable": True, "metadata": names}]
    features = dict.fromkeys(
        ["readerFeatures", "writerFeatures"], ["deletionVectors", "columnMapping"]
    )
    actions = {
        "protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features},
        "metaData": {
            "id": "1",
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps({"type": "struct", "fields": fields}),
            "partitionColumns": [],
            "configuration": {"delta.columnMapping.mode": "name"},
        },
        "add": {
            **{"path": path.name, "size": path.stat().st_size, "modificationTime": 1},
            **{"partitionValues": {}, "dataChange": True, "stats": '{"numRecords": 7}'},
            "deletionVector": vector,
        },
    }
    write(
        f"lake/_delta_log/{0:020}.json", "\n".join(json.dumps(dict([a])) for a in actions.items())
    )
    documents = read_corpus(path.parent, partition_size=size).documents_on(device)
    assert documents.compute().tolist() == [TEXTS[row] for row in (0, 2, 3, 5, 6)]


@pytest.mark.parametrize(
    ("sign", "kind"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_another_kind_of_table_is_refused_by_name(write, tmp_path, sign, kind):
    write(f"t/{sign}", "{}")
    part = write("t/data/year=2020/a.parquet", TABLE.to_pandas().to_parquet())
    for path in tmp_path, tmp_path / "t/data", part.parent, tmp_path / "t/data/*/*.parquet":
        with pytest.raises(InputError, match=f"/t is an Apache {kind} table"):
            read_corpus(path)
    assert texts(part) == TEXTS


@pytest.mark.parametrize(
    ("module", "name", "extra"),
    [("deltalake", "t/_delta_log/0.json", "delta"), ("openpyxl", "t/a.xlsx", "excel")],
)
def test_a_missing_library_names_its_extra(write, tmp_path, monkeypatch, module, name, extra):
    monkeypatch.setitem(sys.modules, module, None)
    write(name, "{}")
    with pytest.raises(InputError, match=rf"dask-gpulda\[{extra}\]"):
        read_corpus(tmp_path / "t")


@pytest.fixture
def workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")

    def save(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return save


def test_a_sheet_is_read_as_its_csv_would_be(workbook):
    day = datetime.datetime(2024, 1, 31)
    rows = [[None, n, day, text] for n, text in enumerate([*TEXTS, "a_x000D_\nb", None])]
    path = workbook(
        Notes=[["Made in May"]], Data=[["Report"], [], [None, "n", "day", "story"], *rows]
    )
    assert texts(path) == [*TEXTS, "a\r\nb", ""]
    assert (kept(path, "n")[1], kept(path, "day")[1]) == ("1", "2024-01-31")


def test_of_two_sheets_of_documents_one_has_to_be_named(workbook):
    path = workbook(May=[["text"], TEXTS[:1]], June=[["text"], TEXTS[1:2]])
    with pytest.raises(InputError, match="'May', 'June'.*--sheet"):
        read_corpus(path)
    with pytest.raises(InputError, match="no sheet 'July'"):
        read_corpus(path, sheet="July")
    assert texts(path, sheet="june") == texts(path, sheet=2) == TEXTS[1:2]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (b" " * 70_000_000, "bomb"),
        (b'<row r="999999999999"><c><v>1</v></c></row>', "past Excel's last row"),
        (b'<row><c r="XFD1"><v>1</v></c></row>' * 1000, "bomb"),
        (b"<row>" + b"<a>" * 10**5, "cannot be read"),
    ],
    ids=["zip", "rows", "cells", "nesting"],
)
def test_a_workbook_past_the_limits_is_refused(workbook, tmp_path, rows, message):
    with (
        zipfile.ZipFile(workbook(Data=[["text"]])) as sound,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w", zipfile.ZIP_DEFLATED) as hostile,
    ):
        for name in sound.namelist():
            hostile.writestr(name, sound.read(name).replace(b"</row>", b"</row>" + rows))
    with pytest.raises(InputError, match=message):
        texts(tmp_path / "b.xlsx", text_column="text")


QUESTIONS = ["Response ID", "What would you change about the product?"]
ANSWERS = [[f"R_{n}", text] for n, text in enumerate(TEXTS)]


def test_the_three_header_rows_of_qualtrics_are_no_documents(write, size):
    marks = ['{"ImportId":"_recordId"}', '{"ImportId":"QID1_TEXT"}']
    path = write("a.csv", as_csv([["ResponseId", "Q1"], QUESTIONS, marks, *ANSWERS]))
    assert texts(path, partition_size=size) == TEXTS


@pytest.mark.parametrize("second", [QUESTIONS, ["", "Response"], ["(number)", ""]])
def test_a_second_header_row_is_asked_about(write, workbook, second):
    rows = [["id", "text"], second, *(row for row in ANSWERS if len(row[1]) > 9)]
    for path in write("a.csv", as_csv(rows)), workbook(Data=rows):
        with pytest.raises(InputError, match="(line|row) 2 is unlike.*--header-rows"):
            read_corpus(path)
        assert texts(path, header_rows=2) == [row[1] for row in rows[2:]]
        assert texts(path, header_rows=1) == [row[1] for row in rows[1:]]


def test_a_first_record_may_lack_its_number(write):
    assert (
        texts(write("a.csv", as_csv([["id", "text"], ["n/a", TEXTS[0]], *ANSWERS])))[0] == TEXTS[0]
    )


def test_of_two_columns_with_one_name_neither_is_taken_unasked(write, tmp_path):
    path = write("a.csv", as_csv([["Comment", "Comment"], TEXTS[:2]]))
    for options in {}, {"text_column": "Comment"}:
        with pytest.raises(InputError, match="'Comment.0', 'Comment.1'"):
            read_corpus(path, **options)
    assert texts(path, text_column="Comment.0") == TEXTS[:1]
    pq.write_table(pa.table([TEXTS, IDS], names=["text", "text"]), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="'text', 'text'"):
        read_corpus(tmp_path / "a.parquet")
