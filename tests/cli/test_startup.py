"""The command imports no more than it uses."""

import subprocess
import sys

SCRIPT = """
import sys
from dask_gpulda.cli.startup import defer_imports
defer_imports()
import dask_gpulda.lda, dask_gpulda.estimator.fitting, dask_gpulda.io.read
assert not {"scipy.stats._stats_py", "scipy.optimize", "numba"} & sys.modules.keys()
import scipy.stats as early
from scipy.stats.distributions import norm
assert early.norm is norm and norm.cdf(0) == 0.5
from sklearn.metrics import f1_score  # which imports a part of sklearn.preprocessing
from sklearn.feature_extraction.text import TfidfTransformer
assert TfidfTransformer().fit_transform([[3, 4]]).data.tolist() == [0.6, 0.8]
assert f1_score([0, 1], [0, 1]) == 1
"""


def test_a_deferred_import_is_made_only_when_it_is_used():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
