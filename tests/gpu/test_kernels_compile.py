"""Every variant of every kernel compiles, and launches are checked. Neither needs a GPU."""

import ctypes
import struct
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dask_gpulda
from dask_gpulda.base import cuda
from dask_gpulda.base.signatures import Declarations

PACKAGE = Path(dask_gpulda.__file__).parent
TARGETS = "sm_70", "sm_90", "sm_120"


@pytest.fixture(scope="module")
def nvrtc():
    try:
        files = metadata.files("nvidia-cuda-nvrtc-cu12")
    except metadata.PackageNotFoundError:
        pytest.skip("nvidia-cuda-nvrtc-cu12 is not installed")
    return ctypes.CDLL(str(next(f for f in files if f.name == "libnvrtc.so.12").locate()))


def compiler_errors(nvrtc, text, options):
    program = ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), b"k.cu", 0, 0, 0) == 0
    flags = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    failed = nvrtc.nvrtcCompileProgram(program, len(options), flags)
    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return f"status {failed}: {log.value.decode()}" if failed else ""


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.cu")), ids=lambda path: str(path.relative_to(PACKAGE))
)
def test_every_variant_compiles_and_every_file_from_volta_to_blackwell(nvrtc, path):
    """The variants take turns at the targets."""
    variants = cuda.variants(path)
    for turn, macros in enumerate(variants):
        kernels = Declarations(cuda.source(path), macros).kernels()
        assert len(kernels) == cuda.source(path).count("__global__")
        for target in TARGETS[turn % len(TARGETS) :: len(variants)]:
            text = cuda.with_macros(cuda.source(path), macros)
            options = (*cuda.OPTIONS, f"--gpu-architecture={target}")
            assert compiler_errors(nvrtc, text, options) == "", (macros, target)


def test_a_broken_kernel_is_reported(nvrtc):
    assert "undefined" in compiler_errors(nvrtc, "__global__ void f() { g(); }", cuda.OPTIONS)


SOURCE = """
typedef COUNT Count;
struct Span { int first, end; };
struct Job {
  const Span *spans, *others;  // a comment, with a comma
  int n;
  long long size;
  __device__ int last() const { return n - 1; }
};
extern "C" __global__ void __launch_bounds__(max(32, 64), 1)
add(Count *__restrict__ counts, int n, float weight, const Job job) {}
"""


@pytest.fixture
def launch():
    """Checks a good launch with some changes."""
    job = {"spans": on_device("i4", 64), "others": None, "n": 3, "size": 2**40}
    good = {"job": job, "weight": 2, "n": np.int64(5), "counts": on_device("i8", 128)}
    parameters = Declarations(SOURCE, {"COUNT": "long long"}).kernels()["add"]
    return lambda **changes: parameters.in_order(
        {name: value for name, value in (good | changes).items() if value is not ...}
    )


def on_device(dtype, address=0, contiguous=True):
    flags, data = SimpleNamespace(c_contiguous=contiguous), SimpleNamespace(ptr=address)
    return SimpleNamespace(dtype=np.dtype(dtype), flags=flags, data=data)


def test_arguments_are_passed_in_the_kernels_order_types_and_layout(launch):
    passed = b"".join(value.tobytes() for value in launch())
    assert passed == struct.pack("=Qif QQi4xq", 128, 5, 2.0, 64, 0, 3, 2**40)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": ...}, r"add lacks the arguments \['n'\]"),
        ({"m": 1}, r"takes no \['m'\]"),
        ({"n": 1.5}, "n of add: 'float'"),
        ({"n": np.int64(2**31)}, "n of add: .*out of bounds"),
        ({"weight": "1"}, "weight of add: must be a number"),
        ({"counts": on_device("i4")}, "counts of add: must hold int64, not int32"),
        ({"counts": on_device("i8", contiguous=False)}, "contiguous"),
        ({"counts": np.zeros(1, "i8")}, "CuPy array"),
        ({"job": {"spans": on_device("f4"), "others": None, "n": 1, "size": 1}}, "spans of Job"),
    ],
)
def test_a_wrong_launch_is_refused_by_name(launch, changes, message):
    with pytest.raises(TypeError, match=message):
        launch(**changes)


def test_recorded_launches_repeat_in_order_with_their_changes(monkeypatch):
    class Function(list):
        max_threads_per_block = 64

        def __call__(self, grid, block, values, shared_mem):
            self.append((*grid, int(values[1])))

    monkeypatch.setattr(cuda, "shared_bytes", lambda: 0)
    called = Function()
    add = cuda.Kernel(called, Declarations(SOURCE, {"COUNT": "int"}).kernels()["add"])
    job = {"spans": None, "others": None, "n": 3, "size": 4}
    with cuda.recording() as outer:
        with cuda.recording() as inner:
            add.launch(1, counts=None, n=10, weight=1, job=job)
        add.launch(2, counts=None, n=20, weight=1, job=job)
        inner.repeat()
    outer.repeat(n=7, unheard_of=0)
    assert called == [(1, 10), (2, 20), (1, 10), (1, 7), (2, 7), (1, 7)]
