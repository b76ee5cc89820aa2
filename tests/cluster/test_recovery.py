"""Workers are killed, retired and added, and the model stays the same, bit for bit."""

import gc
import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import dask
import dask.array as da
import pytest
from distributed import Client
from scipy import sparse
from sklearn.base import clone

from benchmarks.chaos import IMPATIENT, Chaos, killed, paused
from benchmarks.timing import Watcher
from benchmarks.workers import forked_workers
from dask_gpulda import LDA
from dask_gpulda.base import client as waits
from dask_gpulda.cluster import replicas
from dask_gpulda.cluster.shards import spread
from dask_gpulda.cluster.transports import member
from dask_gpulda.cluster.visit import Block, Counts, Shard, Visit
from dask_gpulda.errors import ClusterError, DeviceError, InputError
from dask_gpulda.sampling.batches import BatchedTokens
from tests.cluster.test_workers import eventually, here, overlap
from tests.conftest import start_cluster
from tests.corpora import same_model, zipfian


def make(**options):
    defaults = {"max_iter": 12, "n_shards": 3, "checkpoint_every": 3, "random_state": 0}
    return LDA(6, device="cpu", **{**defaults, **options})


@pytest.fixture
def client():
    """Workers that are not another test's, and that their nannies restart."""
    with forked_workers(2) as client:
        yield client


def kill(client, *, all_of_them=False, rng=random):
    pids = sorted(client.run(os.getpid).values())
    for pid in pids if all_of_them else [rng.choice(pids)]:
        os.kill(pid, signal.SIGKILL)


def at_sweep(sweep, action, reports=None):
    """A callback that does `action` once, and lists what it hears in `reports`."""
    pending, reports = [action], [] if reports is None else reports

    def watch(progress):
        reports.append(progress)
        if progress.sweep >= sweep and pending:
            pending.pop()()

    return Watcher(watch)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_shards": 1},
        {"schedule": "allreduce", "transport": "dask"},
        {"schedule": "2x2", "n_shards": 4},
    ],
)
def test_a_killed_worker_costs_only_the_sweeps_since_the_last_saved_state(
    client, options, monkeypatch
):
    overlap(monkeypatch)
    reports = []
    lda = make(evaluate_every=1, **options)
    busy = lambda: client.run(lambda dask_worker: (len(dask_worker.data), os.getpid()))  # noqa: E731
    strike = at_sweep(7, lambda: os.kill(max(busy().values())[1], signal.SIGKILL), reports)
    lda.set_callbacks(strike).fit(zipfian())
    expected = here(make(evaluate_every=1, **options), zipfian())
    assert same_model(lda, expected)
    assert [e["log_likelihood"] for e in lda.history_] == [
        e["log_likelihood"] for e in expected.history_
    ]
    assert next(report.sweep for report in reports if report.recoveries) == 7


@contextmanager
def disturbed_in_a_window(lda, disturbance):
    """`disturbance`, a context manager, begins shortly after the second window does."""
    reports = []
    with ExitStack() as stack:
        timer = threading.Timer(0.15, stack.enter_context, [disturbance])
        lda.set_callbacks(at_sweep(1, timer.start, reports))
        yield reports
        timer.join()


def assert_a_stopped_worker_is_named(client, lda, monkeypatch):
    @contextmanager
    def stopped(pid):
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    monkeypatch.setattr(waits, "_LONGEST_PAUSE", 3)
    with (
        dask.config.set(IMPATIENT),
        disturbed_in_a_window(lda, stopped(min(client.run(os.getpid).values()))),
        pytest.raises(ClusterError, match="has not answered"),
    ):
        lda.set_params(max_iter=10**6).fit(zipfian())


def test_a_worker_that_is_stopped_inside_a_window_is_named_and_the_ring_ends(client, monkeypatch):
    assert_a_stopped_worker_is_named(client, make(checkpoint_every="1h"), monkeypatch)
    assert eventually(lambda: not any(client.run(lambda: len(member.members)).values()))


def test_losing_every_copy_starts_over_with_a_warning(client):
    lda = make().set_callbacks(at_sweep(6, lambda: kill(client, all_of_them=True)))
    with pytest.warns(UserWarning, match="starts over"):
        lda.fit(zipfian())
    assert same_model(lda, here(make(), zipfian()))


def test_changed_input_is_an_error(client, tmp_path):
    file = tmp_path / "counts.npz"
    sparse.save_npz(file, zipfian())
    counts = da.from_delayed(dask.delayed(sparse.load_npz)(file), (300, 400), meta=zipfian()[:0])

    def change_and_kill():
        sparse.save_npz(file, zipfian(seed=1))
        kill(client)

    with pytest.raises(InputError, match="input has changed"):
        make().set_callbacks(at_sweep(3, change_and_kill)).fit(counts)


@pytest.mark.filterwarnings("ignore:every copy")
def test_chaos(client, tmp_path):
    """`python -m benchmarks.chaos` runs many such rounds."""
    chaos, rng = Chaos(client, tmp_path), random.Random(0)
    with dask.config.set(IMPATIENT):
        assert chaos.round(rng, "paused", "writing shares").outcome == "same"
        assert chaos.round(rng, "killed", "checking counts").outcome == "same"


def test_spilling_and_retiring_change_nothing_and_new_workers_get_shards():
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()

    def disturb(progress):
        if progress.sweep == 2 and not progress.recoveries:
            client.cluster.scale(2)
            client.wait_for_workers(2, timeout=120)
        if progress.sweep == 6 and not progress.recoveries:
            held.update(client.has_what())
            client.retire_workers([first])
        with suppress(OSError):
            client.run(spill)

    held = {}
    with forked_workers(1, memory_limit="8GB") as client:
        (first,) = client.nthreads()
        lda = make(evaluate_every=2, checkpoint_every="1h").set_callbacks(Watcher(disturb))
        lda.fit(zipfian())
    assert len(held) == 2 and all(held.values())
    assert same_model(lda, make().fit(zipfian()))


def test_a_model_past_a_workers_own_memory_limit_is_refused_before_it_kills_the_worker():
    refused = pytest.raises(DeviceError, match="host memory.*but may use 1.49 GiB")
    with forked_workers(1, memory_limit="2GB"), refused:
        LDA(10_000, device="cpu").fit(zipfian(n_words=20_000))


def test_spilling_every_result_at_once_changes_nothing_even_between_two_epochs(monkeypatch):
    overlap(monkeypatch)
    layouts = [("diagonal", "dask"), ("allreduce", "dask"), ("diagonal", "peer")]
    fits = [make(schedule=s, transport=transport, max_iter=4) for s, transport in layouts]
    with (
        dask.config.set({"distributed.worker.memory.target": 1e-9}),
        forked_workers(2, memory_limit="8GB") as client,
    ):
        for lda in fits:
            assert same_model(lda.fit(zipfian()), here(clone(lda), zipfian()))
        written = client.run(lambda dask_worker: sum(dask_worker.data.cumulative_metrics.values()))
        assert all(written.values())


@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
@pytest.mark.parametrize("n_shards", [1, 3])
def test_running_every_task_twice_changes_nothing(device, schedule, n_shards, monkeypatch):
    def twice(runner, function, *args, **placement):
        function(*args)
        return function(*args)

    def fit():
        return make(schedule=schedule, n_shards=n_shards).set_params(device=device).fit(zipfian())

    expected = fit()
    monkeypatch.setattr("dask_gpulda.base.runner.Runner.task", twice)
    assert same_model(fit(), expected)


def test_with_no_worker_a_fit_waits_and_then_raises():
    with start_cluster(1, processes=False, protocol="tcp") as cluster, Client(cluster):
        lda = make(max_iter=10**6).set_callbacks(at_sweep(3, lambda: cluster.scale(0)))
        impatient = dask.config.set({"gpulda.worker-timeout": "1s"})
        with impatient, pytest.raises(ClusterError, match="no worker for 1 s"):
            lda.fit(zipfian())


def test_concurrent_threaded_fits_do_not_abort_under_the_workqueue_layer():
    program = """
from concurrent.futures import ThreadPoolExecutor
from dask_gpulda import LDA
from tests.corpora import same_model, zipfian
fit = lambda _: LDA(64, max_iter=5, n_jobs=2, random_state=0, device="cpu").fit(zipfian(6000))
assert same_model(*ThreadPoolExecutor(2).map(fit, range(2)))
"""
    environment = {**os.environ, "NUMBA_THREADING_LAYER": "workqueue"}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0


def test_a_copy_goes_to_another_host_where_there_is_one():
    workers = [f"tcp://{host}:{port}" for host in ("a", "b") for port in (1, 2)]
    assert [replicas.partner(worker, workers) for worker in workers] == workers[2:] + workers[:2]
    assert replicas.partner(workers[0], workers[:2]) == workers[1]
    assert replicas.partner(workers[0], workers[:1]) is None


def test_shards_are_spread_evenly_and_move_only_when_they_must():
    assert spread(["a", "b", "gone"], ["a", "b", "new"]) == ["a", "b", "new"]
    assert spread(["a"] * 4, ["a", "b"]) == ["a", "a", "b", "b"]
    assert spread(["a", "b", "a"], ["a", "b"]) == ["a", "b", "a"]
    assert spread(["a", "a", "b", "b"], ["a", "b", "c"]) == ["a", "a", "b", "c"]


@pytest.mark.parametrize("disturbance", [killed, paused])
@pytest.mark.filterwarnings("ignore:every copy")
def test_a_broken_window_leaves_none_of_its_arrays_on_the_workers(client, disturbance, caplog):
    def held():
        kinds = Visit, Counts, Shard, Block, BatchedTokens
        return [type(o).__name__ for o in gc.get_objects() if isinstance(o, kinds)]

    caplog.set_level("WARNING")
    client.run(gc.collect)
    client.run(gc.disable)  # which may not come round before a GPU is full
    lda = make(max_iter=150, checkpoint_every="1h")
    with (
        dask.config.set(IMPATIENT),
        disturbed_in_a_window(lda, disturbance(client, min(client.nthreads()))) as reports,
    ):
        lda.fit(zipfian())
    assert reports[-1].recoveries
    assert "Lost a worker" in caplog.text  # a handler that keeps its records must keep no futures
    assert eventually(lambda: not any(client.run(held).values()), 10), client.run(held)
