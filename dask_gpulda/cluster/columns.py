"""Matrices with a row for each document, whose rows go to each chunk along with its counts.

Nothing here knows what they mean. They are cut by row numbers, so their partitions need not be
those of the counts, and they are read again, like the counts, for a worker that is lost.
"""

from __future__ import annotations

from itertools import accumulate
from typing import Any, NamedTuple

import dask
import numpy as np
from pandas.util import hash_array
from scipy import sparse

from dask_gpulda.base.devices import to_host
from dask_gpulda.base.runner import Ref, Runner
from dask_gpulda.cluster.parts import changed_input, joint_fingerprint, stretches
from dask_gpulda.errors import InputError
from dask_gpulda.sampling.protocol import GOLDEN, Column


class _Identity(NamedTuple):
    n_docs: int
    fingerprint: int


def _on_host(matrix: Any) -> Column:
    matrix = to_host(matrix)
    return sparse.csr_matrix(matrix) if sparse.issparse(matrix) else np.asarray(matrix)


def _identity(matrix: Column) -> _Identity:
    entries = sparse.coo_matrix(matrix, dtype=np.float64)
    entries.eliminate_zeros()
    hashes = hash_array(hash_array(entries.data) + entries.col.astype(np.uint64))
    steps = np.full(matrix.shape[0], GOLDEN, np.uint64)
    steps[:1] = 1
    return _Identity(matrix.shape[0], int((hashes * np.cumprod(steps)[entries.row]).sum()))


def _rows(matrix: Column, first: int, end: int) -> Column:
    return matrix[first:end]


def _stacked(matrices: list[Column]) -> Column:
    return sparse.vstack(matrices, "csr") if sparse.issparse(matrices[0]) else np.vstack(matrices)


class ScannedColumn:
    """A dense or sparse matrix, eager or a Dask array with whole rows in each partition."""

    def __init__(self, runner: Runner, name: str, matrix: Any, n_docs: int) -> None:
        self._runner, self._matrix = runner, matrix
        self._parts: list[Ref] = []
        self._identities: list[_Identity] = []
        self._load()
        self._first_rows = [0, *accumulate(part.n_docs for part in self._identities)]
        if self._first_rows[-1] != n_docs:
            raise InputError(
                f"there are {n_docs:,} documents, but {name} for {self._first_rows[-1]:,}"
            )
        self.fingerprint = joint_fingerprint(self._identities)

    def _load(self) -> None:
        runner = self._runner
        if dask.is_dask_collection(self._matrix):
            matrices = runner.compute(list(self._matrix.to_delayed().ravel()))
        else:
            matrices = [runner.put(self._matrix)]
        planned = [runner.task(_on_host, matrix) for matrix in matrices]
        self._parts, identities = runner.run(planned, [runner.task(_identity, p) for p in planned])
        if self._identities and identities != self._identities:
            raise changed_input()
        self._identities = identities

    def release(self) -> None:
        """Free the parts. They are read again if `load` is called."""
        self._parts = []

    def load(self) -> None:
        if not self._parts:
            self._load()

    def rows(self, first: int, end: int) -> Ref:
        """Plan the matrix of these rows, once the parts are loaded."""
        task, found = self._runner.task, stretches(self._first_rows, first, end)
        return task(_stacked, [task(_rows, self._parts[part], *rows) for part, *rows in found])
