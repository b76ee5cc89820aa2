"""Applies a fitted model to documents: at once if they are eager, partition by partition if not."""

from __future__ import annotations

import math
import pickle
import uuid
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.utils import apply
from distributed import Client
from scipy import sparse

from dask_gpulda.base.devices import gpu_problem, on_gpu
from dask_gpulda.model.inference import Topics

#: A larger model goes to a cluster in parts, each under Dask's warning of large graphs.
_GRAPH_BYTES = _PART_BYTES = 8_000_000


@dataclass(frozen=True)
class Scorer:
    """Topics, and the fitted vectorizer if the documents are text."""

    topics: Topics
    vectorizer: Any

    def counts(self, documents: Any) -> Any:
        if self.vectorizer is not None:
            return self.vectorizer.count_partition(documents, self.topics.device)
        return frame_values(documents) if is_table(documents) else documents


def is_table(X: Any) -> bool:
    """Whether `X` is a Series or a frame of pandas, cuDF or Dask."""
    return hasattr(X, "iloc") or (hasattr(X, "map_partitions") and hasattr(X, "divisions"))


def frame_values(frame: Any) -> Any:
    """The numbers of an eager frame, as a sparse matrix if that is how the frame keeps them."""
    frame = frame.to_pandas() if on_gpu(frame) else frame
    if frame.ndim == 2 and frame.shape[1] and hasattr(frame, "sparse"):
        return frame.sparse.to_coo()
    return frame.to_numpy(np.float64, na_value=np.nan)


def topic_names(n_topics: int) -> list[str]:
    return [f"topic_{topic}" for topic in range(n_topics)]


def as_frame(shares: Any, top: int | None, like: Any = None) -> Any:
    """Shares as a frame with the library and the index of `like`."""
    if top is None:
        frame = pd.DataFrame(shares, columns=topic_names(shares.shape[1]), copy=False)
    else:
        known, columns = np.diff(shares.indptr) > 0, {}
        for rank in range(top):
            topic, share = np.zeros(len(known), np.int32), np.full(len(known), np.nan, np.float32)
            topic[known], share[known] = shares.indices[rank::top], shares.data[rank::top]
            columns[f"top_topic_{rank + 1}"] = pd.arrays.IntegerArray(topic, ~known)
            columns[f"top_share_{rank + 1}"] = share
        frame = pd.DataFrame(columns)
    if on_gpu(like):
        import cudf

        frame = cudf.from_pandas(frame)
    if like is not None:
        frame.index = like.index
    return frame


def _no_shares(n_topics: int, top: int | None) -> Any:
    shares = np.empty((0, n_topics), np.float32)
    return shares if top is None else sparse.csr_matrix(shares)


def _transform(documents: Any, scorer: Scorer, top: int | None) -> Any:
    shares = scorer.topics.shares(scorer.counts(documents), top)
    return _described(
        as_frame(shares, top, documents) if is_table(documents) else shares, scorer, top
    )


class _Shares(np.ndarray):
    """An array that can have `attrs`, as a frame does."""

    attrs: dict[str, Any]


def _described(shares: Any, scorer: Scorer, top: int | None) -> Any:
    """`shares`, with `attrs` by which `write_shares` knows the documents that have no topic."""
    prior = scorer.topics.prior_shares()
    if top is None and len(prior) == 1:
        return shares  # Every row is the prior.
    if isinstance(shares, np.ndarray):
        if not (shares == prior).all(axis=1).any():
            return shares
        shares = shares.view(_Shares)
    shares.attrs = {"prior_shares": prior.tolist()} if top is None else {"top": top}
    return shares


def _completion(documents: Any, scorer: Scorer) -> tuple[float, float]:
    return scorer.topics.completion(scorer.counts(documents))


def _shared(client: Client | None, scorer: Scorer) -> Any:
    """The scorer as one key that every partition's task depends on.

    It is made by tasks, which the scheduler runs again for a lost worker. Scattered data would be
    gone, since Dask's memory manager keeps only one copy of it.
    """
    name = f"model-{uuid.uuid4().hex}"
    counts = scorer.topics.word_topic
    if client is None or counts.data.nbytes + counts.indices.nbytes <= _GRAPH_BYTES:
        return dask.delayed(scorer, name=name, traverse=False)
    data = cloudpickle.dumps(scorer)
    parts = [
        client.submit(bytes, data[start : start + _PART_BYTES], key=f"{name}-{start}")
        for start in range(0, len(data), _PART_BYTES)
    ]
    return dask.delayed(client.submit(_unpickled, *parts, key=name))


def _unpickled(*parts: bytes) -> Any:
    return pickle.loads(b"".join(parts))


def _partitions(X: Any) -> list[Any]:
    return list(np.ravel(X.to_delayed())) if isinstance(X, da.Array) else X.to_delayed()


def _at_once(client: Client | None, function: Any, X: Any, scorer: Scorer, *args: Any) -> Any:
    """Run on eager documents: here, unless only the workers have the device."""
    if client is None or scorer.topics.device == "cpu" or gpu_problem() is None:
        return function(X, scorer, *args)
    (sent,) = client.scatter([(X, scorer, *args)], hash=False)
    return client.submit(apply, function, sent, pure=False).result()


def transform(client: Client | None, X: Any, scorer: Scorer, top: int | None) -> Any:
    """Topic shares in the kind of container that `X` is."""
    if not dask.is_dask_collection(X):
        return _at_once(client, _transform, X, scorer, top)
    return _described(_lazy_transform(client, X, scorer, top), scorer, top)


def _lazy_transform(client: Client | None, X: Any, scorer: Scorer, top: int | None) -> Any:
    shared, n_topics = _shared(client, scorer), scorer.topics.word_topic.shape[1]
    empty = _no_shares(n_topics, top)
    if is_table(X):
        meta = as_frame(empty, top, X._meta)
        return X.map_partitions(_transform, shared, top, meta=meta, enforce_metadata=False)
    parts = _partitions(X)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    return da.concatenate(
        [
            da.from_delayed(
                dask.delayed(_transform)(part, shared, top), (size, n_topics), meta=empty
            )
            for part, size in zip(parts, sizes, strict=True)
        ]
    )


def completion(client: Client | None, X: Any, scorer: Scorer) -> tuple[float, float]:
    """The hidden tokens' log-likelihood, and their number."""
    if not dask.is_dask_collection(X):
        return _at_once(client, _completion, X, scorer)
    shared = _shared(client, scorer)
    parts = dask.compute(*(dask.delayed(_completion)(part, shared) for part in _partitions(X)))
    return math.fsum(part[0] for part in parts), math.fsum(part[1] for part in parts)


def in_library(shares: Any, top: int | None, library: str) -> Any:
    """What `transform` gave, as a frame of "pandas" or "polars"; a lazy result stays lazy."""
    if isinstance(shares, da.Array):
        parts = [dask.delayed(as_frame)(part, top) for part in _partitions(shares)]
        return dd.from_delayed(parts, meta=as_frame(_no_shares(shares.shape[1], top), top))
    if dask.is_dask_collection(shares):
        return shares
    frame = shares if is_table(shares) else as_frame(shares, top)
    frame = frame.to_pandas() if on_gpu(frame) else frame
    return import_module("polars").from_pandas(frame) if library == "polars" else frame
