import itertools

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from dask_gpulda import LDA
from dask_gpulda.errors import InputError
from dask_gpulda.model import inference, quality
from dask_gpulda.model.topic_model import TopicModel
from tests.corpora import lazy


def moved(matrix, device):
    if device == "cpu":
        return matrix
    import cupyx.scipy.sparse

    return cupyx.scipy.sparse.csr_matrix(matrix.astype(np.float32))


@pytest.fixture(scope="module")
def random_case():
    """Counts, and enough overlapping topics to be compared in several steps."""
    rng = np.random.default_rng(1)
    counts = sparse.csr_matrix(rng.poisson(np.geomspace(1, 0.02, 150), (200, 150)))
    return counts, np.array([rng.permutation(150)[:10] for _ in range(60)])


def npmi_by_definition(counts, top_columns):
    present = counts.toarray() > 0

    def pair(a, b):
        joint = (present[:, a] & present[:, b]).mean() + 1e-12
        return np.log(joint / present[:, a].mean() / present[:, b].mean()) / -np.log(joint)

    return [np.mean([pair(*ab) for ab in itertools.combinations(top, 2)]) for top in top_columns]


@pytest.mark.parametrize("measure", ["c_npmi", "u_mass"])
def test_coherence_equals_gensims(model, texts, measure):
    gensim = pytest.importorskip("gensim")
    tokens = [text.split() for text in texts]
    theirs = gensim.models.CoherenceModel(
        topics=model.top_words(12),
        texts=tokens,
        dictionary=gensim.corpora.Dictionary(tokens),
        coherence=measure,
        window_size=max(map(len, tokens)),
        topn=12,
        processes=1,
    ).get_coherence_per_topic()
    np.testing.assert_allclose(model.coherence(texts, measure, n_words=12), theirs, rtol=1e-9)


@pytest.mark.parametrize(("measure", "window"), [("c_v", None), ("c_v", 4), ("c_npmi", 10)])
def test_sliding_windows_equal_gensims(model_on_device, texts, measure, window):
    gensim = pytest.importorskip("gensim")
    texts = [text.replace("oven", "unknown oven") for text in texts]
    tokens = [text.split() if text != "?" else [] for text in texts]
    theirs = gensim.models.CoherenceModel(
        topics=model_on_device.top_words(12),
        texts=tokens,
        dictionary=gensim.corpora.Dictionary(tokens),
        coherence=measure,
        window_size=window,
        processes=1,
    ).get_coherence_per_topic()
    for X in (tokens, dd.from_pandas(pd.Series(texts), npartitions=3)):
        ours = model_on_device.coherence(X, measure, n_words=12, window=window)
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_coherence_follows_its_definition(random_case, device, monkeypatch):
    monkeypatch.setattr(quality, "_WORDS_AT_ONCE", 1000)
    counts, top_columns = random_case
    expected = npmi_by_definition(counts, top_columns)
    np.testing.assert_allclose(quality.coherence(moved(counts, device), top_columns), expected)


def test_partitions_and_slices_change_no_coherence(model_on_device, counts, monkeypatch):
    expected = model_on_device.coherence(counts)
    monkeypatch.setattr(inference, "_MOST_ENTRIES", 64 * 50)
    parts = lazy(counts, [0, 1, *range(20, 201, 20)])
    np.testing.assert_array_equal(model_on_device.coherence(parts), expected)


def test_text_and_counts_give_the_same_coherence(model_on_device, texts, counts):
    series = dd.from_pandas(pd.Series(texts), npartitions=3)
    expected = model_on_device.coherence(counts)
    np.testing.assert_array_equal(model_on_device.coherence(texts), expected)
    np.testing.assert_array_equal(model_on_device.coherence(series), expected)


@pytest.mark.parametrize(
    "form",
    [
        sparse.coo_array,
        lambda counts: counts.toarray(),
        lambda counts: da.from_array(counts.toarray(), chunks=(100, 15)),
        lambda counts: dd.from_dask_array(da.from_array(counts.toarray(), chunks=(100, -1))),
    ],
)
def test_counts_may_come_in_any_form(model, counts, form):
    np.testing.assert_array_equal(model.coherence(form(counts)), model.coherence(counts))
    assert model.report(X=form(counts)) == model.report(X=counts)


def test_a_cluster_gives_the_same_coherence(model, counts, client):
    np.testing.assert_array_equal(model.coherence(lazy(counts, [90, 90])), model.coherence(counts))


@pytest.mark.parametrize("measure", ["c_npmi", "u_mass"])
def test_words_that_never_meet_or_never_occur_score_finitely(measure, device):
    counts = sparse.csr_matrix([[1, 2, 0, 0], [0, 0, 1, 0], [0, 0, 3, 0]])
    top_columns = np.array([[0, 1], [0, 2], [3, 0]])
    together, apart, absent = quality.coherence(moved(counts, device), top_columns, measure)
    assert together == pytest.approx({"c_npmi": 1, "u_mass": 0}[measure], abs=1e-9)
    assert -30 < apart < -0.9
    assert absent == 0


def test_stored_zeros_and_repeated_cells_do_not_count():
    untidy = sparse.csr_matrix(([1, 1, 0, 1, 1], [0, 0, 1, 0, 1], [0, 3, 5, 5]), shape=(3, 2))
    top_columns = np.array([[0, 1]])
    expected = npmi_by_definition(untidy, top_columns)
    np.testing.assert_allclose(quality.coherence(untidy, top_columns), expected)
    assert untidy.data.tolist() == [1, 1, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "c_uci"}, "measure must be .* not 'c_uci'"),
        ({"measure": "u_mass", "window": 10}, "takes no window"),
        ({"measure": "c_v", "X": np.ones((2, 40))}, "needs their order"),
        ({"n_words": 1}, "at least 2 words"),
        ({"n_words": 0}, "n_words must be a whole number of at least 1"),
        ({"n_words": 2.5}, "n_words must be a whole number of at least 1"),
        ({"X": ["nothing known here"]}, "no document of the corpus holds"),
    ],
)
def test_coherence_names_what_it_cannot_use(model, texts, options, message):
    with pytest.raises(InputError, match=message):
        model.coherence(**{"X": texts, **options})


def test_diversity_falls_as_topics_share_words(model):
    assert model.topic_diversity(5) == 1
    assert model.topic_diversity(1000) == 1 / 4


def test_shares_are_parts_of_the_tokens_even_past_32_bits():
    word_topic = sparse.csr_matrix([[2**31 - 1, 0, 0]] * 3 + [[0, 2**31 - 1, 0]], dtype=np.int32)
    assert TopicModel(word_topic, np.ones(3), 1).shares.tolist() == [0.75, 0.25, 0]


def test_topic_shares_agree_with_the_documents(model, counts):
    tokens = np.asarray(counts.sum(axis=1)).ravel() @ model.transform(counts)
    np.testing.assert_allclose(model.topic_shares(), tokens / tokens.sum(), atol=0.03)


@pytest.mark.parametrize(
    "method", ["topic_shares", "topic_diversity", "report", "topics_frame", "to_gensim"]
)
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(LDA(), method)()
