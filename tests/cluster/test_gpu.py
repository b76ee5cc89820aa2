"""Raw text to a saved model through cuDF, dask-cuda and the CUDA kernel."""

import os
import signal
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client

from benchmarks.timing import Watcher
from benchmarks.workers import LOOPBACK, cuda_workers
from dask_gpulda import LDA
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.base.devices import gpu_problem
from dask_gpulda.cluster import costs
from dask_gpulda.cluster.shards import capacities
from tests.cluster.test_workers import here
from tests.corpora import same_model, zipfian

pytestmark = pytest.mark.gpu


def make():
    return LDA(50, max_iter=40, n_shards=2, checkpoint_every=10, random_state=0, device="cuda")


def fit_without_a_gpu(path, folder):
    """On two workers, from a client and a scheduler that see no GPU; then with one killed."""
    assert gpu_problem()
    text = dd.read_parquet(path)["text"].repartition(npartitions=3)
    with cuda_workers(2) as client:
        victim, reports = min(client.run(os.getpid).values()), []

        def kill_once(progress):
            if progress.sweep == 20 and not progress.recoveries:
                os.kill(victim, signal.SIGKILL)
            reports.append(progress)

        lda = make().fit(text)
        lda.save(f"{folder}/two-workers")
        assert np.allclose(lda.transform(text).head().sum(axis=1), 1, atol=1e-4)
        assert lda.transform(["nasa launched the shuttle"]).shape == (1, 50)
        make().set_callbacks(Watcher(kill_once)).fit(text).save(f"{folder}/one-killed")
        assert reports[-1].recoveries == 1


def test_a_fit_streams_what_is_past_dask_cudas_limit(monkeypatch):
    from dask_cuda import LocalCUDACluster

    monkeypatch.setattr(costs, "CHUNK_TOKENS", 50_000)
    counts, options = zipfian(20_000, 300), {"device_memory_limit": "2MB", **LOOPBACK}
    with LocalCUDACluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        (room,) = capacities(DaskRunner(client), "cuda", None).values()
        assert room.unspilled == 2_000_000
        lda = make().set_params(n_shards=1).fit(counts)
        assert same_model(lda, here(make().set_params(n_shards=1), counts))


def test_one_worker_two_workers_and_a_killed_worker_give_one_model(corpus_file, tmp_path):
    import dask_cudf
    from dask_cuda import LocalCUDACluster

    path = corpus_file("20newsgroups.parquet")
    call = f"from {__name__} import *; fit_without_a_gpu({str(path)!r}, {str(tmp_path)!r})"
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    with subprocess.Popen([sys.executable, "-c", call], env=hidden) as elsewhere:
        with LocalCUDACluster(n_workers=1, **LOOPBACK) as cluster, Client(cluster):
            text = dask_cudf.read_parquet(path)["text"]
            lda = make().fit(text)
            lda.save(tmp_path / "one-worker")
            shares = lda.transform(text).compute()
        assert elsewhere.wait() == 0

    assert type(shares).__module__.startswith("cudf")
    assert any({"space", "nasa"} <= set(words) for words in lda.top_words(15))
    for name in ("one-worker", "two-workers", "one-killed"):
        loaded = LDA.load(tmp_path / name)
        assert (loaded.device_, loaded.n_shards_) == ("cuda", 2)
        assert same_model(loaded, lda), name
