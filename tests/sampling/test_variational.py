"""`"cvb"` and `"cvb0"` against a serial float64 reference."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from dask_gpulda import LDA
from dask_gpulda.base.devices import to_host
from dask_gpulda.errors import InputError
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.protocol import Priors
from tests.corpora import planted, purity, zipfian
from tests.sampling.support import Chain, variational_sweep

both = pytest.mark.parametrize("method", ["cvb", "cvb0"])


def error(chain, counts, priors, second_order, base=0):
    """After one more sweep, the largest share of a cell that the reference puts elsewhere."""
    epochs = [[tile[:, 2] for tile in epoch] for epoch in chain.epochs()]
    expected = variational_sweep(counts, chain.distributions(), priors, second_order, epochs, base)
    chain.step(priors)
    assert chain.is_exact()
    return np.abs(chain.distributions() - expected).sum(axis=1).max()


def uneven(n_topics):
    return Priors(np.linspace(0.1, 0.6, n_topics), 0.05)


@both
@pytest.mark.parametrize(
    ("n_topics", "n_processors"), [(2, 1), (7, 4), (128, 1), (200, 5), (700, 2), (4100, 3)]
)
def test_each_sweep_is_that_of_the_reference(device, method, n_topics, n_processors):
    counts = zipfian(n_docs=20, n_words=60, mean_length=30)
    chain = Chain(device, method, counts, n_topics, n_processors)
    for _ in range(2):
        assert error(chain, counts, uneven(n_topics), method == "cvb") < 3e-3


@both
def test_the_reference_tells_the_two_methods_apart(device, method):
    counts = zipfian(n_docs=20, n_words=60)
    assert error(Chain(device, method, counts, 7, 1), counts, uneven(7), method != "cvb") > 0.1


@both
def test_base_counts_have_a_mean_and_no_variance(device, method):
    counts, base = zipfian(n_docs=20, n_words=60), np.arange(300).reshape(60, 5) % 7
    chain = Chain(device, method, counts, 5, 3, base)
    assert error(chain, counts, uneven(5), method == "cvb", base) < 3e-3


@both
def test_bands_of_documents_are_taken_in_turn(device, method, monkeypatch):
    monkeypatch.setattr(tiles, "BAND_ENTRIES", 40)
    counts = zipfian(n_docs=30, n_words=60)
    chain = Chain(device, method, counts, 5, 2)
    assert len(chain.tokens.grids) > 3
    assert error(chain, counts, uneven(5), method == "cvb") < 3e-3


def test_a_fractional_cell_leaves_the_counts_whole(device):
    counts = zipfian(n_docs=20, n_words=60) * 0.37
    assert error(Chain(device, "cvb0", counts, 6, 3), counts, uneven(6), False) < 3e-3


def test_corrections_beyond_the_range_of_float32_are_followed(device):
    counts = sparse.csr_matrix(np.tile(np.eye(8, dtype=np.int64), (1, 2)) * 2)
    chain = Chain(device, "cvb", counts, 300, 1)
    chain.state[...] = chain.state.min()
    chain.word_topic = chain.recount()
    chain.totals = chain.word_topic.sum(axis=0)
    assert error(chain, counts, Priors(np.linspace(1e-4, 2e-4, 300), 1e-5), True) < 0.05


@both
@pytest.mark.parametrize("prior", [1e-40, 1e20])
def test_no_prior_breaks_a_distribution(device, method, prior):
    chain = Chain(device, method, zipfian(30), 17, 3)
    for _ in range(4):
        chain.step(Priors(np.full(17, prior), prior))
    assert chain.is_exact()
    assert np.allclose(chain.distributions().sum(axis=1), 1, atol=5e-4)


@both
def test_whole_document_counts_keep_the_lengths_and_the_means(device, method):
    counts = zipfian(n_docs=400, mean_length=10)
    chain = Chain(device, method, counts, 40, 2)
    chain.step(uneven(40))
    whole = to_host(chain.sampler.doc_topic(chain.tokens, chain.state)).toarray()
    cells, means = counts.tocoo(), np.zeros(whole.shape)
    np.add.at(means, cells.row, cells.data[:, None] * chain.distributions())
    assert np.abs(whole - means).max() < 1
    assert whole.sum() == pytest.approx(counts.sum(), abs=2)


def test_cvb0_finds_topics_in_tf_idf_weights_and_cvb_points_to_it(device):
    weights = TfidfTransformer().fit_transform(planted())
    options = {"max_iter": 40, "device": device, "random_state": 0}
    lda = LDA(4, learning_method="cvb0", **options).fit(weights)
    assert purity(lda) > 0.9
    assert np.allclose(lda.word_topic_.sum(axis=1), weights.sum(axis=0).T, rtol=1e-3)
    with pytest.raises(InputError, match=r"needs whole counts.*cvb0"):
        LDA(4, learning_method="cvb", **options).fit(weights)
