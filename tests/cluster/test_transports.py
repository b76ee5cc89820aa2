"""Every transport gives the same model, and a ring ends however its fit does."""

import gc
import logging
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import dask
import pytest
from distributed import Client, Security
from distributed.comm.tcp import TLS
from sklearn.base import clone

from benchmarks.chaos import IMPATIENT, paused
from benchmarks.timing import Watcher
from dask_gpulda.base.client import WorkerLost
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.cluster import costs, visit
from dask_gpulda.cluster.costs import Capacity
from dask_gpulda.cluster.schedule import Schedule
from dask_gpulda.cluster.transports import member, team
from dask_gpulda.cluster.transports.check import check_transports
from dask_gpulda.cluster.transports.peer import PeerLinks
from dask_gpulda.errors import DeviceError
from dask_gpulda.sampling.methods import METHODS
from tests.cluster import test_checkpoints
from tests.cluster.test_workers import ctrl_c, eventually, here, overlap, quick
from tests.conftest import start_cluster
from tests.corpora import same_model, zipfian

COUNTS = zipfian(60, 50)


@pytest.fixture(scope="module")
def in_process():
    """Three workers that talk by TCP, and whose insides the tests can see."""
    with start_cluster(3, processes=False, protocol="tcp") as cluster:
        yield cluster


@pytest.fixture
def client(in_process):
    with Client(in_process) as client:
        yield client
        assert eventually(lambda: not member.members)
        assert eventually(lambda: not any(turn.locked() for turn in member._turns.values()))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
def test_every_transport_gives_the_model_of_one_process(client, method, schedule):
    lda = quick(learning_method=method, schedule=schedule, n_shards=3, max_iter=2)
    expected = here(clone(lda), COUNTS)
    assert expected.transport_ is None
    for transport in ("peer", "dask"):
        assert same_model(lda.set_params(transport=transport).fit(COUNTS), expected)
        assert lda.transport_ == transport


@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
@pytest.mark.parametrize("n_shards", [2, 4])
def test_a_ring_takes_any_number_of_shards_with_two_blocks_each(
    client, schedule, n_shards, monkeypatch
):
    overlap(monkeypatch)
    lda = quick(schedule=schedule, n_shards=n_shards, max_iter=6, average=False)
    assert same_model(lda.fit(COUNTS), here(clone(lda), COUNTS))


def test_a_ring_takes_more_blocks_than_there_are_words(client):
    for schedule in ("diagonal", "allreduce"):
        lda = quick(schedule=schedule, n_shards=3, max_iter=2)
        assert same_model(lda.fit(COUNTS[:, :2]), here(clone(lda), COUNTS[:, :2]))


def test_the_model_and_the_log_say_which_transport_ran(client, caplog):
    with caplog.at_level(logging.INFO, "dask_gpulda"):
        assert quick(n_shards=2, max_iter=1).fit(COUNTS).transport_ == "peer"
    assert "transport 'peer'" in caplog.text
    assert quick(n_shards=1, max_iter=1).fit(COUNTS).transport_ is None
    with pytest.raises(DeviceError, match="'nccl' needs GPUs"):
        quick(n_shards=2, transport="nccl").fit(COUNTS)


def assert_format_1_resumes(fixture, tmp_path, **options):
    counts, fits = [[3, 0, 1, 2], [0, 2, 2, 0], [1, 1, 0, 4]], []
    for folder in (tmp_path / "there", tmp_path / "here"):
        shutil.copytree(test_checkpoints.FIXTURES / fixture, folder)
        fits.append(test_checkpoints.make(folder, max_iter=5, **options))
    assert test_checkpoints.first_sweep(fits[0], counts) == 4
    assert fits[0].transport_ == options["transport"]
    assert same_model(fits[0], here(fits[1], counts))


@pytest.mark.parametrize("transport", ["peer", "dask"])
def test_a_checkpoint_of_format_1_resumes_under_every_transport(client, transport, tmp_path):
    assert_format_1_resumes("checkpoints-1", tmp_path, transport=transport)


@pytest.mark.parametrize(
    ("schedule", "lag"), [("2x2", 1), ("2x2", 2), ("2x3", 3), ("3x2", 2), ("diagonal", 3)]
)
def test_every_transport_runs_any_rings_alike(client, schedule, lag, monkeypatch):
    monkeypatch.setattr(costs.Work, "schedule", lambda work, *shape: Schedule(*shape, lag))
    lda = quick(schedule=schedule, n_shards=None if "x" in schedule else 2, max_iter=3)
    expected = here(clone(lda), COUNTS)
    assert (expected.word_topic_.sum(axis=1) == COUNTS.sum(axis=0).T).all()
    assert expected.word_topic_.min() >= 0
    for transport in ("peer", "dask"):
        assert same_model(lda.set_params(transport=transport).fit(COUNTS), expected)
    other = quick(schedule="allreduce", n_shards=lda.n_shards_, max_iter=3)
    assert not same_model(lda, here(other, COUNTS))


def test_under_tls_the_counts_pass_encrypted_although_each_worker_has_a_gpu(monkeypatch, tmp_path):
    def on_its_own_card(device, dask_worker):
        return Capacity(10**10, None, 1, card=dask_worker.id.encode())

    monkeypatch.setattr(costs, "capacity", on_its_own_card)
    monkeypatch.setattr(team, "nccl_problem", lambda: 1 / 0)
    key, cert = str(tmp_path / "key"), str(tmp_path / "cert")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    subprocess.run([*request, "-keyout", key, "-out", cert], check=True, capture_output=True)
    files = {}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_key": key, f"tls_{role}_cert": cert}
    secure = {
        "processes": False,
        "protocol": "tls",
        "security": Security(tls_ca_file=cert, **files),
    }
    with start_cluster(2, **secure) as cluster, Client(cluster):
        assert quick(n_shards=2, max_iter=1).fit(COUNTS).transport_ == "peer"
        first, second = cluster.workers.values()
        assert {type(comm) for comm in first.rpc.available[second.address]} == {TLS}


def test_a_window_builds_one_sampler_and_copies_each_state_once(client, monkeypatch):
    made, make_sampler, states = [], visit.make_sampler, {}
    sample = visit.Visit.sample

    def recording(self, *args):
        sample(self, *args)
        states[id(self.states[0])] = self.states[0]

    monkeypatch.setattr(visit, "make_sampler", lambda s: made.append(s) or make_sampler(s))
    monkeypatch.setattr(visit.Visit, "sample", recording)
    windows = []
    quick(n_shards=3, max_iter=12, average=False).set_callbacks(Watcher(windows.append)).fit(COUNTS)
    assert len(made) == len(states) == 3 * len(windows) < 3 * 12


def at_visit(monkeypatch, number, action):
    """Have one worker do `action` in the middle of a window, while the others wait for it."""
    calls, sample = iter(range(10**9)), visit.Visit.sample

    def interrupted(self, *args):
        if next(calls) == number:
            action()
        sample(self, *args)

    monkeypatch.setattr(visit.Visit, "sample", interrupted)


@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
def test_an_error_on_one_worker_ends_the_window_on_all(client, schedule, monkeypatch):
    at_visit(monkeypatch, 4, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        quick(n_shards=3, schedule=schedule).fit(COUNTS)


def test_a_link_that_broke_leaves_no_results_on_the_workers(client, monkeypatch):
    def broken():
        raise WorkerLost("a link broke")

    at_visit(monkeypatch, 4, broken)
    gc.disable()  # which may not come round before a GPU is full
    try:
        quick(n_shards=3).fit(COUNTS)
        assert eventually(lambda: not client.cluster.scheduler.tasks, 5)
    finally:
        gc.enable()


def test_an_interrupt_ends_a_window_that_would_run_for_minutes(client, monkeypatch):
    monkeypatch.setattr("dask_gpulda.cluster.chain.Chain._window_end", lambda *args: 10**5)
    fixed = {"doc_topic_prior": 0.1, "topic_word_prior": 0.1, "average": False}
    with ctrl_c() as press:
        at_visit(monkeypatch, 20, press)
        quick(n_shards=3, max_iter=10**5, **fixed).fit(COUNTS)


def test_fits_that_share_workers_take_turns(client):
    fits = [quick(n_shards=n_shards, max_iter=6, evaluate_every=2) for n_shards in (2, 3, 3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda lda: lda.fit(COUNTS), fits))
    assert all(same_model(lda, here(clone(lda), COUNTS)) for lda in fits)


@pytest.mark.parametrize("transport", ["peer", "dask"])
def test_a_paused_workers_shard_moves_to_another(client, transport):
    def pause_once(progress):
        if not reports:
            stack.enter_context(paused(client, min(client.nthreads())))
        reports.append(progress)

    lda, reports = quick(n_shards=3, transport=transport, checkpoint_every=2), []
    with dask.config.set(IMPATIENT), ExitStack() as stack:
        lda.set_callbacks(Watcher(pause_once)).fit(COUNTS)
    assert reports[-1].recoveries == 1
    assert same_model(lda, here(clone(lda).set_callbacks(), COUNTS))


def test_a_window_that_dask_repeats_on_one_worker_fails_and_does_not_wait(client):
    runner, (worker, *_) = DaskRunner(client), client.nthreads()
    opened = team.Team(runner, list(client.nthreads()), "cpu", "peer")
    assert opened.ask(lambda links: links.rank) == [0, 1, 2]
    again = runner.task(team.sample_window, opened._name, 0, "cpu", id, on=worker)
    with pytest.raises(WorkerLost, match="again"):
        runner.fetch([runner.task(team.outcome, again)])
    runner.reset()


def test_the_doctors_check_notices_counts_that_do_not_arrive(client, monkeypatch):
    assert check_transports(client, "cpu") == {"peer": None}
    monkeypatch.setattr(PeerLinks, "_receive", lambda *args: None)
    assert check_transports(client, "cpu") == {"peer": "the counts arrived changed"}


@pytest.mark.parametrize(
    ("protocol", "cards", "expected"),
    [
        ("tcp", [b"a", b"b"], True),
        ("ucx", [b"a", b"b"], True),
        ("tls", [b"a", b"b"], False),
        ("wss", [b"a", b"b"], False),
        ("tcp", [b"a", b"a"], False),
        ("tcp", [None, None], False),
        ("tcp", [b"a"], False),
    ],
)
def test_auto_tries_nccl_only_between_distinct_gpus_that_talk_in_the_clear(
    protocol, cards, expected
):
    rooms = {f"{protocol}://host:{i}": Capacity(1, 1, 1, card=c) for i, c in enumerate(cards)}
    assert team.suits_nccl(rooms) is expected


def test_auto_goes_on_without_nccl_if_a_worker_lacks_it(client, monkeypatch, caplog):
    monkeypatch.setattr(team, "suits_nccl", lambda rooms: True)
    monkeypatch.setattr(team, "nccl_problem", lambda: "CuPy finds no NCCL")
    with caplog.at_level(logging.WARNING, "dask_gpulda"):
        assert quick(n_shards=2, max_iter=1).fit(COUNTS).transport_ == "peer"
    assert "finds no NCCL" in caplog.text


def fail_in_the_next_exchange():
    exchange = PeerLinks.exchange

    def failing(links, *moves):
        PeerLinks.exchange = exchange
        links._member.broken(RuntimeError("no answer"), member.NcclFailed)

    PeerLinks.exchange = failing


def test_a_fit_that_outlasts_a_failed_link_leaves_nothing_on_the_workers(cluster):
    """Not even until the client next happens to collect its garbage."""
    with Client(cluster) as client, ExitStack() as stack:
        client.run(fail_in_the_next_exchange)
        gc.disable()
        stack.callback(gc.enable)
        reports = []
        quick(n_shards=2, schedule="diagonal").set_callbacks(Watcher(reports.append)).fit(COUNTS)
        assert reports[-1].recoveries
        assert eventually(lambda: not any(client.has_what().values()), seconds=5)
