"""Checks `LDA`'s parameters, and turns them into a job for the cluster."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
from dask.utils import parse_bytes, parse_timedelta

from dask_gpulda.backend import METHODS
from dask_gpulda.base.client import default_threads
from dask_gpulda.base.devices import DeviceName
from dask_gpulda.base.storage import Folder
from dask_gpulda.cluster.fit import SCHEDULES
from dask_gpulda.cluster.job import Job
from dask_gpulda.errors import InputError
from dask_gpulda.spgemm import ACCUMULATORS

#: A topic is stored in 16 bits, and a document's counts of all topics in shared memory.
MOST_TOPICS = 32_768
_MOST_SHARDS = 4096


def whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and least <= value <= most):
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def _positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def _one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def _parsed(name: str, value: Any, parse: Callable[[Any], float], example: str) -> float:
    try:
        if (number := parse(value)) > 0 and not isinstance(value, bool):
            return number
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{name} must be {example}, not {value!r}")


def _doc_topic_prior(value: Any, n_topics: int) -> np.ndarray:
    values = np.asarray(value, dtype=object)
    if values.shape not in ((), (n_topics,)):
        raise InputError(
            f"doc_topic_prior must be one number or one for each of {n_topics} topics, "
            f"not {values.size}"
        )
    return np.full(n_topics, [_positive("doc_topic_prior", one) for one in values.ravel()])


def _seed(random_state: Any) -> int | None:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return None if random_state is None else whole("random_state", random_state, 0, 2**64 - 1)


def n_threads(n_jobs: Any) -> int | None:
    """As in joblib, -1 is every core and -2 all but one."""
    if n_jobs is None or n_jobs == -1:
        return None
    if isinstance(n_jobs, Integral) and n_jobs < 0:
        return max(1, default_threads() + 1 + int(n_jobs))
    return whole("n_jobs", n_jobs)


def _saving(every: Any) -> tuple[float | None, int | None]:
    if isinstance(every, str | timedelta) and not str(every).isdigit():
        wanted = "a duration such as '60s', or a number of sweeps"
        return _parsed("checkpoint_every", every, parse_timedelta, wanted), None
    return None, whole("checkpoint_every", int(every) if isinstance(every, str) else every)


def make_job(lda: Any, device: DeviceName) -> Job:
    """The estimator's parameters as a job. Raises `InputError` for the first that is wrong."""

    def optional(name: str, check: Callable[..., Any], *limits: Any) -> Any:
        value = getattr(lda, name)
        return None if value is None else check(name, value, *limits)

    n_topics = whole("n_components", lda.n_components, 1, MOST_TOPICS)
    evaluate_every = whole("evaluate_every", lda.evaluate_every, -1)  # scikit-learn's "never"
    if lda.perp_tol is not None and evaluate_every < 1:
        raise InputError("perp_tol compares evaluations, so it needs evaluate_every of at least 1")
    if lda.seed_words is not None and not isinstance(lda.seed_words, Mapping):
        raise InputError(f"seed_words must map topic numbers to words, not {lda.seed_words!r}")
    for topic in lda.seed_words or ():
        whole("a topic of seed_words", topic, 0, n_topics - 1)
    alpha, url = lda.doc_topic_prior, lda.checkpoint_dir
    save_seconds, save_sweeps = _saving(lda.checkpoint_every)
    return Job(
        device=device,
        method=_one_of("learning_method", lda.learning_method, METHODS),
        schedule=_one_of("schedule", lda.schedule, SCHEDULES),
        n_topics=n_topics,
        max_iter=whole("max_iter", lda.max_iter, 0),
        seed=_seed(lda.random_state),
        n_shards=optional("n_shards", whole, 1, _MOST_SHARDS),
        n_processors=optional("n_processors", whole, 1, _MOST_SHARDS),
        n_threads=n_threads(lda.n_jobs),
        accumulator=_one_of("accumulator", lda.accumulator, ACCUMULATORS),
        memory_limit=optional("memory_limit", _parsed, parse_bytes, "a size such as '8GB'"),
        doc_topic_prior=None if alpha is None else _doc_topic_prior(alpha, n_topics),
        topic_word_prior=optional("topic_word_prior", _positive),
        evaluate_every=max(evaluate_every, 0),
        perp_tol=0.0 if lda.perp_tol == 0 else optional("perp_tol", _positive),
        checkpoints=None if url is None else Folder(url, lda.storage_options),
        save_seconds=save_seconds,
        save_sweeps=save_sweeps,
    )


def seed_pairs(
    seed_words: Mapping[int, Any] | None, vocabulary: Mapping[str, int] | None
) -> tuple[tuple[int, int], ...]:
    """The (column, topic) of each seed word. Unknown words are named in a warning."""
    if not seed_words:
        return ()
    if vocabulary is None:
        raise InputError("seed_words needs the words: fit on text, or pass fit(X, vocabulary=...)")
    pairs, unknown = set(), []
    for topic, words in seed_words.items():
        for word in [words] if isinstance(words, str) else words:
            column = vocabulary.get(word, vocabulary.get(str(word).lower()))
            if column is None:
                unknown.append(word)
            else:
                pairs.add((int(column), int(topic)))
    if unknown:
        warnings.warn(f"these seed words are not in the vocabulary: {unknown}", stacklevel=3)
    return tuple(sorted(pairs))
