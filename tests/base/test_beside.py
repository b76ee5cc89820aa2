"""Tasks that give up a GPU worker's one thread."""

import sys
import threading
import time

import pytest
from distributed import Client

from dask_gpulda.base.beside import Beside
from dask_gpulda.base.dask_runner import DaskRunner

_PAIR, _running, _seen = threading.Barrier(2, timeout=60), [], []


def _meet():
    _running.append(None)
    _PAIR.wait()
    time.sleep(0.05)
    _seen.append(len(_running))
    _running.pop()


def test_two_run_at_once_and_never_three(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", sys.modules.get("cupy", pytest))
    options = {"processes": False, "dashboard_address": None, "protocol": "inproc://"}
    with Client(n_workers=1, threads_per_worker=1, **options) as client:
        runner = DaskRunner(client)
        runner.fetch([runner.task(Beside(_meet)) for _ in range(4)])
    assert len(_seen) == 4 and max(_seen) == 2
