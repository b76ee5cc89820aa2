"""Compiles a fit's GPU kernels while the command is still reading and tokenising.

A thread fits a toy corpus with the same settings. The compiler releases the interpreter's lock, and
the real fit finds the kernels in CuPy's cache.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from scipy import sparse

import dask_gpulda
from dask_gpulda.backend import twin
from dask_gpulda.base import cuda
from dask_gpulda.base.client import current_client
from dask_gpulda.cluster import fit as driver
from dask_gpulda.cluster.job import Job, Result, Saving, Sharding, Sweeps
from dask_gpulda.estimator import fitting
from dask_gpulda.lda import LDA
from dask_gpulda.sampling.batches import FEW_TOPICS

_DOCUMENTS, _WORDS, _TOKENS, _SWEEPS = 200, 500, 20_000, 2


@contextlib.contextmanager
def rehearsing(lda: LDA) -> Iterator[None]:
    """Rehearse the fit of `lda` in the background, if it is to run on this process's GPU."""
    job = None if current_client() else fitting.make_job(lda)
    if job is None or job.sampler.device != "cuda":
        yield
        return
    files = _files(job.sampler.n_topics)
    # All is imported here, since threads that import the same packages can deadlock.
    twin("cuda")
    for path, _ in files:
        cuda.source(path)
    with ThreadPoolExecutor(len(files) + 1, "rehearsal") as pool:
        # No result is asked for: the real fit meets the same errors, and names them.
        for path, macros in files:
            pool.submit(cuda.module, path, **macros)
        pool.submit(rehearse, job)
        yield


def _files(n_topics: int) -> list[tuple[Path, dict[str, object]]]:
    """The files that a default fit of text needs, which the toy fit would meet one by one."""
    from dask_gpulda.gpu.launch import lanes_for

    package, lanes = Path(dask_gpulda.__file__).parent, lanes_for(n_topics)
    variants: dict[str, dict[str, object]] = {
        "text/twins/kernels/text.cu": {},
        "gpu/kernels/scan.cu": {"COUNT": "float32"},
        "gpu/kernels/tokens.cu": {},
        "gpu/kernels/statistics.cu": {},
        "gpu/kernels/shares.cu": {},
        "gpu/kernels/infer.cu": {"LANES": lanes},
    }
    if n_topics <= FEW_TOPICS:
        variants["gpu/kernels/gibbs_dense.cu"] = {"LANES": lanes, "ROWS": 0}
    return [(package / name, macros) for name, macros in variants.items()]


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
