"""The pass over the input gives the same sums and chunks on either device, however it is cut."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from dask_gpulda import LDA
from dask_gpulda.base.devices import on_gpu, to_host
from dask_gpulda.base.runners import make_runner
from dask_gpulda.cluster.parts import make_chunk, scan
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.errors import InputError
from tests.corpora import same_model, zipfian


def uneven(dtype):
    """Counts with empty documents, a long one, stored zeros, and fractions if the type has them."""
    rng = np.random.default_rng(0)
    dense = rng.random((300, 200)) * 5 * (rng.random((300, 200)) < rng.random((300, 1)) ** 4)
    dense[7] = 1000.5
    counts = sparse.csr_matrix(dense)
    counts.data[::17] = 0
    return counts.astype(dtype)


def on_device(counts):
    from cupyx.scipy import sparse as cupy_sparse

    return cupy_sparse.csr_matrix(counts)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("at_once", [150, 1 << 22])
def test_the_gpu_sums_and_regroups_as_the_cpu_does(dtype, at_once, monkeypatch):
    monkeypatch.setattr("dask_gpulda.gpu.scan._CELLS_AT_ONCE", at_once)
    counts = uneven(dtype)
    slots, edges = np.random.default_rng(1).permutation(200).astype(np.int32), (0, 60, 60, 130, 200)
    slots = np.argsort(np.argsort(np.searchsorted(edges, slots, "right"), kind="stable"))
    slots = slots.astype(np.int32)
    expected = scan([counts], 200, "cvb0", "cpu", 150)
    chunk = make_chunk(expected.cells, np.diff(expected.ends), 0, slots, edges)
    mixed = [counts[:100], on_device(counts[100:])] if "float" in dtype else [counts]
    for matrices in ([counts], mixed):
        part = scan(matrices, 200, "cvb0", "cuda", 150)
        assert part.summary._replace(weight=0) == expected.summary._replace(weight=0)
        assert part.summary.weight == pytest.approx(expected.summary.weight)
        assert np.array_equal(part.ends, expected.ends)
        assert all(map(np.array_equal, part.sums, expected.sums)) and part.sums.n_hashed
        found = make_chunk(part.cells, np.diff(part.ends), 0, slots, edges, "cuda")
        assert np.array_equal(found.segments, chunk.segments)
        assert all(map(np.array_equal, map(to_host, found.cells), chunk.cells))


@pytest.mark.gpu
@pytest.mark.parametrize("n_shards", [1, 3])
def test_counts_that_are_on_the_gpu_stay_there_and_give_the_same_model(n_shards):
    counts = zipfian().astype(np.float32)
    assert on_gpu(scan([on_device(counts)], counts.shape[1], "gibbs", "cuda").cells.words)
    lda = LDA(5, max_iter=3, n_shards=n_shards, random_state=0, device="cuda")
    assert same_model(LDA(**lda.get_params()).fit(on_device(counts)), lda.fit(counts))


@pytest.mark.parametrize(
    ("count", "word", "message"),
    [
        (np.nan, 0, "NaN"),
        (np.inf, 0, "infinity"),
        (-1, 0, "Negative"),
        (2**31, 0, "more than 1,073,741,824 tokens"),
        (1, 3, "outside its 3 columns"),
        (2.5, 0, "holds 2.5;"),
    ],
)
def test_a_bad_cell_is_named(device, count, word, message):
    counts = sparse.csr_matrix(([1.0, count], [1, word], [0, 1, 2]), shape=(2, 3))
    with pytest.raises(InputError, match=message):
        scan([counts], 3, "gibbs", device)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_many_small_partitions_are_scanned_in_a_few_parts(on_cluster, request):
    client = request.getfixturevalue("client") if on_cluster else None
    counts = uneven("int64")
    whole = ScannedCounts(make_runner(client), counts, "gibbs", "cpu")
    lazy = da.from_array(counts, chunks=(2, -1), asarray=False)
    cut = ScannedCounts(make_runner(client), lazy, "gibbs", "cpu")
    assert (cut.fingerprint, cut.cut(7)) == (whole.fingerprint, whole.cut(7))
    cut.release()
    ((stretches, _),) = cut.rows([(0, 300)])
    assert len(stretches) == 3
