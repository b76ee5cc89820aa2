import bz2
import functools
import gzip
import http.server
import io
import json
import lzma
import subprocess
import sys
import threading
import zipfile

import dask.dataframe as dd
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dask_gpulda.errors import InputError
from dask_gpulda.io import list_files, read_corpus
from tests.io.samples import IDS, TEXTS, as_csv, kept, texts

RECORDS = [{"doc_id": doc_id, "text": text} for doc_id, text in zip(IDS, TEXTS, strict=True)]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
LINES = [text.replace("\n", " ") for text in TEXTS]


def zipped(data, names=("a.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_a_compressed_file_is_cut_into_partitions_too(write, extension):
    rows = [["id", "text"], *([n, f"{n} {TEXTS[n % 7]}"] for n in range(100))]
    path = write(f"a.csv.{extension}", COMPRESSORS[extension](as_csv(rows).encode()))
    assert read_corpus(path, partition_size=1500).documents.npartitions > 2
    assert texts(path, partition_size=1500) == texts(path) == [row[1] for row in rows[1:]]


def test_a_download_that_was_cut_short_is_named(write):
    with pytest.raises(InputError, match=r"a\.csv\.gz cannot be read.*ended before"):
        texts(write("a.csv.gz", gzip.compress(as_csv().encode())[:-30]))


@pytest.mark.parametrize("row_group_size", [1, 3, 100])
def test_parquet_keeps_order_nulls_and_types(tmp_path, row_group_size, size):
    table = pa.table({"Body": [None, *TEXTS], "n": [2**60 + 1, None, *range(6)]})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=row_group_size)
    assert texts(tmp_path / "a.parquet", partition_size=size) == [None, *TEXTS]
    assert kept(tmp_path / "a.parquet", "n", partition_size=size)[:3] == [2**60 + 1, pd.NA, 0]


def test_one_large_row_group_gives_many_partitions(tmp_path):
    pd.DataFrame(RECORDS).to_parquet(tmp_path / "a.parquet")
    assert read_corpus(tmp_path / "a.parquet", partition_size=150).documents.npartitions > 2


@pytest.mark.parametrize("kind", [pa.binary(), pa.dictionary(pa.int32(), pa.string())])
def test_parquet_text_may_be_bytes_or_categories(tmp_path, kind):
    pq.write_table(
        pa.table({"id": range(7), "story": pa.array(TEXTS).cast(kind)}), tmp_path / "a.pq"
    )
    assert texts(tmp_path / "a.pq") == TEXTS


def test_other_columns_of_any_type_do_not_disturb_the_choice_of_text(tmp_path):
    others = {"view": pa.array(7 * ["a"], pa.string_view()), "about": 7 * [{"tags": ["a"]}]}
    pq.write_table(pa.table({"story": TEXTS, **others}), tmp_path / "a.parquet")
    assert texts(tmp_path) == TEXTS
    assert kept(tmp_path, "about") == 7 * [{"tags": ["a"]}]


def test_a_column_of_numbers_is_no_text(tmp_path):
    pd.DataFrame({"n": [1], "text": ["a"]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="'n' holds int64"):
        read_corpus(tmp_path / "a.parquet", text_column="n")


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [(4, 3.5, [4.0, 3.5]), (None, 31, [pd.NA, 31]), (7, "007", ["7", "007"])],
)
def test_a_kept_column_takes_a_type_that_suits_every_file(tmp_path, first, later, expected):
    for index, value in enumerate([first, later]):
        pq.write_table(pa.table({"text": ["a"], "shop": [value]}), tmp_path / f"{index}.parquet")
    assert list(map(repr, kept(tmp_path, "shop"))) == list(map(repr, expected))


def test_a_first_file_of_nulls_does_not_turn_lists_into_text(tmp_path):
    for index, value in enumerate([None, ["sea", "rain"]]):
        pq.write_table(pa.table({"text": [value]}), tmp_path / f"{index}.parquet")
    assert read_corpus(tmp_path).documents.compute().tolist()[1] == ["sea", "rain"]


@pytest.mark.parametrize("ids", [range(20, 6, -2), [5, 1, 9, 2, 3, 4, 8]], ids=["even", "uneven"])
def test_a_named_index_can_be_kept(tmp_path, ids, size):
    frame = pd.DataFrame({"story": TEXTS}, pd.Index(ids, name="id"))
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=2)
    assert kept(tmp_path, "id", partition_size=size) == list(ids)


def test_hive_keys_are_columns(tmp_path, write):
    frame = pd.DataFrame({"text": TEXTS[:3], "shop": ["007", "a/b c", None]})
    frame.to_parquet(tmp_path, partition_cols=["shop"])
    write("_SUCCESS", "")
    write("README.md", "About these files")
    found = dict(zip(texts(tmp_path), kept(tmp_path, "shop"), strict=True))
    assert found == {TEXTS[0]: "007", TEXTS[1]: "a/b c", TEXTS[2]: pd.NA}


def test_parts_are_read_in_the_order_that_dask_wrote_them(tmp_path):
    frame = pd.DataFrame({"text": [f"document {number}" for number in range(12)]})
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    assert texts(tmp_path) == texts(tmp_path / "*.parquet") == frame["text"].tolist()


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_token_lists_stay_lists(tmp_path, name):
    frame = pd.DataFrame({"id": [1, 2, 3], "words": [["new york", "rain"], [], ["sea", "a", "b"]]})
    if name == "a.parquet":
        frame.to_parquet(tmp_path / name)
    else:
        frame.to_json(tmp_path / name, orient="records", lines=True)
    assert read_corpus(tmp_path / name).documents.compute().tolist() == frame["words"].tolist()


JSON_SAVED_AS = {
    "clean": JSON_LINES.encode(),
    "windows": ("\ufeff" + JSON_LINES.replace("\n", "\r\n") + "\r\n \r\n").encode(),
    "utf-16": JSON_LINES.encode("utf-16"),
    "a key in another case": JSON_LINES.replace('"text": "NA', '"Text": "NA').encode(),
    "array": json.dumps(RECORDS).encode(),
    "array with a last comma": json.dumps(RECORDS).replace("}]", "},]").encode(),
    "indented array": json.dumps(RECORDS, indent=2).encode(),
    "records of two lines": JSON_LINES.replace(', "text"', ',\n "text"').encode(),
    "indented records": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
}


@pytest.mark.parametrize("way", JSON_SAVED_AS)
def test_json_as_people_save_it_gives_the_clean_result(write, way, size):
    path = write("a.json", JSON_SAVED_AS[way])
    assert texts(path, partition_size=size) == TEXTS
    assert kept(path, "doc_id", partition_size=size) == IDS


def test_irregular_json_records_keep_their_rows(write, size):
    lines = [
        '{"id": 1}',
        '{"id": "a", "text": 42}',
        "null",
        '{"text": "cut \\ud83d"}',
        '{"text": "x"}',
    ]
    path = write("a.jsonl", "\n".join(lines))
    assert texts(path, partition_size=size) == [None, "42", None, "cut \ufffd", "x"]
    assert kept(path, "id")[:2] == ["1", "a"]


def test_nested_json_can_be_kept_and_is_never_taken_for_text(write):
    path = write("a.jsonl", json.dumps({"about": {"note": TEXTS[0]}, "story": "a few words"}))
    assert texts(path) == ["a few words"]
    assert json.loads(kept(path, "about")[0]) == {"note": TEXTS[0]}
    with pytest.raises(InputError, match="a record for each document"):
        read_corpus(write("a.json", pd.DataFrame(RECORDS).to_json()))


def test_a_json_line_may_be_a_bare_string(write):
    assert texts(write("a.jsonl", "\n".join(map(json.dumps, TEXTS)))) == TEXTS


def test_a_broken_json_line_is_named(write, size):
    with pytest.raises(InputError, match=r"a\.jsonl, line 8 is not valid JSON"):
        texts(write("a.jsonl", JSON_LINES + '{"text": "cut sh'), partition_size=size)


def test_an_array_that_was_cut_short_between_records_is_named(write):
    with pytest.raises(InputError, match=r"a\.json: the JSON array is never closed"):
        texts(write("a.json", json.dumps(RECORDS).removesuffix("]")))


@pytest.mark.parametrize("late", [1.5, "many", [1]])
def test_a_kept_key_that_changes_its_type_far_below_is_named(write, late):
    lines = [json.dumps({"n": n, "text": "a"}) for n in [*range(5000), late]]
    with pytest.raises(InputError, match="'n' is not int64, as it is in the first records"):
        kept(write("a.jsonl", "\n".join(lines)), "n")


def test_a_later_json_file_without_the_text_is_not_read_as_nulls(write, tmp_path):
    write("1.jsonl", JSON_LINES)
    write("2.jsonl", JSON_LINES.replace('"text"', '"story"'))
    with pytest.raises(InputError, match=r"2\.jsonl has no column 'text'"):
        texts(tmp_path)


@pytest.mark.parametrize(
    ("end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-16")]
)
def test_a_lone_text_file_holds_a_document_a_line(write, end, encoding, size):
    path = write("a.txt", end.join([LINES[0], "", *LINES[1:], " ", ""]), encoding)
    assert texts(path, partition_size=size) == LINES
    assert kept(path, "line", partition_size=size) == [1, 3, 4, 5, 6, 7, 8]


def test_a_folder_holds_a_document_a_file(write, tmp_path, size):
    write("sea/2.txt", "two\r\nlines", "utf-16")
    write("sea/10.txt", "")
    write("land/1.txt", "a café", "utf-8-sig")
    write(".DS_Store", b"\0" * 100)
    assert texts(tmp_path, partition_size=size) == ["a café", "two\nlines", ""]
    assert kept(tmp_path, "file") == ["land/1.txt", "sea/2.txt", "sea/10.txt"]
    assert kept(tmp_path, "folder") == ["land", "sea", "sea"]
    assert texts(tmp_path, format="lines") == ["a café", "two", "lines"]


def test_a_few_long_text_files_may_hold_many_documents_which_a_warning_says(write, tmp_path):
    for part in range(2):
        write(f"part-{part}.txt", "\n".join(20 * LINES))
    with pytest.warns(UserWarning, match="if each line is one.*--format"):
        assert len(texts(tmp_path)) == 2


def test_content_decides_where_the_extension_says_nothing(write):
    assert texts(write("a.txt", as_csv(delimiter="\t"), "utf-16")) == TEXTS
    assert texts(write("b", JSON_LINES)) == TEXTS
    assert texts(write("000001_0", "".join(f"7\x01{line}\n" for line in LINES))) == LINES
    assert texts(write("000000_0", pd.DataFrame(RECORDS).to_parquet())) == TEXTS


@pytest.mark.parametrize(
    ("content", "doubt"),
    [
        ("PT\tAB\n" + 3 * f"J\t{LINES[0]}\n", "a table.*--format"),
        (3 * f"PT J\nAB {LINES[0]}\nER\n\n", "a tagged export"),
        (3 * f"TY  - JOUR\r\nAB  - {LINES[0]}\r\nER  - \r\n", "a tagged export"),
        (3 * f"%0 Journal Article\n%T Tides\n%X {LINES[0]}\n\n", "a tagged export"),
        (
            3 * f"@book{{a,\n  title = {{Tides}},\n  year = 2020,\n  note = {{{LINES[0]}}}\n}}\n",
            "a tagged",
        ),
        (3 * f"RT Journal\nA1 Smith\nAB {LINES[0]}\n  {LINES[1]}\n\n", "a tagged export"),
        (3 * f"Title: Tides\nPublication year: 2020\nFull text: {LINES[0]}\n\n", "a tagged export"),
    ],
    ids=["table", "web of science", "ris", "endnote", "bibtex", "refworks", "proquest"],
)
def test_a_text_file_that_looks_like_records_draws_a_warning(write, content, doubt):
    with pytest.warns(UserWarning, match=rf"a\.txt is read as plain text.*{doubt}"):
        read_corpus(write("a.txt", content))


@pytest.mark.filterwarnings("error")
def test_prose_with_commas_and_indents_draws_no_warning(write):
    lines = 4 * ["\tFirst the rain came, then 1,000 gulls; then the wind."]
    assert texts(write("a.txt", "\n".join(lines))) == lines


def test_listing_and_checking_wait_for_no_large_library():
    code = (
        "import sys; from dask_gpulda.io import Corpus, check_output, list_files; "
        "print(*{'pandas', 'pyarrow', 'dask', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.txt", b"%PDF-1.7\n", "is a PDF"),
        ("a.docx", zipped(b"", ["[Content_Types].xml", "word/a.xml"]), "is an Office document"),
        ("a.zip", zipped(b"words", ["a.txt", "b.txt"]), "is an archive of 2 files"),
        ("a.bin", bytes(1000), "is full of NUL bytes"),
        ("a.parquet", b"not a table", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_corpus_is_named(write, name, content, message):
    with pytest.raises(InputError, match=f"{name} {message}"):
        texts(write(name, content))


def test_wrong_paths_are_named(write, tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.csv does not exist"):
        read_corpus(tmp_path / "nowhere.csv")
    with pytest.raises(InputError, match=r"\*\.csv: no file found"):
        read_corpus(tmp_path / "*.csv")
    write("about.csv", as_csv())
    write("story.txt", "words")
    with pytest.raises(InputError, match="different formats"):
        read_corpus(tmp_path)


def test_a_name_with_brackets_is_a_file(write):
    assert texts(write("survey [final].csv", as_csv())) == TEXTS


def test_a_list_keeps_its_order_across_formats(write):
    paths = [write("b.jsonl", '{"text": "first"}'), write("a.csv", "text\nsecond")]
    assert texts(paths) == ["first", "second"]


def test_a_url_is_read_through_fsspec(tmp_path, size):
    url = f"memory://{tmp_path.name}/a.csv"
    with fsspec.open(url, "w", encoding="utf-8") as file:
        file.write(as_csv())
    assert texts(url, partition_size=size) == TEXTS


def test_a_simple_web_server_will_do_and_its_signature_stays_secret(write, tmp_path):
    pytest.importorskip("aiohttp")
    write("a.parquet", pd.DataFrame(RECORDS).to_parquet())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/a.parquet"
            assert texts(f"{url}?signature=secret") == TEXTS
            assert list_files(f"{url}?signature=secret")[0].url == url
        finally:
            server.shutdown()


def test_the_files_show_whether_the_input_changed(write, tmp_path):
    path = write("1.txt", "old")
    before = read_corpus(tmp_path)
    assert before.files == tuple(list_files(tmp_path))
    assert before.fingerprint == read_corpus(tmp_path).fingerprint
    write("2.txt", "one new\ndocument")
    assert before.fingerprint != read_corpus(tmp_path).fingerprint
    assert texts(tmp_path, exclude=[before.files[0].url]) == ["one new\ndocument"]
    path.write_text("rewritten")
    with pytest.raises(InputError, match="has changed since it was listed"):
        before.documents.compute()


def test_workers_read_the_partitions_and_report_mistakes(client, write):
    data = as_csv().encode()
    for path in write("a.csv", data), write("a.csv.gz", gzip.compress(data)):
        assert texts(path, partition_size=200) == TEXTS
    with pytest.raises(InputError, match="line 20010 has 3 fields"):
        texts(
            write("b.csv", data + b"1,some words\n" * 20_000 + b"1,2,3\n"), partition_size="200kB"
        )
