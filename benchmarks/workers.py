"""Clusters on this machine, for the benchmarks and the tests."""

import logging
import os
import subprocess
import sys
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster, WorkerPlugin
from distributed.utils import get_mp_context

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


class SharedGpu(WorkerPlugin):
    """Lets NCCL link workers that share a GPU. It is no setting for production.

    NCCL refuses two ranks on one GPU unless it takes them for two hosts. They then talk through
    sockets, and each one's waiting kernels take turns on the GPU with the others' sampling.
    Buffers that hold a whole block let it pass in one such turn.
    """

    def setup(self, worker):
        os.environ.update(NCCL_HOSTID=worker.id, NCCL_SOCKET_IFNAME="lo")
        os.environ.update(NCCL_BUFFSIZE=str(16 << 20), NCCL_P2P_NET_CHUNKSIZE=str(2 << 20))
        os.environ.update(NCCL_NCHANNELS_PER_NET_PEER="4", NCCL_MIN_NCHANNELS="4")
        os.environ.update(NCCL_SOCKET_NTHREADS="2", NCCL_NSOCKS_PERTHREAD="1")


@contextmanager
def forked_workers(n_workers, preload="benchmarks.warm", **options):
    """A client of one-thread workers, which are forked ready to work, as their successors are."""
    defaults = {"threads_per_worker": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        get_mp_context().set_forkserver_preload(["distributed", preload])
        cluster = LocalCluster(n_workers=n_workers, **(defaults | options), **LOOPBACK)
        with cluster, Client(cluster) as client:
            yield client


@contextmanager
def cuda_workers(n_workers):
    """A client of dask-cuda workers that share GPU 0, which `LocalCUDACluster` does not allow."""
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "dask", "cuda", "worker", cluster.scheduler_address]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--memory-limit", "0"]
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "0"}
        environment["DASK_LOGGING__DISTRIBUTED"] = "error"
        client.register_plugin(SharedGpu())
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
