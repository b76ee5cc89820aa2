import gc
import os
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster

from dask_gpulda.base.devices import gpu_problem

CORPORA = Path(os.environ.get("GPULDA_CORPORA", Path(__file__).parents[2] / "shared" / "data"))

# A local cluster gives up on a worker that is down 15 s after it was killed, even if it was killed
# a second time meanwhile.
dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
# Dask's profiler and its check of the event loop take a tenth of a core for each idle cluster.
dask.config.set({"distributed.worker.profile.enabled": False})
dask.config.set({"distributed.admin.tick.interval": "500ms"})


def pytest_collection_finish():
    """Walking the libraries' objects again and again would take a tenth of the tests' time."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000)


def pytest_collection_modifyitems(items):
    needing_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if needing_gpu and (problem := gpu_problem()):
        for item in needing_gpu:
            item.add_marker(pytest.mark.skip(reason=f"no GPU: {problem}"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test once on each device."""
    return request.param


@pytest.fixture(scope="session")
def corpus_file():
    """Finds a public corpus by file name, and skips the test where it is absent."""

    def find(name):
        if not (CORPORA / name).exists():
            pytest.skip(f"{name} is not in the folder that GPULDA_CORPORA names")
        return CORPORA / name

    return find


def start_cluster(n_workers, **options):
    """Real worker processes, on loopback."""
    options = {"threads_per_worker": 1, "memory_limit": 0, "silence_logs": 50, **options}
    return LocalCluster(
        n_workers=n_workers, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
    )


@pytest.fixture(scope="session")
def cluster():
    with start_cluster(2) as shared:
        yield shared


@pytest.fixture
def client(cluster):
    """The current client, for one test, of two workers that the tests share. Do not kill them."""
    with Client(cluster) as connected:
        yield connected
