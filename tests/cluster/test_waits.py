"""Whatever becomes of the cluster, a wait ends with its result or with one of our errors."""

import threading
from contextlib import ExitStack

import dask
import pytest
from distributed import Client, wait

from benchmarks.chaos import IMPATIENT, paused
from dask_gpulda.base import client as waits
from dask_gpulda.base.client import ask_workers, compute, default_threads, gather, usable_threads
from dask_gpulda.errors import ClusterError, InputError
from tests.cluster.test_workers import eventually
from tests.conftest import start_cluster


@pytest.fixture
def client():
    with (
        dask.config.set(IMPATIENT),
        start_cluster(2, processes=False, protocol="tcp") as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_task_that_is_queued_on_a_paused_worker_moves_to_another(client):
    stalled, other = client.nthreads()
    with paused(client, stalled):
        # As when a task is on its way while the worker pauses.
        scheduler = client.cluster.scheduler
        assert eventually(lambda: len(scheduler.running) == 1)
        scheduler.running.add(scheduler.workers[stalled])
        future = client.submit(abs, -1, workers=[stalled], allow_other_workers=True)
        assert eventually(lambda: client.processing()[stalled])
        scheduler.running.discard(scheduler.workers[stalled])
        assert gather(client, future) == 1
        assert client.who_has()[future.key] == (other,)


def test_workers_that_all_stay_paused_are_named(client):
    with ExitStack() as stack, dask.config.set({"gpulda.worker-timeout": "0.3s"}):
        for worker in client.nthreads():
            stack.enter_context(paused(client, worker))
        with pytest.raises(ClusterError, match=f"{worker} is paused.*memory"):
            compute(dask.delayed(abs)(-1))


def test_a_worker_that_falls_silent_is_named(client, monkeypatch):
    monkeypatch.setattr(waits, "_LONGEST_PAUSE", 0)
    silent = next(iter(client.cluster.workers.values()))
    silent.loop.add_callback(silent.periodic_callbacks["heartbeat"].stop)
    with pytest.raises(ClusterError, match="has not answered"):
        gather(client, client.submit(abs, -1, resources={"that no worker has": 1}))


def test_an_adaptive_cluster_is_woken_from_zero():
    with start_cluster(0, processes=False, protocol="tcp") as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=100)
        assert usable_threads(client) == 1
        assert list(ask_workers(client, lambda: 7).values()) == [7]


def test_a_scheduler_that_dies_is_named_during_a_wait_and_after_it():
    quick_to_give_up = dask.config.set({"distributed.comm.timeouts.connect": "1s"})
    with quick_to_give_up, start_cluster(0, processes=False, protocol="tcp") as cluster:
        client = Client(cluster.scheduler_address)
        threading.Timer(0.1, cluster.sync, [cluster.scheduler.close]).start()
        for _ in range(2):
            with pytest.raises(ClusterError, match="scheduler was lost"):
                compute(dask.delayed(abs)(-1), scheduler=client)
        with pytest.raises(ClusterError, match="scheduler was lost"):
            ask_workers(client, int)
        client.close()


def test_scattered_data_that_is_lost_is_named(client):
    worker, _ = client.nthreads()
    (lost,) = client.scatter([1], workers=[worker])
    client.sync(client.cluster.scheduler.remove_worker, worker, stimulus_id="test")
    with pytest.raises(ClusterError, match="cannot be computed again"):
        compute(dask.delayed(abs)(lost))


def test_input_that_cannot_be_read_again_is_named_although_dask_garbles_the_error(client, tmp_path):
    doomed, other = client.nthreads()
    (file := tmp_path / "input").write_text("1")
    read = client.submit(file.read_text, workers=[doomed], allow_other_workers=True)
    near = client.submit(int, read, workers=[doomed], allow_other_workers=True)
    far = client.submit(float, near, workers=[other])
    wait(far)
    file.unlink()
    client.sync(client.cluster.scheduler.remove_worker, doomed, stimulus_id="test")
    with pytest.raises((InputError, FileNotFoundError), match="No such file"):
        gather(client, client.submit(max, read, far))


def test_threads_stay_within_a_containers_quota(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 3)
    assert default_threads() == 3
