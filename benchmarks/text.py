"""Speed of text to counts, the phrases beside gensim's, and the memory of a huge vocabulary.

    python -m benchmarks.text cpu gpu options job phrases vocabulary

Each time is the best of a few runs. Exits with 1 if a target is missed.
"""

import argparse
import resource
import sys
import time
from functools import partial
from itertools import combinations, groupby

import dask
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client, LocalCluster
from sklearn.feature_extraction.text import CountVectorizer as Reference

from benchmarks import corpora, jobs, text_corpora
from benchmarks.timing import header, row
from dask_gpulda import LDA, CountVectorizer, default_vectorizer, read_corpus
from dask_gpulda.base import steps
from dask_gpulda.text.learning.collocations import LEAST_COUNT, LEAST_SCORE
from dask_gpulda.text.phrases import LONGEST_LEARNED

CPU_TARGET = 2  # times scikit-learn
FIT_TARGET, TRANSFORM_TARGET = 3, 2  # times English
CLEAN_TARGET, PHRASES_TARGET = 1.2, 2  # times the time without
OVERLAP_TARGET = 0.9
JOB_TARGET = 3  # seconds
OPTIONS = {"clean=False": {"clean": False}, "default": {}, "phrases=True": {"phrases": True}}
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


def gpu_clock():
    import cupy

    cupy.cuda.Device().synchronize()
    return time.perf_counter()


def in_cudf(language, gigabytes=1, growing=True):
    """Eight partitions a gigabyte, as a Bag, and their size in GB."""
    import cudf

    parts = text_corpora.partitions(language, 8 * gigabytes, 125e6, growing)
    size = sum(pc.sum(pc.binary_length(part)).as_py() for part in parts) / 1e9
    sent = {id(part): part for part in parts}
    sent = {key: cudf.Series.from_arrow(part) for key, part in sent.items()}
    # A function for each, since Dask would copy a value to the host to hash it.
    tasks = {(language, i): (lambda part=part: sent[id(part)],) for i, part in enumerate(parts)}
    return db.Bag(tasks, language, len(parts)), size


def seconds_a_gigabyte(texts, size, runs=3, **options):
    """Of `fit_transform` and of `transform`, on one thread, as on a worker of dask-cuda's."""
    vectorizer = default_vectorizer(device="cuda", **options)
    with dask.config.set(scheduler="synchronous"):
        fit = best_time(lambda: vectorizer.fit_transform(texts), gpu_clock, runs)
        transform = best_time(lambda: vectorizer.transform(texts).persist(), gpu_clock, 2)
    return fit / size, transform / size


def gpu_header(*names):
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    header(f"text in cuDF, {card}", "fit_transform, s a GB", "transform, s a GB", *names)


def scripts_on_the_gpu():
    gpu_header("times English")
    seconds = []
    for language in ("English", "German", "Cyrillic", "Japanese"):
        seconds.append(np.array(seconds_a_gigabyte(*in_cudf(language), runs=2)))
        times = " and ".join(f"{ratio:.1f}" for ratio in seconds[-1] / seconds[0])
        row(language, *(f"{part:.2f}" for part in seconds[-1]), times)
    return all(np.max(seconds, axis=0) <= seconds[0] * (FIT_TARGET, TRANSFORM_TARGET))


def options_on_the_gpu(gigabytes=1):
    gpu_header()
    texts, seconds = in_cudf("English", gigabytes, growing=False), []
    for name, options in OPTIONS.items():
        seconds.append(seconds_a_gigabyte(*texts, **options))
        row(f"{gigabytes} GB, {name}", *(f"{part:.3f}" for part in seconds[-1]))
    unclean, default, phrases = np.array(seconds)
    return all(default <= CLEAN_TARGET * unclean) and all(phrases <= PHRASES_TARGET * default)


def job_with_phrases():
    """A gigabyte of Parquet to a saved model, on a cluster that is up."""

    def job(phrases):
        vectorizer = default_vectorizer(phrases=phrases)
        lda = LDA(128, max_iter=200, vectorizer=vectorizer, random_state=0).fit(read_corpus(files))
        steps.begin("saving")
        lda.save(files.with_name("model"))

    with jobs.tiled_text() as texts, jobs.gpu_cluster():
        files = texts.files(8)
        header("1.04 GB to a saved model", "seconds", "by step")
        for phrases in (True, False):
            jobs.timed_row(f"phrases={phrases}", partial(job, phrases))
        return jobs.by_step(partial(job, True))[1].total() <= JOB_TARGET


def beside_gensims_phrases():
    """Both get the same tokens, stop words, score and limits."""
    from gensim.models.phrases import Phrases

    texts = corpora.newsgroups()["text"].tolist()
    vectorizer = default_vectorizer(phrases=True, device="cpu").fit(texts)
    stop_words, ours = vectorizer.get_stop_words(), set(vectorizer.phrases_)
    # gensim knows no punctuation, so it gets each stretch between gaps as a sentence.
    tokens = list(map(default_vectorizer(phrases=True)._rules.tokens, texts))
    stretches = [list(words) for row in tokens for kept, words in groupby(row, bool) if kept]
    settings = {"min_count": LEAST_COUNT, "threshold": LEAST_SCORE, "scoring": "npmi"}
    found = Phrases(stretches, connector_words=stop_words, delimiter=" ", **settings)
    theirs = {phrase for phrase in found.export_phrases() if phrase.count(" ") < LONGEST_LEARNED}
    # Its one pass pairs two content words, where we may go on to a third and a fourth.
    pairs = {p for p in ours if sum(word not in stop_words for word in p.split()) == 2}
    parts = {
        " ".join(words[i:j])
        for words in map(str.split, ours)
        for i, j in combinations(range(len(words) + 1), 2)
    }
    spread = CountVectorizer(
        ngram_range=(2, LONGEST_LEARNED), vocabulary=sorted(theirs), device="cpu"
    )
    in_documents = spread.transform(tokens).getnnz(axis=0)
    common = set(spread.get_feature_names_out()[in_documents >= 5])
    header("phrases of 20 Newsgroups", "number", "that the other has")
    row("ours", len(ours), "")
    row("ours with two content words", len(pairs), f"{len(pairs & theirs) / len(pairs):.1%}")
    row("gensim's", len(theirs), f"{len(theirs & parts) / len(theirs):.1%}")
    share = len(common & parts) / len(common)
    row("gensim's in 5 documents or more", len(common), f"{share:.1%}")
    # gensim's are not all wanted: it keeps the pieces of signatures and other stock sentences.
    return len(pairs & theirs) >= OVERLAP_TARGET * len(pairs)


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
    parts = {
        "cpu": on_one_core,
        "gpu": scripts_on_the_gpu,
        "options": options_on_the_gpu,
        "job": job_with_phrases,
        "phrases": beside_gensims_phrases,
        "vocabulary": huge_vocabulary,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    met = [parts[name]() for name in parser.parse_args().parts]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
