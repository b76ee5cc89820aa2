"""Every accumulator stores exactly what SciPy computes."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_gpulda.base.devices import on_gpu, to_host
from dask_gpulda.spgemm import ACCUMULATORS, spgemm
from tests.spgemm.matrices import (
    assert_product_is_exact,
    assert_same,
    every_method,
    place,
    with_row_lengths,
)


@st.composite
def operands(draw):
    lengths = st.lists(st.sampled_from([0, 0, 1, 1, 2, 3, 9, 31, 32, 33, 70]), max_size=12)
    a_lengths, b_lengths = draw(lengths), draw(lengths)
    n_columns = draw(st.sampled_from([1, 2, 33, 256, 257, 5000, 70_000, 3_000_000]))
    values = draw(st.sampled_from([(1, 1), (1, 9), (-2, 2), (-(2**17), 2**17)]))
    seed = draw(st.integers(0, 1000))
    a = with_row_lengths([n if b_lengths else 0 for n in a_lengths], len(b_lengths), seed, values)
    b = with_row_lengths(b_lengths, n_columns, seed + 1, values)
    for matrix in (a, b):
        if draw(st.booleans()):
            matrix.sum_duplicates()
    return a, b


@every_method
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(operands(), st.sampled_from([np.float32, np.float64]))
def test_random_products_match_scipy(device, accumulator, pair, dtype):
    assert_product_is_exact(*pair, device, accumulator, dtype)


@every_method
def test_empty_matrices_give_an_empty_product(device, accumulator):
    for sizes in [(0, 3, 4), (3, 0, 4), (3, 4, 0), (3, 4, 5)]:
        a, b = (scipy.sparse.csr_matrix(shape, dtype=int) for shape in (sizes[:2], sizes[1:]))
        assert assert_product_is_exact(a, b, device, accumulator).nnz == 0


@every_method
def test_entries_that_meet_only_empty_rows_give_nothing(device, accumulator):
    a, b = scipy.sparse.csr_matrix([[1, 0, 0]]), scipy.sparse.csr_matrix([[0, 0], [0, 0], [1, 2]])
    assert assert_product_is_exact(a, b, device, accumulator).nnz == 0


@every_method
@pytest.mark.parametrize(
    ("n_columns", "largest"), [(100, 2**18), (3000, 9), (150_000, 2**18), (2**22, 9)]
)
def test_rows_of_every_size_in_one_product(device, accumulator, n_columns, largest):
    values = (1, largest)
    a = with_row_lengths([0, *(2**k + 1 for k in range(14))], 5000, 1, values)
    b = with_row_lengths(np.arange(5000) % 37, n_columns, 2, values)
    assert_product_is_exact(a, b, device, accumulator)


@every_method
def test_more_rows_than_thread_blocks(device, accumulator):
    a, b = with_row_lengths([6] * 50_000, 900), with_row_lengths([7] * 900, 5000)
    assert_product_is_exact(a, b, device, accumulator)


@every_method
def test_one_dense_row_in_each_operand(device, accumulator):
    a, b = with_row_lengths([2, 0, 3], 40).tolil(), with_row_lengths([3] * 40, 70_000).tolil()
    a[1], b[7] = np.arange(1, 41), np.arange(1, 70_001)
    product = assert_product_is_exact(a.tocsr(), b.tocsr(), device, accumulator)
    assert product[1].nnz == 70_000


@every_method
@pytest.mark.parametrize(
    ("n_columns", "a_values", "b_values"),
    [(256, (1, 1), (1, 1)), (257, (-3, 3), (1, 1)), (70_000, (1, 1), (2, 5)), (3, (-3, 3), (2, 5))],
)
def test_one_entry_in_each_row_of_b(device, accumulator, n_columns, a_values, b_values):
    a = with_row_lengths([5, 0, 3000, 40], 500, 1, a_values)
    b = with_row_lengths([1] * 500, n_columns, 2, b_values)
    assert_product_is_exact(a, b, device, accumulator, np.float32)


@every_method
@pytest.mark.parametrize("total", [2**24 + 1, -(2**31) - 1, 2**53 - 1])
def test_large_sums_of_float32_operands_are_exact(device, accumulator, total):
    bits = np.array([k for k in range(53) if abs(total) >> k & 1])
    a = scipy.sparse.csr_matrix(np.sign(total) * 2 ** (bits // 2)[None])
    b = scipy.sparse.csr_matrix(np.repeat(2 ** (bits - bits // 2)[:, None], 2, axis=1))
    product = assert_product_is_exact(a, b, device, accumulator, np.float32)
    assert product.data.tolist() == [total, total]


@every_method
def test_small_terms_add_up_past_32_bits(device, accumulator):
    a = with_row_lengths([3], 1, values=(2**10, 2**10))
    b = with_row_lengths([3], 1, values=(2**18, 2**18))
    assert assert_product_is_exact(a, b, device, accumulator).data.tolist() == [9 * 2**28]


@every_method
def test_fractions_match_to_rounding(device, accumulator):
    a, b = with_row_lengths([0, 5, 60, 3000], 400) / 7, with_row_lengths([30] * 400, 300) / 3
    result = to_host(spgemm(place(a, device), place(b, device), accumulator))
    assert result.dtype == np.float64
    np.testing.assert_allclose(result.toarray(), (a @ b).toarray(), rtol=1e-12)


@pytest.mark.gpu
@pytest.mark.parametrize("accumulator", ["sort", "merge", "heap"])
def test_ordered_accumulators_round_fractions_the_same_way_each_time(accumulator):
    a, b = with_row_lengths([5, 60, 3000] * 4, 400) / 7, with_row_lengths([30] * 400, 40) / 3
    first, second = (spgemm(place(a, "cuda"), place(b, "cuda"), accumulator) for _ in range(2))
    assert_same(first, second.get())


@every_method
def test_infinity_and_nan_spread_as_in_scipy(device, accumulator):
    a = scipy.sparse.csr_matrix([[np.inf, 1], [np.nan, 0], [0, 1e300]])
    b = scipy.sparse.csr_matrix([[1.0, 0, -2], [3, 4, 0]])
    assert_same(spgemm(place(a, device), place(b, device), accumulator), a @ b)


@every_method
def test_the_operands_are_not_changed(device, accumulator):
    original = with_row_lengths([20] * 10, 10)
    a = place(original, device)
    assert_same(spgemm(a, a, accumulator), original @ original)
    assert a.indices.tolist() == original.indices.tolist()
    assert a.data.tolist() == original.data.tolist()


def test_booleans_are_counted_and_other_formats_converted(device):
    contains = (with_row_lengths([4] * 300, 6) > 0).tocsr()
    placed = place(contains, device, bool)
    assert_same(spgemm(placed.T, placed), contains.T.astype(int) @ contains.astype(int))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint64, np.float32])
@pytest.mark.parametrize("container", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_narrow_scipy_types_do_not_overflow(dtype, container):
    a = container(([100, 100, 100], ([0, 0, 0], [0, 1, 2])), dtype=dtype)
    assert spgemm(a, a.T).data.tolist() == [30_000]


@pytest.mark.gpu
def test_a_scipy_operand_follows_the_other_to_the_gpu():
    a, b = with_row_lengths([4] * 9, 7), with_row_lengths([3] * 7, 5)
    for product in (spgemm(a, place(b, "cuda")), spgemm(place(a, "cuda"), b)):
        assert on_gpu(product)
        assert_same(product, a @ b)


@pytest.mark.gpu
def test_cusparse_runs_may_cut_through_a_row(monkeypatch):
    monkeypatch.setattr("dask_gpulda.spgemm.cusparse.PRODUCTS_AT_ONCE", 50)
    a, b = with_row_lengths([3, 90, 0, 7], 20), with_row_lengths([0, 4, 9, 70] * 5, 200)
    assert_product_is_exact(a, b, "cuda", "cusparse")


@pytest.mark.gpu
@pytest.mark.parametrize("accumulator", ACCUMULATORS)
def test_more_than_2_to_the_32_intermediate_products(accumulator):
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    # A is 61 dense rows over and over, so it is built on the GPU and the answer is cheap.
    rng, repeats = np.random.default_rng(0), 1075
    rows, b = rng.integers(1, 1000, (61, 512)), rng.integers(1, 1000, (512, 128))
    values = cupy.tile(cupy.asarray(rows.ravel(), np.float32), repeats)
    entries = cupy.arange(len(values) + 1, dtype=np.int32)
    a = csr_matrix((values, entries[:-1] % 512, entries[::512].copy()), shape=(61 * repeats, 512))
    assert a.nnz * b.shape[1] > 2**32
    product = spgemm(a, scipy.sparse.csr_matrix(b), accumulator)
    assert cupy.array_equal(product.toarray(), cupy.tile(cupy.asarray(rows @ b), (repeats, 1)))
