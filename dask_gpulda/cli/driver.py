"""Starts the NVIDIA driver while the command is still importing its libraries."""

import contextlib
import ctypes
import threading

from dask_gpulda.cli.flags import Placement


def start_early(placement: Placement) -> None:
    """If this process may be the one that uses the GPU, have a thread make its CUDA context.

    That takes from 0.3 s to several, all outside Python. The driver is called directly, since
    CuPy would have to be imported first, and it later finds the same context.
    """
    if placement.device != "cpu" and not placement.scheduler and not placement.workers:
        # It is no daemon, because a process must not exit while the driver starts.
        threading.Thread(target=_start, args=(placement.workers == 0,), name="cuda").start()


def _start(on_first_gpu: bool) -> None:
    # Whatever fails here fails again in `gpu_problem`, which explains it.
    with contextlib.suppress(OSError):
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
        if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
            return
        # Several GPUs get a worker each, and a context here would only take the first one's memory.
        if count.value == 1 or on_first_gpu:
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
