"""Newton's step for a ridge Poisson regression of each topic's tables on the covariates.

All topics are solved side by side, by conjugate gradients on the pairs of columns that meet in some
document. So a category with thousands of levels costs as much as its levels, not their square. No
BLAS is called, whose sums would depend on the machine.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

#: The deviation of the intercept's prior, which only keeps an empty topic's finite.
_INTERCEPT_DEVIATION = 10.0

#: Solving ends when every topic's residual has fallen to this share, or after so many steps.
_TOLERANCE, _MOST_STEPS = 1e-3, 100


@dataclass(frozen=True, eq=False)
class Regression:
    """The shape of a design whose first column is the intercept, and its coefficients' prior."""

    n_columns: int
    #: `i * n_columns + j` for the columns `i <= j` that may meet in a row, ascending, in int64.
    pairs: np.ndarray
    #: Of the Gaussian prior on each coefficient.
    deviation: float = 1.0
    #: Groups of columns that are differences from one more level, the reference. The prior is on
    #: all the levels' own effects, so it does not matter which one that is.
    contrasts: tuple[tuple[int, ...], ...] = ()

    def stepped(
        self, coefficients: np.ndarray, gradient: np.ndarray, curvature: np.ndarray
    ) -> np.ndarray:
        """The next coefficients, given the likelihood's gradient, and its curvature at `pairs`."""
        first, second = np.divmod(self.pairs, self.n_columns)
        apart = first != second
        rows, columns = np.append(first, second[apart]), np.append(second, first[apart])
        entries = np.vstack([curvature, curvature[apart]])
        by_row = sparse.csr_matrix(
            (np.ones(len(rows)), (rows, np.arange(len(rows)))), (self.n_columns, len(rows))
        )
        diagonal = np.zeros_like(gradient) + self._precision()
        diagonal[first[~apart]] += curvature[~apart]
        step = _solved(
            lambda vectors: by_row @ (entries * vectors[columns]) + self._pull(vectors),
            gradient - self._pull(coefficients),
            diagonal,
        )
        # Where a mean has to grow r-fold, Newton's step is r - 1, and the right one log r.
        damped = np.sign(step) * np.log1p(np.abs(step))
        # Rounding to float32 hides the last bits, in which two machines' logarithms may differ.
        return (coefficients + damped).astype(np.float32)

    def _precision(self) -> np.ndarray:
        precision = np.full((self.n_columns, 1), self.deviation**-2.0)
        precision[0] = _INTERCEPT_DEVIATION**-2
        return precision

    def _pull(self, coefficients: np.ndarray) -> np.ndarray:
        """The prior's precision matrix times the coefficients."""
        effects = coefficients.astype(np.float64)
        for group in map(list, self.contrasts):
            effects[group] -= effects[group].sum(axis=0) / (len(group) + 1)
        return self._precision() * effects


def _solved(
    times: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray, diagonal: np.ndarray
) -> np.ndarray:
    """The columns that a positive definite matrix each, with this diagonal, takes to `wanted`."""
    tiny = np.finfo(np.float64).tiny
    solution, residual = np.zeros_like(wanted), wanted.copy()
    direction = residual / diagonal
    size = first_size = (residual * direction).sum(axis=0)
    for _ in range(_MOST_STEPS):
        unsolved = size > first_size * _TOLERANCE**2
        if not unsolved.any():
            break
        image = times(direction)
        length = unsolved * size / np.maximum((direction * image).sum(axis=0), tiny)
        solution += length * direction
        residual -= length * image
        scaled = residual / diagonal
        size, before = (residual * scaled).sum(axis=0), size
        direction = scaled + size / np.maximum(before, tiny) * direction
    return solution
