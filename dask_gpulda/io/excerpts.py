"""The openings of a few chosen documents, cut to size where the corpus is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np
import pyarrow as pa

from dask_gpulda.hardware import Sparse, on_gpu, to_host
from dask_gpulda.io.corpus import Corpus

_CHARACTERS = 360
_COMMONEST_WORDS = 20


def excerpts(X: Any, counts: Any, rows: np.ndarray, words: np.ndarray) -> dict[int, str]:
    """How each of `rows` of the corpus `X` begins; if it has no text, its commonest words.

    `counts` is the same corpus as a CSR matrix or a Dask array, whose columns are `words`.
    """
    rows = np.unique(rows)
    documents = X.documents if isinstance(X, Corpus) else X
    if (text := _text_of(documents)) is not None:
        found = _take(_openings, text, rows)
    else:
        found = [
            ", ".join(f"{words[column]} ×{count:.6g}" for column, count in cells)
            for cells in _take(_commonest, counts, rows)
        ]
    return dict(zip(rows.tolist(), found, strict=True))


def _text_of(documents: Any) -> Any:
    """The documents as a sequence or a Series of texts or token lists; None if they are counts."""
    if isinstance(documents, pa.Array | pa.ChunkedArray):
        return documents.to_pandas()
    if isinstance(documents, Sequence):
        first = next((d[0] for d in documents if hasattr(d, "__len__") and len(d)), "")
        return documents if isinstance(first, str) or isinstance(documents[0], bytes) else None
    if len(getattr(documents, "columns", ())) == 1 and documents.dtypes.iloc[0].kind not in "biuf":
        return documents[documents.columns[0]]
    return documents if getattr(documents, "ndim", None) == 1 else None


def _take(pick: Callable[[Any, np.ndarray], list[Any]], corpus: Any, rows: np.ndarray) -> list[Any]:
    """`pick(block, its rows)` of each block that holds some of the sorted `rows`, joined."""
    if not dask.is_dask_collection(corpus):
        return pick(corpus, rows)
    blocks = corpus.to_delayed()
    blocks = blocks.ravel() if isinstance(blocks, np.ndarray) else blocks
    ends = np.cumsum(dask.compute(*(block.shape[0] for block in blocks)))
    wanted = np.split(rows, np.searchsorted(rows, ends[:-1]))
    picked = [
        dask.delayed(pick)(block, own - start)
        for block, own, start in zip(blocks, wanted, [0, *ends[:-1]], strict=True)
        if len(own)
    ]
    return [item for items in dask.compute(*picked) for item in items]


def _openings(texts: Any, rows: np.ndarray) -> list[str]:
    if on_gpu(texts):
        documents = texts.iloc[rows].to_arrow().to_pylist()
    else:
        by_position = getattr(texts, "iloc", texts)
        documents = [by_position[row] for row in rows]
    return [_opening(document) for document in documents]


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
    for document in to_host(counts)[rows]:
        order = np.argsort(-document.data.astype(float), kind="stable")[:_COMMONEST_WORDS]
        cells.append(list(zip(document.indices[order], document.data[order], strict=True)))
    return cells
