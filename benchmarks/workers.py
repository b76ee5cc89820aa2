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
        # NCCL refuses two ranks on one GPU unless it takes them for two hosts. They then talk
        # through sockets, and each one's waiting kernels take turns on the GPU with the sampling.
        environment["NCCL_SOCKET_IFNAME"] = "lo"
        processes = [
            subprocess.Popen(
                [*command, "--name", name],
                env={**environment, "NCCL_HOSTID": name},
                process_group=0,
            )
            for name in (f"gpu-{i}" for i in range(n_workers))
        ]
        try:
            client.wait_for_workers(n_workers, timeout=120)
            yield client
        finally:
            for process in processes:
                os.killpg(process.pid, 9)
                process.wait()
