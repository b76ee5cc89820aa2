"""What the estimator asks of a fit, what it hears on the way, and what it gets back."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base.devices import DeviceName
from dask_gpulda.base.storage import Folder
from dask_gpulda.sampling.protocol import Priors


@dataclass(frozen=True)
class Job:
    """`LDA`'s parameters, checked. None leaves the choice to the fit."""

    device: DeviceName
    method: str
    schedule: str
    n_topics: int
    max_iter: int
    seed: int | None
    n_shards: int | None
    n_processors: int | None
    n_threads: int | None
    accumulator: str
    memory_limit: int | None
    doc_topic_prior: np.ndarray | None
    topic_word_prior: float | None
    evaluate_every: int
    perp_tol: float | None
    checkpoints: Folder | None
    #: One of these two says when state is saved.
    save_seconds: float | None
    save_sweeps: int | None
    #: Counts by word and topic from earlier fits, and the (word, topic) pairs that are seeded.
    earlier: sparse.csr_matrix | None = None
    seeds: tuple[tuple[int, int], ...] = ()
    #: The averaged counts and the priors of those earlier fits.
    earlier_average: sparse.csr_matrix | None = None
    earlier_priors: Priors | None = None
    #: Another model's weights by word and topic, in any scale, whose topic numbers are kept.
    start_from: sparse.csr_matrix | None = None
    average: bool | None = False
    n_init: int = 1
    transport: str = "auto"

    def fingerprint(self, corpus: tuple[int, ...]) -> str:
        """Of the corpus and of all that shapes the model, but the seed, shards and `max_iter`."""
        alpha = None if self.doc_topic_prior is None else self.doc_topic_prior.tolist()
        shaping = [self.device, self.method, self.schedule, self.n_topics, self.n_processors]
        shaping += [alpha, self.topic_word_prior, self.seeds, corpus]
        digest = hashlib.sha256(json.dumps(shaping).encode())
        if self.earlier is not None:
            for array in (self.earlier.indptr, self.earlier.indices, self.earlier.data):
                digest.update(array.astype(np.float64))
        return digest.hexdigest()[:24]


class Progress(NamedTuple):
    """How far a fit has come. Callbacks find it as `context.progress`."""

    sweep: int
    max_iter: int
    n_tokens: int
    #: Spent on sweeps by this call, without set-up, evaluation and checkpoints.
    seconds: float
    tokens_per_second: float
    recoveries: int
    device: DeviceName
    n_shards: int
    #: For each token, if this sweep was evaluated.
    log_likelihood: float | None
    #: Which of the fit's chains this is, from 0. With `n_init` above 1, the last is the consensus.
    chain: int = 0
    n_chains: int = 1


class Result(NamedTuple):
    word_topic: sparse.csr_matrix
    priors: Priors
    n_iter: int
    n_tokens: int
    n_shards: int
    seed: int
    balance: float
    history: list[dict[str, Any]]
    #: The mean of late samples of `word_topic`, if any were taken.
    average: sparse.csr_matrix | None = None
    #: For each topic, the share of the chains that found it, if there were several.
    stability: np.ndarray | None = None
    transport: str = "dask"
