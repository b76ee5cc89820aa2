"""Input past a limit is refused before it takes much memory; input within it is read."""

import gzip
import subprocess
import sys

import dask
import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from dask_gpulda.errors import InputError
from dask_gpulda.io import read_corpus, spans
from tests.io.samples import needs_orc, texts

READ_ALL = """
import resource, sys
from dask_gpulda.errors import InputError
from dask_gpulda.io import read_corpus

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10

start = peak()
for path in sys.argv[1:]:
    try:
        read_corpus(path).documents.compute(scheduler="sync")
        print("accepted")
    except InputError as error:
        print(error)
print(peak() - start)
"""


def bomb(start, filler):
    """Four gigabytes, as gzip members of a megabyte each."""
    return gzip.compress(start) + gzip.compress(filler * (2**20 // len(filler))) * 4096


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_hostile_files_are_refused_within_a_gigabyte(write, tmp_path):
    endless = write("endless.txt", b"x" * 2**20)
    with endless.open("r+b") as file:
        file.truncate(2**31)
    repeated = pa.DictionaryArray.from_arrays(
        pa.repeat(pa.scalar(0, pa.int32()), 10**5), ["x" * 10**6]
    )
    pq.write_table(pa.table({"text": repeated}), tmp_path / "a.parquet", store_schema=False)
    pq.write_table(pa.table({"story": repeated}), tmp_path / "b.parquet", store_schema=False)
    zeros = pa.LargeStringArray.from_buffers(
        1, *map(pa.py_buffer, (np.int64([0, 2**24]), bytes(2**24)))
    )
    zstd = pa.ipc.IpcWriteOptions(compression="zstd")
    for name, new in ("a.feather", pa.ipc.new_file), ("a.arrow", pa.ipc.new_stream):
        with new(str(tmp_path / name), pa.schema({"text": zeros.type}), options=zstd) as writer:
            writer.write_table(pa.table({"text": zeros}))
        # The buffer now announces eight gigabytes, which Arrow would allocate on its word.
        sizes = (np.int64(size).tobytes() + b"\x28\xb5" for size in (2**24, 2**33))
        write(name, (tmp_path / name).read_bytes().replace(*sizes))
    with pa.ipc.new_file(str(tmp_path / "b.feather"), pa.schema({"text": repeated.type})) as writer:
        writer.write_table(pa.table({"text": repeated}))
    cases = {
        tmp_path / "a.feather": "bomb",
        tmp_path / "a.arrow": "bomb",
        tmp_path / "b.feather": "bomb",
        write("a.txt.gz", bomb(b"", b"a")): "bomb",
        write("b.txt.gz", bomb(b"", b"a b\n")): "bomb",
        write("a.csv.gz", bomb(b'id,text\n1,"', b"a,b\n")): "bomb",
        write("a.jsonl.gz", bomb(b"", b'{"text": "a b c"}\n')): "bomb",
        tmp_path / "a.parquet": "bomb",
        tmp_path / "b.parquet": "bomb",
        endless: "line 1: a row is longer than 128",
        write("a.uci", "1000000000000\n5\n1\n1 1 1\n"): "1,000,000,000,000 documents",
        write("b.uci", "1\n2000000000\n1\n1 1 1\n"): "2,000,000,000 words",
        write("c.uci", "900000000000\n5\n900000000000\n1 1 1\n"): "there are 1;",
        write("d.uci", "1\n1\n1\n1 1 1000000000000\n"): "the count 1e+12",
        write("e.uci", "1\n1\n99\n" + "1 1 16000000\n" * 99): "1,584,000,000 tokens",
        write("a.ldac", "1 99999999999:1\n"): "100,000,000,000 words",
        write("long.csv", "doc,word,count\n1,99999999999,1\n"): "100,000,000,000 words",
        write("wide.csv", "text" + ",a" * 10**6 + "\n"): "100,000 columns",
        write("deep.jsonl", '{"text": ' + "[" * 10**6): "too deep",
    }
    command = [sys.executable, "-c", READ_ALL, *map(str, cases)]
    *messages, megabytes = subprocess.check_output(command, text=True).splitlines()
    for (path, cause), message in zip(cases.items(), messages, strict=True):
        assert path.name in message
        assert cause in message
    assert float(megabytes) < 1024


@pytest.mark.parametrize("size", [None, "200kB"])
@pytest.mark.parametrize(
    ("name", "start", "filler", "line"),
    [
        ("a.txt", "", "word ", 1),
        ("a.jsonl", '{"text": "short"}\n{"text": "', "word ", 2),
        ("a.csv", "id,text\n" + '1,"a, b"\n' * 5 + '2,"', "never, closed\n", 7),
    ],
    ids=["lines", "jsonl", "csv"],
)
def test_an_endless_row_is_named(write, name, start, filler, line, size):
    path = write(name, start + filler * 400_000)
    refusal = pytest.raises(InputError, match=f"line {line}: a row is longer.*max-document-size")
    with dask.config.set({"gpulda.max-document-size": "1MB"}), refusal:
        texts(path, partition_size=size)


def test_a_file_too_long_for_one_document_points_to_lines(write, tmp_path):
    write("a.txt", "some words\n" * 100_000)
    with dask.config.set({"gpulda.max-document-size": "500kB"}):
        with pytest.raises(InputError, match=r"--format\) to 'lines'"):
            texts(tmp_path, format="files")
        assert len(texts(tmp_path, format="lines")) == 100_000


@needs_orc
def test_orc_is_measured_as_it_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(spans, "HARMLESS_BATCHES", 10**6)
    table = pa.table({"text": ["x" * 1000] * 10**4})
    pyarrow.orc.write_table(table, tmp_path / "a.orc", dictionary_key_size_threshold=1)
    with pytest.raises(InputError, match="expand to [01]\\.\\d+ MiB.*bomb"):
        texts(tmp_path / "a.orc")


def test_a_book_on_one_line_and_a_repetitive_archive_are_within_the_limits(write):
    assert len(texts(write("a.txt", "word " * 2_000_000))[0]) == 10**7 - 1
    repetitive = write("a.txt.gz", gzip.compress(b"the same line again\n" * 500_000))
    assert len(read_corpus(repetitive).documents) == 500_000
