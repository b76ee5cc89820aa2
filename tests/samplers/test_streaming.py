"""Past `memory_limit`, tokens pass through the GPU from host memory."""

import pytest

from dask_gpulda import LDA
from dask_gpulda.backend import METHODS
from dask_gpulda.cluster import costs
from dask_gpulda.errors import DeviceError
from tests.corpora import same_model, zipfian

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", [{}, {"n_shards": 2}, {"n_shards": 2, "schedule": "allreduce"}])
def test_a_streamed_fit_equals_a_resident_one(method, layout, monkeypatch):
    from dask_gpulda.gpu import memory

    counts, uploads, fill = zipfian(n_docs=500, n_words=50), [], memory._Slab.fill
    monkeypatch.setattr(costs, "CHUNK_TOKENS", 1500)
    monkeypatch.setattr(memory._Slab, "fill", lambda *args: uploads.append(1) or fill(*args))
    options = {"learning_method": method, "device": "cuda", "random_state": 0, **layout}
    resident = LDA(4, max_iter=4, evaluate_every=4, **options).fit(counts)
    assert not uploads

    n_shards = resident.n_shards_
    work = costs.Work(counts.sum(), counts.nnz, *counts.shape, 4, "cuda", resident.schedule, method)
    each = work.model_bytes(n_shards) + 2 * work.chunk_bytes(n_shards)
    limit = int(n_shards * each + work.workspace_bytes(n_shards))
    streamed = LDA(4, max_iter=4, evaluate_every=4, memory_limit=limit, **options).fit(counts)
    assert uploads
    assert same_model(streamed, resident)
    assert streamed.history_[0]["log_likelihood"] == resident.history_[0]["log_likelihood"]


def test_work_that_cannot_fit_is_refused_with_the_sizes_and_the_remedy():
    with pytest.raises(DeviceError, match=r"400 words by 1,000 topics.*raise memory_limit"):
        LDA(1000, device="cuda", memory_limit="1MB").fit(zipfian())
