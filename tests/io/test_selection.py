"""Which rows and which text: filters, joined columns, split documents, and a database's rows."""

import datetime
import sqlite3
from decimal import Decimal

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_gpulda import LDA
from dask_gpulda.cli.flags import Reading
from dask_gpulda.errors import InputError
from dask_gpulda.io import read_corpus
from dask_gpulda.io.readers.parquet import ParquetReader
from dask_gpulda.io.splitting import parts_of
from tests.io.samples import TEXTS, as_csv, dense, texts

TABLE = pa.table(
    {
        "text": list("abcdef"),
        "lang": ["en", "de", None, "en", "fr", "en"],
        "stars": [9, 10, 100, None, 2, 10],
        "day": [datetime.datetime(2024, month, 1) for month in range(1, 7)],
        "spam": [True, False, False, True, False, None],
    }
)


@pytest.fixture(scope="module", params=["a.parquet", "a.csv", "a.jsonl"])
def path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / request.param
    frame = TABLE.to_pandas(types_mapper=pd.ArrowDtype)
    if path.suffix == ".parquet":
        pq.write_table(TABLE, path, row_group_size=2)
    elif path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.astype({"day": str}).to_json(path, orient="records", lines=True)
    return path


@pytest.mark.parametrize(
    ("filters", "where", "rows"),
    [
        ([("Lang", "==", "en")], "lang = en", "adf"),
        ([("stars", ">", 9)], "stars>9", "bcf"),
        ([("stars", "<=", 9.5)], "stars <= 9.5", "ae"),
        (
            [("stars", "in", {np.int64(2), 10}), ("lang", "!=", "de")],
            "stars in (2, 10) AND lang <> 'de'",
            "ef",
        ),
        ([[("lang", "=", "fr")], [("spam", "==", True)]], "lang = fr or spam = true", "ade"),
        ([("lang", "not in", ["en", "de"])], "lang not in (en, de)", "ce"),
        ([("lang", "is", None)], "lang is null", "c"),
        ([("day", ">=", datetime.date(2024, 5, 1))], "day >= 2024-05-01", "ef"),
        ([("file", "==", "elsewhere")], "file = elsewhere", ""),
        (pc.field("lang") == "de", '"lang" == "de"', "b"),
    ],
)
def test_a_filter_keeps_the_same_rows_in_every_format(path, filters, where, rows):
    corpus = read_corpus(path, filters=filters, keep="text", partition_size=60)
    found = dask.compute(corpus.documents, corpus.columns["text"], scheduler="sync")
    assert ["".join(column) for column in found] == [rows, rows]
    assert "".join(texts(path, **Reading(where=[where]).arguments())) == rows


def test_row_groups_and_files_that_a_filter_rules_out_are_not_read(tmp_path, write, monkeypatch):
    write("year=2020/b.parquet", b"")
    pq.write_table(TABLE, tmp_path / "year=2020/b.parquet", row_group_size=2)
    write("year=999/c.parquet", b"")
    pq.write_table(TABLE, tmp_path / "year=999/c.parquet")
    read, seen = ParquetReader._read, []
    monkeypatch.setattr(
        ParquetReader, "_read", lambda *a: seen.append((a[0].file.name, a[1])) or read(*a)
    )
    assert texts(tmp_path, filters=[("year", ">", 1000), ("stars", ">", 50)]) == ["c"]
    assert seen == [("year=2020/b.parquet", [1])]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filters": [("year", "==", 1)]}, "no column 'year'.*--where"),
        ({"filters": [("lang", "like", "e%")]}, "cannot test"),
        ({"filters": [("lang", "in", "en")]}, "cannot test"),
        ({"filters": "lang = en"}, "takes a list"),
        ({"filters": [("lang", ">", 3)]}, "has 'en', which is not a number"),
        ({"filters": [("lang", ">", "2024-01-01")]}, "has 'en', which is not a date"),
        ({"filters": pc.field("year") == 1}, "does not suit the columns"),
        ({"split": "sentence"}, "--split"),
        ({"split": 0}, "--split"),
    ],
)
def test_a_wrong_selection_is_named(path, options, message):
    with pytest.raises(InputError, match=message):
        texts(path, **options)


def test_statistics_and_narrow_types_change_no_answer(tmp_path):
    prices = pa.array([Decimal("1.50"), Decimal("9.99")], pa.decimal128(3, 2))
    table = pa.table({"text": ["a", "b"], "n": np.int8([1, 2]), "price": prices, "note": ["", "x"]})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=1)
    filters = [("n", "<", 1000), ("price", "<", 2), ("price", ">", 1.499), ("note", "is", None)]
    assert texts(tmp_path, filters=filters) == ["a"]


def test_a_long_table_is_filtered_too(write):
    path = write("a.csv", "doc,word,count,lang\n1,sea,2,en\n2,see,1,de\n3,sea,4,en\n")
    assert dense(path, filters=[("lang", "==", "en")]) == [[2], [4]]


def test_the_flags_are_the_options(monkeypatch):
    flags = Reading(
        text_column=["title", "body"], split="50", where=["a = 1 or b = 007", "c d = New York"]
    )
    assert flags.arguments() == {
        "text_column": ["title", "body"],
        "split": 50,
        "filters": [
            [[*test], ["c d", "==", "New York"]] for test in (("a", "==", 1), ("b", "==", "007"))
        ],
    }
    monkeypatch.setenv("GPULDA_TEXT_COLUMN", "Review Text")
    assert Reading(text_column=["Review", "Text"]).arguments() == {"text_column": "Review Text"}
    for wrong in "", "lang", "lang = en and", "a = 1 && b = 2", "(a = 1 or b = 2) and c = 3":
        with pytest.raises(InputError, match="--where cannot read"):
            Reading(where=[wrong]).arguments()


def test_text_columns_are_joined_and_a_null_leaves_the_others(tmp_path, size):
    table = pa.table(
        {"title": ["Rain", None, "Sun", None, ""], "body": ["at sea", "Wind", None, None, "Fog"]}
    )
    pq.write_table(table, path := tmp_path / "a.parquet")
    found = texts(path, text_column=["title", "body"], keep="title", partition_size=size)
    assert found == ["Rain\n\nat sea", "Wind", "Sun", None, "Fog"]


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_kept_columns_repeat_on_each_paragraph(tmp_path, name, size):
    posts = 20 * ["\none\nline\r\n \r\n\r\ntwo\n\n", None, " "]
    frame = pd.DataFrame({"id": range(100, 160), "text": posts})
    path = tmp_path / name
    frame.to_parquet(path) if name == "a.parquet" else frame.to_json(
        path, orient="records", lines=True
    )
    options = {"split": "paragraph", "partition_size": size}
    assert texts(path, **options) == 20 * ["one\nline", "two", None, ""]
    columns = read_corpus(path, keep="id", **options).columns.compute()
    assert columns.to_dict("list") == {
        "id": [100 + 3 * n + row for n in range(20) for row in (0, 0, 1, 2)],
        "row": [3 * n + row for n in range(20) for row in (0, 0, 1, 2)],
        "part": 20 * [0, 1, 0, 0],
    }


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.none() | st.text(st.sampled_from("aé😀  \n"), max_size=20), max_size=5),
    st.integers(1, 3),
)
def test_runs_of_words_are_the_document_in_order(documents, n):
    words = [text and text.split() or [] for text in documents]
    expected = [
        (row, own[at : at + n])
        for row, own in enumerate(words)
        for at in range(0, len(own) or 1, n)
    ]
    parts, rows = parts_of(pa.chunked_array([[None, *documents]], pa.large_string())[1:], n)
    assert [
        (row, (part or "").split()) for row, part in zip(rows, parts.to_pylist(), strict=True)
    ] == expected
    assert parts.null_count == documents.count(None)
    parts, rows = parts_of(
        pa.chunked_array([[["x"], *words]], pa.large_list(pa.large_string()))[1:], n
    )
    assert list(zip(rows, parts.to_pylist(), strict=True)) == expected


def test_two_characters_of_a_script_without_spaces_are_a_word(write):
    assert texts(write("a.csv", as_csv([["text"], ["港口今天下雨了。"]])), split=2) == [
        "港口今天",
        "下雨了。",
    ]


@pytest.mark.parametrize("factory", [None, sqlite3.Row])
def test_the_rows_of_a_cursor_are_not_lists_of_tokens(factory):
    database = sqlite3.connect(":memory:")
    database.row_factory = factory
    database.execute("create table notes (body)")
    database.executemany("insert into notes values (?)", zip([*TEXTS, None]))
    lda = LDA(2, max_iter=1, device="cpu")
    assert "harbour" in lda.fit(database.execute("select body from notes")).vocabulary_
    for columns in "rowid, body", "body, body":
        with pytest.raises(InputError, match="rows of a table"):
            lda.fit(database.execute(f"select {columns} from notes").fetchall())
    database.close()
    assert "new york" in lda.fit([("new york", "rain"), ("sea", "fog")]).vocabulary_
