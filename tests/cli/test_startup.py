"""The command imports no more than it uses."""

import subprocess
import sys

SCRIPT = """
from dask_gpulda.cli.startup import after_imports, before_imports, skip_dask_docstrings
before_imports()
skip_dask_docstrings()
import dask_gpulda.lda, dask_gpulda.estimator.fitting, dask_gpulda.io.read, distributed
assert not {"scipy.stats._stats_py", "scipy.optimize", "numba", "rmm.mr"} & sys.modules.keys()
import dask.array, gc, importlib.util, rmm
assert dask.array.mean.__doc__ is None
after_imports()
assert gc.get_threshold()[0] <= 10_000 < gc.get_freeze_count()
assert importlib.util.find_spec("rmm") and rmm.mr.POOL == 7
import scipy.stats as early
from scipy.stats.distributions import norm
assert early.norm is norm and norm.cdf(0) == 0.5
from sklearn.metrics import f1_score  # which imports a part of sklearn.preprocessing
from sklearn.feature_extraction.text import TfidfTransformer
assert TfidfTransformer().fit_transform([[3, 4]]).data.tolist() == [0.6, 0.8]
assert f1_score([0, 1], [0, 1]) == 1
"""


def test_a_deferred_import_is_made_only_when_it_is_used(tmp_path):
    (tmp_path / "rmm").mkdir()
    (tmp_path / "rmm/__init__.py").write_text("from rmm import mr")
    (tmp_path / "rmm/mr.py").write_text("POOL = 7")
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}){SCRIPT}"
    subprocess.run([sys.executable, "-c", script], check=True)
