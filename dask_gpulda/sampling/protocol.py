"""What `cluster/` asks of a sampler. Each learning method has one in `cpu/` and one in `gpu/`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array, DeviceName, Sparse
from dask_gpulda.sampling.document_prior import DocumentPrior
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.prior_values import Priors

#: 2^64 over the golden ratio: the step between the keys of the hash in `random.py`.
GOLDEN = 0x9E3779B97F4A7C15

#: A row for each document, on the host: a two-dimensional NumPy array, or a CSR matrix.
Column = Any

#: A sampler's own NamedTuple for one chunk. Its array fields may be moved between host and device.
Tokens = Any
OwnTokens = TypeVar("OwnTokens")


def _mix(bits: int) -> int:
    bits %= 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


@dataclass(frozen=True)
class SamplerOptions:
    """What the user has chosen of a sampler."""

    device: DeviceName
    method: str
    n_topics: int
    _: KW_ONLY
    n_processors: int | None = None
    accumulator: str = "auto"
    n_threads: int | None = None
    prior: DocumentPrior = DocumentPrior()


@dataclass(frozen=True)
class Settings(SamplerOptions):
    """What every task of one chain is told: those options, and what the fit has settled."""

    n_words: int
    seed: int
    #: Block `b` is the words from `block_edges[b]` to `block_edges[b + 1]`.
    block_edges: tuple[int, ...]

    @property
    def n_blocks(self) -> int:
        return len(self.block_edges) - 1

    def key(self, sweep: int) -> np.uint64:
        """The key from which all of a sweep's draws derive. First topics are drawn in sweep 0.

        This is `subkey(mix(seed), sweep)` of `random.py`, for which a GPU would have to load Numba.
        """
        return np.uint64(_mix(_mix(int(self.seed)) + GOLDEN * (int(sweep) + 1)))


class Chunk(NamedTuple):
    """Consecutive documents of one shard: the unit of set-up and of streaming.

    Words are numbered block by block, and each document's cells are in that order. The cells
    are on the host or on the fit's device, and the segments on the host.
    """

    cells: Cells
    first_row: int
    #: A row (document, block, tokens) for each block that a document has tokens in, in order.
    segments: np.ndarray
    #: The documents' rows of each of the corpus's columns, by name.
    columns: Mapping[str, Column] = {}


class Sampler(ABC, Generic[OwnTokens]):
    """A learning method on one device. Mark a subclass `@final`, and mypy finds what it lacks.

    A chunk's state is one array, opaque outside the sampler. `word_topic` has a row for each word
    and `Method.width` columns, of which the first `n_topics` count tokens in units of
    `1 / Method.unit`; `topic_total` is its column sums over all words, as int64. Both are whole
    numbers and exact sums over the states, so they can be rebuilt from a checkpoint.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self.method = settings, METHODS[settings.method]

    @abstractmethod
    def prepare(self, chunk: Chunk) -> OwnTokens:
        """The chunk as this sampler keeps it, on the device."""

    @abstractmethod
    def loads(self, tokens: OwnTokens) -> np.ndarray:
        """For each block, its tokens here plus those that idle processors could have sampled."""

    @abstractmethod
    def start(self, tokens: OwnTokens) -> Array:
        """The state before the first sweep."""

    @abstractmethod
    def add_counts(
        self, tokens: OwnTokens, state: Array, first_word: int, word_topic: Array
    ) -> None:
        """Add the chunk's counts to `word_topic`, whose rows begin at `first_word`."""

    @abstractmethod
    def doc_topic(self, tokens: OwnTokens, state: Array) -> Sparse:
        """Whole tokens by document and topic, as a CSR matrix."""

    def follow(self, tokens: OwnTokens, state: Array) -> None:
        """A promise that from now on only this sampler changes the chunk's state, or its copy.

        So it may keep on the device what it derives from that. No draw may depend on it.
        """
        return

    @abstractmethod
    def sample(
        self,
        tokens: OwnTokens,
        state: Array,
        block: int,
        word_topic: Array,
        topic_total: Array,
        priors: Priors,
        sweep: int,
    ) -> None:
        """Sample the chunk's tokens in one block, whose rows `word_topic` holds.

        Changes `state`, `word_topic` and `topic_total` in place; tasks pass their own copies.
        Returns without waiting for the device.
        """

    def sample_sweeps(
        self,
        tokens: OwnTokens,
        state: Array,
        word_topic: Array,
        topic_total: Array,
        priors: Priors,
        sweeps: Sequence[int],
    ) -> None:
        """`sample` for each of some sweeps, where this is the only chunk and has one block."""
        for sweep in sweeps:
            self.sample(tokens, state, 0, word_topic, topic_total, priors, sweep)
