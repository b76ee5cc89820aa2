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
from scipy import sparse
from threadpoolctl import threadpool_limits

from dask_gpulda.backend import twin
from dask_gpulda.base import alignment
from dask_gpulda.base.devices import Array, DeviceName, array_module, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.findings import totals
from dask_gpulda.findings.design import Design
from dask_gpulda.findings.intervals import Support, effective_units, of_clusters, tested
from dask_gpulda.findings.shares import unshrunk
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart, Question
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


class _CrossProducts(NamedTuple):
    n_documents: int
    n_incomplete: int
    #: X'X and X'Y.
    gram: np.ndarray
    moments: np.ndarray


class _Solution(NamedTuple):
    """In the units of `Design.scaled`."""

    device: DeviceName
    coefficients: np.ndarray
    #: The inverse of X'X, with zeros for the columns that are left out.
    inverse: np.ndarray


class _ClusterSums(NamedTuple):
    """With x a document's value of a term, h its weight in that estimate and e its residual."""

    numbers: np.ndarray
    #: Clusters by terms, by the sums of 1, x, h, h h, and then of h e for each topic.
    sums: np.ndarray


class LeastSquares(NamedTuple):
    n_incomplete: int
    n_clusters: int | None
    #: Terms by topics. A term that the others determine has NaN.
    estimates: np.ndarray
    #: What `intervals.tested` takes, for each term.
    scores: np.ndarray
    support: Support
    correction: float


@dataclass(frozen=True)
class Effects(Question):
    """Asks for the `Rows`, which `regress` then reads where they are."""

    design: Design
    n_topics: int
    clustered: bool = False

    def __post_init__(self) -> None:
        most = _MOST_TERMS
        if self.clustered:
            most = min(most, _MOST_ESTIMATES // self.n_topics)
        if len(self.design.names) > most:
            raise InputError(
                f"the formula gives {len(self.design.names):,} terms, and the most is {most:,}; "
                "prevalence compares any number of groups"
            )

    def answer(self, documents: Slice, partition: CorpusPart) -> Rows:
        covariates = partition.frame("covariates", documents)
        numbers = np.zeros(len(covariates), np.uint64)
        if self.clustered:
            numbers = totals.cluster_numbers(partition.frame("cluster", documents))
        return to_host(unshrunk(documents)), covariates, numbers

    def merge(self, answers: Sequence[Rows]) -> Rows:
        return alignment.joined(answers)

    def regress(self, rows: alignment.Runs, device: DeviceName) -> LeastSquares:
        with threadpool_limits(1, "blas"):  # The last bits of a product depend on its threads.
            return self._regress(rows, device)

    def _regress(self, rows: alignment.Runs, device: DeviceName) -> LeastSquares:
        found = _CrossProducts(*rows.fold(partial(self._products, device), _added))
        n_documents, kept = found.n_documents, _independent(found.gram)
        if n_documents <= max(len(kept), 1):
            raise InputError(
                f"{len(found.gram)} terms need more than the {n_documents} documents that have "
                "known words and no missing value"
            )
        inverse = np.zeros_like(found.gram)
        inverse[np.ix_(kept, kept)] = np.linalg.inv(found.gram[np.ix_(kept, kept)])
        fit = _Solution(device, inverse @ found.moments, inverse)
        if self.clustered:
            scores, support, n_clusters = rows.fold(
                summary=partial(self._cluster_sums, fit),
                merge=self._merged,
                finish=partial(_over_clusters, inverse),
            )
            correction = (n_documents - 1) / (n_documents - len(kept))
            correction *= n_clusters / max(n_clusters - 1, 1)
        else:
            scores, total, squares = rows.fold(partial(self._squares, fit), _added)
            support = Support(effective_units(total, squares), np.ones(len(total)))
            n_clusters, correction = None, n_documents / (n_documents - len(kept))
        estimates = self.design.raw_coefficients(fit.coefficients)
        estimates[np.setdiff1d(np.arange(len(estimates)), kept)] = np.nan
        return LeastSquares(found.n_incomplete, n_clusters, estimates, scores, support, correction)

    def frame(self, found: LeastSquares, model: TopicModel) -> pd.DataFrame:
        """topic, name, term, estimate, std_error, low, high, p_value and q_value."""
        _warn(found, np.array(self.design.names))
        by_term = zip(found.estimates, found.scores, map(Support, *found.support), strict=True)
        tables = [tested(model, *figures, found.correction) for figures in by_term]
        table = pd.concat(tables)
        table.insert(2, "term", np.repeat(self.design.names, model.n_topics))
        return table.sort_values("topic", kind="stable", ignore_index=True)

    def _usable(self, device: DeviceName, rows: Rows) -> tuple[Array, Array, np.ndarray, int]:
        """X, Y and the clusters of the documents that can be used, and how many lack a value."""
        shares, covariates, numbers = rows
        xp, matrix = twin(device).xp, self.design.scaled(self.design.matrix(covariates))
        shares, complete = xp.asarray(shares), ~np.isnan(matrix).any(axis=1)
        usable = np.flatnonzero(complete & to_host(shares.any(axis=1)))
        shares = shares[xp.asarray(usable)].astype(np.float64)
        return xp.asarray(matrix[usable]), shares, numbers[usable], int((~complete).sum())

    def _products(self, device: DeviceName, rows: Rows) -> _CrossProducts:
        matrix, shares, _, n_incomplete = self._usable(device, rows)
        gram, moments = to_host(matrix.T @ matrix), to_host(matrix.T @ shares)
        return _CrossProducts(len(matrix), n_incomplete, gram, moments)

    def _residuals(self, fit: _Solution, rows: Rows) -> tuple[Array, Array, Array, np.ndarray]:
        """X, each document's weight in each term's estimate, its residuals and its cluster."""
        matrix, residuals, numbers, _ = self._usable(fit.device, rows)
        xp = array_module(matrix)
        residuals -= matrix @ xp.asarray(fit.coefficients)
        residuals *= xp.abs(residuals) > _ROUNDING
        weights = matrix @ xp.asarray(self.design.raw_coefficients(fit.inverse).T)
        return matrix, weights, residuals, numbers

    def _squares(self, fit: _Solution, rows: Rows) -> tuple[np.ndarray, ...]:
        """For independent documents: the sums of (h e)^2, h^2 and h^4."""
        _, weights, residuals, _ = self._residuals(fit, rows)
        weights *= weights
        sums = weights.T @ residuals**2, weights.sum(axis=0), (weights**2).sum(axis=0)
        return tuple(map(to_host, sums))

    def _cluster_sums(self, fit: _Solution, rows: Rows) -> _ClusterSums:
        matrix, weights, residuals, numbers = self._residuals(fit, rows)
        xp, pools = array_module(matrix), totals.pooled(numbers, self._most_clusters)
        order = np.argsort(pools, kind="stable")
        distinct, starts = np.unique(pools[order], return_index=True)
        sums = xp.empty((len(distinct), matrix.shape[1], 4 + self.n_topics))
        if len(distinct):
            order, by_cluster = xp.asarray(order), partial(_segment_sums, xp.asarray(starts))
            matrix, weights, residuals = (
                xp.ascontiguousarray(array[order].T) for array in (matrix, weights, residuals)
            )
            for place, values in enumerate([xp.ones_like(matrix), matrix, weights, weights**2]):
                sums[:, :, place] = by_cluster(values)
            for term, own in enumerate(weights):
                sums[:, term, 4:] = by_cluster(residuals * own)
        return _ClusterSums(distinct, to_host(sums))

    def _merged(self, parts: Sequence[_ClusterSums]) -> _ClusterSums:
        numbers = np.concatenate([part.numbers for part in parts])
        pools = totals.pooled(numbers, self._most_clusters)
        distinct, places = np.unique(pools, return_inverse=True)
        membership = sparse.identity(len(distinct), format="csr")[places].T
        sums = np.concatenate([part.sums for part in parts])
        flat = sums.reshape(len(sums), sums.shape[1] * sums.shape[2])
        return _ClusterSums(distinct, (membership @ flat).reshape(len(distinct), *sums.shape[1:]))

    @property
    def _most_clusters(self) -> int:
        return max(_FEWEST_POOLS, _MOST_ENTRIES // (len(self.design.names) * (4 + self.n_topics)))


def _segment_sums(starts: Array, values: Array) -> Array:
    """Segments by the rows of `values`. A sparse product would add in no fixed order on a GPU."""
    return array_module(values).add.reduceat(values, starts, axis=1).T


def _added(parts: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple(map(sum, zip(*parts, strict=True)))


def _over_clusters(inverse: np.ndarray, found: _ClusterSums) -> tuple[np.ndarray, Support, int]:
    """`LeastSquares.scores`, `LeastSquares.support` and the number of clusters."""
    sizes, values, weights, squares = np.moveaxis(found.sums[:, :, :4], 2, 0)
    leverages = (values @ inverse * values).sum(axis=1, keepdims=True) / sizes
    scores = (found.sums[:, :, 4:] ** 2).sum(axis=0)
    support = of_clusters(weights, squares, sizes, leverages, partial(np.sum, axis=0))
    return scores, support, len(sizes)


def _independent(gram: np.ndarray) -> list[int]:
    """The columns that those before them do not determine, by Cholesky's steps."""
    factor, kept = np.zeros_like(gram), []
    for column in range(len(gram)):
        left = gram[column] - factor[:column, column] @ factor[:column]
        if left[column] > _COLLINEAR * max(gram[column, column], 1):
            factor[column] = left / np.sqrt(left[column])
            kept.append(column)
    return kept


def _warn(found: LeastSquares, terms: np.ndarray) -> None:
    if found.n_incomplete:
        message = f"{found.n_incomplete:,} documents lack a value of the formula, and are left out"
        warnings.warn(message, stacklevel=2)
    unknown = np.isnan(found.estimates[:, 0])
    for which, cause in [
        (unknown, "have no documents or follow from earlier terms, and so have no estimate"),
        (~unknown & ~found.support.is_enough, "rest on too few clusters or documents for an error"),
    ]:
        if which.any():
            warnings.warn(
                f"{which.sum()} term(s) {cause}: {', '.join(terms[which][:5])}", stacklevel=2
            )
    if found.n_clusters is not None:
        totals.warn_of_few_clusters(found.n_clusters)
