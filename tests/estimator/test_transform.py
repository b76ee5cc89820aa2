"""`transform`, `score` and scikit-learn's conventions."""

import pickle

import dask
import dask.bag as db
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from dask_gpulda import LDA, CountVectorizer
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import partitions
from tests.corpora import lazy, same_model, texts, zipfian

PRIOR = np.array([0.1, 0.2, 0.7])
COLUMNS = ["topic_0", "topic_1", "topic_2"]


@pytest.fixture
def lda(device):
    return LDA(3, max_iter=30, doc_topic_prior=PRIOR, random_state=0, device=device).fit(texts())


def test_a_row_is_the_same_alone_again_and_in_another_order(lda):
    documents = texts(20, seed=1)
    shares = lda.transform(documents)
    assert shares.dtype == np.float32
    assert np.allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert np.array_equal(lda.transform(documents[::-1])[::-1], shares)
    assert np.array_equal(lda.transform(documents[4:5])[0], shares[4])


def test_a_document_with_no_known_word_keeps_its_row_and_gets_the_prior(lda):
    assert np.allclose(lda.transform(["", None, "zebra xylophone"]), PRIOR)
    assert lda.transform(pd.Series([], dtype=str)).shape == (0, 3)


def test_a_series_gives_a_frame_with_its_index(lda):
    series = pd.Series(texts(4), index=list("wxyz"))
    frame = lda.transform(series)
    assert (list(frame.columns), list(frame.index)) == (COLUMNS, list("wxyz"))
    assert np.array_equal(frame, lda.transform(list(series)))


def refuse(*args, **kwargs):
    raise AssertionError("something was computed")


def test_a_dask_series_gives_a_lazy_frame_with_its_index_and_partitions(lda):
    series = pd.Series(texts(12), index=range(100, 112))
    partitioned = dd.from_pandas(series, npartitions=3)
    with dask.config.set(scheduler=refuse):
        frame = lda.transform(partitioned)
    assert frame.divisions == partitioned.divisions
    pd.testing.assert_frame_equal(frame.compute(), lda.transform(series))
    bag = db.from_sequence(list(series), npartitions=2)
    assert np.array_equal(lda.transform(bag).compute(), lda.transform(series))


def test_a_dask_array_gives_a_lazy_array_and_the_same_score(device):
    counts = zipfian()
    lda = LDA(4, max_iter=3, device=device).fit(counts)
    with dask.config.set(scheduler=refuse):
        shares = lda.transform(lazy(counts, [100, 100]))
    assert shares.shape == (300, 4)
    assert np.array_equal(shares.compute(), lda.transform(counts))
    assert lda.score(lazy(counts[::-1], [40])) == pytest.approx(lda.score(counts), rel=1e-9)


def test_top_keeps_the_largest_shares(lda):
    documents = texts(6)
    shares, top = lda.transform(documents), lda.transform(documents, top=2)
    assert np.array_equal(top.toarray(), np.where(shares > shares.min(1, keepdims=True), shares, 0))
    frame = lda.transform(dd.from_pandas(pd.Series(documents), 2), top=2).compute()
    assert list(frame.columns) == ["top_topic_1", "top_share_1", "top_topic_2", "top_share_2"]
    assert np.array_equal(frame["top_topic_1"], shares.argmax(axis=1))


def test_another_number_of_columns_is_an_error_with_both_numbers(lda):
    with pytest.raises(InputError, match="X has 5 features.*expecting 24"):
        lda.transform(np.ones((2, 5)))


def test_bad_input_to_transform_is_named():
    lda = LDA(2, max_iter=1)
    with pytest.raises(NotFittedError):
        lda.transform([[1, 2]])
    with pytest.raises(InputError, match="fitted on counts"):
        lda.fit([[1, 2]]).transform(["text"])
    with pytest.raises(InputError, match="Negative"):
        lda.transform([[1, -2]])
    with pytest.raises(InputError, match="no token to score"):
        lda.score([[0, 0]])


def test_named_columns_are_words_and_are_matched_by_name():
    frame = pd.DataFrame(zipfian(30, 4).toarray(), columns=list("abcd"))
    lda = LDA(2, max_iter=5).fit(frame)
    assert set(lda.top_words(4)[0]) == set("abcd")
    pd.testing.assert_frame_equal(lda.transform(frame[list("dcba")]), lda.transform(frame))


def test_perplexity_is_near_the_words_of_a_subject_and_ignores_the_number_of_documents(lda):
    held_out = texts(60, seed=1)
    assert 8 < lda.perplexity(held_out) < 10
    assert lda.perplexity(held_out * 3) == pytest.approx(np.exp(-lda.score(held_out)))


def test_set_output_gives_frames_and_survives_a_clone():
    counts = zipfian(30)
    lda = clone(LDA(3, max_iter=2).set_output(transform="pandas"))
    frame = lda.fit_transform(counts)
    assert list(frame.columns) == list(lda.get_feature_names_out()) == COLUMNS
    assert np.array_equal(lda.transform(lazy(counts, [9])).compute(), frame)


def test_it_works_in_a_pipeline(device):
    steps = CountVectorizer(device=device), LDA(3, max_iter=50, random_state=0, device=device)
    pipeline = make_pipeline(*steps, LogisticRegression()).fit(texts(), np.arange(90) % 3)
    assert pipeline.score(texts(seed=1), np.arange(90) % 3) == 1


def test_a_grid_search_finds_the_number_of_subjects(device):
    lda = LDA(max_iter=40, doc_topic_prior=0.2, random_state=0, device=device)
    search = GridSearchCV(lda, {"n_components": [1, 3, 30]}, cv=2).fit(texts())
    assert search.best_params_ == {"n_components": 3}


def test_pickle_and_joblib_keep_the_model_and_hold_nothing_of_cuda(lda, tmp_path):
    expected, data = lda.transform(texts(5)), pickle.dumps(lda)
    assert b"cupy" not in data and b"cudf" not in data
    joblib.dump(lda, tmp_path / "lda.joblib")
    for copy in (pickle.loads(data), joblib.load(tmp_path / "lda.joblib")):
        assert same_model(copy, lda)
        assert np.allclose(copy.set_params(device="cpu").transform(texts(5)), expected, atol=2e-3)


def test_a_document_with_no_known_word_has_no_top_topic(lda):
    series = pd.Series(["", None, "zebra", "moon rocket"])
    assert np.diff(lda.transform(list(series), top=2).indptr).tolist() == [0, 0, 0, 2]
    for X in (series, dd.from_pandas(series, npartitions=2)):
        (frame,) = dask.compute(lda.transform(X, top=2))
        assert frame.isna().sum(axis=1).tolist() == [4, 4, 4, 0]
    stored_zero = sparse.csr_matrix(([0, 3], [1, 1], [0, 1, 2]), shape=(2, 24))
    assert np.diff(lda.transform(stored_zero, top=1).indptr).tolist() == [0, 1]


def test_a_large_model_is_sent_again_when_the_workers_have_lost_it(client, monkeypatch):
    monkeypatch.setattr(partitions, "_GRAPH_BYTES", 0)
    monkeypatch.setattr(partitions, "_PART_BYTES", 2000)
    counts = zipfian(30)
    lda = LDA(4, max_iter=2, device="cpu").fit(counts)
    shares = lda.transform(lazy(counts, [10]))
    # Scattered data has no recipe, and dies with its worker.
    tasks = client.cluster.scheduler.tasks
    assert np.array_equal(shares.compute(), lda.transform(counts))
    recipes = [task.run_spec for key, task in list(tasks.items()) if "model-" in str(key)]
    assert len(recipes) > 2 and None not in recipes


def test_the_default_vectorizer_takes_nested_parameters():
    lda = LDA(2, max_iter=1).set_params(vectorizer__extra_stop_words=["moon"]).fit(texts())
    assert "moon" not in lda.vocabulary_ and "nasa" in lda.vocabulary_
    assert lda.vectorizer.stop_words == "auto"


def test_assigned_components_draw_a_warning(lda):
    with pytest.warns(UserWarning, match="ignore.*from_topic_word"):
        lda.components_ /= lda.components_.sum(axis=1, keepdims=True)
    assert np.allclose(lda.components_.sum(axis=1), 1)
