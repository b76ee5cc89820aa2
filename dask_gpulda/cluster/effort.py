"""How many chains a fit runs, how long, and on how much of the corpus.

Only the corpus's size, the topics and the kind of device decide it, so that a fit repeats on any
machine. `docs/tuning.md` has the measurements behind the constants.
"""

from __future__ import annotations

import hashlib
import math
from dataclasses import replace
from typing import NamedTuple

from dask_gpulda.cluster.costs import Work
from dask_gpulda.cluster.job import Job
from dask_gpulda.sampling.batches import FEW_TOPICS, batch_shape

#: Of the only chain, unless they are given.
SWEEPS_ALONE = 500
#: By this sweep a chain's topics are what they will be. One that starts from a consensus ends here.
SETTLED_SWEEPS = 200

_TRIAL_SWEEPS = {"cpu": 35, "cuda": 50}
_FEWEST_CHAINS, _MOST_CHAINS = 8, 48

#: A sample has at least so many tokens and documents for each topic. Chains on less find less.
_TOKENS_PER_TOPIC, _DOCUMENTS_PER_TOPIC = 80_000, 100

#: A larger model may not fit one worker.
_LARGEST_TRIAL_MODEL = 1 << 29

#: The trials may cost what this many sweeps over the corpus do. A GPU has time to spare where those
#: take less than so many seconds, by `Work`'s figures and the launch of each batch.
_SWEEPS_FOR_TRIALS = {"cpu": 420, "cuda": 240}
_SPARE_GPU_SECONDS, _BATCH_SECONDS = 0.6, 60e-6


class Effort(NamedTuple):
    """What a fit is to run. With an `n_init` of 1, only `max_iter` matters."""

    n_init: int
    #: Of the last chain, which is on the whole corpus.
    max_iter: int
    #: Of each trial chain: its sweeps, its share of the documents, and the size of that.
    trial_sweeps: int
    share: float
    sample: Work
    #: Whether the `n_init` chains are whole ones on the fit's shards, in turn, and not trials.
    in_turn: bool


def chain_seed(seed: int, chain: int) -> int:
    """The first chain has the fit's own seed, and no two seeds share any other."""
    digest = hashlib.sha256(f"{seed} {chain}".encode()).digest()
    return int.from_bytes(digest[:8]) if chain else seed


def chosen_effort(job: Job, work: Work, with_trials: bool = True) -> Effort:
    """The job's `n_init` and `max_iter`, with a choice for each that it leaves open."""
    share = _share(work)
    sample = replace(
        work,
        n_tokens=math.ceil(work.n_tokens * share),
        n_cells=math.ceil(work.n_cells * share),
        n_docs=math.ceil(work.n_docs * share),
        prior_bytes=0,
    )
    has_documents = share == 1 or sample.n_docs >= work.n_topics
    with_trials = with_trials and has_documents and work.count_bytes <= _LARGEST_TRIAL_MODEL
    if job.guides.earlier is not None:
        n_init = 1  # an update keeps the model's topics
    elif job.n_init is not None:
        n_init = job.n_init
    elif with_trials and _gains_by_chains(job):
        n_init = _n_chains(work, sample)
    else:
        n_init = 1
    max_iter = job.sweeps.max_iter
    if n_init > 1 and with_trials and job.sweeps.may_shorten:
        max_iter = SETTLED_SWEEPS
    trial_sweeps = _TRIAL_SWEEPS[work.device] if with_trials else SETTLED_SWEEPS
    return Effort(n_init, max_iter, min(trial_sweeps, max_iter), share, sample, not with_trials)


def _gains_by_chains(job: Job) -> bool:
    """A model to start from is a consensus already, and the other methods are too slow."""
    sampler = job.sampler
    return sampler.method == "gibbs" and sampler.n_topics > 1 and job.guides.start_from is None


def _share(work: Work) -> float:
    """Of the documents in a trial's sample, which is one chunk."""
    by_tokens = _TOKENS_PER_TOPIC * work.n_topics / work.n_tokens
    by_documents = _DOCUMENTS_PER_TOPIC * work.n_topics / work.n_docs
    return min(max(by_tokens, by_documents), 1 / work.chunks_per_shard(1), 1)


def _n_chains(work: Work, sample: Work) -> int:
    seconds = _SWEEPS_FOR_TRIALS[work.device] * _sweep_seconds(work)
    if work.device == "cuda":
        seconds = max(seconds, _SPARE_GPU_SECONDS)
    n_chains = round(seconds / (_TRIAL_SWEEPS[work.device] * _sweep_seconds(sample)))
    return min(max(n_chains, _FEWEST_CHAINS), _MOST_CHAINS)


def _sweep_seconds(work: Work) -> float:
    n_batches, _ = batch_shape(work.n_tokens, 1, dense=work.n_topics <= FEW_TOPICS)
    return max(work.sampling_seconds(1), n_batches * _BATCH_SECONDS * (work.device == "cuda"))
