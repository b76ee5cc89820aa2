"""What the twins' `findings.py` share: how tokens are dealt to halves and counted to topics."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array

#: In a larger count, only this many tokens are dealt one by one; the rest are halved.
DEALT = 1024

#: Expected tokens are summed as whole units, so that no sum depends on the order of its terms.
UNITS_IN_A_TOKEN = 1024


class Candidates(NamedTuple):
    """The pairs of a word and a topic whose tokens are counted, as the rows of a CSR matrix."""

    #: Each word's first pair.
    starts: Array
    topics: Array
    #: The probability of the word in the topic.
    probs: Array


class Attribution(Protocol):
    """All arrays are on the device, and counts and probabilities are float32."""

    def hidden_counts(self, starts: Array, words: Array, counts: Array) -> Array:
        """A random half of each document's tokens, which depends on that document alone."""

    def attribute(
        self,
        cells: Cells,
        cell_probs: Array,
        shares: Array,
        candidates: Candidates,
        rows: Array,
        groups: Array,
        units: Array,
    ) -> None:
        """Add the expected tokens of each of the documents `rows` to `units`, groups by pairs."""
