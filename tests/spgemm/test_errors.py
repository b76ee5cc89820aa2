"""What cannot be multiplied gets one clear error."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from dask_gpulda.errors import DeviceError, InputError
from dask_gpulda.spgemm import ACCUMULATORS, spgemm
from tests.spgemm.matrices import assert_same, every_method, place, with_row_lengths


def column_and_row(n, device):
    column = scipy.sparse.csr_matrix(np.ones((n, 1), int))
    return place(column, device), place(column.T.tocsr(), device)


def test_mismatched_shapes_are_named(device):
    a = place(with_row_lengths([1, 1], 3), device)
    with pytest.raises(InputError, match="a has 3 columns but b has 2 rows"):
        spgemm(a, a)


@pytest.mark.parametrize(
    ("b", "accumulator", "message"),
    [
        (scipy.sparse.eye(2), "tree", "accumulator must be one of .*'hash'.* not 'tree'"),
        (np.eye(2), "auto", "b must be a SciPy or CuPy sparse matrix.* not ndarray"),
        (scipy.sparse.eye(2, dtype=complex), "auto", "not complex128"),
        (scipy.sparse.coo_array([1, 2]), "auto", "two dimensions"),
    ],
)
def test_bad_arguments_are_named(b, accumulator, message):
    with pytest.raises(InputError, match=message):
        spgemm(scipy.sparse.eye(2), b, accumulator)


@pytest.mark.parametrize(
    ("part", "value"), [("indices", 3), ("indices", -1), ("indptr", 99), ("indptr", -1)]
)
def test_a_malformed_matrix_is_refused_before_it_is_followed(device, part, value):
    good, bad = (place(with_row_lengths([2, 2, 2], 3), device) for _ in range(2))
    getattr(bad, part)[1] = value
    for a, b in [(good, bad), (bad, good)]:
        with pytest.raises(InputError, match="malformed"):
            spgemm(a, b)


def test_sums_past_int64_are_refused_and_those_within_are_exact():
    a = scipy.sparse.csr_matrix([[2**62, 2**62 - 2**11 + 1]])
    assert spgemm(a, scipy.sparse.csr_matrix([[1], [-1]])).data.tolist() == [2**11 - 1]
    with pytest.raises(InputError, match="past the range of int64"):
        spgemm(a, scipy.sparse.csr_matrix([[1], [2]]))


@every_method
def test_a_result_of_terabytes_is_refused_at_once(device, accumulator):
    with pytest.raises(DeviceError, match="at least [0-9,]{15,} entries .*TiB.*fewer rows"):
        spgemm(*column_and_row(10**6, device), accumulator)


def test_host_memory_is_judged_by_the_true_size_of_the_result(monkeypatch):
    a, b = with_row_lengths([20] * 50, 30), with_row_lengths([20] * 30, 1000)
    expected = a @ b
    memory = SimpleNamespace(available=16 * expected.nnz)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)
    assert_same(spgemm(a, b), expected)
    memory.available -= 1
    with pytest.raises(DeviceError, match=f"{expected.nnz:,} entries .* free memory"):
        spgemm(a, b)


@pytest.mark.gpu
@pytest.mark.parametrize("accumulator", ACCUMULATORS)
def test_a_result_past_free_gpu_memory_is_refused(accumulator):
    import cupy

    a, b = column_and_row(1000, "cuda")
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(2**22)
    with cupy.cuda.using_allocator(pool.malloc), pytest.raises(DeviceError, match="free memory"):
        spgemm(a, b, accumulator)
