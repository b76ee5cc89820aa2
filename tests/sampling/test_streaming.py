"""Past `memory_limit`, tokens pass through the GPU from host memory."""

import numpy as np
import pytest

from dask_gpulda import LDA
from dask_gpulda.cluster import costs
from dask_gpulda.cluster.budget import Budget
from dask_gpulda.errors import DeviceError
from dask_gpulda.sampling import tiles
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.protocol import Priors
from tests.corpora import same_model, zipfian
from tests.sampling.test_contract import Bench

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", [{}, {"n_shards": 2}, {"n_shards": 2, "schedule": "allreduce"}])
def test_a_streamed_fit_equals_a_resident_one(method, layout, monkeypatch):
    from dask_gpulda.gpu import streaming

    counts, uploads, fill = zipfian(n_docs=500, n_words=50), [], streaming._Staging.fill
    monkeypatch.setattr(costs, "CHUNK_TOKENS", 1500)
    monkeypatch.setattr(streaming._Staging, "fill", lambda *args: uploads.append(1) or fill(*args))
    options = {"learning_method": method, "device": "cuda", "random_state": 0, **layout}
    resident = LDA(4, max_iter=4, evaluate_every=4, **options).fit(counts)
    assert not uploads

    n_shards = resident.n_shards_
    work = costs.Work(counts.sum(), counts.nnz, *counts.shape, 4, "cuda", method)
    schedule = work.schedule(resident.schedule_, n_shards)
    budget = Budget(work, schedule, work.chunks_per_shard(n_shards))
    limit = int(
        n_shards * (work.model_bytes(schedule) + 2 * budget.chunk_bytes()) + budget.workspace_bytes
    )
    streamed = LDA(4, max_iter=4, evaluate_every=4, memory_limit=limit, **options).fit(counts)
    assert uploads
    assert same_model(streamed, resident)
    assert streamed.history_[0]["log_likelihood"] == resident.history_[0]["log_likelihood"]


def test_work_that_cannot_fit_is_refused_with_the_sizes_and_the_remedy():
    with pytest.raises(DeviceError, match=r"400 words by 1,000 topics.*raise memory_limit"):
        LDA(1000, device="cuda", memory_limit="1MB").fit(zipfian())


@pytest.mark.parametrize("method", METHODS)
def test_a_sweep_over_the_blocks_of_a_streamed_chunk_uploads_each_word_once(method, monkeypatch):
    from dask_gpulda.gpu import memory, streaming

    monkeypatch.setattr(tiles, "BAND_ENTRIES", 500)
    counts, priors = zipfian(200, 700), Priors(np.full(5, 0.1), 0.01)
    resident, streamed = (Bench("cuda", method, counts, 5, n_blocks=3) for _ in range(2))
    resident.sweeps(1, priors)

    def fill(slab, tokens, state, real=streaming._Staging.fill):
        arrays = [tokens.words.packed] if method == "gibbs" else [tokens.words, tokens.cells]
        word_bytes.extend(array.nbytes for array in arrays)
        return real(slab, tokens, state)

    def work(tokens, state):
        streamed.tokens, streamed.state = tokens, state
        streamed.sample(block, priors, 1)

    monkeypatch.setattr(streaming._Staging, "fill", fill)
    chunk, state = memory.store(streamed.tokens, False), memory.store(streamed.state, False)
    word_bytes = []
    for block in range(3):
        memory.update([chunk], [state], work, in_place=True, block=block)
    assert sum(word_bytes) == (2 * counts.sum() if method == "gibbs" else 16 * counts.nnz)
    assert np.array_equal(state, resident.state.get())
    assert np.array_equal(memory.store(chunk, True).words.get(), resident.tokens.words.get())
