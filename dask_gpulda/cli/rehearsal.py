"""Compiles or loads a fit's GPU kernels while the command is still reading its files.

Threads tokenise a toy text, and fit toy counts with the same settings. The compiler and the readers
release the interpreter's lock, and the real fit finds the kernels and the stop lists ready.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

import dask_gpulda
from dask_gpulda.backend import twin
from dask_gpulda.base import cuda
from dask_gpulda.base.client import current_client, default_threads
from dask_gpulda.base.devices import DeviceName
from dask_gpulda.cluster import fit as driver
from dask_gpulda.cluster.effort import trial_topics
from dask_gpulda.cluster.job import Job, Result, Saving, Sharding, Sweeps
from dask_gpulda.estimator import fitting
from dask_gpulda.lda import LDA
from dask_gpulda.sampling.batches import FEW_TOPICS
from dask_gpulda.sampling.guides import Guides
from dask_gpulda.sampling.methods import topic_type
from dask_gpulda.text import default_vectorizer
from dask_gpulda.text.twins import twin_for
from dask_gpulda.text.unknown import HeldCounts

if TYPE_CHECKING:
    from dask_gpulda.io import Corpus

_DOCUMENTS, _WORDS, _TOKENS, _SWEEPS = 200, 500, 40_000, 2

#: A file, and the macros of one of its variants.
_Variant = tuple[str, Mapping[str, object]]


@contextlib.contextmanager
def rehearsing(lda: LDA, corpus: Corpus) -> Iterator[None]:
    """Rehearse the fit of `lda` in the background, if it is to run on this process's GPU."""
    job = None if current_client() else fitting.make_job(lda)
    if job is None or job.sampler.device != "cuda":
        yield
        return
    package, variants = Path(dask_gpulda.__file__).parent, _variants(job)
    # All is imported here, since threads that import the same packages can deadlock.
    twin("cuda")
    twin_for("cuda")
    for name, _ in variants:
        cuda.source(package / name)
    pool = ThreadPoolExecutor(default_threads(), "rehearsal")
    try:
        # No result is asked for: the real fit meets the same errors, and names them.
        if corpus.text_column is not None:
            pool.submit(rehearse_text, "cuda")
        pool.submit(rehearse, job)
        for name, macros in variants:
            pool.submit(cuda.module, package / name, **macros)
        yield
    finally:
        pool.shutdown(cancel_futures=True)


def _variants(job: Job) -> list[_Variant]:
    """Those that a default fit needs. They compile at once, and the toy would meet them in turn."""
    from dask_gpulda.gpu.launch import lanes_for
    from dask_gpulda.gpu.sparse import head_size

    n_topics = job.sampler.n_topics
    variants: list[_Variant] = [
        ("base/kernels/rows.cu", {}),
        ("gpu/kernels/scan.cu", {"COUNT": "float32"}),
        ("gpu/kernels/tokens.cu", {}),
        ("gpu/kernels/statistics.cu", {}),
        ("gpu/kernels/shares.cu", {}),
        ("gpu/kernels/infer.cu", {"LANES": lanes_for(n_topics)}),
        ("spgemm/kernels/analysis.cu", {}),
        ("spgemm/kernels/dense.cu", {"SUM": "int32"}),
    ]
    for size in {n_topics, n_topics if job.n_init == 1 else trial_topics(n_topics, "cuda")}:
        if size <= FEW_TOPICS:
            variants.append(("gpu/kernels/gibbs_dense.cu", {"LANES": lanes_for(size), "ROWS": 0}))
        else:
            head = {"HEAD": head_size(size)}
            own = {"COUNT": "uint16", "TOPIC": topic_type(size).name, "ROWS": 0}
            variants += [
                ("gpu/kernels/heads.cu", head),
                ("gpu/kernels/gibbs_sparse.cu", head | own),
            ]
    return variants


def rehearse_text(device: DeviceName) -> HeldCounts:
    """Count a toy text as a default fit would."""
    texts = ["The ship sails.", "The train runs.", "The bird sings."] * 10
    return default_vectorizer(device=device).fit_corpus(texts, None)


def rehearse(job: Job) -> Result:
    """Fit toy counts with the kernels that `job` needs, from a model as if from a consensus."""
    toy = dataclasses.replace(
        job,
        sweeps=Sweeps(_SWEEPS, average=job.averaging(_TOKENS, _WORDS) is not None),
        sharding=Sharding(n_shards=1),
        saving=Saving(),
        n_init=1,
        guides=Guides(start_from=sparse.eye(_WORDS, job.sampler.n_topics, format="csr")),
    )
    return driver.fit(None, _toy_counts(), toy, lambda progress: False)


def _toy_counts() -> sparse.csr_matrix:
    """Words and documents of very uneven sizes, as in real text, since sizes choose kernels."""
    random = np.random.default_rng(0)
    cells = [(size ** random.random(_TOKENS)).astype(int) - 1 for size in (_DOCUMENTS, _WORDS)]
    return sparse.csr_matrix((np.ones(_TOKENS, np.float32), cells), shape=(_DOCUMENTS, _WORDS))
