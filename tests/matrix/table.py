"""The feature matrix's rows, and the settings in which each must give the same result.

A row is a function in a file named `rows_*.py`. It uses features in a `Setting`, and returns what
they gave: models, frames, arrays, Dask collections, plain values, and lists or dicts of those.
"""

import copy
import dataclasses
import functools
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from dask_gpulda import LDA, read_corpus
from tests.corpora import SUBJECTS, lazy, texts

ROWS = {}
N_DOCS = 90
#: Where several partitions are cut. The second is empty.
CUTS = [25, 25, 70]


def row(function=None, *, close=False):
    """Add a row. With `close`, its floats may differ by the order in which they were summed."""
    if function is None:
        return functools.partial(row, close=close)
    ROWS[function.__name__] = function, close
    return function


def _documents():
    rng, subjects = np.random.default_rng(0), list(SUBJECTS)
    endings = [". New York rockets orbited.", ". New York ovens baked.", ""]
    frame = pd.DataFrame(
        {
            "id": np.arange(N_DOCS) + 100,
            "text": [text + endings[i % 3] for i, text in enumerate(texts(N_DOCS))],
            "subject": [subjects[i % 3] for i in range(N_DOCS)],
            "author": rng.choice(list("abcdefghijkl"), N_DOCS),
            "day": pd.date_range("2024-01-01", periods=N_DOCS, freq="2D").strftime("%Y-%m-%d"),
            "score": rng.normal(size=N_DOCS).round(2),
        }
    )
    frame.loc[[7, 40], "text"] = None, "zebra"
    return frame


DOCUMENTS = _documents()
_COUNTER = CountVectorizer().fit(DOCUMENTS["text"].fillna(""))
COUNTS, WORDS = _COUNTER.transform(DOCUMENTS["text"].fillna("")), _COUNTER.get_feature_names_out()
_MODELS = {}


@dataclasses.dataclass(frozen=True)
class Setting:
    device: str
    several: bool
    #: Empty, and shared with the workers.
    folder: Path

    @property
    def parts(self):
        """`DOCUMENTS` as this setting's partitions."""
        edges = [0, *(CUTS if self.several else []), N_DOCS]
        return [DOCUMENTS[first:end] for first, end in zip(edges, edges[1:], strict=False)]

    @property
    def frame(self):
        return dd.from_delayed(list(map(dask.delayed, self.parts)), meta=DOCUMENTS[:0])

    @property
    def text(self):
        return self.frame["text"]

    @property
    def counts(self):
        """A Dask array, whose columns are `WORDS`."""
        return lazy(COUNTS, CUTS if self.several else [])

    def files(self, suffix="parquet", write=lambda part, path: part.to_parquet(path, index=False)):
        """A folder with a file for each partition."""
        folder = self.folder / suffix
        folder.mkdir(exist_ok=True)
        for index, part in enumerate(self.parts):
            write(part, folder / f"{index}.{suffix}")
        return folder

    def corpus(self, **options):
        """`read_corpus` of the Parquet files."""
        options = {"partition_size": 3000 if self.several else "64MB", **options}
        return read_corpus(self.files(), **{"text_column": "text", **options})

    def lda(self, kind=LDA, **options):
        """A quick estimator that is not fitted yet."""
        quick = {"max_iter": 4, "n_shards": 1, "random_state": 0, "device": self.device}
        return kind(**({"n_components": 3} if kind is LDA else {}) | quick | options)

    @property
    def model(self):
        """An `LDA` of the texts, which is fitted once for each device. This copy is the row's."""
        if self.device not in _MODELS:
            _MODELS[self.device] = self.lda(max_iter=30).fit(DOCUMENTS["text"].tolist())
        return copy.copy(_MODELS[self.device])


def plain(value):
    """A row's result in this process's memory, as lists, dicts, frames, arrays and scalars."""
    if dask.is_dask_collection(value):
        value = value.compute()
    if hasattr(value, "to_pandas"):
        value = value.to_pandas()
    if isinstance(value, LDA):
        names = "components_", "word_topic_", "doc_topic_prior_", "topic_names_", "stability_"
        fields = {name: getattr(value, name) for name in (*names, "vocabulary_", "n_iter_")}
        return plain({**fields, "annexes": value.model_.annexes})
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    if sparse.issparse(value):
        return value.toarray()
    if isinstance(value, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(value)
        # The index of a corpus's rows starts anew in each partition.
        return frame.reset_index(drop=frame.index.names == [None])
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def assert_same(found, expected, close):
    """Compare two results of `plain`."""
    rtol, atol = (1e-6, 1e-9) if close else (0, 0)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, close)
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(
            found,
            expected,
            check_exact=not close,
            **({"rtol": rtol, "atol": atol} if close else {}),
        )
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol, atol)
    else:
        np.testing.assert_array_equal(found, expected)
