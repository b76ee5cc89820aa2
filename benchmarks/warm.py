"""Importing this loads what a CPU worker needs, so that workers forked afterwards start at once."""

import gc

import dask.dataframe  # noqa: F401
import numpy as np

from dask_gpulda import LDA, read_corpus  # noqa: F401
from dask_gpulda.io import write_shares  # noqa: F401
from dask_gpulda.text import partitions  # noqa: F401

for dtype in (np.int32, np.int64):
    counts = np.ones((9, 9), dtype)
    LDA(6, max_iter=1, n_shards=3, n_jobs=1, device="cpu").fit(counts).transform(counts)

gc.freeze()  # A forked worker's collector would walk all of this, and so copy its pages.
