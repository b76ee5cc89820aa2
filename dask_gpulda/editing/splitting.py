"""Splits a topic: takes its tokens out of a corpus, fits pieces to them, and deals its counts."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from dask_gpulda.base import alignment
from dask_gpulda.base.client import compute
from dask_gpulda.base.devices import Array, to_host
from dask_gpulda.base.graphs import csr_meta, row_array
from dask_gpulda.editing import results
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import baselines, fitting, inputs, partitions, updating
from dask_gpulda.estimator.scoring import bind
from dask_gpulda.lda import LDA
from dask_gpulda.model import edits
from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.inference import Inference, Slice, document_sums
from dask_gpulda.sampling.random import mix, subkey


def split(lda: LDA, topic: int, X: Any, into: int, random_state: Any) -> LDA:
    lda = results.plain(lda)
    model, job = lda.model_, fitting.make_job(lda)
    corpus = updating.counted_for_model(lda, job, X)
    pieces = _fitted_pieces(lda, _tokens_of(lda, topic, corpus.counts, into), into, random_state)
    whole, parents = edits.divided(model.with_dropped, topic, pieces)
    if (old := Baseline.of(model)) is not None:
        measured = baselines.measured(whole, corpus.counts, corpus.sample, job)
        if measured is None:
            raise InputError("X has too few documents with words that the model knows")
        whole = old.with_split(parents, measured).kept_with(whole)
    # The new pieces go before the dropped topics.
    n_before = model.with_dropped.n_topics
    visible = [*range(model.n_topics), *range(n_before, whole.n_topics)]
    order = [*visible, *range(model.n_topics, n_before)]
    if model.n_dropped:
        whole = edits.regrouped(whole, [[topic] for topic in order])
    origins = [[int(parent)] for parent in parents[visible]]
    return results.holding(lda, whole.dropping(model.n_dropped), origins)


def _tokens_of(lda: LDA, topic: int, counts: Any, into: int) -> Any:
    """The counts of the topic's tokens alone; on the workers if `counts` are."""
    bound = bind(lda, counts)
    task = partial(_of_partition, bound.scorer.inference, topic)
    if inputs.is_lazy(counts):
        parts = partitions.summaries(bound, task)
        tokens = row_array(parts, counts.chunks[0], counts.shape[1], csr_meta()).persist()
        n_cells = sum(compute(*(alignment.task(_n_cells, p) for p in alignment.partitions(tokens))))
    else:
        tokens = bound.at_once(task)
        n_cells = _n_cells(tokens)
    if n_cells < into:
        raise InputError(
            f"X has too few tokens of topic {topic} ({lda.model_.names[topic]}) to split it into "
            f"{into}; give the corpus that the model was fitted on"
        )
    return tokens


def _n_cells(counts: sparse.csr_matrix) -> int:
    return int(counts.nnz)


def _of_partition(inference: Inference, topic: int, counts: Any) -> sparse.csr_matrix:
    slices = inference.slices(inference.cells(counts))
    parts = [_of_slice(documents.with_dropped, topic) for documents in slices]
    return sparse.vstack(parts or [sparse.csr_matrix(counts.shape)], format="csr")


def _of_slice(documents: Slice, topic: int) -> sparse.csr_matrix:
    """Each cell's expected tokens of the topic, rounded up or down by a hash of its document."""
    model, cells = documents.inference.model, documents.cells.on_host()
    word_probs = model.word_topic[:, [topic]].toarray().ravel() + model.topic_word_prior
    word_probs /= word_probs.sum()
    sizes = np.diff(cells.starts)
    shares = np.repeat(to_host(documents.shares[:, topic]), sizes)
    chance = shares * word_probs[cells.words] / to_host(documents.cell_probs())
    tokens = cells.counts * chance.clip(0, 1)

    words: Array = cells.words.astype(np.uint64)
    content: Array = np.repeat(document_sums(cells, mix(words), np.uint64), sizes)
    uniform = (subkey(content, words) >> np.uint64(11)) * 2.0**-53
    # Fractional counts, such as TF-IDF weights, stay fractional.
    tokens = np.where(cells.counts % 1 == 0, np.floor(tokens + uniform), tokens)
    shape = cells.n_docs, model.n_words
    counts = sparse.csr_matrix((tokens, cells.words, cells.starts), shape, copy=True)
    counts.eliminate_zeros()
    return counts


def _fitted_pieces(lda: LDA, tokens: Any, into: int, random_state: Any) -> np.ndarray:
    """Words by pieces, the largest first."""
    settings = {
        "n_components": into,
        "doc_topic_prior": None,
        "seed_words": None,
        "checkpoint_dir": None,
        "random_state": (lda.seed_ or 0) if random_state is None else random_state,
    }
    pieces = clone(lda).set_params(**settings).fit(tokens).model_
    return pieces.word_topic[:, np.argsort(-pieces.topic_totals, kind="stable")].toarray()
