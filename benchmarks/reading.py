"""Speed of `read_corpus` and `write_shares`, and their growth at ten times the input.

    python -m benchmarks.reading [--megabytes 100] [--formats parquet csv ...]
    python -m benchmarks.reading --gpu

Each run is a process of its own, on Dask's threads, with the file in the page cache. Memory is the
rise of that process's peak. Exits with 1 if CPU time or memory grows clearly more than tenfold.
With --gpu, a GPU worker reads the whole-job benchmark's gigabyte by cuDF and by Arrow instead.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
import timeit
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from scipy import sparse

from benchmarks import corpora
from benchmarks.timing import header, row
from dask_gpulda.io import read_corpus, write_shares

FORMATS = ["parquet", "csv", "csv.gz", "jsonl", "txt", "uci", "long.csv", "shares.parquet"]
N_TOPICS = 50
#: Timings of under a second differ by about this much from run to run.
NOISE = 1.2


def documents() -> list[str]:
    """The first 10 MB of 20 Newsgroups."""
    posts = corpora.newsgroups()["text"]
    return posts[posts.str.len().cumsum() <= 10**7].tolist()


def make_input(path: Path, format: str, megabytes: int) -> None:
    """Write about `megabytes` of text, or of entries, in one file."""
    rng = np.random.default_rng(0)
    if format in ("uci", "long.csv"):
        n_entries = megabytes * 70_000
        doc, word = np.arange(n_entries) // 100 + 1, rng.integers(1, 50_000, n_entries)
        table = pa.table({"doc": doc, "word": word, "count": np.ones(n_entries, int)})
        with path.open("wb") as sink:
            is_uci = format == "uci"
            sink.write(f"{doc[-1]}\n50000\n{n_entries}\n".encode() * is_uci)
            options = pyarrow.csv.WriteOptions(
                include_header=not is_uci, delimiter=" " if is_uci else ","
            )
            pyarrow.csv.write_csv(table, sink, options)
        return
    texts, copies = documents(), max(megabytes // 10, 1)
    if format == "parquet":
        table = pa.table({"text": pa.chunked_array([pa.array(texts)] * copies)})
        pq.write_table(table, path, row_group_size=10_000, use_dictionary=False)
        return
    forms = {
        "jsonl": lambda text: json.dumps({"id": 1, "text": text}, ensure_ascii=False),
        "txt": lambda text: " ".join(text.split()),
    }
    form = forms.get(format, lambda text: '1,"{}"'.format(text.replace('"', '""')))
    parts = ["id,text\n" * ("csv" in format), "".join(f"{form(text)}\n" for text in texts)]
    head, body = (part.encode() for part in parts)
    if format.endswith(".gz"):
        head, body = (pa.compress(part, "gzip", asbytes=True) for part in (head, body))
    with path.open("wb") as sink:
        sink.writelines([head, *[body] * copies])


def count_rows(documents) -> int:
    """Read every partition, and fetch none."""
    return sum(dask.compute(*(part.shape[0] for part in np.ravel(documents.to_delayed()))))


def on_a_gpu() -> None:
    """The median of three runs of each step, on a cluster that is up."""
    from benchmarks import jobs

    with jobs.tiled_text() as texts, jobs.gpu_cluster():
        files, out = texts.files(8), texts.folder / "shares.parquet"
        n_rows = count_rows(read_corpus(files).documents_on("cuda"))
        shares = np.random.default_rng(0).random((n_rows, 3), np.float32)
        shares = da.from_array(shares, (n_rows // 8, 3)).map_blocks(sparse.csr_matrix).persist()
        steps = {
            "reading by cuDF": lambda: count_rows(read_corpus(files).documents_on("cuda")),
            "reading by Arrow": lambda: count_rows(read_corpus(files).documents),
            "writing three shares a document": lambda: write_shares(shares, out, overwrite=True),
        }
        header("1.04 GB of text in 8 Parquet files", "seconds")
        for name, step in steps.items():
            row(name, f"{np.median(timeit.repeat(step, number=1, repeat=3)):.2f}")


def measure(path: Path, format: str, megabytes: int) -> tuple[float, float, float]:
    """Seconds, CPU seconds and megabytes of memory."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    wall, cpu = time.perf_counter(), time.process_time()
    if format.startswith("shares"):
        shape = (megabytes * 10**6 // (4 * N_TOPICS), N_TOPICS)
        rng = da.random.default_rng(0)
        write_shares(rng.random(shape, np.float32, chunks=(100_000, -1)), path)
    else:
        assert count_rows(read_corpus(path).documents) > 0
    rise = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    return time.perf_counter() - wall, time.process_time() - cpu, rise / 2**10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=100, help="the smaller input")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--gpu", action="store_true", help="time a GPU worker instead")
    arguments = parser.parse_args()
    if arguments.gpu:
        on_a_gpu()
        return
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["dask_gpulda.io.read", "dask_gpulda.io.shares", "benchmarks.timing"]
    )
    header("format", "MB", "seconds", "MB/s", "CPU seconds", "memory, MB")
    too_steep = []
    with context.Pool(1, maxtasksperchild=1) as pool:
        for format in arguments.formats:
            results = []
            for megabytes in (arguments.megabytes, 10 * arguments.megabytes):
                with tempfile.TemporaryDirectory() as folder:
                    job = (Path(folder) / f"corpus.{format}", format, megabytes)
                    if not format.startswith("shares"):
                        pool.apply(make_input, job)
                    wall, cpu, memory = pool.apply(measure, job)
                results.append((cpu, memory))
                speed = round(megabytes / wall)
                row(format, megabytes, f"{wall:.2f}", speed, f"{cpu:.2f}", round(memory))
            if (np.array(results[1]) > 10 * NOISE * np.array(results[0])).any():
                too_steep.append(format)
    if too_steep:
        sys.exit(f"more than tenfold growth: {', '.join(too_steep)}")


if __name__ == "__main__":
    main()
