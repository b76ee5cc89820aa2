"""Rings of dask-cuda workers, with real NCCL ranks that share one GPU."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
from sklearn.base import clone

from benchmarks.chaos import killed, paused
from benchmarks.timing import Watcher
from benchmarks.workers import cuda_workers
from dask_gpulda import LDA
from dask_gpulda.cluster import costs
from dask_gpulda.cluster.budget import Budget
from dask_gpulda.cluster.schedule import Schedule
from dask_gpulda.cluster.transports import check, member, team
from dask_gpulda.cluster.visit import Counts
from dask_gpulda.errors import ClusterError
from tests.cluster.test_recovery import assert_a_stopped_worker_is_named, disturbed_in_a_window
from tests.cluster.test_transports import assert_format_1_resumes
from tests.cluster.test_workers import ctrl_c, eventually, here, overlap
from tests.corpora import same_model, zipfian

pytestmark = pytest.mark.gpu

COUNTS = zipfian(5000, 1000)


def make(**options):
    defaults = {"n_components": 50, "max_iter": 6, "n_shards": 3, "transport": "nccl"}
    return LDA(random_state=0, device="cuda", **{**defaults, **options})


@pytest.fixture(scope="module")
def workers():
    with cuda_workers(3) as client:
        yield client


def leftovers():
    """Rings, NCCL's threads and device memory, of which a worker should keep none."""
    import cupy

    threads = [thread.name for thread in threading.enumerate() if "nccl" in thread.name]
    return [*member.members, *threads, *filter(None, [cupy.get_default_memory_pool().used_bytes()])]


@pytest.fixture
def client(workers):
    yield workers
    assert eventually(lambda: not any(workers.run(leftovers).values())), workers.run(leftovers)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_components": 300},
        {"n_components": 4},
        {"learning_method": "gibbs-strict"},
        {"learning_method": "cvb"},
        {"learning_method": "cvb0"},
        {"n_shards": 4, "accumulator": "dense"},
    ],
    ids=str,
)
@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
def test_every_transport_gives_the_model_of_one_process(client, schedule, options, monkeypatch):
    if "n_components" not in options:
        overlap(monkeypatch)
    lda = make(schedule=schedule, **options)
    expected = here(clone(lda), COUNTS)
    for transport in ("nccl", "peer", "dask"):
        assert same_model(lda.set_params(transport=transport).fit(COUNTS), expected), transport
        assert lda.transport_ == transport


@pytest.mark.parametrize(("schedule", "lag"), [("2x2", 1), ("2x2", 2), ("3x2", 2)])
def test_several_rings_give_the_model_of_one_process(client, schedule, lag, monkeypatch):
    monkeypatch.setattr(costs.Work, "schedule", lambda work, *shape: Schedule(*shape, lag))
    lda = make(schedule=schedule, n_shards=None)
    expected = here(clone(lda), COUNTS)
    for transport in ("nccl", "peer", "dask"):
        assert same_model(lda.set_params(transport=transport).fit(COUNTS), expected), transport


def fail_in_a_transfer(how):
    """Run on a worker: its next send raises, or never returns."""
    from cupy.cuda import nccl

    from dask_gpulda.cluster.transports.communicator import Communicator

    queue = Communicator._queue

    def failing(handle):
        Communicator._queue = queue
        if how == "hangs":
            time.sleep(6)
        raise nccl.NcclError(2)

    def replaced(self, calls, kinds, seconds):
        sends = any(kind[0] == "send" for kind in kinds)
        return queue(self, failing, kinds, 1) if sends else queue(self, calls, kinds, seconds)

    Communicator._queue = replaced


@pytest.mark.parametrize("how", ["raises", "hangs"])
def test_auto_goes_on_when_nccl_fails_after_connecting(client, how, monkeypatch, caplog):
    monkeypatch.setattr(team, "suits_nccl", lambda rooms: True)
    client.run(fail_in_a_transfer, how)
    lda = make(transport="auto").fit(COUNTS)
    assert (lda.transport_, "NCCL failed" in caplog.text) == ("peer", True)
    assert same_model(lda, here(make(), COUNTS))


def test_nccl_that_was_asked_for_and_fails_after_connecting_is_named(client):
    client.run(fail_in_a_transfer, "raises")
    with pytest.raises(ClusterError, match="NCCL failed.*transport='peer'"):
        make().fit(COUNTS)


@pytest.mark.parametrize(("transport", "hold"), [("nccl", True), ("nccl", False), ("peer", True)])
def test_a_ring_of_streamed_shards_gives_the_same_model(client, transport, hold, monkeypatch):
    monkeypatch.setattr(costs, "CHUNK_TOKENS", 20_000)
    expected = here(make(), COUNTS)
    monkeypatch.setattr(Budget, "resident_chunks", lambda *args: 1)
    monkeypatch.setattr(Budget, "holds_states", lambda *args: hold)
    assert same_model(make(transport=transport).fit(COUNTS), expected)


@pytest.mark.parametrize(("scale", "narrow_bytes"), [(0.01, 0), (5, 1), (5000, 2)])
def test_a_block_comes_back_from_each_form_that_is_fixed_by_its_totals(scale, narrow_bytes):
    import cupy

    from dask_gpulda.cluster.transports import nccl

    counts = np.random.default_rng(0).exponential(scale, (301, 37)).astype(np.int32)
    counts[::9, 5] = 40_000 if narrow_bytes else 3
    sent = Counts(cupy.asarray(counts), cupy.arange(37))
    arrived, form = Counts(*map(cupy.ones_like, sent)), nccl._smallest_form(sent)
    assert form.narrow_bytes == narrow_bytes and form.n_listed
    leaving, arriving = nccl._Parcel(sent, form), nccl._Parcel(arrived, form)
    leaving.pack()
    arriving.arrays[0][...] = leaving.arrays[0]
    arriving.unpack()
    assert all((a == b).all() for a, b in zip(sent, arrived, strict=True))


def test_auto_takes_peer_on_a_shared_gpu_and_nccl_on_distinct_ones(client, monkeypatch):
    assert make(transport="auto").fit(COUNTS).transport_ == "peer"
    for module in (team, check):
        monkeypatch.setattr(module, "suits_nccl", lambda rooms: True)
    assert make(transport="auto").fit(COUNTS).transport_ == "nccl"
    assert check.check_transports(client, "cuda") == {"nccl": None, "peer": None}


def test_two_fits_on_the_same_workers_take_turns(client):
    fits = [make(schedule=s, max_iter=20, evaluate_every=5) for s in ("diagonal", "allreduce")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda lda: lda.fit(COUNTS), fits))
    assert all(same_model(lda, here(clone(lda), COUNTS)) for lda in fits)


@pytest.mark.parametrize("transport", ["nccl", "peer", "dask"])
def test_a_checkpoint_of_format_1_resumes_under_every_transport(client, transport, tmp_path):
    assert_format_1_resumes("checkpoints-1-cuda", tmp_path, device="cuda", transport=transport)


@pytest.mark.parametrize(
    ("disturbance", "options"),
    [(paused, {}), (killed, {"n_components": 300}), (killed, {"schedule": "allreduce"})],
)
@pytest.mark.filterwarnings("ignore:every copy")
def test_a_worker_that_is_lost_inside_a_collective_changes_nothing(client, disturbance, options):
    lda = make(max_iter=150, **options)
    expected = here(clone(lda), COUNTS)
    with (
        dask.config.set({"gpulda.worker-timeout": "4s"}),
        disturbed_in_a_window(lda, disturbance(client, min(client.nthreads()))) as reports,
    ):
        assert same_model(lda.fit(COUNTS), expected)
    assert reports[-1].recoveries


def test_a_worker_that_is_stopped_inside_a_collective_is_named(client, monkeypatch):
    assert_a_stopped_worker_is_named(client, make(), monkeypatch)


def test_an_interrupt_inside_a_collective_leaves_the_workers_fit_for_more(client):
    with ctrl_c() as press:
        soon = Watcher(
            lambda progress: progress.sweep == 1 and threading.Timer(0.15, press).start()
        )
        make(max_iter=10**6).set_callbacks(soon).fit(COUNTS)
    assert same_model(make().fit(COUNTS), here(make(), COUNTS))
