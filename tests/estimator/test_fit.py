"""Fitting in this process: inputs, repeatability and errors."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction import text as sklearn_text

from dask_gpulda import LDA, CountVectorizer
from dask_gpulda.base.devices import gpu_problem
from dask_gpulda.cluster import costs
from dask_gpulda.errors import DeviceError, InputError
from tests.corpora import SUBJECTS, lazy, same_model, texts, zipfian


def quick(device="cpu", **options):
    return LDA(**{"n_components": 5, "max_iter": 3, "random_state": 0, **options}, device=device)


def test_text_gives_its_subjects(device):
    lda = LDA(3, max_iter=100, random_state=0, device=device).fit(texts())
    assert {frozenset(words) for words in lda.top_words(8)} == {
        frozenset(words.split()) for words in SUBJECTS.values()
    }
    assert (lda.device_, lda.n_iter_, lda.n_shards_, lda.balance_) == (device, 100, 1, 1)
    assert lda.components_.shape == (3, lda.n_features_in_) == (3, len(lda.vocabulary_))


def with_duplicates(counts):
    cells = counts.tocoo()
    tokens = np.repeat(cells.row, cells.data)[::-1], np.repeat(cells.col, cells.data)[::-1]
    return sparse.coo_matrix((np.ones(counts.sum(), np.int8), tokens), counts.shape)


FORMS = {
    "dense": lambda counts: counts.toarray(),
    "lists": lambda counts: counts.toarray().tolist(),
    "floats": lambda counts: counts.astype(np.float32),
    "csc array": sparse.csc_array,
    "unsorted with duplicates": with_duplicates,
    "frame": lambda counts: pd.DataFrame(counts.toarray()),
    "sparse frame": pd.DataFrame.sparse.from_spmatrix,
    "dask frame": lambda counts: dd.from_pandas(pd.DataFrame(counts.toarray()), npartitions=3),
    "dask tiles": lambda counts: da.from_array(counts.toarray(), chunks=(25, 30)),
    "dask with empty partitions": lambda counts: lazy(counts, [0, 7, 7, 8]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_counts_gives_the_same_model(device, form):
    counts = zipfian(60, 50)
    lda = quick(device, n_shards=3).fit(FORMS[form](counts))
    assert same_model(lda, quick(device, n_shards=3).fit(counts))


@pytest.mark.gpu
def test_counts_on_the_gpu_give_the_same_model():
    import cupy
    import cupyx.scipy.sparse

    counts = zipfian()
    expected = quick("cuda").fit(counts)
    for there in (cupyx.scipy.sparse.csr_matrix(counts.astype("f")), cupy.array(counts.toarray())):
        assert same_model(quick("cuda").fit(there), expected)
        assert np.array_equal(expected.transform(there), expected.transform(counts))


@pytest.mark.parametrize("form", [iter, pd.Series, lambda t: dd.from_pandas(pd.Series(t), 4)])
def test_every_form_of_the_same_text_gives_the_same_model(form):
    assert same_model(quick().fit(form(texts())), quick().fit(texts()))


@pytest.mark.parametrize("kind", [CountVectorizer, sklearn_text.CountVectorizer])
def test_a_given_vectorizer_is_copied_and_used(kind):
    vectorizer = kind(stop_words=["nasa"])
    lda = quick(vectorizer=vectorizer).fit(texts())
    assert "nasa" not in lda.vocabulary_
    assert "moon" in lda.vocabulary_
    assert not hasattr(vectorizer, "vocabulary_")


def test_windows_and_evaluations_change_no_sweep():
    counts = zipfian(60, 50)
    for shards in (1, 2):
        straight = quick(max_iter=170, n_shards=shards).fit(counts)
        assert same_model(
            quick(max_iter=170, n_shards=shards, evaluate_every=7).fit(counts), straight
        )


@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
def test_many_chunks_hold_every_token(device, schedule, monkeypatch):
    monkeypatch.setattr(costs, "CHUNK_TOKENS", 1000)
    counts = zipfian()
    lda = quick(device, n_shards=2, schedule=schedule).fit(counts)
    assert np.array_equal(lda.word_topic_.sum(axis=1), counts.sum(axis=0).T)
    assert lda.balance_ > 0.95


@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
def test_more_shards_than_documents_or_words_still_trains(device, schedule):
    lda = quick(device, n_shards=5, schedule=schedule).fit([[3, 0, 1], [0, 2, 2]])
    assert np.allclose(lda.components_.sum(axis=0) - 5 * lda.topic_word_prior_, [3, 2, 3])


def test_an_unset_seed_is_drawn_and_recorded():
    first, second = (quick(random_state=None).fit(zipfian()) for _ in range(2))
    assert not same_model(first, second)
    assert same_model(first, quick(random_state=first.seed_).fit(zipfian()))


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([[1, -2]], "Negative values.*-2"),
        ([[1, np.nan]], "NaN"),
        ([[1, np.inf]], "infinity"),
        ([[0.25, 1]], "whole counts.*0.25.*'cvb0'"),
        ([[0, 0], [0, 0]], "no token.*2 documents"),
        (np.empty((0, 3)), "no token"),
        ([[1e15, 1]], "more than 1,073,741,824 tokens"),
        ([[2**30]] * 2, "occurs 2,147,483,648 times"),
        ([1, 2, 3], "2D array"),
    ],
)
def test_bad_counts_are_named(counts, message):
    with pytest.raises(InputError, match=message):
        quick().fit(counts)


def test_a_corpus_larger_than_memory_is_refused_before_it_is_built():
    with pytest.raises(DeviceError, match="host memory.*more workers"):
        quick().fit(sparse.identity(100_000, format="csr") * 10**9)


def test_a_vocabulary_pruned_to_nothing_is_named():
    with pytest.raises(InputError, match="min_df"):
        quick(vectorizer=CountVectorizer(min_df=80)).fit(texts())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_components", 0), ("n_components", 40_000), ("n_components", 2.5), ("max_iter", -1)),
        *(("doc_topic_prior", 0), ("doc_topic_prior", [1, 2]), ("topic_word_prior", np.nan)),
        *(("learning_method", "exact"), ("schedule", "ring"), ("accumulator", "tree")),
        *(("n_shards", 0), ("n_jobs", 0), ("memory_limit", "much"), ("checkpoint_every", "soon")),
        *(("random_state", -1), ("perp_tol", -0.1), ("seed_words", {9: ["moon"]})),
        *(("vectorizer", "english"), ("device", "tpu")),
        *(("average", "yes"), ("n_init", 0), ("transport", "post")),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(InputError, match=name):
        quick().set_params(**{name: value}).fit(texts())


@pytest.mark.skipif(not gpu_problem(), reason="there is a GPU")
def test_cuda_without_a_gpu_says_why():
    with pytest.raises(DeviceError, match="needs a GPU, but .*(CuPy|CUDA)"):
        quick("cuda").fit(texts())


def test_verbose_shows_the_device_the_speed_and_the_time_left(capsys):
    quick(verbose=1).fit(texts())
    assert "sweep 3/3 on cpu" in (shown := capsys.readouterr().err)
    assert "tokens/s" in shown and "s left" in shown
