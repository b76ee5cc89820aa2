"""Topics from other tools: gensim, scikit-learn, MALLET, or a bare matrix."""

from __future__ import annotations

import gzip
from collections import Counter
from typing import Any

import fsspec
import numpy as np
from scipy import sparse

from dask_gpulda.base.devices import to_host
from dask_gpulda.base.storage import Options, Url, explained, without_credentials
from dask_gpulda.errors import InputError
from dask_gpulda.model.topic_model import TopicModel

#: Probabilities have no size, so each topic is given this many tokens for each word.
_TOKENS_A_WORD = 10

#: A prior that has to be made up, and the counts that are dropped as noise, each change a topic's
#: probabilities by at most this much in all.
_SLACK = 1e-4


def from_weights(weights: Any, words: list[str] | None, doc_topic_prior: np.ndarray) -> TopicModel:
    """A model whose topics are the rows of `weights`. The smallest weight is its prior."""
    if words is not None and len(words) != weights.shape[1]:
        raise InputError(
            f"there are {len(words):,} words for {weights.shape[1]:,} columns; the weights must be "
            "topics by words"
        )
    totals, n_words = weights.sum(axis=1), weights.shape[1]
    if np.allclose(totals[totals > 0], 1, atol=0.01):
        weights, totals = weights * (_TOKENS_A_WORD * n_words), totals * (_TOKENS_A_WORD * n_words)
    floor = float(weights.min())
    prior = max(floor, _SLACK * float(totals[totals > 0].min()) / n_words)
    counts = weights - floor
    counts[counts < _SLACK * prior] = 0
    if not counts.any():
        raise InputError("the weights are all the same, so they hold no topics")
    return TopicModel(sparse.csr_matrix(counts.T), doc_topic_prior, prior, words)


def checked_weights(weights: Any) -> np.ndarray:
    """Topics by words, as a dense array."""
    weights = to_host(weights)
    try:
        weights = np.asarray(weights.toarray() if sparse.issparse(weights) else weights, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the weights must be a matrix of numbers: {error}") from error
    if weights.ndim != 2:
        raise InputError(f"the weights must be topics by words, not of shape {weights.shape}")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError(
            "the weights must be counts or probabilities: finite, not negative, and not all zero; "
            "undo a logarithm with numpy.exp"
        )
    return weights


def from_mallet(state_file: Url, storage_options: Options) -> TopicModel:
    """The counts and priors in a file that MALLET's `--output-state` wrote, zipped or not."""
    with explained("read", state_file), fsspec.open(state_file, **(storage_options or {})) as file:
        # MALLET zips the file whatever its name.
        zipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        lines = gzip.open(file) if zipped else file  # noqa: SIM115
        header = [lines.readline() for _ in range(3)]
        # A line ends with the word's number, the word and the topic; its source may hold spaces.
        is_state = header[0].startswith(b"#doc source pos typeindex type topic")
        ends = (tuple(line.rsplit(None, 3)[1:]) for line in lines if not line.isspace())
        tokens = Counter(ends) if is_state else {}
    try:
        alpha, (beta,) = (np.array(line.partition(b":")[2].split(), float) for line in header[1:])
        cells = [(int(c), word.decode(), int(k), n) for (c, word, k), n in tokens.items()]
        columns, spellings, topics, counts = zip(*cells, strict=True)
        _, firsts, rows = np.unique(columns, return_index=True, return_inverse=True)
        shape = len(firsts), len(alpha)
        word_topic = sparse.csr_matrix((counts, (rows, topics)), shape, dtype=np.int32)
    except ValueError as error:
        raise InputError(
            f"{without_credentials(str(state_file))} is not the whole of what MALLET's "
            "train-topics --output-state writes"
        ) from error
    return TopicModel(word_topic, alpha, float(beta), [spellings[first] for first in firsts])
