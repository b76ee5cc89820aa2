"""Models whose topics are sums or pieces of another's. No token is lost or made.

Both functions take and give a model with no dropped topic, such as `TopicModel.with_dropped`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.topic_model import TopicModel


def regrouped(model: TopicModel, groups: Sequence[Sequence[int]]) -> TopicModel:
    """A topic for each group, which has its members' counts and priors and their first given name.

    Examples
    --------
    >>> model = TopicModel(sparse.csr_matrix([[5, 0, 1], [1, 2, 0]]), np.full(3, 0.5), 0.01)
    >>> merged = regrouped(model, [[1], [0, 2]])
    >>> merged.counts.toarray().tolist(), merged.doc_topic_prior.tolist()
    ([[0, 6], [2, 1]], [0.5, 1.0])
    """
    members = np.concatenate(groups)
    owners = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    entries = np.ones(len(members), np.int8), (members, owners)
    membership = sparse.csr_matrix(entries, (model.n_topics, len(groups)))
    given, stability = model.given_names, model.stability
    named = [[given[topic] for topic in group if topic in given] for group in groups]
    result = dataclasses.replace(
        model,
        counts=_summed(model.counts, membership),
        average=None if model.average is None else _summed(model.average, membership),
        doc_topic_prior=model.doc_topic_prior @ membership,
        given_names={topic: names[0] for topic, names in enumerate(named) if names},
        stability=None if stability is None else np.array([stability[g].min() for g in groups]),
    )
    if (varied := model.annexes.get("covariates")) is not None:
        assert len(groups) == model.n_topics  # Coefficients can be reordered, and do not add.
        varied = {**varied, "coefficients": varied["coefficients"][:, members]}
        result = dataclasses.replace(result, annexes={**model.annexes, "covariates": varied})
    if (baseline := Baseline.of(model)) is None:
        return result
    return baseline.regrouped(membership, model, result).kept_with(result)


def _summed(counts: sparse.csr_matrix, membership: sparse.csr_matrix) -> sparse.csr_matrix:
    # After updates, a word may have more tokens than 32 bits hold, though no one topic has.
    if counts.dtype.kind == "i" and counts.sum(dtype=np.int64) > np.iinfo(counts.dtype).max:
        counts = counts.astype(np.int64)
    return (counts @ membership).sorted_indices()


def divided(model: TopicModel, topic: int, weights: np.ndarray) -> tuple[TopicModel, np.ndarray]:
    """The model in which each word of `topic` is dealt to pieces by its row of `weights`.

    The first piece takes the topic's place, and the others come last. Also gives each topic's
    parent. The baseline is still that of the parents.
    """
    n_topics, n_pieces = model.n_topics, weights.shape[1]
    order = np.append(np.arange(n_topics), np.arange(n_topics + 1, n_topics + n_pieces))
    order[topic] = n_topics
    parents = np.where(order < n_topics, order, topic)

    def with_pieces(counts: sparse.csr_matrix) -> sparse.csr_matrix:
        pieces = _dealt(counts[:, [topic]].toarray(), weights)
        return sparse.hstack([counts, pieces], format="csr")[:, order].sorted_indices()

    sizes = _dealt(model.word_topic[:, [topic]].toarray(), weights).sum(axis=0).A1 + 1
    priors = np.append(model.doc_topic_prior, model.doc_topic_prior[topic] * sizes / sizes.sum())
    result = dataclasses.replace(
        model,
        counts=with_pieces(model.counts),
        average=None if model.average is None else with_pieces(model.average),
        doc_topic_prior=priors[order],
        given_names={other: name for other, name in model.given_names.items() if other != topic},
        stability=None if model.stability is None else model.stability[parents],
    )
    return result, parents


def _dealt(column: np.ndarray, weights: np.ndarray) -> sparse.csr_matrix:
    """Words by pieces, in the type of `column`. A word with no weight follows the pieces' sizes."""
    weights = np.where(weights.any(axis=1, keepdims=True), weights, weights.sum(axis=0))
    running = weights.cumsum(axis=1, dtype=np.float64)
    running = running / running[:, -1:] * column
    if column.dtype.kind != "f":
        running = np.rint(running)
    return sparse.csr_matrix(np.diff(running, prepend=0).astype(column.dtype))
