"""From estimates and their variances to intervals, p-values and q-values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from dask_gpulda.model.topic_model import TopicModel

#: An estimate has no spread to be judged by if it rests on fewer units than this, in effect, or if
#: the fit leaves less than this part of its variance in the residuals.
_FEWEST_UNITS, _LEAST_VISIBLE = 2.05, 0.1


class Support(NamedTuple):
    """What an estimate rests on. A unit is a cluster, or else a document."""

    #: The number of equal units that would be worth as much.
    units: Any
    #: The part of its variance that shows in the residuals, since a fit leans towards its data.
    visible: Any

    @property
    def is_enough(self) -> Any:
        return (self.units >= _FEWEST_UNITS) & (self.visible >= _LEAST_VISIBLE)


def of_clusters(
    sums: np.ndarray,
    squares: np.ndarray,
    sizes: np.ndarray,
    leverages: np.ndarray,
    total: Callable[[np.ndarray], np.ndarray],
) -> Support:
    """From a row a cluster: the `sums` and `squares` of its documents' weights in an estimate.

    `leverages` say how far each cluster's mean fits itself. Documents are taken to differ as much
    between clusters as within them.
    """
    variances = sums**2 + squares
    hidden = sums**2 * (1 + 1 / sizes) * leverages
    visible = 1 - total(hidden) / np.maximum(total(variances), np.finfo(float).tiny)
    return Support(effective_units(total(variances), total(variances**2)), visible)


def effective_units(total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """How many equal units match some unequal ones, from the sums of their weights and squares."""
    return np.asarray(total**2 / np.maximum(squares, np.finfo(float).tiny))


def critical_value(units: np.ndarray) -> np.ndarray:
    """Student's t for 95%, with a degree of freedom less than the effective units."""
    return np.asarray(stats.t.ppf(0.975, np.maximum(units - 1, 1)))


def tested(
    model: TopicModel,
    estimate: np.ndarray,
    scores: np.ndarray,
    support: Support,
    correction: float = 1.0,
) -> pd.DataFrame:
    """A row a topic: topic, name, estimate, std_error, low, high, p_value and q_value.

    `scores` is the variance that the residuals show. The standard error has the usual `correction`
    of it, and the interval a larger one where that falls short.
    """
    if not support.is_enough:
        scores = scores * np.nan
    error = np.sqrt(scores.clip(0) * correction)
    spread = np.sqrt(scores.clip(0) * max(correction, 1 / max(support.visible, _LEAST_VISIBLE)))
    reach = critical_value(support.units) * spread
    p_value, q_value = np.full((2, len(error)), np.nan)
    if (varies := spread > 0).any():
        distances = np.abs(estimate[varies]) / spread[varies]
        p_value[varies] = 2 * stats.t.sf(distances, support.units - 1)
        q_value[varies] = stats.false_discovery_control(p_value[varies])
    figures = {
        "estimate": estimate,
        "std_error": error,
        "low": estimate - reach,
        "high": estimate + reach,
        "p_value": p_value,
        "q_value": q_value,
    }
    return pd.DataFrame({"topic": np.arange(model.n_topics), "name": model.names} | figures)
