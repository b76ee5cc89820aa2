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
from dask_gpulda.sampling.guides import Guides
from dask_gpulda.sampling.hooks import Hook, Recount
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.prior_values import GivenPriors, Priors
from dask_gpulda.sampling.priors import COOLING_SWEEPS
from dask_gpulda.sampling.protocol import SamplerOptions

#: Unless it is asked for, no average is made that may have more nonzero entries than this. A token
#: that wanders among topics accounts for a few.
_MOST_AVERAGED, _ENTRIES_PER_TOKEN = 1 << 28, 4


@dataclass(frozen=True)
class Sweeps:
    """How long a chain runs, and what is taken from it on the way."""

    max_iter: int
    #: Whether late samples are averaged.
    average: bool | None = False
    evaluate_every: int = 0
    perp_tol: float | None = None
    #: Whether `max_iter` was left open, so that a chain from a consensus may take fewer.
    may_shorten: bool = False

    @property
    def burn_in(self) -> int:
        """The sweeps that find the topics. `start_from` guides these, and later ones are averaged.

        They are those of the cooling, unless an average is demanded of a fit too short for that.
        """
        too_short = self.max_iter < Averaging(COOLING_SWEEPS).next_sweep(0)
        return self.max_iter // 2 if self.average and too_short else COOLING_SWEEPS


@dataclass(frozen=True)
class Sharding:
    """How the tokens are spread over the workers."""

    schedule: str = "auto"
    n_shards: int | None = None
    transport: str = "auto"
    memory_limit: int | None = None


@dataclass(frozen=True)
class Saving:
    """Where a chain's state is saved, or None for the workers' memory, and how often."""

    folder: Folder | None = None
    #: One of these two is set.
    every_seconds: float | None = None
    every_sweeps: int | None = None

    def is_due(self, sweep: int, seconds_since: float) -> bool:
        if self.every_sweeps:
            return sweep % self.every_sweeps == 0
        return self.every_seconds is not None and seconds_since >= self.every_seconds


@dataclass(frozen=True)
class Job:
    """`LDA`'s parameters, checked and grouped by who reads them. None leaves a choice open."""

    sampler: SamplerOptions
    priors: GivenPriors
    sweeps: Sweeps
    sharding: Sharding
    saving: Saving
    seed: int | None
    n_init: int | None = 1
    guides: Guides = Guides()

    def averaging(self, n_tokens: int, n_words: int) -> Averaging | None:
        """Which samples are averaged, on a corpus of this size."""
        wanted = self.sweeps.average
        if wanted is None:
            n_entries = min(n_words * self.sampler.n_topics, _ENTRIES_PER_TOKEN * n_tokens)
            draws_samples = not METHODS[self.sampler.method].by_cell
            wanted = self.priors.any_learned and draws_samples and n_entries <= _MOST_AVERAGED
        return Averaging(self.sweeps.burn_in) if wanted else None

    def hooks(self, n_tokens: int, n_words: int) -> list[Hook]:
        """All that a chain does between its sweeps, in order."""
        hooks = self.sampler.prior.hooks(self.priors)
        if averaging := self.averaging(n_tokens, n_words):
            hooks.append(averaging)
        if self.guides.start_from is not None:
            hooks.append(Recount(self.sweeps.burn_in))
        return hooks

    def fingerprint(self, corpus: tuple[int, ...], schedule: str, chain: int = 0) -> str:
        """Of the corpus and of all that shapes a chain, but the seed, shards and `max_iter`.

        Checkpoints are found by it, so what a release adds must be left out where it is not used.
        """
        sampler, guides = self.sampler, self.guides
        alpha = None if self.priors.doc_topic is None else self.priors.doc_topic.tolist()
        shaping = [sampler.device, sampler.method, schedule, sampler.n_topics, sampler.n_processors]
        shaping += [alpha, self.priors.topic_word, guides.seeds, corpus]
        if chain or guides.start_from is not None:
            shaping += [chain, None if guides.start_from is None else self.sweeps.burn_in]
        shaping += sampler.prior.fingerprint()
        digest = hashlib.sha256(json.dumps(shaping).encode())
        for counts in (guides.earlier, guides.start_from):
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
    #: Of this chain and those to come, as sweeps over all `n_tokens`.
    sweeps_left: int = 0


class Result(NamedTuple):
    word_topic: sparse.csr_matrix
    priors: Priors
    n_iter: int
    n_tokens: int
    n_shards: int
    schedule: str
    seed: int
    balance: float
    history: list[dict[str, Any]]
    #: The mean of late samples of `word_topic`, if any were taken.
    average: sparse.csr_matrix | None = None
    #: For each topic, the share of the chains that found it, if there were several.
    stability: np.ndarray | None = None
    #: The chains whose consensus it began from, or 1.
    n_init: int = 1
    #: How blocks travelled between workers, if any did.
    transport: str | None = None

    @property
    def weights(self) -> sparse.csr_matrix:
        """The best estimate of the topics."""
        return self.word_topic if self.average is None else self.average
