"""Chooses the counts that the page carries: a model has far too many to carry them all."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from dask_gpulda.base.devices import Sparse

#: The words shown for a topic, and the steps of the relevance slider.
SHOWN_WORDS = 15
RELEVANCE_STEPS = 10

#: Search also finds this many of the commonest words, each in the topics that hold most of it.
_SEARCHABLE_WORDS = 20_000
_TOPICS_PER_WORD = 3


def carried_counts(topic_word: Sparse, word_totals: np.ndarray) -> Sparse:
    """The entries of `topic_word` (CSR) that the slider or the search can bring up."""
    carried = _most_relevant(topic_word, word_totals).maximum(_main_topics(topic_word, word_totals))
    carried.eliminate_zeros()
    return carried.tocsr()


def _most_relevant(topic_word: Sparse, word_totals: np.ndarray) -> Sparse:
    """Each topic's leading words at every step of the slider (Sievert and Shirley, 2014)."""
    kept = topic_word.copy()
    discounts = np.linspace(0, 1, RELEVANCE_STEPS + 1)[:, None]
    for start, stop in zip(kept.indptr[:-1], kept.indptr[1:], strict=True):
        counts = kept.data[start:stop]
        order = np.argsort(-counts, kind="stable")  # ties go to the commoner word, as on the page
        relevance = counts[order] / word_totals[kept.indices[start:stop][order]] ** discounts
        leading = np.argsort(-relevance, axis=1, kind="stable")[:, :SHOWN_WORDS]
        counts[np.delete(order, leading.ravel())] = 0
    return kept


def _main_topics(topic_word: Sparse, word_totals: np.ndarray) -> Sparse:
    """The commonest words' counts in the topics that hold most of them."""
    common = np.zeros(len(word_totals))
    common[np.argsort(-word_totals, kind="stable")[:_SEARCHABLE_WORDS]] = 1
    kept = (topic_word @ scipy.sparse.diags(common)).tocsc()
    for start, stop in zip(kept.indptr[:-1], kept.indptr[1:], strict=True):
        counts = kept.data[start:stop]
        counts[np.argsort(-counts, kind="stable")[_TOPICS_PER_WORD:]] = 0
    return kept.tocsr()
