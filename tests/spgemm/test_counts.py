"""Counting pairs gives the product of their 0/1 matrices."""

import numpy as np
import pytest
import scipy.sparse

from dask_gpulda.errors import DeviceError, InputError
from dask_gpulda.spgemm import count_pairs
from tests.spgemm.matrices import assert_same, every_method


def on(device, *arrays):
    xp = pytest.importorskip("cupy") if device == "cuda" else np
    return [xp.asarray(array) for array in arrays]


def expected_counts(rows, columns, shape):
    return scipy.sparse.coo_matrix((np.ones(len(rows), int), (rows, columns)), shape=shape)


@every_method
@pytest.mark.parametrize(
    ("n_topics", "dtype", "rows_sorted"),
    [(1, "u1", False), (256, "u1", True), (32768, "u2", False), (70_000, "i4", True)],
)
def test_zipfian_words_are_counted_exactly(device, accumulator, n_topics, dtype, rows_sorted):
    rng = np.random.default_rng(n_topics)
    words = (rng.zipf(1.4, 9001) % 150).astype(np.int32)
    words = np.sort(words) if rows_sorted else words
    topics = rng.integers(0, n_topics, len(words)).astype(dtype)
    shape = (160, n_topics)
    counts = count_pairs(*on(device, words, topics), shape, accumulator, rows_sorted=rows_sorted)
    assert counts.dtype == (np.float64 if device == "cuda" else np.int32)
    assert_same(counts, expected_counts(words, topics, shape))


@pytest.mark.gpu
def test_cusparse_multiplies_on_the_callers_stream(monkeypatch):
    import cupy
    import cupyx.cusparse
    from cupy_backends.cuda.libs.cusparse import getStream

    def spgemm(*args, real=cupyx.cusparse.spgemm, **options):
        streams.append(getStream(handle))
        return real(*args, **options)

    handle, streams, words = cupy.cuda.Device().cusparse_handle, [], np.arange(5000) % 80
    monkeypatch.setattr(cupyx.cusparse, "spgemm", spgemm)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        counts = count_pairs(*on("cuda", words, words % 6), (80, 6), "cusparse")
        assert_same(counts, expected_counts(words, words % 6, (80, 6)))
    assert (streams, getStream(handle)) == ([stream.ptr], 0)


@every_method
def test_a_word_seen_a_million_times(device, accumulator):
    rng = np.random.default_rng(0)
    words, topics = rng.choice(3, 1_100_000, p=[0.05, 0.95, 0]), rng.integers(0, 200, 1_100_000)
    counts = count_pairs(*on(device, words, topics), (3, 200), accumulator)
    assert_same(counts, expected_counts(words, topics, (3, 200)))


@every_method
def test_one_count_passes_2_to_the_24(device, accumulator):
    n = 2**24 + 1
    counts = count_pairs(*on(device, np.ones(n, "i4"), np.ones(n, "u1")), (2, 2), accumulator)
    assert counts.toarray().tolist() == [[0, 0], [0, n]]


@pytest.mark.parametrize("shape", [(4, 3), (0, 3)])
def test_no_pairs_give_an_empty_matrix(device, shape):
    counts = count_pairs(*on(device, np.empty(0, "i4"), np.empty(0, "u1")), shape)
    assert (counts.shape, counts.nnz) == (shape, 0)


def test_strided_views_are_read_as_they_are(device):
    (pairs,) = on(device, np.array([[1, 0], [0, 1], [1, 0]], np.int32))
    assert count_pairs(pairs[:, 0], pairs[:, 1], (2, 2)).toarray().tolist() == [[0, 1], [2, 0]]


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([0, 3], [0, 0], "outside the shape"),
        ([-1, 0], [0, 0], "outside the shape"),
        ([0, 0], [0, 2], "outside the shape"),
        ([0, 2**32], [0, 0], "outside the shape"),
        ([1, 0], [0, 0], "do not ascend"),
        ([0, 1], [0], "equally long"),
        ([0.5], [0], "must be integers"),
    ],
)
def test_bad_pairs_are_refused(device, rows, columns, message):
    with pytest.raises(InputError, match=message):
        count_pairs(*on(device, rows, columns), (3, 2), rows_sorted=True)


def test_a_wrong_total_is_never_returned(monkeypatch):
    lost = scipy.sparse.csr_matrix([[1]])
    monkeypatch.setattr("dask_gpulda.spgemm.cpu.count_pairs", lambda *arguments: lost)
    with pytest.raises(DeviceError, match="counted 1 of 2 pairs"):
        count_pairs(np.zeros(2, int), np.zeros(2, int), (1, 1))
