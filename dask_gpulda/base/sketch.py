"""A small sample of the documents that a model has counted, by which it knows them again.

A sketch is the smallest of the documents' hashes (Beyer et al., 2007). Two corpora are thereby
sampled alike, whatever their order and their files, so that their samples overlap as they do.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

_SIZE = 1 << 14

#: A small batch may have no hash among the smallest of a large model, so each also keeps a few.
_WITNESSES, _MOST_BATCHES = 16, 4096
#: Fewer documents than this may well come twice in fact.
FEWEST_MATCHES = 5


def smallest(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The sketch of these hashes or sketches. A hash of 0 stands for no document."""
    hashes = np.concatenate([np.zeros(1, np.uint64), *parts])
    hashes.sort()
    return hashes[1:][hashes[1:] != hashes[:-1]][:_SIZE].copy()


def _limit(sketch: np.ndarray) -> np.uint64:
    """The sketch has each of its corpus's hashes up to this."""
    return sketch[-1] if len(sketch) == _SIZE else np.uint64(2**64 - 1)


def n_distinct(sketch: np.ndarray) -> float:
    """An estimate of the distinct documents, which is exact for fewer than `_SIZE`."""
    return len(sketch) * 2.0**64 / float(_limit(sketch))


class Overlap(NamedTuple):
    """What a model has already counted of new input."""

    #: The part of the input's distinct documents.
    share: float
    #: The documents that this rests on.
    n_matches: int
    #: Whether the input has most of some batch, be that a small part of the input.
    repeats_a_batch: bool


class Sketches(NamedTuple):
    """The sketch of all that a model has counted, and the witnesses of its latest batches."""

    #: Later words are left out of the hashes, so that those hold when the vocabulary grows.
    n_words: int
    hashes: np.ndarray = np.empty(0, np.uint64)
    #: A row for each batch: its smallest hashes, and then zeros.
    witnesses: np.ndarray = np.empty((0, _WITNESSES), np.uint64)
    batch_sizes: np.ndarray = np.empty(0)

    @classmethod
    def of(cls, annex: Mapping[str, Any], n_words: int) -> Sketches:
        """Those in a model's annex, or empty ones for `n_words` words."""
        return cls(**annex.get("documents", {"n_words": n_words}))

    def with_batch(self, sketch: np.ndarray) -> Sketches:
        row = np.zeros(_WITNESSES, np.uint64)
        row[: len(sketch)] = sketch[:_WITNESSES]
        return self._replace(
            hashes=smallest([self.hashes, sketch]),
            witnesses=np.vstack([self.witnesses, row])[-_MOST_BATCHES:],
            batch_sizes=np.append(self.batch_sizes, n_distinct(sketch))[-_MOST_BATCHES:],
        )

    def overlap(self, sketch: np.ndarray) -> Overlap:
        comparable = sketch[sketch <= _limit(self.hashes)]
        n_matches = int(np.isin(comparable, self.hashes).sum())
        share = n_matches / max(len(comparable), 1)

        found = np.isin(self.witnesses, sketch).sum(axis=1)
        asked = ((self.witnesses > 0) & (self.witnesses <= _limit(sketch))).sum(axis=1)
        repeated = (found >= FEWEST_MATCHES) & (found >= 0.75 * asked)
        if not repeated.any():
            return Overlap(share, n_matches, False)
        if n_matches < _WITNESSES:
            in_batches = (self.batch_sizes * found)[repeated] / asked[repeated]
            share = max(share, min(in_batches.sum() / n_distinct(sketch), 1.0))
        return Overlap(share, max(n_matches, int(found.max())), True)
