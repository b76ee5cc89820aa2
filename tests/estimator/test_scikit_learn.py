"""scikit-learn's own checks of an estimator, and scripts that were written for its LDA."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.estimator_checks import check_estimator

from dask_gpulda import LDA, LatentDirichletAllocation
from dask_gpulda.estimator import inputs
from tests.corpora import planted, purity, same_model

pytestmark = pytest.mark.filterwarnings("ignore:.*(topics are empty|have no word)")

#: The checks that `LDA` fails by default, since they fit on random fractions.
FIT_ON_FRACTIONS = """
    dict_unchanged dont_overwrite_parameters dtype_object estimator_sparse_array
    estimator_sparse_matrix estimator_sparse_tag estimators_dtypes estimators_fit_returns_self
    estimators_nan_inf estimators_overwrite_params estimators_pickle f_contiguous_array_estimator
    fit2d_1feature fit2d_1sample fit2d_predict1d fit_check_is_fitted fit_idempotent
    fit_score_takes_y methods_sample_order_invariance methods_subset_invariance n_features_in
    n_features_in_after_fitting pipeline_consistency readonly_memmap_input
    transformer_data_not_an_array transformer_general transformer_n_iter transformer_preserve_dtypes
"""


def failures(method):
    lda = LDA(3, max_iter=3, learning_method=method, device="cpu")
    results = check_estimator(lda, on_skip=None, on_fail=None)
    assert len(results) > 40
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_with_cvb0_the_estimator_passes_every_check():
    assert failures("cvb0") == {}


def test_with_gibbs_sampling_it_fails_the_checks_that_fit_on_fractions():
    failed = failures("gibbs")
    assert set(failed) == {f"check_{name}" for name in FIT_ON_FRACTIONS.split()}
    assert all("whole counts" in f"{error} {error.__cause__}" for error in failed.values())


@pytest.mark.parametrize("method", ["cvb", "gibbs", "gibbs-strict"])
def test_the_other_methods_pass_them_once_their_input_is_rounded(method, monkeypatch):
    as_matrix = inputs.as_matrix
    monkeypatch.setattr(
        inputs, "as_matrix", lambda X: sparse.csr_matrix(as_matrix(X), dtype=float).rint()
    )
    assert failures(method) == {}


@pytest.mark.parametrize("kind", [LDA, LatentDirichletAllocation])
def test_all_of_scikit_learns_parameters_are_taken_with_one_warning(kind):
    theirs = decomposition.LatentDirichletAllocation(4, learning_method="online", max_iter=5)
    lda = kind(**theirs.set_params(random_state=0).get_params())
    with pytest.warns(UserWarning) as caught:
        lda.fit(planted(80))
    (warning,) = caught
    assert warning.filename == __file__
    assert all(
        name in str(warning.message) for name in ("learning_decay", "perp_tol", "250 sweeps")
    )
    assert same_model(lda, LDA(4, max_iter=250, random_state=0).fit(planted(80)))
    assert lda.max_iter == 5


@pytest.mark.filterwarnings("error")
def test_a_plain_script_gets_a_model_as_good_as_scikit_learns():
    counts, held_out = planted(80), planted(40, seed=1)
    ours = LatentDirichletAllocation(4, max_iter=5, random_state=0).fit(counts)
    theirs = decomposition.LatentDirichletAllocation(4, max_iter=5, random_state=0).fit(counts)
    assert ours.perplexity(held_out, sub_sampling=False) <= LDA.from_sklearn(theirs).perplexity(
        held_out
    )
    assert ours.bound_ == ours.perplexity(counts)
    expected_counts = ours.transform(held_out, normalize=False)
    np.testing.assert_allclose(expected_counts.sum(axis=1), 40 + ours.doc_topic_prior_.sum(), 1e-5)


def test_a_script_may_fit_on_tf_idf():
    weights = TfidfTransformer().fit_transform(planted(80))
    assert purity(LatentDirichletAllocation(4, max_iter=1, random_state=0).fit(weights)) > 0.9


def test_a_lone_perp_tol_is_named_in_a_warning():
    with pytest.warns(UserWarning, match="perp_tol needs evaluate_every"):
        assert LDA(4, max_iter=30, perp_tol=0.1).fit(planted(20)).n_iter_ == 30


def test_a_bare_max_iter_of_scikit_learns_size_draws_a_warning():
    with pytest.warns(ConvergenceWarning, match="LatentDirichletAllocation"):
        LDA(4, max_iter=5).fit(planted(20) * 200)
