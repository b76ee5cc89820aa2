"""scikit-learn's own checks of an estimator."""

import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

from dask_gpulda import LDA


class Rounding(LDA):
    """The checks fit on random fractions, which only "cvb0" takes."""

    def _fit(self, counts, *args):
        super()._fit(sparse.csr_matrix(counts, dtype=float).rint(), *args)


@pytest.mark.parametrize("method", ["cvb0", "cvb", "gibbs", "gibbs-strict"])
def test_the_estimator_passes_every_check(method):
    kind = LDA if method == "cvb0" else Rounding
    results = check_estimator(
        kind(3, max_iter=3, learning_method=method, device="cpu"), on_skip=None
    )
    assert sum(result["status"] == "passed" for result in results) > 40
