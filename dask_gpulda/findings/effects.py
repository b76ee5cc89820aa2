"""Least squares of topic shares on covariates, with errors that allow for clusters.

The errors come from the residuals, in which the uncertainty of each document's shares is a part,
so they count it. That takes two passes over the shares, which stay on the workers in between.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dask_gpulda.backend import twin
from dask_gpulda.base import alignment
from dask_gpulda.base.devices import Array, DeviceName, array_module, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.findings import clusters
from dask_gpulda.findings.design import Design
from dask_gpulda.findings.intervals import effective_units, tested
from dask_gpulda.findings.shares import unshrunk
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import Partition
from dask_gpulda.model.topic_model import TopicModel

#: The most columns of a regression, and with clusters the most columns times topics.
_MOST_TERMS, _MOST_ESTIMATES = 1000, 1 << 20

#: Clusters are pooled once their sums would have more entries than this, but into no fewer pools.
_MOST_ENTRIES, _FEWEST_POOLS = 1 << 23, 256

#: A column is left out if the earlier ones explain all but this part of it.
_COLLINEAR = 1e-10

#: Shares are multiples of 2^-22, so a residual below this is only rounding.
_ROUNDING = 1e-11

#: A row a document: its shares, its covariates and the number of its cluster.
Rows = tuple[np.ndarray, pd.DataFrame, np.ndarray]


class _Products(NamedTuple):
    n_documents: int
    n_incomplete: int
    #: X'X and X'Y.
    gram: np.ndarray
    moments: np.ndarray


class _Scores(NamedTuple):
    """For each cluster, with h a document's weight in a term's estimate and e its residual."""

    numbers: np.ndarray
    #: By terms, by: the sums of h and of h h, and then that of h e for each topic.
    sums: np.ndarray


class Regression(NamedTuple):
    n_documents: int
    n_incomplete: int
    n_clusters: int | None
    #: Terms by topics. A term that the others determine has NaN.
    estimates: np.ndarray
    variances: np.ndarray
    #: For each term, the effective number of clusters or documents.
    units: np.ndarray


@dataclass(frozen=True)
class Effects:
    """Asks for the `Rows`, which `regress` then reads where they are."""

    #: Which of the partition's frames has the documents' covariates, and which their clusters.
    frame_name: str
    design: Design
    n_topics: int
    cluster: str | None = None

    def __post_init__(self) -> None:
        most = _MOST_TERMS
        if self.cluster is not None:
            most = min(most, _MOST_ESTIMATES // self.n_topics)
        if len(self.design.names) > most:
            raise InputError(
                f"the formula gives {len(self.design.names):,} terms, and the most is {most:,}; "
                "prevalence compares any number of groups"
            )

    def answer(self, documents: Slice, partition: Partition) -> Rows:
        covariates = partition.columns[self.frame_name].iloc[documents.rows]
        numbers = np.zeros(len(covariates), np.uint64)
        if self.cluster is not None:
            numbers = clusters.numbers(partition.columns[self.cluster].iloc[documents.rows])
        return to_host(unshrunk(documents)), covariates, numbers

    def merge(self, answers: Sequence[Rows]) -> Rows:
        return alignment.joined(answers)

    def regress(self, rows: Any, device: DeviceName) -> Regression:
        """From `Rows`, or a list of delayed ones."""
        with threadpool_limits(1, "blas"):  # The last bits of a product depend on its threads.
            return self._regress(rows, device)

    def _regress(self, rows: Any, device: DeviceName) -> Regression:
        found = _Products(*alignment.fold(rows, partial(self._products, device), _added))
        n_documents, kept = found.n_documents, _independent(found.gram)
        if n_documents <= max(len(kept), 1):
            raise InputError(
                f"{len(found.gram)} terms need more than the {n_documents} documents that have "
                "known words and no missing value"
            )
        inverse = np.zeros_like(found.gram)
        inverse[np.ix_(kept, kept)] = np.linalg.inv(found.gram[np.ix_(kept, kept)])
        coefficients = inverse @ found.moments
        fit = device, coefficients, self.design.raw_coefficients(inverse).T
        if self.cluster is None:
            squares, total, total_of_squares = alignment.fold(
                rows, partial(self._squares, *fit), _added
            )
            n_clusters, correction = None, n_documents / (n_documents - len(kept))
        else:
            scores = alignment.fold(rows, partial(self._scores, *fit), self._merged, _over_clusters)
            squares, total, total_of_squares, n_clusters = scores
            correction = (n_documents - 1) / (n_documents - len(kept))
            correction *= n_clusters / max(n_clusters - 1, 1)
        estimates = self.design.raw_coefficients(coefficients)
        estimates[np.setdiff1d(np.arange(len(estimates)), kept)] = np.nan
        units = effective_units(total, total_of_squares)
        return Regression(
            n_documents, found.n_incomplete, n_clusters, estimates, squares * correction, units
        )

    def frame(self, found: Regression, model: TopicModel) -> pd.DataFrame:
        """topic, name, term, estimate, std_error, low, high, p_value and q_value."""
        _warn(found, self.design.names)
        tables = []
        for place, term in enumerate(self.design.names):
            figures = found.estimates[place], found.variances[place], found.units[place]
            tables.append(tested(model, *figures))
            tables[-1].insert(2, "term", term)
        return pd.concat(tables).sort_values("topic", kind="stable", ignore_index=True)

    def _usable(self, device: DeviceName, rows: Rows) -> tuple[Array, Array, np.ndarray, int]:
        """X, Y and the clusters of the documents that can be used, and how many lack a value."""
        shares, covariates, numbers = rows
        xp, matrix = twin(device).xp, self.design.scaled(self.design.matrix(covariates))
        shares, complete = xp.asarray(shares), ~np.isnan(matrix).any(axis=1)
        usable = np.flatnonzero(complete & to_host(shares.any(axis=1)))
        shares = shares[xp.asarray(usable)].astype(np.float64)
        return xp.asarray(matrix[usable]), shares, numbers[usable], int((~complete).sum())

    def _products(self, device: DeviceName, rows: Rows) -> _Products:
        matrix, shares, _, n_incomplete = self._usable(device, rows)
        gram, moments = to_host(matrix.T @ matrix), to_host(matrix.T @ shares)
        return _Products(len(matrix), n_incomplete, gram, moments)

    def _residuals(
        self, device: DeviceName, coefficients: np.ndarray, influence: np.ndarray, rows: Rows
    ) -> tuple[Array, Array, np.ndarray]:
        """Each document's weight in each term's estimate, its residuals and its cluster."""
        matrix, residuals, numbers, _ = self._usable(device, rows)
        xp = array_module(matrix)
        residuals -= matrix @ xp.asarray(coefficients)
        residuals *= xp.abs(residuals) > _ROUNDING
        return matrix @ xp.asarray(influence), residuals, numbers

    def _squares(self, *arguments: Any) -> tuple[np.ndarray, ...]:
        """As `_over_clusters`, where each document is a cluster."""
        weights, residuals, _ = self._residuals(*arguments)
        weights *= weights
        sums = weights.T @ residuals**2, weights.sum(axis=0), (weights**2).sum(axis=0)
        return tuple(map(to_host, sums))

    def _scores(self, *arguments: Any) -> _Scores:
        weights, residuals, numbers = self._residuals(*arguments)
        xp, pools = array_module(weights), clusters.pooled(numbers, self._most_clusters)
        order = np.argsort(pools, kind="stable")
        distinct, starts = np.unique(pools[order], return_index=True)
        sums = xp.empty((len(distinct), weights.shape[1], 2 + self.n_topics))
        if len(distinct):
            order, starts = xp.asarray(order), xp.asarray(starts)
            factors = xp.ones((2 + self.n_topics, len(order)))
            factors[2:] = residuals[order].T
            for term, own in enumerate(weights[order].T):
                factors[1] = own
                sums[:, term] = xp.add.reduceat(factors * own, starts, axis=1).T
        return _Scores(distinct, to_host(sums))

    def _merged(self, parts: Sequence[_Scores]) -> _Scores:
        numbers = np.concatenate([part.numbers for part in parts])
        distinct, places = np.unique(
            clusters.pooled(numbers, self._most_clusters), return_inverse=True
        )
        sums = np.zeros((len(distinct), *parts[0].sums.shape[1:]))
        for place, own in zip(places, (row for part in parts for row in part.sums), strict=True):
            sums[place] += own
        return _Scores(distinct, sums)

    @property
    def _most_clusters(self) -> int:
        return max(_FEWEST_POOLS, _MOST_ENTRIES // (len(self.design.names) * (2 + self.n_topics)))


def _added(parts: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple(map(sum, zip(*parts, strict=True)))


def _over_clusters(scores: _Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The sums of the clusters' squared scores, weights and squared weights; and their number."""
    # A cluster's weight is its part of the variance, if its documents are as alike as they differ.
    weights = scores.sums[:, :, 0] ** 2 + scores.sums[:, :, 1]
    squares = (scores.sums[:, :, 2:] ** 2).sum(axis=0)
    return squares, weights.sum(axis=0), (weights**2).sum(axis=0), len(weights)


def _independent(gram: np.ndarray) -> list[int]:
    """The columns that those before them do not determine, by Cholesky's steps."""
    factor, kept = np.zeros_like(gram), []
    for column in range(len(gram)):
        left = gram[column] - factor[:column, column] @ factor[:column]
        if left[column] > _COLLINEAR * max(gram[column, column], 1):
            factor[column] = left / np.sqrt(left[column])
            kept.append(column)
    return kept


def _warn(found: Regression, terms: list[str]) -> None:
    if found.n_incomplete:
        message = f"{found.n_incomplete:,} documents lack a value of the formula, and are left out"
        warnings.warn(message, stacklevel=2)
    if unknown := [
        term for term, own in zip(terms, found.estimates, strict=True) if np.isnan(own[0])
    ]:
        warnings.warn(
            f"{len(unknown)} term(s) have no documents or follow from earlier terms, and so have "
            f"no estimate: {', '.join(unknown[:5])}",
            stacklevel=2,
        )
    if found.n_clusters is not None:
        clusters.warn_if_few(found.n_clusters)
