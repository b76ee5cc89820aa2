"""Whole jobs, from Parquet files of real text to an answer, with the time of each step."""

import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks import corpora
from benchmarks.timing import header, row
from benchmarks.workers import LOOPBACK
from dask_gpulda import LDA, default_vectorizer, read_corpus, write_shares
from dask_gpulda.base import steps

#: The text in one file. Eight of them are the gigabyte.
FILE_BYTES = 130_000_000

_WRITERS = {
    # A dictionary would hold each post once, and leave little to decode.
    "parquet": partial(pd.DataFrame.to_parquet, index=False, use_dictionary=False),
    "csv": lambda table, path: pyarrow.csv.write_csv(pa.Table.from_pandas(table), path),
    "jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True, force_ascii=False),
}


class Texts:
    """Folders of files that each hold the same tiling of a corpus."""

    def __init__(self, folder, file_bytes=FILE_BYTES, corpus=corpora.newsgroups):
        self.folder, self._name = Path(folder), str(file_bytes)
        posts = corpus()[["text"]]
        sizes = posts["text"].str.encode("utf-8").str.len()
        n_tiles = file_bytes // sizes.sum() + 1
        n_posts = pd.concat([sizes] * n_tiles).cumsum().searchsorted(file_bytes) + 1
        self._table = pd.concat([posts] * n_tiles, ignore_index=True)[:n_posts]

    def files(self, n_files, format="parquet"):
        file = self.folder / f"{self._name}.{format}"
        if not file.exists():
            _WRITERS[format](self._table.rename_axis("id").reset_index(), file)
        folder = self.folder / f"{self._name}-{format}-times-{n_files}"
        if not folder.exists():
            folder.mkdir()
            for copy in range(n_files):
                (folder / f"{copy:05}.{format}").hardlink_to(file)
        return folder


@contextmanager
def tiled_text(corpus=corpora.newsgroups):
    with tempfile.TemporaryDirectory() as folder:
        yield Texts(folder, corpus=corpus)


@contextmanager
def gpu_cluster():
    from dask_cuda import LocalCUDACluster
    from distributed import Client

    with LocalCUDACluster(n_workers=1, rmm_async=True, **LOOPBACK) as cluster, Client(cluster) as c:
        yield c


def by_step(job):
    """The result of `job()`, and the seconds of each step that it announced."""
    marks = [("opening", time.perf_counter())]
    with steps.listening(lambda step: marks.append((step, time.perf_counter()))):
        result = job()
    marks.append(("", time.perf_counter()))
    seconds = Counter()
    for (step, began), (_, ended) in itertools.pairwise(marks):
        seconds[step] += ended - began
    return result, seconds


def _total_and_steps(seconds):
    parts = ", ".join(f"{step} {part:.2f}" for step, part in seconds.items())
    return f"{seconds.total():.2f}", parts


def timed_row(name, job, n_runs=3):
    """Print the median run's time and steps. A first run, which may compile, is left out."""
    runs = [by_step(job) for _ in range(n_runs + (n_runs > 1))][-n_runs:]
    result, seconds = sorted(runs, key=lambda run: run[1].total())[n_runs // 2]
    row(name, *_total_and_steps(seconds))
    return result


def fit_and_save(files, n_topics=128, max_iter=200, read=read_corpus, vectorizer=None):
    lda = LDA(n_topics, max_iter=max_iter, vectorizer=vectorizer, random_state=0).fit(read(files))
    steps.begin("saving")
    lda.save(files.with_name("model"))
    return lda


def on_a_cluster():
    """The jobs that a user runs on a cluster that is already up."""
    with tiled_text() as texts, gpu_cluster():
        gigabyte, eighth = texts.files(8), texts.files(1)

        def write():
            shares = lda.transform(read_corpus(gigabyte), top=3)
            steps.begin("reading, scoring and writing")
            write_shares(shares, f"{texts.folder}/shares/", overwrite=True)

        header("job", "seconds", "by step")
        lda = timed_row("1.04 GB to a saved model", lambda: fit_and_save(gigabyte))
        timed_row("1.04 GB to shares, top=3", write)
        timed_row("130 MB to a saved model", lambda: fit_and_save(eighth))
        timed_row("report, 130 MB", lambda: lda.report(X=read_corpus(eighth)))
        many = LDA(10_000, max_iter=20, random_state=0).fit(read_corpus(eighth))
        timed_row("report, K = 10,000", many.report, n_runs=1)
        timed_row("the same with 130 MB", lambda: many.report(X=read_corpus(eighth)), n_runs=1)
        print(f"\nThe gigabyte has {lda.n_tokens_:,} tokens of {lda.n_features_in_:,} words.")


def by_format():
    """The gigabyte to a saved model, from each format."""
    with tiled_text(corpora.reviews) as texts, gpu_cluster():
        header("1.04 GB in eight files", "seconds", "by step")
        for format in _WRITERS:
            timed_row(format, partial(fit_and_save, texts.files(8, format)))
        phrases = default_vectorizer(phrases=True)
        timed_row("parquet, phrases", partial(fit_and_save, texts.files(8), vectorizer=phrases))


def a_partition_a_file(files):
    """Unlike `read_corpus`, which joins small files."""
    import dask.dataframe as dd

    return dd.from_map(pd.read_parquet, sorted(files.iterdir()))["text"]


def many_partitions():
    """The gigabyte again, in 5,000 files."""
    with tempfile.TemporaryDirectory() as folder, gpu_cluster():
        texts = Texts(folder, file_bytes=8 * FILE_BYTES // 5000)
        fit_and_save(texts.files(100))
        header("job", "seconds", "by step")
        for name, read in (("files", read_corpus), ("partitions", a_partition_a_file)):
            job = partial(fit_and_save, texts.files(5000), read=read)
            timed_row(f"5,000 {name} to a saved model", job, n_runs=1)
        files = list(texts.files(5000).iterdir())
        timed_row("pandas reads them", lambda: sum(len(pd.read_parquet(f)) for f in files), 1)


def _process_seconds(*arguments, **environment):
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, env={**os.environ, **environment}, check=True, capture_output=True)
    return time.perf_counter() - began


def command():
    """`dask-gpulda fit` as a whole process, before and after the compilers' caches are filled."""
    with tiled_text(corpora.reviews) as texts:
        caches = {f"{name}_CACHE_DIR": f"{texts.folder}/{name}" for name in ("CUPY", "NUMBA")}
        caches["CUDA_CACHE_PATH"] = f"{texts.folder}/driver"
        header("dask-gpulda fit on 130 MB, K = 100", "seconds")
        for name in ("empty caches", "filled caches"):
            arguments = "fit", texts.files(1), "--topics", 100, "--out", texts.folder / name
            row(name, f"{_process_seconds('-m', 'dask_gpulda', *arguments, **caches):.1f}")


@contextmanager
def _device_memory():
    """Yields a list of the GPU's free bytes, which grows every 5 ms."""
    import cupy

    free, done = [cupy.cuda.runtime.memGetInfo()[0]], threading.Event()

    def watch():
        while not done.wait(0.005):
            free.append(cupy.cuda.runtime.memGetInfo()[0])

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield free
    finally:
        done.set()
        thread.join()


def growth(sizes=(8, 80), sweeps=200, room=None):
    """From 1 GB of text to 10 GB. With `room`, this process holds all but so much of the GPU."""
    import cupy

    header("GB of text", "GB of the GPU free", "tokens", "sweeps", "peak GB", "seconds", "by step")
    taken = cupy.empty(int(cupy.cuda.runtime.memGetInfo()[0] - room) if room else 0, "u1")
    before = cupy.cuda.runtime.memGetInfo()[0]
    with tiled_text() as texts, gpu_cluster():
        fit_and_save(texts.files(1))
        for n_files in sizes:
            with _device_memory() as free:
                lda, seconds = by_step(partial(fit_and_save, texts.files(n_files), max_iter=sweeps))
            text, peak = n_files * FILE_BYTES / 1e9, (before - min(free)) / 1e9
            shown = f"{text:.1f}", f"{before / 1e9:.0f}", f"{lda.n_tokens_:,}", sweeps
            row(*shown, f"{peak:.1f}", *_total_and_steps(seconds))
    del taken
    cupy.get_default_memory_pool().free_all_blocks()


def little_room():
    """21 GB of text, with 8 GB of the GPU free."""
    growth(sizes=(162,), sweeps=20, room=8e9)


def of_tomotopy():
    """130 MB to a saved model on every core, with the terms that our vectorizer would keep."""
    import tomotopy

    def job():
        posts = pd.read_parquet(texts.files(1))["text"]
        steps.begin("tokenising")
        model = tomotopy.LDAModel(k=128, min_df=5, seed=0)
        for post in posts:
            if tokens := [token for token in split(post.lower()) if token not in stop_words]:
                model.add_doc(tokens)
        steps.begin("sampling")
        model.train(200, workers=n_cores)
        steps.begin("saving")
        model.save(str(texts.folder / "model.bin"), full=False)
        return model

    vectorizer = default_vectorizer(device="cpu").fit(corpora.newsgroups()["text"][:2000])
    split, stop_words = vectorizer.build_tokenizer(), vectorizer.get_stop_words()
    n_cores = len(os.sched_getaffinity(0))
    with tiled_text() as texts:
        header("job", "seconds", "by step")
        model = timed_row(f"tomotopy, {n_cores} cores, 130 MB to a saved model", job, n_runs=1)
    print(f"\n{model.num_words:,} tokens of {len(model.used_vocabs):,} words.")
