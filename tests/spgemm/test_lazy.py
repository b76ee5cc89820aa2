"""Products of Dask arrays."""

import dask.array as da
import numpy as np
import pytest
from dask.core import get_deps

from dask_gpulda.base.devices import on_gpu
from dask_gpulda.errors import InputError
from dask_gpulda.spgemm import spgemm, transpose
from tests.spgemm.matrices import assert_same, every_method, place, with_row_lengths

A = with_row_lengths([0, 9, 30, 2] * 5, 45, 1, (-(2**15), 2**15))
B = with_row_lengths([4, 0, 11] * 15, 14, 2, (-(2**15), 2**15))


def blocks(matrix, chunks, device="cpu"):
    lazy = da.from_array(matrix, chunks, asarray=False)
    return lazy if device == "cpu" else lazy.map_blocks(place, device, meta=matrix[:0, :0] * 1.0)


@every_method
def test_a_grid_of_blocks_gives_the_whole_product(device, accumulator):
    product = spgemm(blocks(A, (8, 5), device), blocks(B, (5, 9), device), accumulator)
    assert product.chunks == ((8, 8, 4), (9, 5))
    result = product.compute(scheduler="sync")
    assert (on_gpu(result), result.dtype) == (device == "cuda", product.dtype)
    assert_same(result.tocsr(), A @ B)


def test_cooccurrence_of_row_blocks_on_a_cluster(client, device):
    counts = blocks(B, ((10, 0, 20, 15), -1), device)
    assert_same(spgemm(transpose(counts), counts).compute(), B.T @ B)


def test_blocks_that_do_not_meet_are_cut_again(device):
    product = spgemm(blocks(A, 7, device), blocks(B, 10, device))
    assert_same(product.compute(scheduler="sync").tocsr(), A @ B)


def test_one_operand_may_be_eager(device):
    for a, b in [(A, blocks(B, 10, device)), (blocks(A, 7, device), B.tocoo())]:
        assert_same(spgemm(a, b).compute(scheduler="sync").tocsr(), A @ B)


def test_blocks_without_rows_or_entries(device):
    a, b = blocks(A, ((1, 0, 19), (20, 0, 25)), device), blocks(B, ((20, 0, 25), -1), device)
    assert_same(spgemm(a, b).compute(scheduler="sync").tocsr(), A @ B)


def test_no_task_gathers_all_partial_products():
    product = spgemm(blocks(A, (-1, 1)), blocks(B, (1, -1)))
    dependencies, _ = get_deps(dict(product.dask))
    assert max(map(len, dependencies.values())) == 4
    assert_same(product.compute(scheduler="sync"), A @ B)


def test_shapes_are_checked_before_anything_runs():
    with pytest.raises(InputError, match="45 columns but b has 20 rows"):
        spgemm(blocks(A, 7), blocks(A, 7))
    unknown = blocks(B, -1).map_blocks(abs, chunks=((np.nan,), (14,)))
    with pytest.raises(InputError, match="compute_chunk_sizes"):
        spgemm(A, unknown)
