"""Every container of documents gives the same counts, and bad input one clear error."""

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from dask_gpulda.base.devices import on_gpu
from dask_gpulda.errors import InputError
from dask_gpulda.text import CountVectorizer, default_vectorizer, documents, is_text
from tests.text.support import bags, dense

TEXTS = [None, "red fish red", "", "blue fish"]
LISTS = [None, ["red", "fish", "red"], [], ["blue", "fish"]]
COUNTS = [[0, 0, 0], [0, 1, 2], [0, 0, 0], [1, 1, 0]]
FILLED = [text or "" for text in TEXTS]


def arrow_lists():
    return pd.Series(LISTS, dtype=pd.ArrowDtype(pa.list_(pa.string())))


CONTAINERS = {
    "list": lambda: TEXTS,
    "generator": lambda: (text for text in TEXTS),
    "NaN for null": lambda: [np.nan, *TEXTS[1:]],
    "bytes": lambda: [text.encode() for text in FILLED],
    "array": lambda: np.array(FILLED),
    "column array": lambda: np.array(TEXTS, object)[:, None],
    "Series": lambda: pd.Series(TEXTS, index=[7, 7, 2, 1]),
    "object Series": lambda: pd.Series(TEXTS, dtype=object),
    "Python-string Series": lambda: pd.Series(TEXTS, dtype="string[python]"),
    "categories": lambda: pd.Series(TEXTS, dtype="category"),
    "frame": lambda: pd.DataFrame({"body": TEXTS}),
    "Arrow slice": lambda: pa.array(["other words", *FILLED, "more"])[1:5],
    "Arrow chunks": lambda: pa.chunked_array([TEXTS[:2], TEXTS[2:]]),
    "Arrow dictionary": lambda: pa.array(TEXTS).dictionary_encode(),
    "Arrow view": lambda: pa.array(TEXTS, pa.string_view()),
    "Arrow table": lambda: pa.table({"body": TEXTS}),
    "token lists": lambda: LISTS,
    "strings and lists": lambda: [*TEXTS[:2], *LISTS[2:]],
    "Series of arrays": lambda: pa.array(LISTS).to_pandas(),
    "Arrow lists": arrow_lists,
    "Dask Series": lambda: dd.from_pandas(pd.Series(TEXTS), npartitions=4),
    "Dask frame": lambda: dd.from_pandas(pd.DataFrame({"body": TEXTS}), npartitions=2),
    "Dask lists": lambda: dd.from_pandas(arrow_lists(), npartitions=4),
    "Dask array": lambda: da.from_array(np.array(FILLED), chunks=3),
    "Bag": lambda: db.from_sequence(TEXTS, npartitions=3),
    "lazy Bag": lambda: db.from_sequence(FILLED, npartitions=2).map(str.split),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_counts(name, device):
    texts = CONTAINERS[name]()
    assert is_text(texts)
    vectorizer = CountVectorizer(device=device)
    counts = vectorizer.fit_transform(texts)
    assert dask.is_dask_collection(counts) == dask.is_dask_collection(texts)
    assert dense(counts).tolist() == COUNTS
    assert dense(vectorizer.transform(CONTAINERS[name]())).tolist() == COUNTS


@pytest.mark.parametrize("values", [TEXTS, LISTS], ids=["strings", "lists"])
def test_polars_containers_give_the_same_counts(values):
    polars = pytest.importorskip("polars")
    series = polars.Series("body", values)
    for texts in (series, series.to_frame()):
        assert is_text(texts)
        assert dense(CountVectorizer(device="cpu").fit_transform(texts)).tolist() == COUNTS
    assert not is_text(polars.Series([[1, 2]])) and not is_text(polars.DataFrame({"a": [1]}))


def test_a_vocabulary_may_map_columns_to_words():
    corpora = pytest.importorskip("gensim.corpora")
    for words in ({2: "red", 0: "blue", 1: "fish"}, corpora.Dictionary([["red", "fish", "blue"]])):
        assert dense(CountVectorizer(vocabulary=words).fit_transform(TEXTS)).tolist() == COUNTS


@pytest.mark.gpu
@pytest.mark.parametrize("values", [TEXTS, LISTS], ids=["strings", "lists"])
def test_cudf_containers_give_the_same_counts(values, device):
    import cudf
    import dask_cudf

    longer = cudf.Series([values[-1], *values], index=[5, 4, 3, 2, 1])
    series = longer.iloc[1:]
    lazy = dask_cudf.from_cudf(series.reset_index(drop=True), npartitions=4)
    containers = [series, series.to_frame("body"), lazy, lazy.to_frame("body")]
    if values is TEXTS:
        # In this order: cuDF's own astype("category") moves the nulls of a slice.
        containers.append(longer.astype("category").iloc[1:])
    for texts in containers:
        assert is_text(texts)
        assert dense(CountVectorizer(device=device).fit_transform(texts)).tolist() == COUNTS
    assert not is_text(cudf.Series([1])) and not is_text(cudf.DataFrame({"a": [1.0]}))
    assert not is_text(CountVectorizer(device="cuda").fit_transform(TEXTS))


@pytest.mark.gpu
def test_cudf_text_is_sliced_joined_and_picked_from_without_cudf():
    import cudf

    series = cudf.Series(["skipped", "ab", None, "größe", "", "cd"])
    column = documents.joined([series.iloc[1:4], series.iloc[:0], cudf.Series([""]), series[5:]])
    assert documents.to_list(column) == ["ab", "", "größe", "", "cd"]
    assert documents.to_list(column[2:9]) == ["größe", "", "cd"]
    for rows in ([], [4, 2], [0] * 3000):
        assert column.take(rows).to_pylist() == [documents.to_list(column)[row] for row in rows]


def test_counts_are_scipy_integers_or_cupy_floats(device):
    counts = CountVectorizer(device=device).fit_transform(TEXTS)
    assert counts.format == "csr" and on_gpu(counts) == (device == "cuda")
    assert counts.dtype == {"cpu": np.int64, "cuda": np.float32}[device]


@pytest.mark.parametrize("texts", [[], [None], ["", ""], ["unknown"], pd.Series([np.nan])], ids=str)
def test_documents_with_no_known_word_keep_their_rows(texts, device):
    counts = CountVectorizer(device=device).fit(TEXTS).count_partition(texts, device)
    assert counts.shape == (len(texts), 3) and counts.nnz == 0


def test_a_frame_with_a_repeated_column_name_is_still_text():
    assert is_text(pd.DataFrame([["ab", "cd"]], columns=["body", "body"]))


def test_token_lists_are_taken_as_they_are():
    vectorizer = default_vectorizer(device="cpu")
    counts = vectorizer.fit_transform([["New York", "x", "42", None, "the"]])
    assert bags(vectorizer, counts) == [{"New York": 1, "x": 1, "42": 1}]


def test_tokens_with_spaces_share_a_column_with_the_same_ngram(device):
    vectorizer = CountVectorizer(ngram_range=(2, 2), device=device)
    counts = vectorizer.fit_transform([["a b", "c", "a", "b c"]])
    assert bags(vectorizer, counts) == [{"a b c": 2, "c a": 1}]


def test_file_names_are_read_as_in_scikit_learn(tmp_path):
    (tmp_path / "a.txt").write_bytes("café".encode("cp1252"))
    vectorizer = CountVectorizer(input="filename", encoding="cp1252", device="cpu")
    assert vectorizer.fit(pd.Series([str(tmp_path / "a.txt")])).vocabulary_ == {"café": 0}


@pytest.mark.parametrize(
    "X",
    [
        np.ones((2, 3)),
        np.ones((2, 3), object),
        [[1, 2], [0, 3]],
        [[], [1.5]],
        scipy.sparse.eye(3),
        pd.DataFrame({"a": [1], "b": [2.0]}),
        pd.Series([1, 2]),
        pa.table({"a": [1]}),
        da.ones((4, 2)),
        dd.from_pandas(pd.DataFrame({"a": [1]})),
        None,
    ],
    ids=lambda X: type(X).__name__,
)
def test_numbers_are_not_text(X):
    assert not is_text(X)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ("one document", "got one str"),
        (5, "got int"),
        (["words", 5], "5 is int"),
        ([["words", 5]], "token must be a string"),
        ([b"caf\xe9"], "not utf-8"),
        (pd.DataFrame({"id": ["1"], "body": ["ab"]}), r"\['id', 'body'\]"),
        (da.ones(3), "float64"),
        ([], "no documents"),
        ([None, "", "a !"], "3 documents have no token"),
    ],
)
def test_bad_documents_are_named(texts, cause):
    with pytest.raises(InputError, match=cause):
        CountVectorizer(device="cpu").fit(texts)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"min_df": -1}, "min_df"),
        ({"min_df": 2, "max_df": 1}, "max_df corresponds to <"),
        ({"min_df": 3}, "no terms remain of 3 in 4 documents.*min_df=3"),
        ({"ngram_range": (2, 1)}, "ngram_range"),
        ({"token_pattern": "("}, "token_pattern"),
        ({"token_pattern": "(a)(b)"}, "capturing group"),
        ({"token_pattern": None}, "tokenizer is needed"),
        ({"stop_words": "klingon"}, "klingon.*de, el, en"),
        ({"vocabulary": ["a", "b", "a"]}, "duplicate term in vocabulary: 'a'"),
        ({"vocabulary": {"a": 1}}, "indices"),
        ({"vocabulary": {1: "a"}}, "indices"),
        ({"stop_words": ["a", 1]}, "stop_words must hold only strings"),
        ({"vocabulary": []}, "empty vocabulary"),
        ({"device": "tpu"}, "device"),
        ({"max_df": 1.5}, "max_df must be a number of documents, a share"),
        ({"max_features": 0}, "max_features"),
        ({"lowercase": "no"}, "lowercase must be True or False, not 'no'"),
        ({"tokenizer": "jieba"}, "tokenizer must be a function"),
        ({"analyzer": ["word"]}, "analyzer"),
        ({"extra_stop_words": "mln"}, "a list of words, not 'mln'"),
    ],
)
def test_bad_parameters_are_named(parameters, cause):
    with pytest.raises(InputError, match=cause):
        CountVectorizer(**parameters).fit(TEXTS)
