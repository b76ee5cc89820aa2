"""Large texts in four scripts, made from small real ones, with a vocabulary that keeps growing.

Tiling alone adds no terms. So each copy has a letter changed in some of its words, and the changes
are drawn from a pool in which a few are common and most are rare, as new words are.
"""

import gzip
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks import corpora
from dask_gpulda.text.documents import STRING, unpack

#: Changes in a gigabyte, and the size of their pool. German then has about three million terms.
CHANGES, POOL = 8_000_000, 8_000_000
CYRILLIC = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzäöüßABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "абцдефгхийклмнопщрстувшжызэёючАБЦДЕФГХИЙКЛМНОПЩРСТУВШЖЫЗ",
)


def real_texts(language):
    if language == "English":
        return corpora.newsgroups()["text"].tolist()
    if language == "Japanese":
        return pd.read_parquet(corpora.corpus_file("ja_jsquad.parquet"))["text"].tolist()
    with gzip.open(corpora.corpus_file("de_10kgnad.csv.gz"), "rt", encoding="utf-8") as lines:
        german = [line.partition(";")[2] for line in lines]
    return german if language == "German" else [text.translate(CYRILLIC) for text in german]


def _letters(data):
    """The last byte of each small letter or ideograph, and the lowest of 16 values it may take."""
    before, two_before = np.roll(data, 1), np.roll(data, 2)
    lowest = np.select(
        [
            (data >= ord("a")) & (data <= ord("z")),
            (before == 0xD0) & (data >= 0xB0),
            (two_before >= 0xE5) & (two_before <= 0xE9),
        ],
        [ord("e"), 0xB0, 0xA0],
    )
    return np.flatnonzero(lowest), lowest[lowest > 0].astype(np.uint8)


def partitions(language, n_partitions, n_bytes, growing=True):
    """Arrow arrays of about `n_bytes` each."""
    offsets, data = unpack(pa.array(real_texts(language), STRING))
    n_copies = max(1, round(n_bytes / len(data)))
    ends = (offsets[1:] + len(data) * np.arange(n_copies)[:, None]).ravel()
    places, lowest = _letters(data) if growing else (None, None)

    def partition(seed):
        tiled, rng = np.tile(data, n_copies), np.random.default_rng(seed)
        if growing:
            n = CHANGES * len(tiled) // 10**9
            change = (POOL * rng.random(n) ** 3).astype(np.int64) * 2_654_435_761
            letter = change % len(places)
            where = places[letter] + len(data) * rng.integers(n_copies, size=n)
            tiled[where] = lowest[letter] + change // len(places) % 16
        buffers = pa.py_buffer(np.append(0, ends)), pa.py_buffer(tiled)
        return pa.LargeStringArray.from_buffers(len(ends), *buffers)

    if not growing:
        return [partition(0)] * n_partitions
    with ThreadPoolExecutor() as pool:
        return list(pool.map(partition, range(n_partitions)))
