"""Measures of topics: coherence, diversity, shares and typical documents.

Whatever needs a corpus is summed up a block of documents at a time, where the block lives, so only
arrays of the size of the topics reach the caller.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import dask
import dask.array as da
import numpy as np
import scipy.sparse

from dask_gpulda.base.devices import Sparse, array_module, on_gpu, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.spgemm import spgemm

T = TypeVar("T")

MEASURES = ("c_npmi", "u_mass")

#: Added to joint probabilities, as in Röder et al. (2015) and gensim, to keep logarithms finite.
_EPSILON = 1e-12
#: Only pairs within a topic matter, so topics are multiplied in groups of about this many words.
_WORDS_PER_PRODUCT = 512
#: Documents x topics shares that are held at once for a corpus in memory.
_SHARES_PER_SLICE = 2**25
#: A document of this many tokens has its shares halved when typical documents are ranked.
_SHORT_DOCUMENT = 25
_FAN_IN = 8


def _fold(
    summarise: Callable[..., T], merge: Callable[[T, T], T], matrices: Sequence[Any], *shared: Any
) -> T:
    """Merge `summarise(*blocks, *shared)` over the row blocks of `matrices`, in row order."""
    if not isinstance(matrices[0], da.Array):
        return summarise(*matrices, *shared)
    constants = [dask.delayed(value) for value in shared]  # once in the graph, not once a task
    # Unoptimised, so that a block which two of the matrices need is made once.
    blocks = zip(*(m.to_delayed(optimize_graph=False).ravel() for m in matrices), strict=True)
    parts = [dask.delayed(summarise)(*block, *constants) for block in blocks]
    while len(parts) > 1:
        groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
        parts = [dask.delayed(functools.reduce)(merge, group) for group in groups]
    return parts[0].compute()


def _fold_shares(
    summarise: Callable[..., T],
    merge: Callable[[T, T], T],
    counts: Any,
    transform: Callable[[Any], Any],
    n_topics: int,
) -> T:
    """Like `_fold`, over blocks of counts and of their topic shares."""
    if isinstance(counts, da.Array):
        return _fold(summarise, merge, [counts, transform(counts)])
    counts, step = _as_csr(counts), max(_SHARES_PER_SLICE // n_topics, 1)
    slices = (counts[start : start + step] for start in range(0, counts.shape[0], step))
    return functools.reduce(merge, (summarise(part, transform(part)) for part in slices))


def _as_csr(counts: Any) -> Sparse:
    """A block in any format as CSR. One that is CSR on the GPU stays there."""
    if on_gpu(counts) and getattr(counts, "format", None) == "csr":
        return counts
    return scipy.sparse.csr_matrix(to_host(counts))


class _Cooccurrence(NamedTuple):
    n_documents: int
    #: Topics x words x words: the documents that hold both words.
    together: np.ndarray

    def merge(self, other: _Cooccurrence) -> _Cooccurrence:
        return _Cooccurrence(self.n_documents + other.n_documents, self.together + other.together)


def _cooccurrence(counts: Sparse, top_columns: np.ndarray, accumulator: str) -> _Cooccurrence:
    """The product B'B, where B says which of a block's documents hold which top words."""
    counts, (n_topics, n_words) = _as_csr(counts), top_columns.shape
    together = np.zeros((n_topics, n_words, n_words), dtype=np.int64)
    if counts.nnz == 0:
        return _Cooccurrence(counts.shape[0], together)
    xp = array_module(counts)
    by_word = counts.T.tocsr()
    by_word.sum_duplicates()
    by_word.data = (by_word.data > 0).astype(xp.float64)
    step = max(_WORDS_PER_PRODUCT // n_words, 1)
    for start in range(0, n_topics, step):
        words, place = np.unique(top_columns[start : start + step], return_inverse=True)
        present = by_word[xp.asarray(words)]
        if present.nnz:
            pairs = to_host(spgemm(present, present.T.tocsr(), accumulator=accumulator).toarray())
            together[start : start + step] = pairs[place[:, :, None], place[:, None, :]]
    return _Cooccurrence(counts.shape[0], together)


def coherence(
    counts: Any, top_columns: np.ndarray, measure: str = "c_npmi", accumulator: str = "auto"
) -> np.ndarray:
    """Each topic's mean score over the pairs of its top words, from the documents they share.

    Parameters
    ----------
    counts : matrix, or Dask array cut into rows only
        Documents x words.
    top_columns : ndarray
        Topics x words: each topic's columns of `counts`, most probable first.
    measure : {"c_npmi", "u_mass"}
    accumulator : str
        The SpGEMM method.
    """
    if top_columns.shape[1] < 2:
        raise InputError("coherence needs at least 2 words a topic")
    found = _fold(_cooccurrence, _Cooccurrence.merge, [counts], top_columns, accumulator)
    if not found.together.any():
        raise InputError("no document of the corpus holds any of the topics' top words")
    probability = found.together / found.n_documents
    later, earlier = np.tril_indices(top_columns.shape[1], k=-1)
    joint = probability[:, later, earlier] + _EPSILON
    alone = probability[:, earlier, earlier]
    if measure == "c_npmi":
        alone = alone * probability[:, later, later]
    # A word that the corpus lacks is no evidence either way: its pairs score 0.
    scores = np.log(np.divide(joint, alone, out=np.ones_like(joint), where=alone > 0))
    if measure == "c_npmi":
        scores /= -np.log(joint)
    return scores.mean(axis=1)


def diversity(top_columns: np.ndarray) -> float:
    """The part of all topics' top words that is distinct (Dieng, Ruiz and Blei, 2020)."""
    return np.unique(top_columns).size / top_columns.size


def totals(word_topic: Sparse, axis: int) -> np.ndarray:
    """Tokens of each topic (`axis=0`) or of each word (`axis=1`), without overflow."""
    ones = np.ones(word_topic.shape[axis])
    return word_topic @ ones if axis else ones @ word_topic


def shares(word_topic: Sparse) -> np.ndarray:
    """Each topic's share of the tokens counted in `word_topic` (words x topics)."""
    tokens = totals(word_topic, axis=0)
    return tokens / tokens.sum()


def _on_host(counts: Sparse, doc_topic: Any) -> tuple[np.ndarray, np.ndarray]:
    """The lengths and the topic shares of a block's documents, as NumPy arrays."""
    counts = _as_csr(counts)
    lengths = counts.sum(axis=1) if counts.nnz else np.zeros(counts.shape[0])
    return np.asarray(to_host(lengths), dtype=np.float64).ravel(), np.asarray(to_host(doc_topic))


class Typical(NamedTuple):
    """Each topic's best documents, best first. The arrays are documents x topics."""

    n_documents: int
    rows: np.ndarray
    shares: np.ndarray
    #: What they are ranked by; 0 for a document with no known word.
    scores: np.ndarray

    def best(self, n: int) -> Typical:
        order = np.argsort(-self.scores, axis=0, kind="stable")[:n]
        return Typical(self.n_documents, *(np.take_along_axis(a, order, axis=0) for a in self[1:]))


def _typical(n: int, counts: Sparse, doc_topic: Any) -> Typical:
    lengths, doc_topic = _on_host(counts, doc_topic)
    # Three words can be all of one topic and still show nothing of it.
    scores = doc_topic * (lengths / (lengths + _SHORT_DOCUMENT)).astype(np.float32)[:, None]
    rows = np.broadcast_to(np.arange(len(lengths))[:, None], scores.shape)
    return Typical(len(lengths), rows, doc_topic, scores).best(n)


def _merge_typical(n: int, first: Typical, second: Typical) -> Typical:
    second = second._replace(rows=second.rows + first.n_documents)
    arrays = (np.concatenate(pair) for pair in zip(first[1:], second[1:], strict=True))
    return Typical(first.n_documents + second.n_documents, *arrays).best(n)


def typical_documents(
    counts: Any, transform: Callable[[Any], Any], n_topics: int, n: int
) -> Typical:
    """The `n` rows of `counts` with most of each topic, very short ones held back."""
    summarise, merge = functools.partial(_typical, n), functools.partial(_merge_typical, n)
    return _fold_shares(summarise, merge, counts, transform, n_topics)


def _topic_tokens(counts: Sparse, doc_topic: Any) -> np.ndarray:
    lengths, doc_topic = _on_host(counts, doc_topic)
    return lengths @ doc_topic


def document_shares(
    counts: Any, transform: Callable[[Any], Any], n_topics: int
) -> tuple[np.ndarray, np.ndarray]:
    """The length and the topic shares of each document; a Dask array counts as one document."""
    if not isinstance(counts, da.Array):
        return _on_host(counts, transform(counts))
    tokens: np.ndarray = _fold_shares(_topic_tokens, operator.add, counts, transform, n_topics)
    return tokens.sum(keepdims=True), tokens[None] / (tokens.sum() or 1)
