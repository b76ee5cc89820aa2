"""The text of a few chosen documents, cut to size where the corpus is."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from dask_gpulda.base.devices import to_host
from dask_gpulda.text.documents import as_column, is_text, to_list

#: This much of a document is quoted, so that a book does not travel to the client.
_CHARACTERS = 10_000
_COMMONEST_WORDS = 20


def quoted(partition: Any, rows: np.ndarray, words: np.ndarray) -> list[str]:
    """The `openings` of documents, each on one line.

    >>> quoted(["tide", "oven \\n flour"], np.array([1]), np.array([]))
    ['oven flour']
    """
    return [" ".join(text.split()) for text in openings(partition, rows, words, _CHARACTERS)]


def openings(partition: Any, rows: np.ndarray, words: np.ndarray, n_characters: int) -> list[str]:
    """How each of `rows` of an eager corpus begins; for counts, its commonest `words`."""
    distinct, places = np.unique(rows, return_inverse=True)
    if is_text(partition):
        whole = texts(partition, distinct)
        found = [text[:n_characters] + "…" * (len(text) > n_characters) for text in whole]
    else:
        counts = scipy.sparse.csr_matrix(to_host(partition))[distinct]
        bounds = pairwise(counts.indptr)
        found = [_commonest(words[counts.indices[a:b]], counts.data[a:b]) for a, b in bounds]
    return [found[place] for place in places]


def texts(partition: Any, rows: np.ndarray) -> list[str]:
    """Each of `rows` of an eager corpus of text or token lists."""
    column = as_column(partition)
    chosen = [column[i] for i in rows] if isinstance(column, list) else to_list(column.take(rows))
    return [_text(document) for document in chosen]


def _text(document: Any) -> str:
    if isinstance(document, bytes):
        return document.decode(errors="replace")
    if isinstance(document, str):
        return document
    return " ".join(token for token in document if isinstance(token, str))


def _commonest(words: np.ndarray, counts: np.ndarray) -> str:
    order = np.argsort(-counts.astype(float), kind="stable")[:_COMMONEST_WORDS]
    return ", ".join(f"{words[i]} ×{counts[i]:.6g}" for i in order)
