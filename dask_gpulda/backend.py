"""The learning methods, and the one place that chooses between the twins `cpu/` and `gpu/`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from dask_gpulda.base.devices import DeviceName
from dask_gpulda.sampling.assignments import topic_type
from dask_gpulda.sampling.protocol import Sampler, Settings


@dataclass(frozen=True)
class Method:
    """What must be known of a learning method in a process that has no GPU."""

    #: The file in each twin that holds its `Sampler`.
    module: str
    #: Bytes of `Tokens` for a token, and of state for a token at a given number of topics.
    token_bytes: int
    state_bytes: Callable[[int], int]
    #: Whether those sizes are for each cell, however many tokens it stands for.
    by_cell: bool = False
    #: `word_topic`'s type, its columns for each topic, and its value for one token.
    dtype: str = "int32"
    columns: int = 1
    unit: int = 1
    takes_fractions: bool = False

    def width(self, n_topics: int) -> int:
        return self.columns * n_topics


def _assignment_bytes(n_topics: int) -> int:
    return np.dtype(topic_type(n_topics)).itemsize


def _distribution_bytes(n_topics: int) -> int:
    return 2 * n_topics


#: The longest document, 2^30 tokens, is 2^52 of these units, which a float64 holds.
_VARIATIONAL = Method("cvb", 24, _distribution_bytes, by_cell=True, dtype="int64", unit=1 << 22)

METHODS = {
    "gibbs": Method("gibbs", token_bytes=4, state_bytes=_assignment_bytes),
    "gibbs-strict": Method("strict", token_bytes=20, state_bytes=_assignment_bytes),
    "cvb": replace(_VARIATIONAL, columns=2),
    "cvb0": replace(_VARIATIONAL, takes_fractions=True),
}


def twin(device: DeviceName, module: str) -> Any:
    """One of the files that `cpu/` and `gpu/` both have."""
    return import_module(f"dask_gpulda.{'gpu' if device == 'cuda' else 'cpu'}.{module}")


def make_sampler(settings: Settings) -> Sampler:
    twin(settings.device, "memory").use_pool()
    return twin(settings.device, METHODS[settings.method].module).Sampler(settings)
