"""Checks of single arguments. Each returns the value in a plain type, or names what is wrong."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from dask_gpulda.base.client import default_threads
from dask_gpulda.errors import InputError

#: A topic is stored in 16 bits, and a document's counts of all topics in shared memory.
MOST_TOPICS = 32_768


def whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and least <= value <= most):
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def parsed(name: str, value: Any, parse: Callable[[Any], float], example: str) -> float:
    try:
        if (number := parse(value)) > 0 and not isinstance(value, bool):
            return number
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{name} must be {example}, not {value!r}")


def doc_topic_prior(value: Any, n_topics: int) -> np.ndarray:
    values = np.asarray(value, dtype=object)
    if values.shape not in ((), (n_topics,)):
        raise InputError(
            f"doc_topic_prior must be one number or one for each of {n_topics} topics, "
            f"not {values.size}"
        )
    return np.full(n_topics, [positive("doc_topic_prior", one) for one in values.ravel()])


def n_threads(n_jobs: Any) -> int | None:
    """As in joblib, -1 is every core and -2 all but one."""
    if n_jobs is None or n_jobs == -1:
        return None
    if isinstance(n_jobs, Integral) and n_jobs < 0:
        return max(1, default_threads() + 1 + int(n_jobs))
    return whole("n_jobs", n_jobs)


def memory_limit(limit: Any) -> int | None:
    """In bytes."""
    if limit is None:
        return None
    from dask.utils import parse_bytes

    return int(parsed("memory_limit", limit, parse_bytes, "a size such as '8GB'"))
