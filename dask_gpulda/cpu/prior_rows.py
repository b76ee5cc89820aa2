"""Works a document's prior out from its row (see `sampling/prior_rows.py`)."""

from __future__ import annotations

import numpy as np

from dask_gpulda.cpu.simd import U64, inlined
from dask_gpulda.sampling.prior_rows import FRACTION_BITS, LARGEST_EXPONENT, RowPrior

F32 = np.float32
Vector = np.ndarray
#: Alpha by topic, and its sum.
Prior = tuple[Vector, float]


def without_rows(common: Vector) -> RowPrior:
    """One prior for all documents."""
    return RowPrior(
        starts=np.empty(0, np.int64),
        columns=np.empty(0, np.int32),
        values=np.empty(0, F32),
        table=np.empty((0, 0), F32),
        common=common,
        exponential=False,
    )


@inlined
def _exp(exponent: F32) -> F32:
    """A short series, squared eight times. Unlike the C library's, it is the same everywhere."""
    x = min(max(exponent, F32(-LARGEST_EXPONENT)), F32(LARGEST_EXPONENT)) * F32(2.0**-8)
    power = F32(1) + x * (F32(1) + x * (F32(1 / 2) + x * (F32(1 / 6) + x * F32(1 / 24))))
    for _ in range(8):
        power *= power
    return power


@inlined
def fill_alpha(alpha: Vector, prior: RowPrior, doc: int) -> None:
    """Write the document's prior at the start of `alpha`."""
    n_topics = U64(len(prior.common))
    if not len(prior.starts) or prior.starts[doc] == prior.starts[doc + 1]:
        for k in range(n_topics):
            alpha[k] = prior.common[k]
        return
    for k in range(n_topics):
        alpha[k] = 0
    for entry in range(prior.starts[doc], prior.starts[doc + 1]):
        column, value = U64(prior.columns[entry]), prior.values[entry]
        for k in range(n_topics):
            alpha[k] += value * prior.table[column, k]
    if prior.exponential:
        for k in range(n_topics):
            alpha[k] = _exp(alpha[k])


@inlined
def count_tables(
    tables: Vector, counts: Vector, topics: Vector, own: Prior, common: Prior
) -> tuple[float, float]:
    """Add a document's tables and counts to zeros, and return its exposure and its gain.

    `sampling/row_learning.py` explains the three.
    """
    (alpha, alpha_sum), (common_alpha, common_sum) = own, common
    exposure, gain, odds = 0.0, 0.0, 1.0
    for before in range(len(topics)):
        k = topics[before]
        in_topic, in_all = alpha[k] + np.float64(counts[k]), alpha_sum + before
        tables[k] += alpha[k] / in_topic
        exposure += 1 / in_all
        odds *= in_topic * (common_sum + before) / (in_all * (common_alpha[k] + counts[k]))
        counts[k] += 1
        if not 1e-200 < odds < 1e200:
            gain, odds = gain + np.log(odds), 1.0
    return exposure, gain + np.log(odds)


@inlined
def fixed_point(value: float) -> np.int64:
    """A term of a sum that is the same in any order."""
    return np.int64(np.rint(value * 2.0**FRACTION_BITS))
