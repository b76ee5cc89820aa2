"""The CPU overlay's pods, run as local processes against an S3 server, survive being killed."""

import random
import re
import signal

import numpy as np
import pandas as pd
import pytest
import s3fs

from dask_gpulda import LDA

from .processes import K8S, wait_for

MODEL = "s3://my-bucket/model/"
SWEEPS = 120


def documents(count, seed):
    """Documents of 30 words, each from one of ten subjects."""
    generator = random.Random(seed)
    subjects = [[f"subject{s}word{w}" for w in range(20)] for s in range(10)]
    return [" ".join(generator.choices(generator.choice(subjects), k=30)) for _ in range(count)]


@pytest.fixture
def upload(bucket_options):
    """Puts documents where the overlay's settings look for them."""
    s3fs.S3FileSystem(**bucket_options).mkdir("my-bucket")

    def put(name, texts):
        url = f"s3://my-bucket/corpus/{name}.parquet"
        pd.DataFrame({"text": texts}).to_parquet(url, storage_options=bucket_options)

    return put


def configure(api, **settings):
    data = ", ".join(f'GPULDA_{name.upper()}: "{value}"' for name, value in settings.items())
    api.kubectl("patch", "configmap", "gpulda-settings", "--patch", f"data: {{{data}}}")


def reaches(runner, metric, least):
    """Waits until the runner's metrics, read as its probe reads them, show this much."""

    def reached():
        assert runner.process.child.poll() is None, "the runner has ended"
        found = re.search(rf"^gpulda_{metric} (\S+)", runner.probe("livenessProbe") or "", re.M)
        return found and float(found[1]) >= least and float(found[1])

    return wait_for(reached, f"{metric} to reach {least}")


def exit_code(pod):
    return pod.process.child.wait(timeout=180)


def test_training_survives_the_loss_of_a_worker_the_runner_and_the_scheduler(
    api, kubelet, upload, bucket_options
):
    texts = documents(600, seed=0)
    upload("part-1", texts[:300])
    upload("part-2", texts[300:])
    api.apply(K8S / "overlays/cpu")
    configure(api, sweeps=SWEEPS, shards=2, checkpoint_every=5)
    [scheduler], [runner] = (kubelet.of("gpulda-train", c) for c in ("scheduler", "job-runner"))
    workers = kubelet.of("gpulda-train", "worker")

    for pod in (scheduler, workers[0], runner):
        kubelet.start(pod)
    kubelet.report(runner, "Running")
    wait_for(lambda: runner.events("waiting"), "the runner to wait for its second worker")
    kubelet.start(workers[1])
    reaches(runner, "sweep", 6)
    for pod in (scheduler, *workers):
        assert pod.probe("readinessProbe") == pod.probe("livenessProbe") == "ok"
    for pod in (scheduler, *workers, runner):
        assert pod.process.listening_addresses() == {pod.address}

    # A node is preempted, and the Deployment brings its worker back.
    workers[0].process.kill()
    kubelet.start(workers[0])
    reaches(runner, "recoveries_total", 1)

    # The runner is asked to stop, and then killed outright.
    runner.process.child.send_signal(signal.SIGTERM)
    assert exit_code(runner) == 143
    [stopped_at] = re.findall(r"at sweep (\d+)", runner.events("stopped")[0]["message"])
    kubelet.start(runner)
    reaches(runner, "sweep", int(stopped_at) + 6)
    assert f"Resuming from sweep {stopped_at}" in [e["message"] for e in runner.events("log")]
    runner.process.kill()
    kubelet.start(runner)
    reaches(runner, "sweep", 1)

    # Without their scheduler the others end by themselves, and are restarted in turn.
    scheduler.process.kill()

    def succeeded():
        if (code := runner.process.child.poll()) == 0:
            return True
        assert code in (None, 4)
        for pod in (scheduler, *workers, runner):
            if pod.process.child.poll() is not None and (pod is not runner or code):
                kubelet.start(pod)
        return False

    wait_for(succeeded, "the model", seconds=300)
    resumed = re.findall(r"Resuming from sweep (\d+)", runner.log.read_text())
    assert int(resumed[-1]) > int(stopped_at)
    unbroken = LDA(128, max_iter=SWEEPS, n_shards=2, random_state=0, device="cpu").fit(texts)
    saved = LDA.load(MODEL, storage_options=bucket_options)
    np.testing.assert_array_equal(saved.components_, unbroken.components_)

    kubelet.report(runner, "Succeeded")
    wait_for(lambda: api.get("daskjobs")[0]["status"]["jobStatus"] == "Successful", "success")
    of_job = "dask.org/cluster-name=gpulda-train,dask.org/component!=job-runner"
    wait_for(lambda: not api.get("pods", of_job), "the job's cluster to go")

    scheduler.process.kill()
    kubelet.start(runner)
    assert exit_code(runner) == 0
    assert len(runner.events("saved")) == len(runner.events("unchanged")) == 1


def test_a_refresh_that_runs_twice_counts_its_batch_once(api, kubelet, upload, bucket_options):
    earlier = LDA(10, max_iter=20, device="cpu").fit(documents(300, seed=0))
    earlier.save(MODEL, storage_options=bucket_options)
    upload("today", documents(100, seed=1))
    api.apply(K8S / "overlays/cpu")
    for component in ("scheduler", "worker"):
        kubelet.start(*kubelet.of("gpulda-interactive", component))

    for job, outcome in [("tonight", "saved"), ("again", "unchanged")]:
        api.kubectl("create", "job", job, "--from=cronjob/gpulda-refresh")
        [pod] = wait_for(lambda job=job: kubelet.find({"job-name": job}), "the refresh's pod")
        kubelet.start(pod)
        assert exit_code(pod) == 0
        assert pod.events(outcome)
        assert LDA.load(MODEL, storage_options=bucket_options).word_topic_.sum() == 400 * 30
