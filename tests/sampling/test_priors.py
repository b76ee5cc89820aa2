import numpy as np
import pytest
from scipy import optimize, sparse, stats

from dask_gpulda import LDA
from dask_gpulda.cpu import statistics
from dask_gpulda.sampling import histograms, priors
from dask_gpulda.sampling.hooks import Evidence
from dask_gpulda.sampling.protocol import Priors

BOTH = priors.Learning(doc_topic=True, topic_word=True)
ALPHA, BETA = np.array([0.05, 0.1, 0.2, 0.6]), 0.05


@pytest.fixture(scope="module")
def planted():
    """Counts by document and topic, by word and topic, and by document and word."""
    rng = np.random.default_rng(0)
    doc_topic = rng.multinomial(40, rng.dirichlet(ALPHA, 600))
    cells = rng.multinomial(doc_topic, rng.dirichlet(np.full(300, BETA), 4))
    return doc_topic, cells.sum(axis=0).T, sparse.csr_matrix(cells.sum(axis=1))


def summary(doc_topic, word_topic):
    parts = [statistics.of_documents(sparse.csr_matrix(doc_topic)), statistics.of_words(word_topic)]
    return Evidence(1, histograms.merge(parts), word_topic.sum(axis=0), len(word_topic), ())


def log_evidence(rows, prior):
    """Of the sequences behind the counts, so without the number of ways to order them."""
    even = np.full(rows.shape[1], 1 / rows.shape[1])
    orders = stats.multinomial.logpmf(rows, rows.sum(axis=1), even) - rows @ np.log(even)
    return (stats.dirichlet_multinomial.logpmf(rows, prior, rows.sum(axis=1)) - orders).sum()


def test_the_log_likelihood_is_that_of_two_dirichlet_multinomials(planted):
    doc_topic, word_topic, _ = planted
    expected = log_evidence(doc_topic, ALPHA) + log_evidence(word_topic.T, np.full(300, BETA))
    found = priors.JointLikelihood().per_token(Priors(ALPHA, BETA), summary(doc_topic, word_topic))
    assert found == pytest.approx(expected / doc_topic.sum())


@pytest.mark.parametrize("start", [1e-3, 1.0])
def test_an_update_finds_the_most_likely_priors(planted, start):
    counts = summary(*planted[:2])

    def loss(logs):
        return -priors.JointLikelihood().per_token(
            Priors(np.exp(logs[:4]), np.exp(logs[4])), counts
        )

    best = np.exp(optimize.minimize(loss, np.log([*ALPHA, BETA]), tol=1e-8).x)
    alpha, beta, _ = BOTH.learned(Priors(np.full(4, start), start), counts)
    np.testing.assert_allclose([*alpha, beta], best, rtol=0.06)


def test_updates_grow_rarer_and_follow_the_cooling():
    assert [s for s in range(1, 1000) if BOTH.runs_after(s)] == [160, 320, 640]
    assert max(sweep for sweep in range(1, 1000) if priors.Cooling().runs_after(sweep)) < 160


def test_an_update_halves_the_word_prior_at_most_but_the_model_gets_its_own(planted, monkeypatch):
    seen = []
    monkeypatch.setattr(
        priors.Learning,
        "learned",
        lambda hook, now, _: seen.append(now.topic_word) or Priors(ALPHA, 1e-3),
    )
    lda = LDA(4, max_iter=320, device="cpu", random_state=0).fit(planted[2][:20])
    assert seen == [seen[0], seen[0] / 2, seen[0] / 4]
    assert lda.topic_word_prior_ == 1e-3
    assert BOTH.eased(Priors(ALPHA, 0.1), Priors(ALPHA, 0.08)).topic_word == 0.08


def test_an_unused_topic_keeps_a_positive_prior(planted):
    counts = summary(*(np.pad(matrix, [(0, 0), (0, 1)]) for matrix in planted[:2]))
    alpha = BOTH.learned(Priors(np.ones(5), 0.1), counts).doc_topic
    assert 0 < alpha[4] < 1e-4


@pytest.mark.parametrize("max_iter", [50, 200])
def test_short_and_long_fits_learn_the_planted_priors(planted, device, max_iter):
    # Four chains in ten split the largest topic, and so have other priors to learn.
    fits = [LDA(4, max_iter=max_iter, device=device, random_state=seed) for seed in range(6)]
    lda = max(fits, key=lambda lda: lda.fit(planted[2]).score(planted[2]))
    assert lda.doc_topic_prior_.max() > 3 * lda.doc_topic_prior_.min()
    assert ALPHA.sum() / 2 < lda.doc_topic_prior_.sum() < ALPHA.sum() * 2
    assert BETA / 2 < lda.topic_word_prior_ < BETA * 2


def test_a_given_prior_is_neither_cooled_nor_learned(planted):
    options = {"max_iter": 170, "device": "cpu", "random_state": 0}
    assert (
        LDA(4, doc_topic_prior=0.3, **options).fit(planted[2]).doc_topic_prior_.tolist()
        == [0.3] * 4
    )
    assert LDA(4, topic_word_prior=0.3, **options).fit(planted[2]).topic_word_prior_ == 0.3


@pytest.mark.parametrize("n_shards", [1, 2])
def test_the_last_estimate_of_a_short_fit_does_not_steer_its_resumption(
    planted, n_shards, tmp_path
):
    options = {"device": "cpu", "random_state": 0, "n_shards": n_shards}
    counts = planted[2][:100]
    straight = LDA(4, max_iter=170, **options).fit(counts)
    for max_iter in (30, 170):
        resumed = LDA(4, max_iter=max_iter, checkpoint_dir=tmp_path, **options).fit(counts)
    np.testing.assert_array_equal(resumed.components_, straight.components_)
    np.testing.assert_array_equal(resumed.doc_topic_prior_, straight.doc_topic_prior_)
