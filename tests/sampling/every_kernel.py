"""Runs the kernels of sampling, inference and packing on inputs small enough for a sanitizer:

compute-sanitizer --tool memcheck python -m tests.sampling.every_kernel [PART ...]
compute-sanitizer --tool racecheck python -m tests.sampling.every_kernel [PART ...]

A sanitizer is slow, so run the parts side by side, and add `--kernel-name-exclude kns=cupy_`.
"""

import sys
import warnings
from functools import partial
from unittest import mock

import numpy as np
from scipy import sparse

from dask_gpulda import LDA, CovariateLDA, LabeledLDA
from dask_gpulda.sampling import row_learning
from tests.corpora import zipfian

OPTIONS = {"device": "cuda", "random_state": 0}


def with_a_long_document():
    return sparse.vstack([zipfian(20, 60), np.full((1, 60), 80)], format="csr")


def gibbs(*cases):
    counts = with_a_long_document()
    for n_topics, schedule in cases:
        layout = {"n_shards": 2, "schedule": schedule} if schedule else {}
        lda = LDA(n_topics, max_iter=1, **OPTIONS, **layout).fit(counts)
        assert lda.word_topic_.sum() == counts.sum()
        assert np.allclose(lda.transform(counts[:3]).sum(axis=1), 1, atol=1e-3)


def many_topics():
    with mock.patch("dask_gpulda.gpu.sparse._UNMARKED_BYTES", 0):
        gibbs((4100, None), (16_385, None))


def cutting():
    """The dense kernel's kept counts and hot rows, and many seats of the sparse one."""
    counts = zipfian(12, 60, mean_length=400)
    for n_topics in (40, 130):
        lda = LDA(n_topics, max_iter=2, n_shards=6, schedule="diagonal", **OPTIONS).fit(counts)
        assert lda.word_topic_.sum() == counts.sum()


@mock.patch.object(row_learning, "COOLING_SWEEPS", 2)  # after which the documents' priors differ
def labels():
    counts, tags = with_a_long_document()[:, :9], [[0], [1, 2], None] * 7
    for n_topics in (7, 130, 2100):
        lda = LabeledLDA(1, n_topics, max_iter=3, **OPTIONS).fit(counts, tags)
        assert lda.word_topic_.sum() == counts.sum()


@mock.patch.object(row_learning, "COOLING_SWEEPS", 2)
def covariates():
    counts, values = with_a_long_document()[:, :9], {"x": [0, 1, None, 2, 3, 4, 5] * 3}
    for n_topics in (7, 130, 2100):
        lda = CovariateLDA(n_topics, "x", n_init=1, max_iter=3, **OPTIONS)
        lda.fit_transform(counts, covariates=values)
        assert lda.word_topic_.sum() == counts.sum()


def tiled(method):
    counts = zipfian(12, 30, mean_length=10)
    for n_topics in (7, 300, 4100):
        lda = LDA(n_topics, max_iter=1, learning_method=method, n_processors=2, **OPTIONS)
        assert np.isclose(lda.fit(counts).word_topic_.sum(), counts.sum(), rtol=1e-2)


PARTS = {
    "dense": partial(gibbs, (7, "diagonal"), (128, "allreduce")),
    "sparse": partial(gibbs, (256, None), (301, "diagonal"), (2000, None)),
    "many-topics": many_topics,
    "cutting": cutting,
    "labels": labels,
    "covariates": covariates,
    **{method: partial(tiled, method) for method in ("gibbs-strict", "cvb", "cvb0")},
}


def main(names):
    import cupy

    cupy.cuda.set_allocator(None)  # a pool would hide accesses just past an array
    warnings.simplefilter("ignore", UserWarning)  # so small a corpus leaves topics empty
    for name in names or PARTS:
        PARTS[name]()
        print(name, "ran", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
