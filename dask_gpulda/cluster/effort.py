"""How many chains a fit runs, how long, and on how much of the corpus.

Only the corpus's size, the topics and the kind of device decide it, so that a fit repeats on any
machine. `docs/tuning.md` has the measurements.
"""

from __future__ import annotations

import hashlib
import math
from dataclasses import replace
from typing import NamedTuple

from dask_gpulda.base.devices import DeviceName
from dask_gpulda.cluster.costs import Work
from dask_gpulda.cluster.job import Job
from dask_gpulda.sampling.batches import FEW_TOPICS, batch_shape

#: Of the only chain, unless they are given.
SWEEPS_ALONE = 500
#: By this sweep a whole chain's topics are what they will be, so one that is only compared ends.
_SETTLED_SWEEPS = 200

#: A trial has more topics than the model, so that it tells apart subjects that a chain might merge.
_SPARE_TOPICS, _MOST_SPARE_TOPICS = 0.4, 400
_FEWEST_TRIAL_SWEEPS, _MOST_TRIAL_SWEEPS = 40, 90
#: More time goes to longer trials once there are `_ENOUGH_CHAINS`, and then to more of them.
_FEWEST_CHAINS, _ENOUGH_CHAINS, _MOST_CHAINS = 8, 16, 32

#: A sample has at least so many tokens and documents for each topic. Chains on less find less.
_TOKENS_PER_TOPIC, _DOCUMENTS_PER_TOPIC = 80_000, 100

#: A larger model, in bytes, may not fit one worker.
_LARGEST_TRIAL_MODEL = 1 << 29
#: Comparing more topics than this takes longer than sampling them, so it is done only on request.
_MOST_COMPARED_TOPICS = 4096


class _Allowance(NamedTuple):
    """What a default fit may spend, in sweeps over the whole corpus."""

    trials: int
    last_chain: int


_ALLOWANCES = {"cpu": _Allowance(320, 250), "cuda": _Allowance(170, _SETTLED_SWEEPS)}

#: A GPU may always take so many seconds for the trials and for the last chain, by `Work`'s figures
#: and the time to launch a batch.
_TRIAL_SECONDS, _LAST_CHAIN_SECONDS, _BATCH_SECONDS = 0.9, 0.65, 150e-6


class Effort(NamedTuple):
    """What a fit is to run. With an `n_init` of 1, only `max_iter` matters."""

    n_init: int
    #: Of the last chain, which is on the whole corpus.
    max_iter: int
    #: Of each trial chain: its sweeps, its share of the documents, and the size of its work.
    trial_sweeps: int
    share: float
    sample: Work
    #: If not, any chains before the last are whole ones on the fit's shards, one after another.
    has_trials: bool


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
        n_topics=trial_topics(work.n_topics, work.device),
        prior_bytes=0,
    )
    has_documents = share == 1 or sample.n_docs >= work.n_topics
    with_trials = with_trials and has_documents and work.count_bytes <= _LARGEST_TRIAL_MODEL
    n_chains, trial_sweeps, last_sweeps = _affordable(work, sample)
    if job.guides.earlier is not None:
        n_init = 1  # an update keeps the model's topics
    else:
        n_init = job.n_init or (n_chains if with_trials and _gains_by_chains(job) else 1)
    max_iter = job.sweeps.max_iter
    if not with_trials:
        trial_sweeps = _SETTLED_SWEEPS
    elif n_init > 1 and job.sweeps.may_shorten:
        max_iter = last_sweeps
    has_trials = with_trials and n_init > 1
    return Effort(n_init, max_iter, min(trial_sweeps, max_iter), share, sample, has_trials)


def _gains_by_chains(job: Job) -> bool:
    """A model to start from is a consensus already, and the other methods are too slow."""
    compares = 1 < job.sampler.n_topics <= _MOST_COMPARED_TOPICS
    return compares and job.sampler.method == "gibbs" and job.guides.start_from is None


def trial_topics(n_topics: int, device: DeviceName) -> int:
    """The topics of each trial, for a model of `n_topics`."""
    with_spare = n_topics + min(int(_SPARE_TOPICS * n_topics), _MOST_SPARE_TOPICS)
    if device == "cpu" and n_topics <= FEW_TOPICS:
        return min(with_spare, FEW_TOPICS)  # a CPU has no time for the sampler of many topics
    return with_spare if n_topics <= _MOST_COMPARED_TOPICS else n_topics


def _share(work: Work) -> float:
    """Of the documents in a trial's sample, which is one chunk."""
    by_tokens = _TOKENS_PER_TOPIC * work.n_topics / work.n_tokens
    by_documents = _DOCUMENTS_PER_TOPIC * work.n_topics / work.n_docs
    trial = replace(work, n_topics=trial_topics(work.n_topics, work.device))
    one_chunk = 1 / trial.chunks_per_shard(1)
    return min(max(by_tokens, by_documents), one_chunk)


def _affordable(work: Work, sample: Work) -> tuple[int, int, int]:
    """The trials, the sweeps of each, and the sweeps of the last chain."""
    allowance, sweep_seconds = _ALLOWANCES[work.device], _sweep_seconds(work)
    seconds, last_sweeps = allowance.trials * sweep_seconds, allowance.last_chain
    if work.device == "cuda":
        seconds = max(seconds, _TRIAL_SECONDS)
        if SWEEPS_ALONE * sweep_seconds <= _LAST_CHAIN_SECONDS:
            last_sweeps = SWEEPS_ALONE
    n_sweeps = round(seconds / _sweep_seconds(sample))
    each = min(max(n_sweeps // _ENOUGH_CHAINS, _FEWEST_TRIAL_SWEEPS), _MOST_TRIAL_SWEEPS)
    return min(max(n_sweeps // each, _FEWEST_CHAINS), _MOST_CHAINS), each, last_sweeps


def _sweep_seconds(work: Work) -> float:
    n_batches, _ = batch_shape(work.n_tokens, 1, dense=work.n_topics <= FEW_TOPICS)
    return max(work.sampling_seconds(1), n_batches * _BATCH_SECONDS * (work.device == "cuda"))
