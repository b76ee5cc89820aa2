"""The corpora of the benchmarks. Public ones are read from the folder `GPULDA_CORPORA` names."""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from dask_gpulda.base.devices import gpu_problem, to_host

FOLDER = Path(os.environ.get("GPULDA_CORPORA", Path(__file__).parents[2] / "shared" / "data"))

NYT_DOCUMENTS, NYT_WORDS = 300_000, 102_660
_PLANTED_TOPICS, _SECTIONS = 256, 16


def corpus_file(name):
    if not (FOLDER / name).exists():
        raise SystemExit(f"{name} is not in {FOLDER}; see docs/performance.md for the corpora")
    return FOLDER / name


def newsgroups():
    """20 Newsgroups, with the columns `group` and `text`."""
    return pd.read_parquet(corpus_file("20newsgroups.parquet"))


def reviews():
    return pd.read_csv(corpus_file("imdb.csv.bz2"))


def count_texts(texts):
    """Counts and their words, without English stop words and the rarest and commonest words."""
    vectorizer = CountVectorizer(stop_words="english", min_df=5, max_df=0.5)
    return vectorizer.fit_transform(texts), vectorizer.get_feature_names_out()


@functools.cache
def newsgroups_counts():
    return count_texts(newsgroups()["text"])[0]


@functools.cache
def reviews_counts():
    return count_texts(reviews()["text"])[0]


def short_documents():
    """The first 100 characters of each post of 20 Newsgroups: under 20 tokens each."""
    counts = count_texts(newsgroups()["text"].str[:100])[0]
    return counts[np.asarray(counts.sum(axis=1)).ravel() < 20]


def uci(name):
    """One of UCI's bags of words: "kos" or "nips"."""
    path = corpus_file(f"docword.{name}.txt.gz")
    shape = tuple(pd.read_csv(path, header=None, nrows=2)[0])
    docs, words, counts = pd.read_csv(path, sep=" ", header=None, skiprows=3).to_numpy().T
    return sparse.csr_matrix((counts, (docs - 1, words - 1)), shape=shape)


class _Tables:
    """A categorical distribution in each row, drawn from through one running sum over all rows."""

    def __init__(self, xp, weights):
        self._xp, self._width = xp, weights.shape[1]
        self._running = xp.cumsum(weights / weights.sum(axis=1, keepdims=True))

    def draw(self, rng, rows):
        return self._xp.searchsorted(self._running, rows + rng.random(len(rows))) % self._width


def nyt_shaped(n_docs=NYT_DOCUMENTS):
    """A synthetic corpus shaped like UCI's NYTimes: at full size, 100M tokens in 62M cells.

    It has 256 planted topics in 16 sections, Zipfian words, log-normal lengths and geometric
    repeats. It is drawn on the GPU if there is one, and that is another draw than the CPU's.
    """
    xp = np if gpu_problem() else __import__("cupy")
    bulk, per_document = xp.random.default_rng(0), np.random.default_rng(0)
    section_of_topic = xp.arange(_PLANTED_TOPICS) % _SECTIONS

    by_section = 1 / (xp.arange(NYT_WORDS) + 30.0) * bulk.gamma(0.3, size=(_SECTIONS, NYT_WORDS))
    own_taste = bulk.gamma(0.2, size=(_PLANTED_TOPICS, NYT_WORDS)) + 0.005
    words_of_topic = _Tables(xp, by_section[section_of_topic] * own_taste)

    section = xp.asarray((_SECTIONS * per_document.random(n_docs) ** 1.5).astype(int))
    affinity = xp.where(section[:, None] == section_of_topic, 0.3, 0.01)
    topics_of_document = _Tables(xp, bulk.gamma(affinity) + 1e-9)

    n_draws = per_document.lognormal(5.32, 0.6, n_docs).clip(min=1).astype(np.int64)
    docs = np.repeat(np.arange(n_docs, dtype=np.int32), n_draws)
    words = words_of_topic.draw(bulk, topics_of_document.draw(bulk, xp.asarray(docs)))
    times = 1 + (xp.log1p(-bulk.random(len(docs))) / np.log(0.265)).astype(np.int32)

    # Sorted where they were drawn, which spares SciPy a slow sort.
    order = xp.argsort(xp.asarray(docs).astype(np.int64) * NYT_WORDS + words)
    cells = to_host(times[order]), to_host(words[order].astype(np.int32))
    counts = sparse.csr_matrix((*cells, np.append(0, np.cumsum(n_draws))), (n_docs, NYT_WORDS))
    counts.sum_duplicates()
    return counts
