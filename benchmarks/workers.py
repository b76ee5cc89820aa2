"""Several dask-cuda workers on one GPU, which `LocalCUDACluster` does not allow."""

import os
import subprocess
import sys
from contextlib import contextmanager

from distributed import Client, LocalCluster

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@contextmanager
def cuda_workers(n_workers):
    """A client of `n_workers` on GPU 0."""
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "dask", "cuda", "worker", cluster.scheduler_address]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--memory-limit", "0"]
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "0"}
        environment["DASK_LOGGING__DISTRIBUTED"] = "error"
        processes = [
            subprocess.Popen([*command, "--name", f"gpu-{i}"], env=environment, process_group=0)
            for i in range(n_workers)
        ]
        try:
            client.wait_for_workers(n_workers, timeout=120)
            yield client
        finally:
            for process in processes:
                os.killpg(process.pid, 9)
                process.wait()
