"""The bounded sample of a corpus on which a fit measures what its documents are like."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

#: The sample has about this many tokens, within these numbers of documents.
_TOKENS, _FEWEST, _MOST = 1 << 20, 200, 4000

_GOLDEN_FRACTION = (math.sqrt(5) - 1) / 2


def sampled_rows(n_documents: int, n_tokens: float) -> np.ndarray:
    """One row from each of equal stretches of the corpus, at places that follow no period.

    Examples
    --------
    >>> sampled_rows(3, 100).tolist(), len(sampled_rows(10**6, 10**8))
    ([0, 1, 2], 4000)
    """
    wanted = int(_TOKENS * n_documents / max(n_tokens, 1))
    size = min(max(wanted, _FEWEST), _MOST, n_documents)
    edges = np.arange(size + 1) * n_documents // max(size, 1)
    places = np.arange(size) * _GOLDEN_FRACTION % 1
    return edges[:-1] + (places * np.diff(edges)).astype(np.int64)


def rows_by_part(rows: np.ndarray, n_rows: Sequence[int]) -> list[np.ndarray]:
    """The ascending `rows` as positions in consecutive parts that have `n_rows` each."""
    edges = pairwise(accumulate(n_rows, initial=0))
    return [rows[slice(*rows.searchsorted([first, end]))] - first for first, end in edges]
