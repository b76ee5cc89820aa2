"""Speed of text to counts, and the memory that a huge vocabulary takes.

    python -m benchmarks.text cpu gpu vocabulary

Large texts are 20 Newsgroups, tiled. Each time is that of `fit_transform`, the best of a few runs.
Exits with 1 if a target is missed.
"""

import argparse
import resource
import sys
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client, LocalCluster
from sklearn.feature_extraction.text import CountVectorizer as Reference

from benchmarks import corpora
from benchmarks.timing import header, row
from dask_gpulda import CountVectorizer, default_vectorizer

CPU_TARGET = 2  # times scikit-learn
GPU_TARGET = 1e9  # bytes a second
VECTORIZERS = {"CountVectorizer()": CountVectorizer, "default_vectorizer()": default_vectorizer}


def best_time(work, clock, runs):
    times = []
    for _ in range(runs):
        began = clock()
        work()
        times.append(clock() - began)
    return min(times)


def identifiers(start, stop, each):
    """One string for each number in the range, of `each` terms that occur nowhere else."""
    numbers = pa.array(np.arange(start, stop)).cast(pa.large_string())
    parts = [pc.utf8_replace_slice(numbers, 0, 0, f"id{i}x") for i in range(each)]
    return pc.binary_join_element_wise(*parts, pa.scalar(" ", pa.large_string()))


def on_one_core():
    texts = corpora.newsgroups()["text"].tolist()
    megabytes = sum(len(text.encode()) for text in texts) / 1e6

    def speed(vectorizer):
        # CPU time, so that no second thread can flatter us.
        return megabytes / best_time(lambda: vectorizer.fit_transform(texts), time.process_time, 2)

    header(f"{megabytes:.0f} MB, one core", "MB/s", "times scikit-learn")
    reference = speed(Reference())
    row("scikit-learn", f"{reference:.1f}", 1)
    ratios = []
    for name, make in VECTORIZERS.items():
        ratios.append(speed(make(device="cpu")) / reference)
        row(name, f"{ratios[-1] * reference:.1f}", f"{ratios[-1]:.1f}")
    return min(ratios) >= CPU_TARGET


def on_the_gpu():
    import cudf
    import cupy

    def tiled(texts, n_bytes):
        tile = pa.array(texts.tolist(), pa.large_string())
        return pa.concat_arrays([tile] * -(-n_bytes // pc.sum(pc.binary_length(tile)).as_py()))

    def clock():
        cupy.cuda.Device().synchronize()
        return time.perf_counter()

    def speed(label, name, texts, in_cudf=True, runs=2):
        n_bytes = pc.sum(pc.binary_length(texts)).as_py()
        texts = cudf.Series.from_arrow(texts) if in_cudf else texts
        vectorizer = VECTORIZERS[name](device="cuda")
        seconds = best_time(lambda: vectorizer.fit_transform(texts), clock, runs)
        row(f"{n_bytes / 1e9:.1f} GB {label}", name, f"{n_bytes / seconds / 1e9:.2f}")
        return n_bytes / seconds

    header(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "vectorizer", "GB/s")
    english = tiled(corpora.newsgroups()["text"], 10**9)
    speeds = [speed("of English in cuDF", name, english) for name in VECTORIZERS]
    speed("of English in host memory", "default_vectorizer()", english, in_cudf=False)
    # Tiling adds no terms, as real text would.
    space = pa.scalar(" ", pa.large_string())
    varied = pc.binary_join_element_wise(english, identifiers(0, len(english), 3), space)
    speed(f"with {3 * len(english) / 1e6:.1f}M terms added", "default_vectorizer()", varied, runs=1)
    chinese = tiled(pd.read_parquet(corpora.corpus_file("zh_xquad.parquet"))["text"], 2 * 10**8)
    speed("of Chinese in cuDF", "default_vectorizer()", chinese)
    return min(speeds) >= GPU_TARGET


def rare_terms(partition):
    """A million terms that are in one document each, and one word that is in all."""
    texts = identifiers(partition * 50_000, (partition + 1) * 50_000, 20)
    return pc.utf8_replace_slice(texts, 0, 0, "common ").to_pandas()


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def huge_vocabulary(n_workers=4):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    header("raw terms", "seconds", "peak rise, largest worker", "client and scheduler")
    with (
        LocalCluster(n_workers=n_workers, memory_limit=0, **options) as cluster,
        Client(cluster) as client,
    ):
        vectorizer = CountVectorizer(min_df=2, device="cpu")
        client.run(lambda: vectorizer.fit(["ab", "ab"]) and None)
        idle, own = max(client.run(peak_megabytes).values()), peak_megabytes()
        for millions in (3, 30):
            texts = dd.from_map(rare_terms, range(millions), meta=pd.Series(dtype="str"))
            began = time.perf_counter()
            vectorizer.fit(texts)
            seconds = time.perf_counter() - began
            worker = max(client.run(peak_megabytes).values()) - idle
            here = peak_megabytes() - own
            row(f"{millions}M", f"{seconds:.1f}", f"{worker:.0f} MB", f"{here:.0f} MB")
    return vectorizer.vocabulary_ == {"common": 0}


def main():
    parts = {"cpu": on_one_core, "gpu": on_the_gpu, "vocabulary": huge_vocabulary}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    met = [parts[name]() for name in parser.parse_args().parts]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
