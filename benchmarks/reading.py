"""Speed of `read_corpus` and `write_shares`, and their growth at ten times the input.

    python -m benchmarks.reading [--megabytes 100] [--formats parquet csv ...]

Each run is a process of its own, on Dask's threads, with the file in the page cache. Memory is the
rise of that process's peak. Exits with 1 if CPU time or memory grows clearly more than tenfold.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from dask_gpulda.io import read_corpus, write_shares

FORMATS = ["parquet", "csv", "csv.gz", "jsonl", "txt", "uci", "long.csv", "shares.parquet"]
WORDS_PER_DOCUMENT = 250
N_TOPICS = 50
#: Timings of under a second differ by about this much from run to run.
NOISE = 1.2


def documents(rng: np.random.Generator) -> pa.Array:
    """About 10 MB of made-up words, as frequent as Zipf's law has it."""
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = pa.array(["".join(rng.choice(letters, 3 + rank % 9)) for rank in range(5000)])
    ranks = (len(words) ** rng.random(1_400_000)).astype(int)
    offsets = np.arange(0, len(ranks) + 1, WORDS_PER_DOCUMENT, dtype=np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, words.take(ranks)), " ")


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
    texts, copies = documents(rng), max(megabytes // 10, 1)
    if format == "parquet":
        table = pa.table({"text": pa.chunked_array([texts] * copies)})
        pq.write_table(table, path, row_group_size=50_000, use_dictionary=False)
        return
    forms = {"jsonl": '{{"id": 1, "text": "{}"}}\n', "txt": "{}\n"}
    form = forms.get(format, '1,"She said, ""{}""\nand left."\n')
    parts = ["id,text\n" * ("csv" in format), "".join(map(form.format, texts.to_pylist()))]
    head, body = (part.encode() for part in parts)
    if format.endswith(".gz"):
        head, body = (pa.compress(part, "gzip", asbytes=True) for part in (head, body))
    with path.open("wb") as sink:
        sink.writelines([head, *[body] * copies])


def measure(path: Path, format: str, megabytes: int) -> tuple[float, float, float]:
    """Seconds, CPU seconds and megabytes of memory."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    wall, cpu = time.perf_counter(), time.process_time()
    if format.startswith("shares"):
        shape = (megabytes * 10**6 // (4 * N_TOPICS), N_TOPICS)
        rng = da.random.default_rng(0)
        write_shares(rng.random(shape, np.float32, chunks=(100_000, -1)), path)
    else:
        parts = np.ravel(read_corpus(path).documents.to_delayed())
        assert sum(dask.compute(*(part.shape[0] for part in parts))) > 0
    rise = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    return time.perf_counter() - wall, time.process_time() - cpu, rise / 2**10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=100, help="the smaller input")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    arguments = parser.parse_args()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dask_gpulda.io"])
    print("| format | MB | seconds | MB/s | CPU seconds | memory, MB |\n" + "| --- " * 6 + "|")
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
                cells = f"{wall:.2f} | {megabytes / wall:.0f} | {cpu:.2f} | {memory:.0f}"
                print(f"| {format} | {megabytes} | {cells} |", flush=True)
            if (np.array(results[1]) > 10 * NOISE * np.array(results[0])).any():
                too_steep.append(format)
    if too_steep:
        sys.exit(f"more than tenfold growth: {', '.join(too_steep)}")


if __name__ == "__main__":
    main()
