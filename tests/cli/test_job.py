"""The command as a job: clusters, signals, logs and metrics."""

import http.client
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from dask_gpulda import LDA, __version__
from dask_gpulda.base.devices import gpu_problem
from dask_gpulda.cluster.transports import check
from tests.cli.conftest import QUICK, Running, command, documents, write_table


def scrape(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    connection.close()
    return {sample.name: sample.value for family in families for sample in family.samples}


def test_a_job_listens_on_loopback_and_resumes_after_sigterm(table, tmp_path):
    fit = ("fit", table, "--out", tmp_path / "model", "--checkpoint-dir", tmp_path / "checkpoints")
    endless = ("--sweeps=1000000000", "--device=cpu", "--workers=1", "--metrics-address=0")
    with Running(*fit, *endless) as running:
        port = running.until("metrics")["port"]
        assert running.until("progress")["n_tokens"] == 400
        metrics, family = scrape(port), running.family()
        assert metrics["gpulda_sweep"] >= 1
        assert metrics["gpulda_tokens_per_second"] > 0
        assert metrics["gpulda_recoveries_total"] == 0
        # At least the metrics, the scheduler, the nanny and the worker.
        assert len(running.listening()) >= 4
        assert set(running.listening()) == {"127.0.0.1"}
        assert all(json.loads(line)["time"] for line in running.lines)

        running.process.send_signal(signal.SIGTERM)
        stopped = running.until("stopped")
        assert running.finish() == stopped["code"] == 143
    alive = psutil.wait_procs(family, timeout=30)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not (tmp_path / "model").exists()

    sweep = int(stopped["message"].split(";")[0].split()[-1])
    resumed = command(*fit, "--sweeps", sweep + 5, "--device=cpu")
    assert f"Resuming from sweep {sweep}\n" in resumed.stderr
    expected = LDA(max_iter=sweep + 5, random_state=0, device="cpu").fit(documents(40))
    np.testing.assert_array_equal(LDA.load(tmp_path / "model").components_, expected.components_)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(table, tmp_path):
    screen, terminal = os.openpty()
    run = [sys.executable, "-m", "dask_gpulda", "fit", table, "--out", tmp_path, *QUICK]
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen(run, stderr=terminal, env=env) as process:
        os.close(terminal)
        while b"Saved" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0
    assert b"30/30" in shown
    assert b"Sweep " not in shown


def test_a_job_joins_the_scheduler_in_the_environment(cluster, table, tmp_path):
    env = {"DASK_SCHEDULER_ADDRESS": cluster.scheduler_address}
    model, out = tmp_path / "model", tmp_path / "shares.parquet"
    result = command("fit", table, "--out", model, "--workers=2", *QUICK, env=env)
    assert "on 2 worker(s)" in result.stderr
    command("transform", model, table, "--out", out, "--device=cpu", env=env)
    assert len(pd.read_parquet(out)) == 40


def test_the_doctor_tries_the_transports_of_a_cluster(cluster, monkeypatch):
    doctor = ("doctor", "--scheduler", cluster.scheduler_address, "--device=cpu")
    assert "transport peer: works\nA fit of several shards will use peer" in command(*doctor).stdout
    blocked = {"peer": "no route"}
    monkeypatch.setattr(check, "check_transports", lambda client, device: blocked)
    assert (
        "fails: no route\nA fit of several shards needs --transport dask" in command(*doctor).stdout
    )


def test_a_job_gives_up_on_workers_that_do_not_come(cluster, table, tmp_path):
    joining = ("--scheduler", cluster.scheduler_address, "--workers=3", "--worker-timeout=2s")
    assert "2 of 3 workers" in command("fit", table, "--out", tmp_path, *joining, code=4).stderr


def test_a_worker_with_another_version_is_named_before_any_work(client, table, tmp_path):
    def set_version(version):
        import dask_gpulda

        dask_gpulda.__version__ = version

    odd, other = client.nthreads()
    joining = ("--scheduler", client.scheduler.address)
    client.run(set_version, "0.0.1", workers=[odd])
    try:
        said = command("fit", table, "--out", tmp_path, *joining, code=4).stderr
        listed = command("doctor", *joining, code=4).stdout
    finally:
        client.run(set_version, __version__)
    assert f"worker {client.scheduler_info()['workers'][odd]['name']} ({odd}) has 0.0.1" in said
    assert other not in said
    assert "Reading" not in said
    assert f"({other}): dask-gpulda {__version__}" in listed


def test_workers_without_a_gpu_are_named_before_any_work(client, table, tmp_path):
    if gpu_problem() is None:
        pytest.skip("this machine has a GPU")
    joining = ("--scheduler", client.scheduler.address, "--device=cuda")
    said = command("fit", table, "--out", tmp_path, *joining, code=3).stderr
    assert all(f"({address}) has none" in said for address in client.nthreads())
    assert "Reading" not in said


@pytest.mark.gpu
@pytest.mark.parametrize("workers", [[], ["--workers=1"]])
def test_one_gpu_gets_a_cluster_only_on_request(tmp_path, monkeypatch, workers):
    pytest.importorskip("dask_cuda")
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", first_gpu)
    corpus, model = write_table(tmp_path / "corpus.parquet", count=2000), tmp_path / "model"
    with Running("fit", corpus, "--out", model, "--topics=2", "--sweeps=100", *workers) as running:
        device = running.until("device")
        assert device["device"] == "cuda"
        assert ("worker(s)" if workers else "in this process") in device["message"]
        assert set(running.listening()) == ({"127.0.0.1"} if workers else set())
        assert running.until("saved")["device"] == "cuda"
        assert running.finish() == 0, "".join(running.lines)
    lda = LDA.load(model).set_params(device="cpu")
    assert lda.word_topic_.sum() == 20_000
    first, second, *rest = lda.transform(documents(10)).argmax(axis=1)
    assert first != second
    assert rest == [first, second] * 4
