"""Disturbs a worker at a random moment of a whole job, from a file of text to a file of shares.

Each round must end with the undisturbed result or with one of the package's own errors.
"""

import argparse
import logging
import os
import random
import signal
import tempfile
import threading
import time
import warnings
from collections import Counter
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
from distributed import Status

from benchmarks.timing import header, row
from benchmarks.workers import SharedGpu, forked_workers
from dask_gpulda import LDA, read_corpus
from dask_gpulda.base import steps
from dask_gpulda.base.client import compute
from dask_gpulda.errors import GpuLdaError
from dask_gpulda.io import write_shares

#: A paused worker loses its work after a quarter of this.
IMPATIENT = {"gpulda.worker-timeout": "2s"}
_HANG_SECONDS = 120


def _set_status(status, dask_worker):
    dask_worker.status = Status[status]


@contextmanager
def paused(client, worker):
    """As if it were short of memory. The workers must have no memory limit, or it would resume."""
    client.run(_set_status, "paused", workers=[worker])
    try:
        yield
    finally:
        client.run(_set_status, "running", workers=[worker])


def _wait_for_replacement(client, worker, n_workers):
    while worker in (present := client.nthreads()) or len(present) < n_workers:
        time.sleep(0.05)


@contextmanager
def killed(client, worker):
    """Its nanny starts another."""
    n_workers = len(client.nthreads())
    os.kill(client.run(os.getpid, workers=[worker])[worker], signal.SIGKILL)
    yield
    _wait_for_replacement(client, worker, n_workers)


@contextmanager
def retired(client, worker):
    n_workers = len(client.nthreads())
    client.retire_workers([worker], close_workers=True)
    yield
    if worker in client.nthreads():  # Dask gives up if it cannot move the worker's results
        return
    client.cluster.scale(len(client.cluster.worker_spec) + 1)
    _wait_for_replacement(client, worker, n_workers)


DISTURBANCES = {"killed": killed, "paused": paused, "retired": retired}


class Round(NamedTuple):
    disturbance: str
    phase: str
    transport: str
    schedule: str
    #: "same", the name of one of our errors, or in capitals what must never be.
    outcome: str


class Chaos:
    """A small job on the current client, and how long each of its phases takes undisturbed."""

    transports = "peer", "dask"

    def __init__(self, client, folder):
        self._client, self._folder, self._expected = client, Path(folder), {}
        rng = np.random.default_rng(0)
        words = np.array([a + b + c + "x" for a in "bcdfg" for b in "aeiou" for c in "klmnprst"])
        documents = [" ".join(found) for found in rng.choice(words, (900, 30))]
        frame = pd.DataFrame({"text": documents})
        frame.to_parquet(self._folder / "in.parquet", row_group_size=300)
        for schedule in ("diagonal", "2x2"):
            self._expected[schedule] = self._job(schedule, self.transports[0], None)
        began = []
        with steps.listening(lambda phase: began.append((phase, time.monotonic()))):
            self._expected["allreduce"] = self._job("allreduce", self.transports[0], None)
        ends = [at for _, at in began[1:]] + [time.monotonic()]
        self.phases = {phase: end - at for (phase, at), end in zip(began, ends, strict=True)}

    def _job(self, schedule, transport, checkpoints):
        steps.begin("opening the input")
        corpus = read_corpus(self._folder / "in.parquet", partition_size="40kB")
        lda = LDA(6, max_iter=4, n_shards=4, random_state=0, device="cpu", checkpoint_every=2)
        lda.set_params(schedule=schedule, transport=transport, checkpoint_dir=checkpoints)
        lda.fit(corpus)
        steps.begin("transforming")
        (shares,) = compute(lda.transform(corpus))
        steps.begin("writing shares")
        out = self._folder / "out.parquet"
        write_shares(lda.transform(corpus), out, overwrite=True)
        return lda.components_, shares.to_numpy(), pd.read_parquet(out).to_numpy(float)

    def round(self, rng, disturbance, phase):
        schedule, transport = rng.choice(list(self._expected)), rng.choice(self.transports)
        checkpoints = rng.choice([None, tempfile.mkdtemp(dir=self._folder)])
        reached, job = threading.Event(), Future()

        def work():
            try:
                with steps.listening(lambda begun: begun == phase and reached.set()):
                    job.set_result(self._job(schedule, transport, checkpoints))
            except BaseException as error:
                job.set_exception(error)
            reached.set()

        victim = rng.choice(sorted(self._client.nthreads()))
        threading.Thread(target=work, daemon=True).start()
        reached.wait(_HANG_SECONDS)
        time.sleep(rng.random() * self.phases[phase])
        with DISTURBANCES[disturbance](self._client, victim):
            outcome = self._outcome(job, self._expected[schedule])
        return Round(disturbance, phase, transport, schedule, outcome)

    def _outcome(self, job, expected):
        try:
            error = job.exception(_HANG_SECONDS)
        except TimeoutError:
            return "HUNG"
        if error is None:
            return "same" if all(map(np.array_equal, job.result(), expected)) else "DIFFERENT"
        print(f"{type(error).__name__}: {error}", flush=True)
        return type(error).__name__ if isinstance(error, GpuLdaError) else "FOREIGN ERROR"


class NcclChaos(Chaos):
    """Only a fit, on workers that share one GPU, which spends most of its time in NCCL."""

    transports = ("nccl",)

    def __init__(self, client, folder):
        client.register_plugin(SharedGpu())
        super().__init__(client, folder)
        self.phases = {name: self.phases[name] for name in ("sampling", "compiling and setting up")}

    def _job(self, schedule, transport, checkpoints):
        lda = LDA(50, max_iter=30, n_shards=4, random_state=0, device="cuda", checkpoint_every=15)
        lda.set_params(schedule=schedule, transport=transport, checkpoint_dir=checkpoints)
        return (lda.fit(np.random.default_rng(0).poisson(0.2, (900, 500))).components_,)


def rounds(n_rounds=200, first=0, nccl=False):
    """Each round is seeded by its number, and they take the phases and disturbances in turn."""
    settings = {**IMPATIENT, "distributed.deploy.lost-worker-timeout": "1h"}
    outcomes = Counter()
    with (
        dask.config.set(settings),
        forked_workers(3, "dask_gpulda.lda" if nccl else "benchmarks.warm") as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        chaos = (NcclChaos if nccl else Chaos)(client, folder)
        cases = [(kind, phase) for phase in chaos.phases for kind in DISTURBANCES]
        header("round", *Round._fields)
        for number in range(first, first + n_rounds):
            result = chaos.round(random.Random(number), *cases[number % len(cases)])
            row(number, *result)
            outcomes[result.outcome] += 1
    print(dict(outcomes))
    return not any(outcome.isupper() for outcome in outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first round's number")
    parser.add_argument("--nccl", action="store_true", help="disturb NCCL's ranks, on one GPU")
    arguments = parser.parse_args()
    logging.getLogger("dask_gpulda").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "every copy")
    raise SystemExit(not rounds(arguments.rounds, arguments.first, arguments.nccl))
