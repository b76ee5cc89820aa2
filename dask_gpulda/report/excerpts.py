"""The text of a few chosen documents, cut to size where the corpus is."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from dask_gpulda.base.devices import to_host
from dask_gpulda.text.documents import as_column, is_text, to_list

#: A passage is sought in this much of a document, so that a book does not travel to the client.
_CHARACTERS = 10_000
_COMMONEST_WORDS = 20


def quoted(partition: Any, rows: np.ndarray, words: np.ndarray) -> list[str]:
    """The text of each of `rows` of an eager corpus; if it has only counts, the commonest `words`.

    >>> quoted(["tide", "oven \\n flour"], np.array([1]), np.array([]))
    ['oven flour']
    """
    if not is_text(partition):
        counts = scipy.sparse.csr_matrix(to_host(partition))[rows]
        bounds = zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
        return [_commonest(words[counts.indices[a:b]], counts.data[a:b]) for a, b in bounds]
    column = as_column(partition)
    chosen = [column[i] for i in rows] if isinstance(column, list) else to_list(column.take(rows))
    return [_text(document) for document in chosen]


def _text(document: Any) -> str:
    if isinstance(document, bytes):
        document = document.decode(errors="replace")
    if isinstance(document, str):
        # Runs of white space would waste the little room that a passage has.
        tokens = document.split(maxsplit=_CHARACTERS)[:_CHARACTERS]
    else:
        tokens = [token for token in document[:_CHARACTERS] if isinstance(token, str)]
    text = " ".join(tokens)
    return text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…"


def _commonest(words: np.ndarray, counts: np.ndarray) -> str:
    order = np.argsort(-counts.astype(float), kind="stable")[:_COMMONEST_WORDS]
    return ", ".join(f"{words[i]} ×{counts[i]:.6g}" for i in order)
