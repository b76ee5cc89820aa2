"""The openings of a few chosen documents, cut to size where the corpus is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask
import numpy as np
import scipy.sparse

from dask_gpulda.base.devices import Sparse, to_host
from dask_gpulda.io.corpus import Corpus
from dask_gpulda.text.documents import as_column, is_text, only_column, to_list

_CHARACTERS = 360
_COMMONEST_WORDS = 20


def excerpts(X: Any, counts: Any, rows: np.ndarray, words: np.ndarray) -> dict[int, str]:
    """How each of `rows` of the corpus `X` begins; if it has no text, its commonest words.

    `counts` is the same corpus as a matrix or a Dask array, whose columns are `words`.
    """
    rows = np.unique(rows)
    documents = X.documents if isinstance(X, Corpus) else X
    if is_text(documents):
        found = _take(_openings, only_column(documents), rows)
    else:
        found = [
            ", ".join(f"{words[column]} ×{count:.6g}" for column, count in cells)
            for cells in _take(_commonest, counts, rows)
        ]
    return dict(zip(rows.tolist(), found, strict=True))


def _take(pick: Callable[[Any, np.ndarray], list[Any]], corpus: Any, rows: np.ndarray) -> list[Any]:
    """`pick(block, its rows)` of each block that holds some of the sorted `rows`, joined."""
    if not dask.is_dask_collection(corpus):
        return pick(corpus, rows)
    blocks = corpus.to_delayed()
    blocks = blocks.ravel() if isinstance(blocks, np.ndarray) else blocks
    ends = np.cumsum(dask.compute(*(dask.delayed(_n_rows)(block) for block in blocks)))
    wanted = np.split(rows, np.searchsorted(rows, ends[:-1]))
    picked = [
        dask.delayed(pick)(block, own - start)
        for block, own, start in zip(blocks, wanted, [0, *ends[:-1]], strict=True)
        if len(own)
    ]
    return [item for items in dask.compute(*picked) for item in items]


def _n_rows(block: Any) -> int:
    return block.shape[0] if hasattr(block, "shape") else len(block)


def _openings(texts: Any, rows: np.ndarray) -> list[str]:
    column = as_column(texts)
    chosen = (
        [column[row] for row in rows] if isinstance(column, list) else to_list(column.take(rows))
    )
    return [_opening(document) for document in chosen]


def _opening(document: Any) -> str:
    if isinstance(document, bytes):
        document = document.decode(errors="replace")
    # A token list, or a text's words: runs of white space would waste the little room there is.
    tokens = document.split(maxsplit=_CHARACTERS) if isinstance(document, str) else document
    text = " ".join(
        token[: _CHARACTERS + 1] for token in tokens[:_CHARACTERS] if isinstance(token, str)
    )
    if len(text) <= _CHARACTERS:
        return text
    space = text.rfind(" ", _CHARACTERS - 40, _CHARACTERS)  # some languages have none
    return text[: space if space > 0 else _CHARACTERS] + "…"


def _commonest(counts: Sparse, rows: np.ndarray) -> list[list[tuple[int, float]]]:
    """The (column, count) of each row's commonest words."""
    cells = []
    for document in scipy.sparse.csr_matrix(to_host(counts))[rows]:
        order = np.argsort(-document.data.astype(float), kind="stable")[:_COMMONEST_WORDS]
        cells.append(list(zip(document.indices[order], document.data[order], strict=True)))
    return cells
