"""Every variant of every kernel compiles with NVRTC, which needs no GPU."""

import ctypes
from importlib import metadata
from pathlib import Path

import pytest

import dask_gpulda
from dask_gpulda import cuda

PACKAGE = Path(dask_gpulda.__file__).parent
OLDEST, HOPPER, NEWEST = "sm_70", "sm_90", "sm_120"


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
def test_every_variant_compiles_from_volta_to_blackwell(nvrtc, path):
    for macros in cuda.variants(path):
        for target in (OLDEST, HOPPER, NEWEST):
            options = (*cuda.options(macros), f"--gpu-architecture={target}")
            assert compiler_errors(nvrtc, cuda.source(path), options) == "", options


def test_a_broken_kernel_is_reported(nvrtc):
    assert "undefined" in compiler_errors(nvrtc, "__global__ void f() { g(); }", cuda.OPTIONS)
