"""Measures a baseline on a sample, with each document scored as if the model had not counted it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base.cells import Cells
from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.measures import (
    DocumentMoments,
    Familiarity,
    OutlierRule,
    signals,
    topic_fractions,
    whole_moments,
)

#: With many topics a sample is thinned to this many cells times topics, but not under these rows.
_MOST_ENTRIES, _FEWEST_DOCUMENTS = 1 << 28, 500

#: A topic keeps a document company if it has this share of its tokens.
_COMPANY_SHARE = 0.01

#: A model's counts are averages or expectations, and so add up to the corpus's only this nearly.
_ROUNDING = 1e-3


class CorpusSample(NamedTuple):
    """Some documents of a corpus, in host memory."""

    counts: sparse.csr_matrix
    #: Each document's tokens that are outside the vocabulary.
    unknown: np.ndarray
    #: The rest is of the whole corpus.
    n_documents: int
    word_tokens: np.ndarray
    word_documents: np.ndarray


def measure(inference: Inference, sample: CorpusSample) -> Baseline | None:
    """The baseline of a model with no dropped topic; None if the sample has no word of it."""
    model = inference.model
    n_entries = sample.counts.nnz * model.n_topics
    step = max(1, min(n_entries // _MOST_ENTRIES, len(sample.unknown) // _FEWEST_DOCUMENTS))
    sample = sample._replace(counts=sample.counts[::step], unknown=sample.unknown[::step])
    counts = sample.counts
    if not counts.nnz:
        return None
    totals = _totals_without_own(model.word_totals, sample)
    cells = Cells(counts.indptr, counts.indices, counts.data)
    familiarity = Familiarity.of_cells(cells, totals, sample.unknown)
    rule = OutlierRule.fitted(familiarity)

    known = counts.copy()
    known.data *= totals > 0
    topics = np.zeros((3, model.n_topics), np.int64)
    company = sparse.csr_matrix((model.n_topics, model.n_topics))
    for on_device in inference.slices(inference.cells(known.astype(np.float32))):
        documents = on_device.on_host()
        fractions = topic_fractions(documents)
        topics += whole_moments(fractions)
        company += _company(fractions, documents.lengths)
    return Baseline(
        n_documents=float(sample.n_documents),
        rule=rule,
        signals=DocumentMoments.from_whole(whole_moments(signals(familiarity, rule))),
        topics=DocumentMoments.from_whole(topics),
        word_documents=sample.word_documents,
        company=company * (sample.n_documents / counts.shape[0]),
    )


def _totals_without_own(word_totals: np.ndarray, sample: CorpusSample) -> np.ndarray:
    """For each cell, the model's tokens of its word had it not counted that document.

    It is 0 where the word would then have been pruned.
    """
    counts, tokens, documents = sample.counts, sample.word_tokens, sample.word_documents
    totals = word_totals[counts.indices]
    # Unseen documents soon use some rare word more often than the model has counted it.
    if (tokens > word_totals * (1 + _ROUNDING) + _ROUNDING * documents).any():
        return totals
    others = totals - counts.data
    others[others < _ROUNDING * counts.data] = 0
    only_here = (tokens > 0) & (tokens >= word_totals * (1 - _ROUNDING))
    in_fewest = only_here & (documents == documents[only_here].min(initial=np.inf))
    rarest = word_totals[word_totals > 0].min() * (1 - _ROUNDING)
    pruned = in_fewest[counts.indices] | (others < rarest)
    # Where there was pruning, the words at its threshold have fewer tokens than those below it.
    if counts.data[pruned].sum() <= sample.unknown.sum():
        others[pruned] = 0
    return others


def _company(fractions: np.ndarray, lengths: np.ndarray) -> sparse.csr_matrix:
    """The documents' tokens of each topic, summed by the topic that leads them."""
    documents, topics = np.nonzero(fractions >= _COMPANY_SHARE)
    tokens = fractions[documents, topics] * lengths[documents]
    leading, n_topics = fractions.argmax(axis=1)[documents], fractions.shape[1]
    return sparse.csr_matrix((tokens, (leading, topics)), (n_topics, n_topics))
