"""Coherence: how much each topic's top words keep company in a corpus."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dask_gpulda.base.cells import Cells, as_cells
from dask_gpulda.base.devices import array_module, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart, Question

MEASURES = ("c_npmi", "u_mass", "c_v")

#: Added to joint probabilities, as in Röder et al. (2015) and gensim, to keep logarithms finite.
_EPSILON = 1e-12

#: Topics are compared a few at a time, with about this many 64-bit words of their bit sets.
_WORDS_AT_ONCE = 1 << 23


class Together(NamedTuple):
    """How often each topic's top words meet in a window, which may be a whole document."""

    n_windows: int
    #: Topics by ranks by ranks: the windows that hold both words.
    pairs: np.ndarray


def numbered(top_columns: np.ndarray, n_words: int) -> tuple[np.ndarray, np.ndarray]:
    """Numbers from 1 for the distinct top words, by column and by (topic, rank); 0 for others.

    The first array has one more entry, so that the column -1 gets 0 too.
    """
    words = np.unique(top_columns[top_columns >= 0])
    by_column = np.zeros(n_words + 1, np.int32)
    by_column[words] = np.arange(1, len(words) + 1)
    return by_column, by_column[top_columns]


def in_documents(cells: Cells, top_columns: np.ndarray, n_words: int) -> Together:
    """Count meetings in whole documents, on the device that holds `cells`.

    Each top word gets a bit for each document, so a pair's count is the ones in an AND of two rows.
    """
    xp = array_module(cells.words)
    by_column, by_rank = numbered(top_columns, n_words)
    word = xp.asarray(by_column)[cells.words]
    (kept,) = xp.nonzero((word > 0) & (cells.counts > 0))
    document = xp.searchsorted(cells.starts[1:], kept, side="right")
    width = cells.n_docs // 64 + 1
    bits = xp.zeros((int(by_rank.max()) + 1, width), np.uint64)
    # A document has a word in one cell only, so adding a bit sets it.
    bit = np.uint64(1) << (document % 64).astype(np.uint64)
    xp.add.at(bits.ravel(), word[kept].astype(np.int64) * width + document // 64, bit)

    n_topics, n_ranks = top_columns.shape
    pairs = xp.empty((n_topics, n_ranks, n_ranks), np.int64)
    step = max(_WORDS_AT_ONCE // (n_ranks * width), 1)
    for first in range(0, n_topics, step):
        own = bits[xp.asarray(by_rank[first : first + step])]
        for rank in range(n_ranks):
            both = xp.bitwise_count(own & own[:, rank, None])
            pairs[first : first + step, rank] = both.sum(axis=2, dtype=np.int64)
    return Together(cells.n_docs, to_host(pairs))


@dataclass(frozen=True)
class Cooccurrence(Question):
    """Asks in how many documents each topic's top words meet."""

    top_columns: np.ndarray

    def answer(self, documents: Slice, partition: CorpusPart) -> Together:
        return in_documents(documents.cells, self.top_columns, partition.counts.shape[1])


def scores(together: Together, top_columns: np.ndarray, measure: str) -> np.ndarray:
    """Each topic's coherence by one of `MEASURES`; NaN for one with fewer than two words."""
    if not together.pairs.any():
        raise InputError("no document of the corpus holds any of the topics' top words")
    probability = together.pairs / together.n_windows
    joint, alone = probability + _EPSILON, np.diagonal(probability, axis1=1, axis2=2)
    expected = alone[:, None, :] * (1 if measure == "u_mass" else alone[:, :, None])
    # A word that the corpus lacks is no evidence either way: its pairs score 0.
    by_pair = np.log(np.divide(joint, expected, out=np.ones_like(joint), where=expected > 0))
    if measure != "u_mass":
        by_pair /= -np.log(joint)
    has_word = top_columns >= 0
    if measure == "c_v":
        total, n_terms = _cosines(by_pair).sum(axis=1), has_word.sum(axis=1)
    else:
        # Each word is scored against those that rank above it.
        scored = np.tri(has_word.shape[1], k=-1, dtype=bool) & has_word[:, :, None]
        total, n_terms = by_pair.sum(axis=(1, 2), where=scored), scored.sum(axis=(1, 2))
    return np.where(has_word.sum(axis=1) > 1, total / np.maximum(n_terms, 1), np.nan)


def _cosines(npmi: np.ndarray) -> np.ndarray:
    """How alike each word's NPMIs with the top words are to those of all the top words."""
    whole = npmi.sum(axis=1, keepdims=True)
    norms = np.linalg.norm(npmi, axis=2) * np.linalg.norm(whole, axis=2)
    return np.divide((npmi * whole).sum(axis=2), norms, out=np.zeros_like(norms), where=norms > 0)


def coherence(counts: Any, top_columns: np.ndarray, measure: str = "c_npmi") -> np.ndarray:
    """The `scores` of any program's topics on the whole documents of a matrix in memory.

    `top_columns` is topics by ranks: each topic's columns of `counts`, most probable first.
    """
    together = in_documents(as_cells(counts), top_columns, counts.shape[1])
    return scores(together, top_columns, measure)
