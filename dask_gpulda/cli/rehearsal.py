"""Compiles a fit's GPU kernels while the command is still reading and tokenising.

A thread fits a toy corpus with the same settings. The compiler releases the interpreter's lock, and
the real fit finds the kernels in CuPy's cache.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base.client import current_client
from dask_gpulda.cluster import fit as driver
from dask_gpulda.cluster.job import Job, Result, Saving, Sharding, Sweeps
from dask_gpulda.estimator import fitting
from dask_gpulda.lda import LDA

_DOCUMENTS, _WORDS, _TOKENS, _SWEEPS = 200, 500, 20_000, 2


@contextlib.contextmanager
def rehearsing(lda: LDA) -> Iterator[None]:
    """Rehearse the fit of `lda` in the background, if it is to run on this process's GPU."""
    job = None if current_client() else fitting.make_job(lda)
    if job is None or job.sampler.device != "cuda":
        yield
        return
    twin(
        job.sampler.device
    )  # Imported here, since threads that import the same packages can deadlock.
    with ThreadPoolExecutor(1, "rehearsal") as pool:
        # Its result is never asked for: the real fit meets the same errors, and names them.
        pool.submit(rehearse, job)
        yield


def rehearse(job: Job) -> Result:
    """Fit the toy corpus with the kernels that `job` needs."""
    toy = dataclasses.replace(
        job,
        sweeps=Sweeps(_SWEEPS, average=job.averaging(_TOKENS, _WORDS) is not None),
        sharding=Sharding(n_shards=1),
        saving=Saving(),
        n_init=1,
    )
    return driver.fit(None, _toy_counts(), toy, lambda progress: False)


def _toy_counts() -> sparse.csr_matrix:
    """Words and documents of very uneven sizes, as in real text, since sizes choose kernels."""
    random = np.random.default_rng(0)
    cells = [(size ** random.random(_TOKENS)).astype(int) - 1 for size in (_DOCUMENTS, _WORDS)]
    return sparse.csr_matrix((np.ones(_TOKENS, np.float32), cells), shape=(_DOCUMENTS, _WORDS))
