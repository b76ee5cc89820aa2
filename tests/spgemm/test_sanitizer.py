"""compute-sanitizer finds no bad access and no race on any path through the kernels."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dask_gpulda.spgemm import count_pairs
from tests.spgemm.matrices import assert_product_is_exact, with_row_lengths


def run_every_kernel():
    import cupy

    # A pool would hide an overrun inside one of its own blocks.
    cupy.cuda.set_allocator(None)
    # Rows for shared memory, for global memory and to be split, in one window and in several.
    a = with_row_lengths([0, 1, 9, 70, 4000], 500)
    for n_columns in (100, 70_000):
        b = with_row_lengths(np.arange(500) % 37, n_columns)
        for accumulator in ("dense", "sort", "merge", "heap", "hash"):
            assert_product_is_exact(a, b, "cuda", accumulator)
    assert_product_is_exact(a, with_row_lengths([1] * 500, 300), "cuda", "auto")
    count_pairs(cupy.asarray(a.indices), cupy.asarray(a.data.astype(np.uint8)), (500, 10))


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="no compute-sanitizer on PATH")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_sanitizer_is_clean(tool):
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
    done = subprocess.run(
        [*sanitizer, "--report-api-errors", "no", sys.executable, "-m", __name__],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[:4000] + done.stderr[-2000:]
    assert "SUMMARY: 0 " in done.stdout, done.stdout[:4000]


if __name__ == "__main__":
    run_every_kernel()
