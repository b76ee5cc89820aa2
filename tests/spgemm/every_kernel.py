"""Takes every path through the kernels, on inputs small enough for compute-sanitizer:

compute-sanitizer --tool memcheck python -m tests.spgemm.every_kernel
compute-sanitizer --tool racecheck python -m tests.spgemm.every_kernel
"""

import numpy as np

from dask_gpulda.spgemm import count_pairs
from tests.spgemm.matrices import assert_product_is_exact, with_row_lengths


def main():
    import cupy

    # A pool would hide an overrun inside one of its own blocks.
    cupy.cuda.set_allocator(None)
    # Rows for shared memory, for global memory and to be split, in one window and in several.
    a = with_row_lengths([0, 1, 9, 70, 1100], 2000)
    for n_columns in (100, 70_000):
        b = with_row_lengths(np.arange(2000) % 37, n_columns)
        for accumulator in ("dense", "hash", "sort", "merge", "heap"):
            assert_product_is_exact(a, b, "cuda", accumulator)
            print(f"{accumulator}, {n_columns} columns: exact", flush=True)
    assert_product_is_exact(a, with_row_lengths([1] * 2000, 300), "cuda", "auto")
    count_pairs(cupy.asarray(a.indices), cupy.asarray(a.data.astype(np.uint8)), (2000, 10))
    print("one entry in each row, and pairs: exact", flush=True)


if __name__ == "__main__":
    main()
