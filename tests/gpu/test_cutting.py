"""What a GPU keeps between the blocks of a window changes no draw."""

import pytest

from dask_gpulda import LDA
from dask_gpulda.cluster.visit import Visit
from tests.corpora import same_model, zipfian


@pytest.mark.gpu
@pytest.mark.parametrize("n_topics", [5, 40, 128])
def test_kept_counts_and_hot_rows_give_the_model_of_counting_anew(n_topics, monkeypatch):
    from dask_gpulda.gpu import gibbs

    def fit():
        options = {"max_iter": 8, "n_shards": 6, "schedule": "diagonal", "random_state": 0}
        return LDA(n_topics, device="cuda", **options).fit(zipfian(200, 500, mean_length=1500))

    made, hot_rows = [], gibbs.HotRows
    monkeypatch.setattr(gibbs, "HotRows", lambda counts: made.append(1) or hot_rows(counts))
    keeping = fit()
    assert made
    monkeypatch.setattr(Visit, "follow", lambda visit: None)
    assert same_model(keeping, fit())
