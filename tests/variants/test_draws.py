"""Single draws under labels and under covariates follow the exact conditional distribution."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import digamma, gammaln

from dask_gpulda.backend import make_sampler, twin
from dask_gpulda.base.cells import as_cells
from dask_gpulda.base.devices import to_host
from dask_gpulda.cluster.parts import make_chunk
from dask_gpulda.sampling import batches
from dask_gpulda.sampling.covariates import CovariatePrior
from dask_gpulda.sampling.labels import LabelPrior
from dask_gpulda.sampling.prior_rows import FRACTION_BITS
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.protocol import Settings
from dask_gpulda.sampling.regression import Regression
from dask_gpulda.sampling.row_learning import ROWS
from tests.sampling.test_draws import conditional, p_value

N_COPIES, LENGTH = 6000, 6


class Case:
    """Copies of a few documents, with these `rows` and so with the priors `alphas`.

    A document's first token is its only one of word 0, the only word of the block that is sampled.
    """

    def __init__(self, device, prior, priors, rows, alphas, n_copies=N_COPIES, length=LENGTH):
        rng, n_topics = np.random.default_rng(0), alphas.shape[1]
        self.xp, self.priors, self.alphas, self.length = twin(device).xp, priors, alphas, length
        allowed = [np.flatnonzero(alpha) for alpha in alphas]
        self.topics = np.array([rng.choice(rng.choice(own, 3), length) for own in allowed])
        self.doc_topic = np.array([np.bincount(row, minlength=n_topics) for row in self.topics])
        self.word_counts = rng.geometric(0.3, n_topics) * (rng.random(n_topics) < 0.5)
        self.word_counts[self.topics[:, 0]] = 2
        self.totals = self.word_counts + rng.integers(0, 30, n_topics)
        n_docs, edges = len(alphas) * n_copies, (0, 1, 2)
        cells = as_cells(sparse.csr_matrix(np.tile([1, length - 1], (n_docs, 1))))
        chunk = make_chunk(cells, np.full(n_docs, length), 0, np.arange(2, dtype=np.int32), edges)
        rows = sparse.csr_matrix(rows)[np.arange(n_docs) % len(alphas)]
        self.sampler = make_sampler(Settings(device, "gibbs", n_topics, 2, 1, edges, prior=prior))
        self.tokens = self.sampler.prepare(chunk._replace(columns={ROWS: rows}))
        self.first = to_host(self.sampler.start(self.tokens))
        self.state = self.xp.asarray(
            np.tile(self.topics.ravel(), n_copies).astype(self.first.dtype)
        )

    def draws(self):
        """For each document, the new topic of each copy's first token.

        Each kind of document has a batch of its own, and each batch here sees the same counts.
        """
        edges, n_topics = self.tokens.batch_edges[0], len(self.totals)
        for batch in self.tokens.batches(0):
            tokens = self.tokens._replace(batch_edges=(np.clip(edges, *batch).tolist(),))
            counts, totals = self.xp.array([self.word_counts], np.int32), self.xp.array(self.totals)
            before = np.bincount(to_host(self.state), minlength=n_topics)
            self.sampler.sample(tokens, self.state, 0, counts, totals, self.priors, 1)
            change = np.bincount(to_host(self.state), minlength=n_topics) - before
            assert np.array_equal(to_host(counts)[0], self.word_counts + change)
            assert np.array_equal(to_host(totals), self.totals + change)
        return to_host(self.state)[:: self.length].reshape(-1, len(self.alphas)).T

    def expected(self, doc, alpha=None):
        priors = Priors(self.alphas[doc] if alpha is None else alpha, self.priors.topic_word)
        return conditional(self.topics[doc], self.word_counts, self.totals, priors)

    def tables_and_exposure(self):
        alphas, sums = np.maximum(self.alphas, 1e-300), self.alphas.sum(axis=1, keepdims=True)
        tables = alphas * (digamma(alphas + self.doc_topic) - digamma(alphas))
        return tables, digamma(sums + self.length) - digamma(sums)

    def table_sums(self):
        sums = self.sampler.table_sums(self.tokens, self.state, self.priors)
        sums = to_host(sums) / 2**FRACTION_BITS / (len(self.state) / self.topics.size)
        gain = self.log_likelihood(self.alphas) - self.log_likelihood(self.priors.doc_topic[None])
        assert sums[-1].sum() == pytest.approx(gain, abs=0.01)
        return sums[:-1]

    def log_likelihood(self, alphas):
        alphas, sums = np.maximum(alphas, 1e-300), alphas.sum(axis=1, keepdims=True)
        of_counts = (gammaln(alphas + self.doc_topic) - gammaln(alphas)).sum(axis=1, keepdims=True)
        return (of_counts - gammaln(sums + self.length) + gammaln(sums)).sum()


@pytest.fixture(autouse=True)
def one_batch(monkeypatch):
    monkeypatch.setattr(batches, "batch_shape", lambda *sizes: (1, 1024))


def labeled(device, n_labels, topics_per_label, n_free, tags, **sizes):
    prior, rng = LabelPrior(n_labels, topics_per_label, n_free), np.random.default_rng(1)
    n_topics = n_labels * topics_per_label + n_free
    priors = Priors(rng.uniform(1, 9, n_topics) / n_topics, 0.1, rng.uniform(0.1, 1, n_topics))
    rows = np.zeros((len(tags), n_labels + 1))
    for row, own in zip(rows, tags, strict=True):
        row[[*own, n_labels] if own else []] = 1
    allowed = np.hstack([rows[:, :-1].repeat(topics_per_label, 1), rows[:, -1:].repeat(n_free, 1)])
    alphas = np.where(rows[:, -1:] > 0, allowed * priors.coefficients, priors.doc_topic)
    return Case(device, prior, priors, rows, alphas, **sizes)


def with_covariates(device, n_topics, spread=1.0, **sizes):
    rng = np.random.default_rng(n_topics)
    rows = np.array([[1, 0, 0.5], [1, 1, -1.5], [0, 0, 0]])
    coefficients = rng.normal(0, spread, (3, n_topics)).astype(np.float32)
    coefficients[0] = np.log(rng.uniform(1, 9, n_topics) / n_topics)
    priors = Priors(rng.uniform(1, 9, n_topics) / n_topics, 0.1, coefficients)
    alphas = np.where(rows[:, :1] > 0, np.exp(rows @ coefficients), priors.doc_topic)
    prior = CovariatePrior(Regression(3, np.array([0, 1, 2, 4, 5, 8])))
    return Case(device, prior, priors, rows, alphas, **sizes)


def assert_exact(case, draws):
    for doc, drawn in enumerate(draws):
        assert case.alphas[doc, drawn].all()
        if np.count_nonzero(case.alphas[doc]) > 1:
            assert p_value(drawn, case.expected(doc)) > 1e-4


@pytest.mark.parametrize("topics", [(7, 1, 0), (20, 2, 3), (20, 1, 108), (300, 1, 0), (90, 3, 70)])
def test_a_labelled_draw_is_exact_and_never_forbidden(device, topics):
    last = topics[0] - 1
    case = labeled(device, *topics, [[2], [0, last], [], list(range(1, last, 2))])
    assert_exact(case, case.draws())


@pytest.mark.parametrize("topics", [(10_000, 1, 2), (3, 2, 2100)])
def test_so_is_one_among_thousands_of_topics(device, topics):
    case = labeled(device, *topics, [[1], [0, 2, topics[0] - 1]], n_copies=3000)
    assert_exact(case, case.draws())


@pytest.mark.parametrize("n_labels", [20, 300])
def test_a_forbidden_topic_is_not_drawn_however_much_likelier(device, n_labels):
    case = labeled(device, n_labels, 1, 0, [[0, 3], list(range(15))])
    case.priors.coefficients[:] = 1e-30
    case.priors = case.priors._replace(topic_word=1e-30)
    case.word_counts[15:] = case.totals[15:] = 10**9
    case.totals[:15] = 10**9
    for alpha, drawn in zip(case.alphas, case.draws(), strict=True):
        assert alpha[drawn].all()


@pytest.mark.parametrize("topics", [(5, 2, 3), (300, 2, 1)])
def test_first_topics_are_even_among_the_allowed(device, topics):
    case = labeled(device, *topics, [[1], [0, 4], []], n_copies=2000)
    for alpha, first in zip(
        case.alphas, case.first.reshape(-1, 3, LENGTH).swapaxes(0, 1), strict=True
    ):
        assert alpha[first].all()
        assert p_value(first.ravel(), (alpha > 0) / np.count_nonzero(alpha)) > 1e-4


@pytest.mark.parametrize(
    ("n_topics", "spread"), [(5, 1), (33, 1), (128, 1), (200, 1), (1100, 1), (2100, 1), (300, 2.5)]
)
def test_a_draw_under_covariates_is_exact(device, n_topics, spread):
    """With the widest spread, most draws under the GPU's envelope are not kept."""
    case = with_covariates(device, n_topics, spread)
    assert_exact(case, case.draws())


@pytest.mark.parametrize("n_topics", [20, 300])
def test_the_tests_notice_the_common_prior_in_place_of_a_documents_own(device, n_topics):
    varied = with_covariates(device, n_topics)
    assert p_value(varied.draws()[1], varied.expected(1, varied.priors.doc_topic)) < 1e-9
    tagged = labeled(device, n_topics, 1, 0, [list(range(10))])
    common = tagged.priors.doc_topic * (tagged.alphas[0] > 0)
    assert p_value(tagged.draws()[0], tagged.expected(0, common)) < 1e-9


@pytest.mark.parametrize(("n_topics", "length"), [(5, 200), (128, 6), (1100, 40)])
def test_the_regressions_sums_are_its_gradient_and_curvature(device, n_topics, length):
    case = with_covariates(device, n_topics, n_copies=50, length=length)
    tables, exposure = case.tables_and_exposure()
    rows, means = np.array([[1, 0, 0.5], [1, 1, -1.5], [0, 0, 0]]), exposure * case.alphas
    first, second = np.triu_indices(3)
    expected = np.vstack([rows.T @ (tables - means), (rows[:, first] * rows[:, second]).T @ means])
    assert case.table_sums() == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("topics", [(5, 1, 0), (300, 2, 600)])
def test_the_labels_sums_are_over_documents_with_a_choice(device, topics):
    case = labeled(device, *topics, [[1], [0, 1, 4], []], n_copies=50, length=30)
    tables, exposure = case.tables_and_exposure()
    counted = [0, 1] if topics[2] else [1]
    expected = tables[counted].sum(axis=0), (exposure * (case.alphas > 0))[counted].sum(axis=0)
    assert case.table_sums() == pytest.approx(np.array(expected), rel=1e-3, abs=1e-6)
