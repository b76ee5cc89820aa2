"""Counts from topic assignments, for every Gibbs sampler on either device.

With W (tokens x words), D (tokens x documents) and Z (tokens x topics) as 0/1 matrices,
`word_topic` is W'Z and `doc_topic` is D'Z.
"""

from __future__ import annotations

from typing import Protocol, TypeVar

import numpy as np

from dask_gpulda.base.devices import Array, Sparse
from dask_gpulda.sampling.protocol import Sampler
from dask_gpulda.sampling.twins import TokenKernels
from dask_gpulda.spgemm import count_pairs

#: Tokens in one product. Its working memory is several times that of the tokens themselves.
TOKENS_AT_ONCE = 1 << 25


class _InDocumentOrder(Protocol):
    @property
    def words(self) -> Array:
        """The word of each token."""

    @property
    def doc_start(self) -> Array:
        """Where each document's tokens start, and where the last one's end."""


T = TypeVar("T", bound=_InDocumentOrder)


class Assignments(Sampler[T]):
    """The counting half of a sampler whose state is a topic for each token."""

    token_kernels: TokenKernels

    def add_counts(self, tokens: T, state: Array, first_word: int, word_topic: Array) -> None:
        for first in range(0, len(state), TOKENS_AT_ONCE):
            words = tokens.words[first : first + TOKENS_AT_ONCE]
            topics = state[first : first + TOKENS_AT_ONCE]
            if len(word_topic) < self.settings.n_words:
                inside = (words >= first_word) & (words < first_word + len(word_topic))
                words, topics = words[inside] - np.int32(first_word), topics[inside]
            if len(words):
                counts = count_pairs(words, topics, word_topic.shape, self.settings.accumulator)
                self.token_kernels.add_sparse(word_topic, counts)

    def doc_topic(self, tokens: T, state: Array) -> Sparse:
        docs = self.token_kernels.owners(tokens.doc_start, len(state))
        shape = (len(tokens.doc_start) - 1, self.settings.n_topics)
        return count_pairs(docs, state, shape, self.settings.accumulator, rows_sorted=True)
