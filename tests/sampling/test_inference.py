"""The inference kernels, against a plain float64 version."""

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda.model import completion, inference, questions
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.topic_model import TopicModel
from tests.corpora import zipfian


def random_topics(device, n_topics):
    rng = np.random.default_rng(n_topics)
    counts = rng.geometric(0.05, (400, n_topics)) * (rng.random((400, n_topics)) < 0.3)
    model = TopicModel(sparse.csr_matrix(counts), rng.uniform(0.05, 0.5, n_topics), 0.1)
    return Inference(model, device, n_threads=2)


def word_probs(topics):
    components = topics.model.components().T
    return components / components.sum(axis=0)


def hidden_halves(topics, counts):
    """Their log-likelihood and their tokens."""
    partition = questions.CorpusPart(counts, counts, labels=None, columns={}, unknown=None)
    return questions.answers([completion.Completion()], topics, partition)[0][:2]


def plain_shares(topics, document, steps):
    probs = word_probs(topics)
    shares = np.full(probs.shape[1], 1 / probs.shape[1])
    for _ in range(steps):
        shares = shares * ((document / (probs @ shares)) @ probs) + topics.model.doc_topic_prior
        shares /= shares.sum()
    return shares


@pytest.mark.parametrize("n_topics", [1, 3, 17, 128, 300, 1030])
def test_shares_are_the_fixed_point_of_expectation_maximisation(device, n_topics):
    topics, counts = random_topics(device, n_topics), zipfian(12, mean_length=150)
    expected = [plain_shares(topics, document, 300) for document in counts.toarray()]
    assert np.abs(topics.shares(counts) - expected).sum(axis=1).max() < 0.03


@pytest.mark.parametrize("n_topics", [5, 600])
def test_the_score_is_that_of_the_hidden_half(device, n_topics):
    topics, counts = random_topics(device, n_topics), zipfian(12, mean_length=150)
    hidden = counts.astype(np.float32)
    hidden.data = completion.hidden_counts(
        counts.indptr.astype(np.int64), counts.indices, hidden.data
    )
    shares = topics.shares(counts - hidden)
    expected = (hidden.toarray() * np.log(shares @ word_probs(topics).T)).sum()
    assert hidden_halves(topics, counts) == pytest.approx((expected, hidden.sum()), rel=1e-4)
    assert 0.45 < hidden.sum() / counts.sum() < 0.55


def test_documents_taken_a_few_at_a_time_get_the_same_shares(device, monkeypatch):
    topics, counts = random_topics(device, 20), zipfian(30)
    whole, score = topics.shares(counts), hidden_halves(topics, counts)
    monkeypatch.setattr(inference, "_MOST_ENTRIES", 2000)
    assert np.array_equal(topics.shares(counts), whole)
    assert hidden_halves(topics, counts) == pytest.approx(score)
