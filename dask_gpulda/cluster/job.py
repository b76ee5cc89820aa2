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
from dask_gpulda.sampling.averaging import Averaging
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.priors import HOLD
from dask_gpulda.sampling.protocol import Priors

#: By this sweep a chain's topics are what they will be, so chains that are only compared end here.
SETTLED_SWEEPS = 200

#: Unless it is asked for, no average is made that may have more nonzero entries than this. A token
#: that wanders among topics accounts for a few.
_MOST_AVERAGED, _ENTRIES_PER_TOKEN = 1 << 28, 4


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
    #: Whether late samples are averaged.
    average: bool | None = False
    n_init: int = 1
    transport: str = "auto"

    @property
    def earlier_weights(self) -> sparse.csr_matrix | None:
        return self.earlier if self.earlier_average is None else self.earlier_average

    @property
    def n_chains(self) -> int:
        """Several chains are followed by one from their consensus. An update is always one."""
        return 1 if self.n_init == 1 or self.earlier is not None else self.n_init + 1

    @property
    def burn_in(self) -> int:
        """The sweeps that find the topics. `start_from` guides these, and later ones are averaged.

        They are those of the cooling, unless an average is demanded of a fit too short for that.
        """
        too_short = self.max_iter < Averaging(HOLD).around(0)[1]
        return self.max_iter // 2 if self.average and too_short else HOLD

    def averaging(self, n_tokens: int, n_words: int) -> Averaging | None:
        """Which samples are averaged, on a corpus of this size."""
        wanted = self.average
        if wanted is None:
            learns = self.doc_topic_prior is None or self.topic_word_prior is None
            n_entries = min(n_words * self.n_topics, _ENTRIES_PER_TOKEN * n_tokens)
            wanted = learns and not METHODS[self.method].by_cell and n_entries <= _MOST_AVERAGED
        return Averaging(self.burn_in) if wanted else None

    def fingerprint(self, corpus: tuple[int, ...], chain: int = 0) -> str:
        """Of the corpus and of all that shapes a chain, but the seed, shards and `max_iter`."""
        alpha = None if self.doc_topic_prior is None else self.doc_topic_prior.tolist()
        shaping = [self.device, self.method, self.schedule, self.n_topics, self.n_processors]
        shaping += [alpha, self.topic_word_prior, self.seeds, corpus]
        # Release 1 knew neither, and its checkpoints are found by their fingerprint.
        if chain or self.start_from is not None:
            shaping += [chain, None if self.start_from is None else self.burn_in]
        digest = hashlib.sha256(json.dumps(shaping).encode())
        for counts in (self.earlier_weights, self.start_from):
            if counts is not None:
                for array in (counts.indptr, counts.indices, counts.data):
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
    #: Of this chain and those to come, which may have another `max_iter`.
    sweeps_left: int = 0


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
    #: How blocks travelled between workers, if any did.
    transport: str | None = None

    @property
    def weights(self) -> sparse.csr_matrix:
        """The best estimate of the topics."""
        return self.word_topic if self.average is None else self.average
