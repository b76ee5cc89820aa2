"""Runs the kernels of sampling, inference and packing on inputs small enough for a sanitizer:

compute-sanitizer --tool memcheck python -m tests.sampling.every_kernel
compute-sanitizer --tool racecheck python -m tests.sampling.every_kernel
"""

import itertools

import numpy as np
from scipy import sparse

from dask_gpulda import LDA, CovariateLDA, LabeledLDA
from tests.corpora import zipfian


def main():
    import cupy

    cupy.cuda.set_allocator(None)  # a pool would hide accesses just past an array
    counts = sparse.vstack([zipfian(20, 60), np.full((1, 60), 80)], format="csr")
    for n_topics, schedule in (
        (7, "diagonal"),
        (128, "allreduce"),
        (256, None),
        (301, "diagonal"),
        (2000, None),
        (4100, None),
        (16_385, None),
    ):
        layout = {"n_shards": 2, "schedule": schedule} if schedule else {}
        lda = LDA(n_topics, max_iter=1, device="cuda", random_state=0, **layout).fit(counts)
        assert lda.word_topic_.sum() == counts.sum()
        assert np.allclose(lda.transform(counts[:3]).sum(axis=1), 1, atol=1e-3)
        print(n_topics, "topics ran", flush=True)
    LDA(40, max_iter=2, n_shards=6, schedule="diagonal", device="cuda").fit(counts * 9)
    print("kept counts and hot rows ran", flush=True)
    tags, covariates = [[0], [1, 2], None] * 7, {"x": [0, 1, None, 2, 3, 4, 5] * 3}
    for n_topics in (7, 130, 2100):
        # Covariates first act after the cooling.
        options = {"max_iter": 161, "device": "cuda", "random_state": 0}
        tagged = LabeledLDA(1, n_topics, **options).fit(counts[:, :9], tags)
        varied = CovariateLDA(n_topics, "x", n_init=1, **options)
        varied.fit_transform(counts[:, :9], covariates=covariates)
        assert tagged.word_topic_.sum() == varied.word_topic_.sum() == counts[:, :9].sum()
        print(n_topics, "topics ran with labels and with covariates", flush=True)
    counts = zipfian(12, 30, mean_length=10)
    for method, n_topics in itertools.product(("gibbs-strict", "cvb", "cvb0"), (7, 300, 4100)):
        options = {"learning_method": method, "n_processors": 2, "random_state": 0}
        lda = LDA(n_topics, max_iter=1, device="cuda", **options).fit(counts)
        assert np.isclose(lda.word_topic_.sum(), counts.sum(), rtol=1e-2)
        print(method, n_topics, "topics ran", flush=True)


if __name__ == "__main__":
    main()
