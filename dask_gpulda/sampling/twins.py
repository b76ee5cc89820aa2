"""What the modules that `cpu/` and `gpu/` both have must offer. `backend.twin` returns them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, Protocol, TypeVar

import numpy as np

from dask_gpulda.base.cells import Cells, Sums
from dask_gpulda.base.devices import Array, Sparse
from dask_gpulda.sampling.averaging import Slab
from dask_gpulda.sampling.histograms import Statistics
from dask_gpulda.sampling.protocol import Settings, Tokens

T = TypeVar("T")


class Memory(Protocol):
    """Where a shard's arrays live: on the device, or on the host and streamed through it."""

    def use_pool(self) -> None:
        """Make sure that arrays come from a pool."""

    def release(self) -> None:
        """Hand the pools' idle memory back."""

    def free_bytes(self) -> int | None:
        """Device memory that this process can take; None if there is none but the host's."""

    def beside_transfers(self, urgent: bool = False) -> AbstractContextManager[None]:
        """Run kernels without holding up Dask's transfers, and wait for them at the end."""

    def side_by_side(self, works: Sequence[Sequence[Callable[[], None]]]) -> None:
        """Run works of equally many steps, all at once if the device can, and wait for them."""

    def upload(self, array: Array) -> Array:
        """The array on the device."""

    def download(self, arrays: list[Array]) -> list[np.ndarray]:
        """The arrays on the host, for one wait."""

    def store(self, value: Any, resident: bool) -> Any:
        """An array, `Cells` or `Tokens`, where it is to stay between tasks."""

    def is_resident(self, tokens: Tokens) -> bool:
        """Whether the chunk stays on the device, and is not streamed."""

    def read(
        self, chunks: Sequence[Tokens], states: Sequence[Array], work: Callable[[Tokens, Array], T]
    ) -> list[T]:
        """The result of `work(tokens, state)` for each chunk, which it sees on the device."""

    def update(
        self,
        chunks: Sequence[Tokens],
        states: Sequence[Array],
        work: Callable[[Tokens, Array], None],
        in_place: bool,
        block: int | None = None,
    ) -> list[Array]:
        """The states after `work(tokens, state)` has changed each, or a copy of each.

        If `work` only samples one `block`, the other blocks' words need not be streamed.
        """


class Packing(Protocol):
    """The two passes over a flat array of counts that make it compact."""

    def census(self, counts: Array) -> tuple[int, int, int, int]:
        """How many counts are not zero, and how many do not fit a uint8, an int8 and an int16."""

    def split(
        self, counts: Array, least: int, most: int, low: Array, where: Array, extra: Array
    ) -> None:
        """List the counts outside `least` to `most`, and put the rest in `low`, unless it is empty.

        `where` and `extra` take that list, in any order.
        """


class Scanning(Protocol):
    """The passes over bare counts before sampling. Only `starts` has to be on the host."""

    def add_up(self, cells: Cells, n_words: int, n_hashed: int = 0) -> Sums:
        """The cells' sums, with hashes of the first `n_hashed` words.

        Raises `InputError` for a count or a word that is out of range.
        """

    def regroup(
        self, cells: Cells, blocks: np.ndarray, slots: np.ndarray, n_blocks: int
    ) -> tuple[Cells, np.ndarray]:
        """Each document's cells in block order, with `slots` for words; and `Chunk.segments`.

        `blocks` has each word's block. Within a block, cells keep their order.
        """


class FixedTopics(Protocol):
    """Topic shares of documents under fixed topics. The cells are on the device, as float32."""

    def word_probs(
        self, word_topic: Sparse, words: np.ndarray, totals: np.ndarray, beta: np.float32
    ) -> Array:
        """A row of `(word_topic + beta) / totals` for each of the ascending `words`, maybe padded.

        `word_topic` is a SciPy CSR matrix, and `totals` are float32, with the prior's part in them.
        """

    def infer(
        self,
        cells: Cells,
        word_probs: Array,
        alpha: np.ndarray,
        most_steps: int,
        tolerance: float,
        n_threads: int | None,
    ) -> Array:
        """Each document's shares, by expectation maximisation."""

    def largest(self, shares: Array, top: int) -> tuple[Array, Array]:
        """Each row's `top` largest shares in order, and their topics. Ties go to the first."""

    def cell_probs(self, cells: Cells, word_probs: Array, shares: Array) -> Array:
        """The probability of each cell's word in its document."""


class Tallying(Protocol):
    """What is gathered from a chain's counts, which are on the device."""

    def of_documents(self, doc_topic: Sparse) -> Statistics:
        """The histograms of a CSR matrix of tokens by document and topic."""

    def of_words(self, word_topic: Array) -> Statistics:
        """The histograms of a block of whole counts by word and topic."""

    def add_sample(self, total: Slab, word_topic: Array, weight: int) -> Slab:
        """`total`, which may be on either side, plus `weight` times its rows, in float32."""


class TokenKernels(Protocol):
    """What the samplers' shared code asks of a twin's `tokens.py`."""

    xp: ModuleType

    def expand(self, cells: Cells, doc_start: Array) -> Array:
        """The word of each token, on the device. The cells may be on either side."""

    def owners(self, starts: Array, n_items: int) -> Array:
        """For each of `n_items` items, the index of the range of `starts` that it lies in."""

    def add_sparse(self, word_topic: Array, counts: Sparse) -> None:
        """Add the result of `count_pairs` to `word_topic`, in place."""

    def first_topics(
        self, settings: Settings, doc_start: Array, n_tokens: int, first_row: int
    ) -> Array:
        """A uniformly drawn topic for each token."""
