"""Brings whatever a user passes as `X` into one of the few forms that the rest works on."""

from __future__ import annotations

import re
import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from dask_gpulda.base.cells import wrong_width
from dask_gpulda.base.devices import DeviceName, on_gpu, to_host
from dask_gpulda.base.graphs import csr_meta, row_array
from dask_gpulda.errors import InputError
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer

_JUDGED_ROWS = 100
#: More characters in a row than any word has, of Thai, Chinese or Japanese.
_UNSPACED_PROSE = re.compile("[\u0e00-\u0e7f]{40}|[\u3000-\u9fff\uff00-\uffef]{16}")


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask collection. Dask is not imported for the answer."""
    return hasattr(type(X), "__dask_graph__")


def is_corpus(X: Any) -> bool:
    """Whether `X` is what `read_corpus` returns. The readers are not imported for the answer."""
    module = sys.modules.get("dask_gpulda.io.corpus")
    return module is not None and isinstance(X, module.Corpus)


def is_table(X: Any) -> bool:
    """Whether `X` is a Series or a frame of pandas, cuDF or Dask."""
    return hasattr(X, "iloc") or (hasattr(X, "map_partitions") and hasattr(X, "divisions"))


def frame_values(frame: Any) -> Any:
    """The numbers of an eager frame, as a sparse matrix if that is how the frame keeps them."""
    frame = frame.to_pandas() if on_gpu(frame) else frame
    if frame.ndim == 2 and frame.shape[1] and hasattr(frame, "sparse"):
        return frame.sparse.to_coo()
    return frame.to_numpy(np.float64, na_value=np.nan)


def unwrap(
    X: Any,
    device: DeviceName,
    memory_limit: int | None,
    vocabulary: Iterable[str] | None = None,
    n_words: int | None = None,
    joined: bool = False,
) -> tuple[Any, list[str] | None]:
    """The documents, in a form that can be read twice, and the words of their columns if known.

    A bag-of-words corpus becomes a matrix, `n_words` wide if it has no vocabulary. `joined` is
    for `Corpus.documents_on`.
    """
    if is_corpus(X):
        X, vocabulary = (
            X.documents_on(device, memory_limit, joined),
            X.vocabulary if vocabulary is None else vocabulary,
        )
    if isinstance(X, Iterator):
        X = list(X)
    X = _text_of_rows(X)
    words = None if vocabulary is None else as_words(vocabulary)
    if _is_bag_of_words(X, if_empty=n_words is not None):
        X = _bag_of_words_matrix(X, n_words if words is None else len(words))
    return X, words


def _text_of_rows(X: Any) -> Any:
    """The text of a database's rows of one column, which would pass for lists of one token."""
    if not isinstance(X, list | tuple) or not _are_rows(X[:_JUDGED_ROWS]):
        return X
    if any(not isinstance(row, Sized) or len(row) != len(X[0]) for row in X):
        return X
    if len(X[0]) == 1:
        return [cell for row in X for cell in _cells(row)]
    raise InputError(
        f"X looks like rows of a table, such as {X[0]!r:.80}, and not like lists of tokens; "
        "pass the text of each, as in [row[1] for row in rows]"
    )


def _are_rows(rows: Sequence[Any]) -> bool:
    """Whether they are equally long, and hold text beside something that is no token."""
    for row in rows:
        is_sequence = isinstance(row, Sequence | Mapping) and not isinstance(row, str | bytes)
        if not is_sequence or len(row) != len(rows[0]):
            return False
    cells = [cell for row in rows for cell in _cells(row)]
    if not (texts := [cell for cell in cells if isinstance(cell, str)]):
        return False
    if isinstance(rows[0], Mapping) or not all(isinstance(c, str | bytes | None) for c in cells):
        return True
    # A token may be a phrase of a few words, but a tuple of one is seldom a list of tokens.
    most_words = 4 if isinstance(rows[0], list) or len(rows[0]) > 1 else 1
    return any(len(text.split()) > most_words or _UNSPACED_PROSE.search(text) for text in texts)


def _cells(row: Any) -> Iterable[Any]:
    return row.values() if isinstance(row, Mapping) else row


def as_words(vocabulary: Iterable[Any]) -> list[str]:
    """The word of each column, from a sequence, a {word: column} or a {column: word}."""
    if isinstance(vocabulary, str):
        raise InputError("vocabulary must be the word of each column, not one string")
    if isinstance(vocabulary, Mapping):
        vocabulary = _in_column_order(vocabulary)
    words = [str(word) for word in vocabulary]
    if len(set(words)) < len(words):
        raise InputError(f"vocabulary has {Counter(words).most_common(1)[0][0]!r} more than once")
    return words


def check_width(words: list[str] | None, n_columns: int) -> None:
    """Refuse words that cannot be those of `n_columns` columns."""
    if words is not None and len(words) != n_columns:
        raise InputError(f"there are {len(words)} words for {n_columns} columns")


def _in_column_order(vocabulary: Mapping[Any, Any]) -> list[Any]:
    if all(isinstance(column, Real) for column in vocabulary.values()):
        return sorted(vocabulary, key=vocabulary.__getitem__)
    # JSON turns the keys of a {column: word} into strings of digits.
    by_column = {str(column): word for column, word in vocabulary.items()}
    try:
        return [by_column[str(column)] for column in range(len(by_column))]
    except KeyError as error:
        raise InputError(
            f"vocabulary must have a word for each column from 0 to {len(by_column) - 1}, but has "
            f"none for {error.args[0]}; a gensim Dictionary closes its gaps with compactify()"
        ) from None


def _is_bag_of_words(X: Any, if_empty: bool) -> bool:
    """Whether `X` is gensim's kind of corpus, in which a document is a list of (column, count)."""
    plain = isinstance(X, Iterable) and not isinstance(X, str | bytes | Mapping)
    if not plain or is_lazy(X) or getattr(X, "ndim", 1) != 1 or on_gpu(X):
        return False
    for document in X:
        if not isinstance(document, list | tuple):
            return False
        if document:
            return isinstance(document[0], list | tuple)
    return if_empty and isinstance(X, list)


def _bag_of_words_matrix(corpus: Iterable[Any], n_words: int | None) -> sparse.csr_matrix:
    starts, columns, counts = [0], array("q"), array("d")
    for row, document in enumerate(corpus):
        try:
            for column, count in document:
                columns.append(column)
                counts.append(count)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                "a bag-of-words document must be a list of (column, count), with whole columns, "
                f"but document {row} is {repr(document)[:60]}"
            ) from None
        starts.append(len(columns))
    used = np.asarray(columns)
    width = int(used.max(initial=0)) + 1 if n_words is None else n_words
    if len(outside := used[(used < 0) | (used >= width)]):
        raise InputError(
            f"the bag-of-words corpus has word {outside[0]}, but there are {width} words; give "
            "fit the dictionary that the corpus was made with as vocabulary="
        )
    return sparse.csr_matrix((np.asarray(counts), used, starts), shape=(len(starts) - 1, width))


def column_names(X: Any) -> list[str] | None:
    """The names of a frame's columns, if all are strings."""
    names = list(X.columns) if is_table(X) and X.ndim == 2 else []
    return names if names and all(isinstance(name, str) for name in names) else None


def as_matrix(X: Any) -> Any:
    """Counts as an eager matrix, or as a Dask array whose partitions hold whole rows."""
    if is_table(X) and X.ndim == 2:
        if not is_lazy(X):
            return as_matrix(frame_values(X))
        return _mapped(frame_values, X.to_delayed(), None, len(X.columns))
    if not (is_lazy(X) or on_gpu(X)):
        try:
            return check_array(X, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=0)
        except ValueError as error:
            raise InputError(str(error)) from error
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise InputError(f"counts must be documents by a known number of words, not {X.shape}")
    return X.rechunk({1: -1}) if is_lazy(X) and X.numblocks[1] > 1 else X


def _mapped(function: Any, parts: Iterable[Any], n_rows: Any, n_columns: int, *shared: Any) -> Any:
    from dask import delayed

    constants = [delayed(value, pure=False) for value in shared]
    results = [delayed(function, pure=False)(part, *constants) for part in parts]
    return row_array(results, n_rows, n_columns, csr_meta())


def columns_of(words: list[str], vocabulary: Mapping[str, int]) -> np.ndarray:
    """The column that `vocabulary` gives each of `words`, or -1."""
    return np.array([vocabulary.get(word, -1) for word in words])


def moved(matrix: Any, columns: np.ndarray, n_columns: int) -> sparse.csr_matrix:
    """An eager matrix with each column put at `columns`, or left out for -1."""
    cells = sparse.coo_matrix(to_host(matrix))
    known = columns[cells.col] >= 0
    entries = cells.data[known], (cells.row[known], columns[cells.col[known]])
    return sparse.csr_matrix(entries, shape=(cells.shape[0], n_columns))


def aligned(counts: Any, words: list[str], vocabulary: Mapping[str, int]) -> Any:
    """Counts of `words` with their columns moved to `vocabulary`'s; other words are left out."""
    check_width(words, counts.shape[1])
    columns, n_columns = columns_of(words, vocabulary), len(vocabulary)
    if np.array_equal(columns, np.arange(n_columns)):
        return counts
    require_known(columns)
    if not is_lazy(counts):
        return moved(counts, columns, n_columns)
    parts = counts.to_delayed().ravel()
    return _mapped(moved, parts, counts.chunks[0], n_columns, columns, n_columns)


def require_known(columns: np.ndarray) -> None:
    """Refuse words of which `columns_of` has found none."""
    if columns.max() < 0:
        raise InputError("none of the words of X is in the model's vocabulary")


def aligned_frame(frame: Any, words: list[str] | None, n_words: int) -> Any:
    """A frame of counts with its columns in the model's order, where both have names."""
    if len(frame.columns) != n_words:
        raise wrong_width(len(frame.columns), n_words)
    names = column_names(frame)
    if names is None or words is None or names == words:
        return frame
    if unknown := sorted(set(names) - set(words)):
        raise InputError(f"the columns of X must be the model's words, but {unknown[:5]} are not")
    return frame[words]


def vectorizer_of(model: TopicModel) -> CountVectorizer:
    """The model's vectorizer, for an `X` that is text."""
    if model.vectorizer is None:
        raise InputError("X is text, but the model was fitted on counts and has no vectorizer")
    return model.vectorizer


def as_model(name: str, value: Any) -> TopicModel:
    """The model of an argument that is to be a fitted `LDA`."""
    model = getattr(value, "model_", value)
    if not isinstance(model, TopicModel):
        raise InputError(
            f"{name} must be a fitted LDA, which this {type(value).__name__} is not; see LDA.load, "
            "LDA.from_gensim and LDA.from_sklearn"
        )
    return model
