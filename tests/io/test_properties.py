"""Whatever a standard writer writes comes back, however the file is cut."""

import csv
import datetime
import decimal
import gzip
import io
import itertools
import json

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dask_gpulda.errors import InputError
from dask_gpulda.io import write_shares
from dask_gpulda.io.readers.dialect import Dialect
from tests.io.samples import as_csv, dense, texts

quick = settings(
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
awkward = st.text(st.sampled_from([*'ab ""\',;\t\n\n\\é語😀']), max_size=25)
sizes = st.integers(40, 400)

pytestmark = pytest.mark.filterwarnings("ignore:.*Windows-1252")


@pytest.fixture(autouse=True)
def without_threads():
    with dask.config.set(scheduler="sync"):
        yield


@settings(quick, max_examples=200)
@given(st.text(st.sampled_from('é"",\n'), max_size=30))
def test_rows_end_and_quotes_are_refused_where_python_finds_them(text):
    data, dialect = f"{text}\n".encode(), Dialect(",")
    try:
        rows = list(csv.reader(io.StringIO(data.decode()), strict=True))
    except csv.Error:
        assert dialect.sound_size(data) < len(data)
        return
    assert dialect.sound_size(data) == len(data)
    edges = [0, *(at + 1 for at, byte in enumerate(data) if byte == ord("\n"))]
    for start, stop in itertools.combinations(edges, 2):
        end = dialect.row_end(data[:stop])
        above = list(csv.reader(io.StringIO(data[:end].decode()), strict=True))
        assert above == rows[: len(above)]
        assert stop < len(data) or above == rows
        # From any later line, the same end is found or none, although that line may be in quotes.
        assert dialect.row_end(data[start:stop], starts_a_row=False) in (0, end - start)


@quick
@given(
    st.lists(awkward, min_size=1, max_size=10),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([bytes, gzip.compress]),
    sizes,
)
def test_csv_comes_back(write, documents, delimiter, quoting, end, store, size):
    rows = [["id", "text"], *enumerate(documents)]
    data = as_csv(rows, delimiter=delimiter, quoting=quoting, lineterminator=end).encode()
    assert texts(write("a.csv", store(data)), quote='"', partition_size=size) == documents


@quick
@given(st.lists(st.none() | st.text(max_size=25), min_size=1, max_size=10), st.booleans(), sizes)
def test_json_lines_come_back(write, documents, escaped, size):
    lines = [json.dumps({"text": text}, ensure_ascii=escaped) for text in documents]
    assert texts(write("a.jsonl", "\n".join(lines)), partition_size=size) == documents


@quick
@given(
    arrays(int, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 3)),
    st.randoms(),
    sizes,
)
def test_counts_come_back_in_any_order(write, matrix, random, size):
    entries = [f"{d + 1} {w + 1} {matrix[d, w]}" for d, w in np.argwhere(matrix)]
    random.shuffle(entries)
    uci = "\n".join(map(str, [*matrix.shape, len(entries), *entries]))
    assert dense(write("a.uci", uci), partition_size=size) == matrix.tolist()
    lines = [[np.count_nonzero(r), *(f"{w}:{r[w]}" for w in np.flatnonzero(r))] for r in matrix]
    ldac = write("a.ldac", "\n".join(" ".join(map(str, line)) for line in lines))
    words = [f"w{word}" for word in range(matrix.shape[1])]
    assert dense(ldac, vocabulary=words, partition_size=size) == matrix.tolist()


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt", "a.uci", "a.ldac"])
@quick
@given(
    st.lists(
        st.sampled_from(
            [b"text", b"1\n", b"\xef\xbb\xbf", *(bytes([c]) for c in b'01 ,;:"\n\r\t{}[]-\\\0\xe9')]
        ),
        max_size=20,
    )
)
def test_noise_is_read_or_refused_with_the_name_of_the_file(write, name, scraps):
    path = write(name, b"".join(scraps))
    try:
        (dense if name in ("a.uci", "a.ldac") else texts)(path)
    except InputError as error:
        assert name in str(error)
        assert error.__cause__ is None, "an accident inside a parser, not a check"


KEPT_TYPES = {
    pa.int64(): [2**60 + 1, -3],
    pa.uint8(): [0, 255],
    pa.float64(): [0.1, -1e300],
    pa.bool_(): [True, False],
    pa.large_string(): ['a "b",\tc\nd', "", "語"],
    pa.date32(): [datetime.date(2024, 2, 29)],
    pa.timestamp("us", "UTC"): [datetime.datetime(2024, 2, 29, 1, 2, 3, 4, datetime.UTC)],
    pa.decimal128(5, 2): [decimal.Decimal("-1.50")],
    pa.list_(pa.string()): [["a", "b,c"], []],
}


def kept_frame(table, backend):
    """As read_corpus gives it, or as Python objects, whose type shows only in their values."""
    if backend == "arrow":
        return table.to_pandas(types_mapper=pd.ArrowDtype)
    frame = pd.DataFrame(table.to_pydict(), dtype=object)
    return frame.astype({"large_string": "category"}) if backend == "categories" else frame


@pytest.mark.parametrize("name", ["o.parquet", "folder", "o.csv", "o.tsv", "o.csv.gz", "o.tsv.bz2"])
@settings(quick, max_examples=8, phases=[Phase.generate])
@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=4).filter(any),
    st.sampled_from(["arrow", "objects", "categories"]),
    st.randoms(use_true_random=True),
)
def test_shares_come_back_with_every_kept_type(tmp_path, name, lengths, backend, random):
    edges = np.cumsum([0, *lengths])
    kept = pa.table(
        {
            str(kind): pa.array([random.choice([*values, None]) for _ in range(edges[-1])], kind)
            for kind, values in KEPT_TYPES.items()
        }
    )
    shares = np.array([[random.random(), random.random()] for _ in range(edges[-1])], np.float32)

    def cut(frame):
        parts = [frame[start:stop] for start, stop in zip(edges, edges[1:], strict=False)]
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(lambda part: part, parts, meta=frame[:0])

    # Arrow gives chunked columns, and its CSV writer mishandles an empty first chunk.
    columns = cut(kept_frame(pa.concat_tables([kept[:0], kept]), backend)).map_partitions(
        lambda part: pd.concat([part[:0], part])
    )
    out = tmp_path / name
    write_shares(
        cut(pd.DataFrame(shares).add_prefix("topic_")), out, columns=columns, overwrite=True
    )

    own = {"top_topic": shares.argmax(1), "topic_0": shares[:, 0], "topic_1": shares[:, 1]}
    expected = pa.table(dict(zip(kept.column_names, kept.columns, strict=True)) | own)
    if "sv" not in name:
        assert pq.read_table(out).to_pylist() == expected.to_pylist()
        return
    lists = "list<item: string>"
    found = pyarrow.csv.read_csv(
        out,
        parse_options=pyarrow.csv.ParseOptions(
            delimiter=",\t"["tsv" in name], newlines_in_values=True
        ),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types={field.name: field.type for field in expected.schema} | {lists: "string"},
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    ).to_pylist()
    for row in found:
        row[lists] = row[lists] and json.loads(row[lists])
    assert found == expected.to_pylist()
