"""Works a document's prior out from its row (see `sampling/prior_rows.py`)."""

from __future__ import annotations

import numpy as np

from dask_gpulda.cpu.simd import U64, inlined
from dask_gpulda.sampling.prior_rows import FRACTION_BITS, LARGEST_EXPONENT, RowPrior

F32 = np.float32
Vector = np.ndarray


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
def exposure_of(alpha_sum: float, n_tokens: int) -> float:
    """`digamma(alpha_sum + n_tokens) - digamma(alpha_sum)`."""
    exposure = 0.0
    for before in range(n_tokens):
        exposure += 1 / (alpha_sum + before)
    return exposure


@inlined
def fixed_point(value: float) -> int:
    """A term of a sum that is the same in any order."""
    return np.int64(np.rint(value * 2.0**FRACTION_BITS))
