"""The work in bulk: what cpu.py and gpu.py both do, and the choice between them."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from dask_gpulda.base.devices import Array, DeviceName, Sparse
from dask_gpulda.text.documents import Column
from dask_gpulda.text.phrases import PhraseMembers, Trie
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.terms import TermLists
from dask_gpulda.text.twins import cpu


class TextTwin(Protocol):
    """Strings, and results that are NumPy's, are on the host. An `Array` is on the device."""

    def prepare(self) -> None:
        """Compiles what the first use would have to."""

    def portion_bytes(self, room: float) -> int:
        """How much text to work on at once."""

    def room(self, memory_limit: int | None) -> float:
        """The bytes of tokens, and again of counts, that may stay on the device between tasks."""

    def working(self) -> AbstractContextManager[Any]:
        """Held while a portion is worked on."""

    def put_away(self, lists: TermLists, room: float) -> TermLists:
        """The lists, where they are to wait for a later task."""

    def bring(self, lists: TermLists) -> TermLists:
        """The lists on the device."""

    def split(self, texts: Column, rules: Rules) -> tuple[TermLists, np.ndarray]:
        """The tokens of some strings, and which of their terms are runs that are left to Python."""

    def substitute(self, lists: TermLists, is_run: np.ndarray, parts: TermLists) -> TermLists:
        """With "document" r of `parts`, which is on the host, for each token of the r-th run."""

    def join(self, lists: TermLists, trie: Trie) -> Array:
        """Each token's term after `Phrases.matches`. Phrase p is term `len(lists.terms) + p`."""

    def bin_sequences(self, lists: TermLists, members: PhraseMembers, n_bins: int) -> Array:
        """How many sequences of members, with content at both ends, fall in each of 2^n bins."""

    def sequences(
        self, lists: TermLists, members: PhraseMembers, wanted: Array
    ) -> tuple[np.ndarray, np.ndarray]:
        """The key and the count of each such sequence whose bin is `wanted`."""

    def bin_windows(self, lists: TermLists, members: PhraseMembers, keys: np.ndarray) -> Array:
        """The windows of members around each of the ascending keys: by key, place and bin."""

    def encode(self, strings: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
        """Each string's number, and the distinct strings."""

    def find(self, strings: pa.Array, listed: pa.Array) -> Array:
        """Each string's place among the distinct strings `listed`, or a gap."""

    def hashes(self, strings: pa.Array) -> np.ndarray:
        """A uint32 for each string, the same in every process."""

    def sums(self, numbers: Array, values: pa.ChunkedArray, n: int) -> np.ndarray:
        """The sum of the `values` that have each of `n` numbers."""

    def totals(self, lists: TermLists, columns: Array, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The documents and the tokens of each of `n` columns, if term t is in `columns[t]`."""

    def count(self, lists: TermLists, columns: Array, n: int, binary: bool) -> Sparse:
        """The counts by document and column, as a CSR matrix in canonical form."""

    def stack(self, matrices: list[Sparse]) -> Sparse:
        """CSR matrices, one below the other."""


def twin_for(device: DeviceName) -> TextTwin:
    if device == "cpu":
        return cpu
    from dask_gpulda.text.twins import gpu

    return gpu
