"""Rows and nonzeros are those that SciPy finds."""

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base import rows
from dask_gpulda.base.devices import to_host


def counts(n_rows, n_columns, dtype):
    dense = np.random.default_rng(0).integers(-3, 9, (n_rows, n_columns)).astype(dtype)
    dense[dense % 2 == 0] = dense[::3] = 0
    return dense * (np.iinfo(dtype).max // 8)


@pytest.mark.parametrize("chosen", [[], [0], [1, 2, 3, 19]])
def test_taken_rows_are_scipys(device, chosen):
    matrix, upload = sparse.csr_matrix(counts(20, 150, np.int64) / 3), twin(device).memory.upload
    chosen = np.array(chosen, int)
    taken = rows.take_rows(matrix.indptr, chosen, upload(matrix.indices), upload(matrix.data))
    expected = matrix[chosen]
    for found, right in zip(taken, [expected.indptr, expected.indices, expected.data], strict=True):
        np.testing.assert_array_equal(to_host(found), right)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (9, 32), (20, 70)])
def test_nonzeros_are_scipys_in_any_slabs(device, dtype, shape, monkeypatch):
    monkeypatch.setattr(rows, "_ENTRIES_AT_ONCE", 500)
    dense = counts(*shape, dtype)
    least = np.arange(shape[1]) % 7 * (np.iinfo(dtype).max // 8)
    for bound, expected in ((None, dense), (least, dense * (dense >= least))):
        found = rows.nonzeros(twin(device).memory.upload(dense), bound)
        assert found.dtype == dtype and found.has_canonical_format
        assert found.nnz == np.count_nonzero(expected)
        np.testing.assert_array_equal(found.toarray(), expected)
