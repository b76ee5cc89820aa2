"""The GPU's twin with its kernels compiled for the host, so that CI checks them without a GPU.

No thread of these kernels waits for another, so running the threads in turn is a valid schedule.
"""

import ctypes
import importlib.util
import re
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import scipy.sparse

from dask_gpulda.base import cuda
from dask_gpulda.text.twins import cpu

PRELUDE = """
#define __device__
#define __global__
#define __launch_bounds__(threads)
extern "C" { struct { long long x; } threadIdx, blockIdx, blockDim; }
template <class T> T atomicAdd(T* to, T value) { return (*to += value) - value; }
template <class T> T atomicCAS(T* to, T old, T put) { return *to == old ? (*to = put, old) : *to; }
template <class... A> void each_thread(void (*kernel)(A...), long long n, long long* values) {
  for (threadIdx.x = 0; threadIdx.x < n; ++threadIdx.x) {
    [&](long long* next) { std::apply(kernel, std::tuple<A...>{(A)*next++...}); }(values);
  }
}
"""


class DeviceArray(np.ndarray):
    def get(self):
        return np.array(self)

    def set(self, array):
        assert (array.dtype, array.shape) == (self.dtype, self.shape)
        self[...] = array


def on_device(function):
    return lambda *arguments: function(*arguments).view(DeviceArray)


def poisoned(shape, dtype):
    return np.full(shape, 0x5B, dtype)


def emulated_twin(folder):
    """Compiles the kernels in `folder`, and returns a copy of text/gpu.py that runs them."""
    cupy = SimpleNamespace(
        zeros=on_device(np.zeros),
        empty=on_device(poisoned),
        empty_like=on_device(lambda array: poisoned(array.shape, array.dtype)),
        copyto=np.copyto,
    )
    stand_ins = {
        "cupy": cupy,
        "cupyx": SimpleNamespace(scipy=scipy),
        "cupyx.scipy": scipy,
        "cupyx.scipy.sparse": scipy.sparse,
        "dask_gpulda.gpu.memory": SimpleNamespace(upload=on_device(np.array)),
    }
    spec = importlib.util.find_spec("dask_gpulda.text.twins.gpu")
    twin = importlib.util.module_from_spec(spec)
    # Where the arrays are NumPy's, the CPU's ways with memory do.
    no_memory = mock.patch("dask_gpulda.text.twins.gpu_memory", cpu, create=True)
    with no_memory, mock.patch.dict(sys.modules, stand_ins):
        spec.loader.exec_module(twin)

    source = cuda.source(twin._KERNELS)
    listed = re.findall(r"__launch_bounds__\(\d+\)\s+(\w+)\((.*?)\)", source, re.DOTALL)
    parameters = {name: re.findall(r"(\w+)(?:,|$)", declared) for name, declared in listed}
    runners = (
        f'extern "C" void run_{name}(long long n, long long* v) {{ each_thread({name}, n, v); }}'
        for name in parameters
    )
    code = "\n".join(["#include <tuple>", PRELUDE, source, *runners])
    command = [
        "g++",
        "-std=c++17",
        "-w",
        "-shared",
        "-fPIC",
        "-xc++",
        "-",
        "-o",
        folder / "text.so",
    ]
    subprocess.run(command, input=code, text=True, check=True)
    library = ctypes.PyDLL(str(folder / "text.so"))

    def launch(name, n, **arguments):
        values = [{"n": n, **arguments}[parameter] for parameter in parameters[name]]
        values = [v.ctypes.data if isinstance(v, np.ndarray) else int(v or 0) for v in values]
        library[f"run_{name}"](ctypes.c_longlong(n), (ctypes.c_longlong * len(values))(*values))

    twin._launch = launch
    return twin
