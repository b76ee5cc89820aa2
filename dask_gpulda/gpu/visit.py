"""What `gibbs.py` hands to the dense or the sparse kernel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.hot_rows import HotRows
from dask_gpulda.gpu.priors import DevicePriors
from dask_gpulda.sampling.batches import BatchedTokens
from dask_gpulda.sampling.prior_rows import RowPrior


class BlockWork(NamedTuple):
    """One block of one chunk, and all that sampling it needs."""

    tokens: BatchedTokens
    batches: list[tuple[int, int]]
    topics: Array
    long_counts: Array
    word_topic: Array
    first_word: int
    topic_total: Array
    priors: DevicePriors
    key: np.uint64
    #: The other documents' counts, if the dense kernel keeps them between visits.
    kept_counts: Array | None = None
    #: Where the dense kernel puts its changes to the commonest words, if not in `word_topic`.
    hot_rows: HotRows | None = None
    #: The documents' own priors. For the sparse kernel, none may pass `priors.alpha`.
    prior: RowPrior | None = None
