"""Chooses the words and counts that the page carries: a large model has too many for it."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import scipy.sparse

from dask_gpulda.base.devices import Sparse
from dask_gpulda.model.topic_model import TopicModel

#: The words shown for a topic, and the steps of the relevance slider.
SHOWN_WORDS = 15
RELEVANCE_STEPS = 10

#: Search finds this many of the commonest words, each in the topics that hold most of it.
_SEARCHABLE_WORDS = 100_000
_TOPICS_PER_WORD = 3
#: The page also has this many of the model's largest counts, which is all of a small model's.
_LARGEST_COUNTS = 100_000
#: The topics share this many examples of a word in a document.
_EXAMPLES = 12_000


def topic_word_of(model: TopicModel) -> Sparse:
    """Topics by words, as CSR without zeros."""
    topic_word = scipy.sparse.csr_matrix(model.word_topic.T, dtype=np.float64, copy=True)
    topic_word.eliminate_zeros()
    return topic_word


def forms_by_word(model: TopicModel) -> dict[str, list[str]]:
    """The inflected forms that the vectorizer counts as each word."""
    forms: dict[str, list[str]] = {}
    for form, word in () if model.vectorizer is None else model.vectorizer.lemmas_.items():
        forms.setdefault(word, []).append(form)
    return forms


def exemplified(model: TopicModel) -> Sparse:
    """Topics by words: whether a reader is likely to look for the word in the topic.

    Those that the slider shows come first, and then common words that are mostly this topic's.
    """
    n_words = _EXAMPLES // model.n_topics
    if not n_words:
        return scipy.sparse.csr_matrix((model.n_topics, model.n_words), dtype=bool)
    counts = topic_word_of(model)
    weights = counts.copy()
    weights.data *= np.sqrt(counts.data / model.word_totals[counts.indices])
    if n_words > 4 * SHOWN_WORDS:
        weights += (_most_relevant(counts, model.word_totals) > 0) * weights.max()
    return largest_in_rows(weights, n_words) > 0


def carried_counts(topic_word: Sparse, word_totals: np.ndarray) -> Sparse:
    """The entries of `topic_word` (CSR, without zeros) that the slider or the search can show."""
    largest = topic_word.copy()
    if largest.nnz > _LARGEST_COUNTS:
        largest.data[np.argpartition(-largest.data, _LARGEST_COUNTS)[_LARGEST_COUNTS:]] = 0
    by_word = topic_word.T.tocsr()
    rare = np.ones(len(word_totals), bool)
    rare[_searchable(word_totals)] = False
    by_word.data[np.repeat(rare, np.diff(by_word.indptr))] = 0
    by_word.eliminate_zeros()
    main_topics = largest_in_rows(by_word, _TOPICS_PER_WORD).T
    return _most_relevant(topic_word, word_totals).maximum(main_topics).maximum(largest).tocsr()


def carried_words(carried: Sparse, word_totals: np.ndarray) -> np.ndarray:
    """The columns of the words that the page knows, in order. Some may have no token."""
    return np.union1d(carried.indices, _searchable(word_totals))


def _searchable(word_totals: np.ndarray) -> np.ndarray:
    return np.argsort(-word_totals, kind="stable")[:_SEARCHABLE_WORDS]


def largest_in_rows(matrix: Sparse, n: int) -> Sparse:
    """A CSR matrix with only the `n` largest entries of each row. Ties go to the earlier column."""
    kept = matrix.sorted_indices()
    firsts, sizes = kept.indptr[:-1], np.diff(kept.indptr)
    rows = np.repeat(np.arange(len(sizes), dtype=np.int64), sizes)
    # Positive floats are in the order of their bits, so one sort of integers ranks every row.
    keys = (rows << 32) - kept.data.astype(np.float32).view(np.int32)
    least = np.sort(keys)[(firsts + np.minimum(sizes, n) - 1)[rows]]
    larger, tied = keys < least, keys == least
    ties_before = np.concatenate([[0], tied.cumsum()])
    room = n - np.bincount(rows[larger], minlength=len(sizes)) + ties_before[firsts]
    kept.data *= larger | (tied & (ties_before[:-1] < room[rows]))
    kept.eliminate_zeros()
    return kept


def _most_relevant(topic_word: Sparse, word_totals: np.ndarray) -> Sparse:
    """Each topic's leading words at every step of the slider (Sievert and Shirley, 2014)."""
    kept = topic_word.copy()
    # A discount just short of 1 gives a tie to the commoner word, as the page does.
    discounts = np.linspace(0, 1 - 1e-9, RELEVANCE_STEPS + 1)[1:, None]
    for start, stop in pairwise(kept.indptr):
        if stop - start > SHOWN_WORDS:
            counts = kept.data[start:stop]
            costs = discounts * np.log(word_totals[kept.indices[start:stop]]) - np.log(counts)
            leading = np.zeros(len(counts), bool)
            leading[np.argpartition(costs, SHOWN_WORDS)[:, :SHOWN_WORDS]] = True
            counts *= leading
    return kept.maximum(largest_in_rows(topic_word, SHOWN_WORDS))
