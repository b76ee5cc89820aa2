"""From estimates and their variances to intervals, p-values and q-values."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats

from dask_gpulda.model.topic_model import TopicModel

#: An estimate that rests on fewer units than this, in effect, has no spread to be judged by.
_FEWEST_UNITS = 1.5


def effective_units(total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """How many equal units match some unequal ones, from the sums of their weights and squares."""
    return np.asarray(total**2 / np.maximum(squares, np.finfo(float).tiny))


def critical_value(units: np.ndarray) -> np.ndarray:
    """Student's t for 95%, with a degree of freedom less than the effective units."""
    return np.asarray(stats.t.ppf(0.975, np.maximum(units - 1, 1)))


def tested(
    model: TopicModel, estimate: np.ndarray, variance: np.ndarray, units: float
) -> pd.DataFrame:
    """A row a topic: topic, name, estimate, std_error, low, high, p_value and q_value."""
    error = np.sqrt(variance.clip(0) if units >= _FEWEST_UNITS else variance * np.nan)
    reach = critical_value(np.asarray(units)) * error
    p_value, q_value = np.full((2, len(error)), np.nan)
    if (varies := error > 0).any():
        p_value[varies] = 2 * stats.t.sf(
            np.abs(estimate / error.clip(1e-300))[varies], max(units - 1, 1)
        )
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
