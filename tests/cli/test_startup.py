"""The command imports no more than it uses."""

import subprocess
import sys

SCRIPT = """
import sys
from dask_gpulda.cli.startup import defer_imports
defer_imports()
import dask_gpulda.lda, dask_gpulda.estimator.fitting, dask_gpulda.io.read
assert "scipy.stats._stats_py" not in sys.modules
import scipy.stats as early
from scipy.stats.distributions import norm
assert early.norm is norm and norm.cdf(0) == 0.5
"""


def test_a_deferred_import_is_made_only_when_it_is_used():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
