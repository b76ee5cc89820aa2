"""The learning methods. A new one is an entry in `METHODS`, and a file in `cpu/` and in `gpu/`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_gpulda.base.devices import DeviceName


class Speed(NamedTuple):
    """Of an H100 or of one CPU thread, roughly."""

    #: Tokens or cells a second at 128 topics, and the power of the topics by which that falls.
    at_128_topics: float
    power: float


@dataclass(frozen=True)
class Method:
    """What must be known of a learning method in a process that has no GPU."""

    #: The file in each twin that holds its `Sampler`.
    module: str
    #: Bytes of `Tokens` for a token, and of state for a token at a given number of topics.
    token_bytes: int
    state_bytes: Callable[[int], int]
    speed: Mapping[DeviceName, Speed]
    #: Whether those figures are for each cell, however many tokens it stands for.
    by_cell: bool = False
    #: `word_topic`'s type, its columns for each topic, and its value for one token.
    dtype: str = "int32"
    columns: int = 1
    unit: int = 1
    takes_fractions: bool = False

    def width(self, n_topics: int) -> int:
        return self.columns * n_topics


def topic_type(n_topics: int) -> np.dtype:
    """The narrowest integer that holds a topic."""
    return np.dtype(np.uint8 if n_topics <= 256 else np.uint16)


def _assignment_bytes(n_topics: int) -> int:
    return topic_type(n_topics).itemsize


def _distribution_bytes(n_topics: int) -> int:
    return 2 * n_topics


def _variational(cuda: float, cpu: float, columns: int, takes_fractions: bool) -> Method:
    return Method(
        "cvb",
        token_bytes=24,
        state_bytes=_distribution_bytes,
        speed={"cuda": Speed(cuda, 1), "cpu": Speed(cpu, 1)},
        by_cell=True,
        dtype="int64",
        columns=columns,
        # The longest document, 2^30 tokens, is 2^52 of these units, which a float64 holds.
        unit=1 << 22,
        takes_fractions=takes_fractions,
    )


METHODS = {
    "gibbs": Method(
        "gibbs",
        token_bytes=4,
        state_bytes=_assignment_bytes,
        speed={"cuda": Speed(18e9, 0.4), "cpu": Speed(20e6, 0.4)},
    ),
    "gibbs-strict": Method(
        "strict",
        token_bytes=20,
        state_bytes=_assignment_bytes,
        speed={"cuda": Speed(0.41e9, 1), "cpu": Speed(6e6, 1)},
    ),
    "cvb": _variational(cuda=0.49e9, cpu=0.6e6, columns=2, takes_fractions=False),
    "cvb0": _variational(cuda=0.65e9, cpu=1.2e6, columns=1, takes_fractions=True),
}
