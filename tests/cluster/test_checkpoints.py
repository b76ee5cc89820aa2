"""Checkpoints, on disk and in a bucket."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import Client

from benchmarks.timing import Watcher
from dask_gpulda import LDA
from dask_gpulda.backend import METHODS
from dask_gpulda.base import storage
from dask_gpulda.errors import ClusterError, StorageError
from tests.cluster.test_workers import eventually, here, overlap
from tests.corpora import same_model, zipfian

FIXTURES = Path(__file__).parents[1] / "fixtures"


def make(url=None, **options):
    defaults = {"max_iter": 9, "n_shards": 2, "checkpoint_every": 3, "random_state": 0}
    return LDA(5, checkpoint_dir=url, **{"device": "cpu", **defaults, **options})


def first_sweep(lda, counts):
    """Fits, and says which sweep it began with; None if it did none."""
    reports = []
    lda.set_callbacks(Watcher(reports.append)).fit(counts)
    return reports[0].sweep if reports else None


def kept(folder):
    return sorted(path.parent.name for path in folder.glob("*/sweep-*/manifest.json"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
@pytest.mark.parametrize("two_blocks", [False, True])
def test_a_larger_max_iter_continues_to_the_straight_fits_model(
    device, method, schedule, two_blocks, tmp_path, monkeypatch
):
    if two_blocks:
        overlap(monkeypatch)
    options = {"device": device, "learning_method": method, "schedule": schedule}
    make(tmp_path, max_iter=7, **options).fit(zipfian())
    assert kept(tmp_path) == ["sweep-00000006", "sweep-00000007"]
    assert first_sweep(lda := make(tmp_path, **options), zipfian()) == 8
    assert same_model(lda, make(**options).fit(zipfian()))


@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
def test_a_release_that_would_cut_the_corpus_otherwise_resumes_to_the_same_model(
    schedule, tmp_path, monkeypatch
):
    straight = make(schedule=schedule).fit(zipfian())
    make(tmp_path, max_iter=4, schedule=schedule).fit(zipfian())
    overlap(monkeypatch)
    monkeypatch.setattr("dask_gpulda.cluster.costs.CHUNK_TOKENS", 1000)
    assert not same_model(make(schedule=schedule).fit(zipfian()), straight)
    assert first_sweep(lda := make(tmp_path, schedule=schedule), zipfian()) == 5
    assert same_model(lda, straight)


def test_learned_priors_and_history_are_resumed(tmp_path):
    options = {"checkpoint_every": "1h", "evaluate_every": 50, "n_shards": 1}
    make(tmp_path, max_iter=170, **options).fit(zipfian(60))
    lda = make(tmp_path, max_iter=210, **options).fit(zipfian(60))
    assert same_model(lda, make(max_iter=210, **options).fit(zipfian(60)))
    assert [entry["sweep"] for entry in lda.history_] == [50, 100, 150, 200]


def test_a_finished_fit_does_no_sweep_again_and_a_shorter_one_is_not_cheated(tmp_path):
    whole = make(tmp_path).fit(zipfian())
    assert first_sweep(again := make(tmp_path), zipfian()) is None
    assert same_model(again, whole)
    assert same_model(make(tmp_path, max_iter=2).fit(zipfian()), make(max_iter=2).fit(zipfian()))
    assert "sweep-00000009" in kept(tmp_path)


def test_fits_that_share_a_url_never_resume_from_one_another(tmp_path):
    make(tmp_path, max_iter=3).fit(zipfian())
    for other in ({"random_state": 1}, {"n_shards": 3}, {"topic_word_prior": 0.5}):
        assert first_sweep(make(tmp_path, **other), zipfian()) == 1
    assert first_sweep(make(tmp_path), zipfian()[::-1]) == 1
    assert first_sweep(make(tmp_path), zipfian()) == 4


def test_an_unset_seed_and_number_of_shards_come_from_the_checkpoint(tmp_path):
    make(tmp_path, max_iter=3, random_state=77, n_shards=3).fit(zipfian())
    lda = make(tmp_path, random_state=None, n_shards=None).fit(zipfian())
    assert same_model(lda, make(random_state=77, n_shards=3).fit(zipfian()))


def test_a_stop_by_a_callback_leaves_a_checkpoint(tmp_path):
    make(tmp_path, checkpoint_every="1h").set_callbacks(Watcher(lambda _: True)).fit(zipfian())
    assert kept(tmp_path) == ["sweep-00000001"]


@pytest.mark.parametrize("file", ["manifest.json", "shard-1-chunk-*", "shard-0-totals*", "slots*"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"{ torn")])
@pytest.mark.filterwarnings("ignore:passing over")
def test_a_torn_or_corrupt_checkpoint_falls_back_to_the_one_before(tmp_path, file, harm):
    make(tmp_path, max_iter=6).fit(zipfian())
    harm(next(tmp_path.glob(f"*/sweep-00000006/{file}")))
    assert first_sweep(lda := make(tmp_path), zipfian()) == 4
    assert same_model(lda, make().fit(zipfian()))
    assert kept(tmp_path) == ["sweep-00000006", "sweep-00000009"]


def test_a_full_disk_is_a_clear_error_that_loses_no_checkpoint(tmp_path, monkeypatch):
    def fill_up(fs, path, data, replace=storage._replace):
        if "sweep-00000009/shard-1" in path:
            raise OSError(28, "No space left on device")
        replace(fs, path, data)

    monkeypatch.setattr(storage, "_replace", fill_up)
    with pytest.raises(StorageError, match="sweep 9 failed.*kept.*No space left"):
        make(tmp_path).fit(zipfian())
    assert [p.name for p in sorted(tmp_path.glob("*/*"))] == ["sweep-00000003", "sweep-00000006"]


@pytest.mark.parametrize("twin_sweeps", [3, 9, 12])
def test_a_fit_whose_files_an_identical_one_tidies_away_carries_on(
    tmp_path, monkeypatch, twin_sweeps
):
    def overtaken(fs, path, data, replace=storage._replace):
        if "sweep-00000003/shard-1" not in path:
            return replace(fs, path, data)
        monkeypatch.undo()
        make(tmp_path, max_iter=twin_sweeps).fit(zipfian())
        raise FileNotFoundError(path)

    monkeypatch.setattr(storage, "_replace", overtaken)
    assert same_model(make(tmp_path).fit(zipfian()), make().fit(zipfian()))
    assert first_sweep(make(tmp_path), zipfian()) is None


@pytest.mark.filterwarnings("error")
def test_identical_fits_at_once_on_one_url_all_give_the_model(tmp_path):
    def run(_):
        return make(tmp_path, max_iter=25, checkpoint_every=1).fit(zipfian(40))

    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(run, range(4)))
    straight = make(max_iter=25).fit(zipfian(40))
    assert all(same_model(lda, straight) for lda in [*models, run(0)])


def test_a_path_that_the_workers_do_not_share_is_refused_at_the_start(client):
    with pytest.raises(StorageError, match="not shared with worker tcp://127.0.0.1"):
        make("memory://only-in-this-process").fit(zipfian())


def test_after_the_client_is_killed_the_same_call_resumes_on_other_workers(client, tmp_path):
    program = f"""
import os, signal
from tests.cluster.test_checkpoints import Watcher, make, zipfian
die = lambda progress: progress.sweep == 6 and os.kill(os.getpid(), signal.SIGKILL)
make({str(tmp_path)!r}).set_callbacks(Watcher(die)).fit(zipfian())
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert first_sweep(lda := make(tmp_path), zipfian()) == 4
    assert same_model(lda, here(make(), zipfian()))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_a_killed_scheduler_is_an_error_and_the_same_call_resumes(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    dask = [sys.executable, "-m", "dask"]
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = subprocess.Popen([*dask, "scheduler", "--host", address, *quiet])
    worker = subprocess.Popen(
        [*dask, "worker", address, "--host", "127.0.0.1", "--no-nanny", *quiet]
    )
    try:
        with Client(address, timeout=60), pytest.raises(ClusterError, match="scheduler was lost"):
            strike = Watcher(lambda progress: progress.sweep == 6 and scheduler.kill())
            make(tmp_path).set_callbacks(strike).fit(zipfian())
    finally:
        for process in (scheduler, worker):
            process.kill()
            process.wait()
    assert first_sweep(lda := make(tmp_path), zipfian()) in (4, 7)
    assert same_model(lda, make().fit(zipfian()))


@pytest.fixture
def bucket(tmp_path, client):
    """The options of an S3 server on loopback, which has the bucket `models`."""
    if not shutil.which("rclone"):
        pytest.skip("rclone, which serves S3 here, is not on PATH")
    (tmp_path / "models").mkdir()
    port, no_lookup = free_port(), {"AWS_EC2_METADATA_DISABLED": "true"}
    os.environ.update(no_lookup)
    client.run(lambda: os.environ.update(no_lookup))
    options = ["--addr", f"127.0.0.1:{port}", "--auth-key", "dummy,dummy", "--config", os.devnull]
    server = subprocess.Popen(["rclone", "serve", "s3", tmp_path, *options])

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        assert eventually(listening)
        yield {"endpoint_url": f"http://127.0.0.1:{port}", "key": "dummy", "secret": "dummy"}
    finally:
        server.kill()
        server.wait()


def test_checkpoints_and_models_work_in_a_bucket(bucket, tmp_path):
    make("s3://models/checkpoints", max_iter=7, storage_options=bucket).fit(zipfian())
    assert kept(tmp_path / "models/checkpoints") == ["sweep-00000006", "sweep-00000007"]
    lda = make("s3://models/checkpoints", storage_options=bucket)
    assert first_sweep(lda, zipfian()) == 8
    lda.save("s3://models/lda", storage_options=bucket)
    assert same_model(LDA.load("s3://models/lda", storage_options=bucket), here(make(), zipfian()))


@pytest.mark.parametrize("method", ["gibbs", "gibbs-strict", "cvb", "cvb0"])
def test_a_checkpoint_of_format_1_opens_whole(method, tmp_path):
    shutil.copytree(FIXTURES / "checkpoints-1", tmp_path, dirs_exist_ok=True)
    counts = [[3, 0, 1, 2], [0, 2, 2, 0], [1, 1, 0, 4]]
    lda = make(tmp_path, max_iter=3, learning_method=method)
    assert first_sweep(lda, counts) is None
    assert (lda.word_topic_ != LDA.load(tmp_path / method).word_topic_).nnz == 0
    assert first_sweep(lda.set_params(max_iter=4), counts) == 4


@pytest.mark.parametrize(
    "earlier",
    [{}, {"evaluate_every": 2}, {"evaluate_every": 5}, {"evaluate_every": 2, "perp_tol": 0.1}],
)
def test_a_resumed_fit_stops_by_its_own_tolerance(earlier, tmp_path):
    counts, common = zipfian(60), {"max_iter": 40, "n_shards": 1}
    make(tmp_path, **common, **earlier).fit(counts)
    own = {**common, "evaluate_every": 2, "perp_tol": 0.02}
    straight = make(**own).fit(counts)
    assert 4 < straight.n_iter_ < 30
    assert same_model(make(tmp_path, **own).fit(counts), straight)
    assert first_sweep(make(tmp_path, **own), counts) is None


@pytest.mark.parametrize(
    ("fixture", "schedule"), [("checkpoints-2-allreduce", "allreduce"), ("checkpoints-3", "2x2")]
)
def test_a_checkpoint_resumes_under_the_schedule_that_wrote_it(fixture, schedule, tmp_path):
    """The first has its average in more parts than it has blocks."""
    shutil.copytree(FIXTURES / fixture, tmp_path, dirs_exist_ok=True)
    counts = [[3, 0, 1, 2], [0, 2, 2, 0], [1, 1, 0, 4], [2, 0, 3, 1]]
    lda = LDA(2, checkpoint_dir=tmp_path, max_iter=166, device="cpu")
    assert (first_sweep(lda, counts), lda.schedule_) == (None, schedule)
    assert lda.model_.average.toarray().tolist() == json.loads(
        (tmp_path / "average.json").read_text()
    )
    assert first_sweep(lda.set_params(max_iter=167), counts) == 167
    assert first_sweep(lda.set_params(schedule="diagonal", max_iter=166), counts) == 1
