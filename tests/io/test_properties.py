"""Whatever a standard writer writes comes back, however the file is cut."""

import csv
import gzip
import io
import json

import dask
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dask_gpulda.errors import InputError
from dask_gpulda.io.quoting import Dialect, Scan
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


@settings(quick, max_examples=300)
@given(st.text(st.sampled_from('a",\n'), max_size=30))
def test_the_scan_finds_the_rows_and_faults_that_python_finds(text):
    scan = Scan(text.encode(), Dialect(","))
    assert scan.rows()[2].tolist() == [len(row) for row in csv.reader(io.StringIO(text)) if row]
    try:
        list(csv.reader(io.StringIO(text), strict=True))
    except csv.Error:
        assert len(scan.faults) or scan.ends_inside
    else:
        assert not len(scan.faults) and not scan.ends_inside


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
def test_noise_is_read_or_refused_with_the_name_of_the_file(write, name, pieces):
    path = write(name, b"".join(pieces))
    try:
        (dense if name in ("a.uci", "a.ldac") else texts)(path)
    except InputError as error:
        assert name in str(error)
        assert error.__cause__ is None, "an accident inside a parser, not a check"
