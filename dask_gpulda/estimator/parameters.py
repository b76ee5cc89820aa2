"""Checks `LDA`'s parameters, and turns them into a job for the cluster."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np
from dask.utils import parse_timedelta

from dask_gpulda.base.devices import DeviceName
from dask_gpulda.base.storage import Folder
from dask_gpulda.cluster import schedule
from dask_gpulda.cluster.effort import SWEEPS_ALONE
from dask_gpulda.cluster.job import Job, Saving, Sharding, Sweeps
from dask_gpulda.cluster.transports import TRANSPORTS
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import checks
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.checks import MOST_TOPICS, n_threads, one_of, parsed, positive, whole
from dask_gpulda.estimator.seeds import check_seed_words
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.prior_values import GivenPriors
from dask_gpulda.sampling.protocol import SamplerOptions
from dask_gpulda.spgemm import ACCUMULATORS

_MOST_SHARDS, _MOST_CHAINS = 4096, 256


def _seed(random_state: Any) -> int | None:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return None if random_state is None else whole("random_state", random_state, 0, 2**64 - 1)


def _saving(every: Any) -> tuple[float | None, int | None]:
    if isinstance(every, str | timedelta) and not str(every).isdigit():
        wanted = "a duration such as '60s', or a number of sweeps"
        return parsed("checkpoint_every", every, parse_timedelta, wanted), None
    return None, whole("checkpoint_every", int(every) if isinstance(every, str) else every)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def whole_or_auto(name: str, value: Any, *limits: int) -> int | None:
    """The checked number, or None for "auto"."""
    if isinstance(value, str) and not is_auto(value):
        raise InputError(f"{name} must be 'auto' or a whole number, not {value!r}")
    return None if is_auto(value) else whole(name, value, *limits)


def _average(average: Any, method: str) -> bool | None:
    if is_auto(average):
        return None
    if not isinstance(average, bool | np.bool_):
        raise InputError(f"average must be 'auto', True or False, not {average!r}")
    check_average(bool(average), method)
    return bool(average)


def check_average(average: bool | None, method: str) -> None:
    """Called again once the corpus is known, since weights such as TF-IDF choose the method."""
    if average and METHODS[method].by_cell:
        raise InputError(f"average=True needs samples, and learning_method={method!r} draws none")


def make_job(lda: BaseLDA, device: DeviceName, n_topics: int | None = None) -> Job:
    """The estimator's parameters as a job. Raises `InputError` for the first that is wrong."""

    def optional(name: str, check: Callable[..., Any], *limits: Any) -> Any:
        value = getattr(lda, name)
        return None if value is None else check(name, value, *limits)

    n_topics = n_topics or whole("n_components", lda.n_components, 1, MOST_TOPICS)
    evaluate_every = whole("evaluate_every", lda.evaluate_every, -1)  # scikit-learn's "never"
    method = one_of("learning_method", lda.learning_method, METHODS)
    check_seed_words(lda.seed_words, n_topics)
    max_iter = whole_or_auto("max_iter", lda.max_iter, 0)
    n_init = whole_or_auto("n_init", lda.n_init, 1, _MOST_CHAINS)
    alpha, url = lda.doc_topic_prior, lda.checkpoint_dir
    save_seconds, save_sweeps = _saving(lda.checkpoint_every)
    n_shards = optional("n_shards", whole, 1, _MOST_SHARDS)
    schedule_name, n_shards = schedule.checked(lda.schedule, n_shards, _MOST_SHARDS)
    return Job(
        sampler=SamplerOptions(
            device,
            method,
            n_topics,
            n_processors=optional("n_processors", whole, 1, _MOST_SHARDS),
            accumulator=one_of("accumulator", lda.accumulator, ACCUMULATORS),
            n_threads=n_threads(lda.n_jobs),
        ),
        priors=GivenPriors(
            doc_topic=None if alpha is None else checks.doc_topic_prior(alpha, n_topics),
            topic_word=optional("topic_word_prior", positive),
        ),
        sweeps=Sweeps(
            max_iter=SWEEPS_ALONE if max_iter is None else max_iter,
            average=_average(lda.average, method),
            evaluate_every=max(evaluate_every, 0),
            perp_tol=0.0 if lda.perp_tol == 0 else optional("perp_tol", positive),
            may_shorten=max_iter is None,
        ),
        sharding=Sharding(
            schedule=schedule_name,
            n_shards=n_shards,
            transport=one_of("transport", lda.transport, TRANSPORTS),
            memory_limit=checks.memory_limit(lda.memory_limit),
        ),
        saving=Saving(
            folder=None if url is None else Folder(url, lda.storage_options),
            every_seconds=save_seconds,
            every_sweeps=save_sweeps,
        ),
        seed=_seed(lda.random_state),
        # Whoever gives the sweeps has said what the fit may cost.
        n_init=1 if n_init is None and max_iter is not None else n_init,
    )
