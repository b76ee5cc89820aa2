import sys
import threading
import time

import dask
import pytest
from distributed import Client

from dask_gpulda.io.files import in_threads
from dask_gpulda.io.tasks import reading

#: Met by tasks that are not copied, as a worker in this process takes them from the module.
_BOTH = threading.Barrier(2, timeout=20)


def meet():
    return _BOTH.wait()


def test_a_gpu_worker_with_one_thread_reads_beside_its_other_tasks(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", sys.modules.get("cupy", pytest))
    options = {"processes": False, "dashboard_address": None, "protocol": "inproc://"}
    with Client(n_workers=1, threads_per_worker=1, **options):
        assert sorted(dask.compute(reading([], meet)(), reading([], meet)())) == [0, 1]


@pytest.mark.parametrize("n_items", [0, 1, 5, 500])
def test_results_keep_the_order_of_the_items(n_items):
    assert in_threads(str, list(range(n_items))) == list(map(str, range(n_items)))


@pytest.mark.parametrize(("n_items", "n_before"), [(2, 0), (101, 1)])
def test_items_are_taken_together_if_they_are_few_or_one_was_slow(n_items, n_before):
    pair = threading.Barrier(2, timeout=60)

    def work(item):
        time.sleep(0.2) if item < n_before else pair.wait()
        return item

    assert in_threads(work, list(range(n_items))) == list(range(n_items))
