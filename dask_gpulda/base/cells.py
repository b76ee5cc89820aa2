"""Document-term counts as bare CSR arrays, and the checks on them.

SciPy copies on every row slice and CuPy's matrices hold no integers, so the fit works on these.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base.devices import Array, array_module, on_gpu, to_host
from dask_gpulda.errors import InputError

#: A chunk holds whole documents and numbers its tokens in 32 bits.
LONGEST_DOCUMENT = 2**30
TOO_LONG = f"a document has more than {LONGEST_DOCUMENT:,} tokens; split it"

#: Documents with fewer distinct words are often alike by chance, and so get no hash.
FEWEST_HASHED_WORDS = 4

_COMPILED_TYPES = ("int32", "int64", "float32", "float64")


class Cells(NamedTuple):
    """Document `d` holds `counts[i]` of `words[i]`, for `i` from `starts[d]` to `starts[d + 1]`."""

    starts: Array
    words: Array
    counts: Array

    @property
    def n_docs(self) -> int:
        return len(self.starts) - 1

    def rows(self, first: int, end: int) -> Cells:
        """Documents `first` to `end`, sharing this one's memory."""
        starts = self.starts[first : end + 1]
        cells = slice(int(starts[0]), int(starts[-1]))
        starts = starts - cells.start if cells.start else starts
        return Cells(starts, self.words[cells], self.counts[cells])

    def in_ranges(self, most_cells: int) -> Iterator[tuple[int, Cells]]:
        """Each range's first row and its documents: those that fit `most_cells`, or else one."""
        starts, first = to_host(self.starts), 0
        while first < self.n_docs:
            fitting = int(np.searchsorted(starts, starts[first] + most_cells, side="right")) - 1
            end = max(first + 1, fitting)
            yield first, self.rows(first, end)
            first = end

    def on_host(self) -> Cells:
        return Cells(*map(to_host, self))


class Sums(NamedTuple):
    """What one pass over cells finds. Tokens are the counts rounded up; the arrays are NumPy's."""

    #: The tokens of each document, and of each word.
    lengths: np.ndarray
    frequency: np.ndarray
    #: The documents that each word is in.
    documents: np.ndarray
    #: A uint64 of each document's counts of the hashed words; 0 if it has too few of them.
    hashes: np.ndarray
    #: A hash of the documents in their order, the same on either device.
    fingerprint: int
    #: The sum of the counts, and the largest that is not whole, or 0.
    weight: float
    fraction: float


def as_cells(matrix: Any) -> Cells:
    """A dense or sparse matrix with its words sorted and merged, on the device that holds it."""
    if on_gpu(matrix) and (getattr(matrix, "format", None) != "csr" or matrix.dtype.kind != "f"):
        matrix = matrix.get()
    if not on_gpu(matrix):
        if matrix.dtype.kind not in "biuf":
            raise InputError(f"counts must be numbers, not of type {matrix.dtype}")
        if matrix.dtype.name not in _COMPILED_TYPES:
            matrix = matrix.astype(np.float64)
        matrix = matrix.tocsr() if sparse.issparse(matrix) else sparse.csr_matrix(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    words = matrix.indices.astype(np.int32, copy=False)
    return Cells(matrix.indptr.astype(np.int64), words, matrix.data)


def _joined(arrays: list[Array]) -> Array:
    xp = array_module(next(filter(on_gpu, arrays), None))
    return xp.concatenate([xp.asarray(array) for array in arrays])


def stack(parts: Sequence[Cells]) -> Cells:
    """The documents of all `parts`, whose `starts` are on the host; on the GPU if any part is."""
    if len(parts) == 1:
        return parts[0]
    sizes = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    return Cells(
        np.cumsum(sizes, dtype=np.int64),
        _joined([part.words for part in parts]),
        _joined([part.counts for part in parts]),
    )


def check_counts(cells: Cells, n_words: int) -> None:
    """Refuse negative, NaN and infinite counts, and words that a kernel would read past."""
    if not len(cells.counts):
        return
    lowest, highest = float(cells.counts.min()), float(cells.counts.max())
    if np.isnan(lowest):
        raise InputError("the counts hold NaN; replace missing counts with 0")
    if np.isinf(lowest) or np.isinf(highest):
        raise InputError("the counts hold infinity")
    if lowest < 0:
        raise InputError(f"Negative values in data: a count cannot be {lowest:g}")
    if highest > LONGEST_DOCUMENT:
        raise InputError(TOO_LONG)
    if int(cells.words.min()) < 0 or int(cells.words.max()) >= n_words:
        raise InputError(f"the sparse matrix has column indices outside its {n_words} columns")


def wrong_width(n_columns: int, n_words: int) -> InputError:
    """In scikit-learn's words, which its checks look for."""
    return InputError(
        f"X has {n_columns} features, but LDA is expecting {n_words} features as input"
    )
