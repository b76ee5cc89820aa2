"""cuDF gives the rows and the partitions that Arrow gives."""

import sys

import dask
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dask_gpulda import LDA
from dask_gpulda.base.devices import on_gpu
from dask_gpulda.errors import InputError
from dask_gpulda.io import list_files, read_corpus
from dask_gpulda.io.readers import parquet_gpu
from tests.io.samples import TEXTS

DOCUMENTS = [None, "", "港 😀", *TEXTS]
COLUMNS = {
    "strings": pa.array(DOCUMENTS),
    "categories": pa.array(DOCUMENTS).dictionary_encode(),
    "lists": pa.array([text and text.split() or None for text in DOCUMENTS]),
}


def partitions(documents):
    return dask.compute(*documents.to_delayed(), scheduler="sync")


def values(parts):
    return [(part.to_arrow() if on_gpu(part) else pa.array(part)).to_pylist() for part in parts]


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_each_partition_has_the_same_rows(tmp_path, device, scheme, kind, size, monkeypatch):
    if size:  # Remote files are then fetched by ranges, and otherwise whole.
        monkeypatch.setattr(parquet_gpu, "SMALL_FILE", 0)
    if device == "cuda":
        pytest.importorskip("cudf")
    else:  # The partitions are planned as for a GPU, and Arrow stands in for cuDF.
        monkeypatch.setattr(parquet_gpu, "_free_bytes", lambda: 2**34)
        monkeypatch.setitem(sys.modules, "cudf", None)
    for index, (name, group, codec) in enumerate(
        [("text", 3, "snappy"), ("text", 99, "zstd"), ("Text", 1, "gzip"), ("text", 4, "none")]
    ):
        table = pa.table({f"other_{index}": range(10), name: COLUMNS[kind]})
        if index % 2:  # Iceberg and Spark give each field an id.
            ids = [{"PARQUET:field_id": str(index + 10 * n)} for n in range(2)]
            table = table.cast(pa.schema(map(pa.Field.with_metadata, table.schema, ids)))
        with fsspec.open(f"{scheme}://{tmp_path}/key=1/{index} [a].parquet", "wb") as file:
            pq.write_table(table, file, row_group_size=group, compression=codec)
    corpus = read_corpus(f"{scheme}://{tmp_path}", partition_size=size)
    parts = partitions(corpus.documents_on("cuda"))
    assert {on_gpu(part) for part in parts} == {device == "cuda"}
    assert values(parts) == values(partitions(corpus.documents))
    assert sum(values(parts), []) == 4 * COLUMNS[kind].to_pylist()


def test_only_the_text_of_a_remote_file_is_fetched(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_gpu, "_FETCHED_BYTES", 50)
    monkeypatch.setattr(parquet_gpu, "SMALL_FILE", 0)
    url = f"memory://{tmp_path}/a.parquet"
    table = pa.table({"other": 10 * ["unwanted"], "text": DOCUMENTS})
    with fsspec.open(url, "wb") as file:
        pq.write_table(table, file, row_group_size=4, compression="none", write_statistics=False)
    likeness = parquet_gpu._source("text", (*list_files(url), [1, 2]))
    assert pq.ParquetFile(likeness).read_row_groups([1, 2], ["text"]) == table[4:].select(["text"])
    assert b"unwanted" not in likeness.getvalue()


def test_what_cudf_would_read_otherwise_is_left_to_arrow(tmp_path):
    pq.write_table(pa.table({"text": pa.array(DOCUMENTS, pa.binary())}), tmp_path / "a.parquet")
    (part,) = partitions(read_corpus(tmp_path).documents_on("cuda"))
    assert isinstance(part, pd.Series)
    assert values([part]) == [DOCUMENTS]


@pytest.mark.gpu
def test_a_partition_too_large_for_the_memory_limit_stays_on_the_host(tmp_path):
    pq.write_table(pa.table({"text": DOCUMENTS}), tmp_path / "a.parquet")
    for limit, expected in (1000, False), (10**6, True):
        assert on_gpu(partitions(read_corpus(tmp_path).documents_on("cuda", limit))[0]) == expected


@pytest.mark.gpu
def test_a_bomb_is_refused_on_the_gpu_too(tmp_path):
    codes = pa.repeat(pa.scalar(0, pa.int32()), 1500)
    table = pa.table({"text": pa.DictionaryArray.from_arrays(codes, ["x" * 10**6])})
    pq.write_table(table, tmp_path / "a.parquet", store_schema=False)
    with pytest.raises(InputError, match="bomb"):
        partitions(read_corpus(tmp_path).documents_on("cuda"))


@pytest.mark.gpu
def test_the_model_is_the_same_however_the_rows_were_read(tmp_path):
    pq.write_table(pa.table({"text": 20 * DOCUMENTS}), tmp_path / "a.parquet", row_group_size=30)
    corpus = read_corpus(tmp_path, partition_size=2000)
    fits = [LDA(3, max_iter=5, random_state=0).fit(X) for X in (corpus, 20 * DOCUMENTS)]
    assert (fits[0].word_topic_ != fits[1].word_topic_).nnz == 0
    assert isinstance(fits[0].transform(corpus, top=1).compute(), pd.DataFrame)
