"""Runs the counting where a corpus is: in this process, or a partition at a time through Dask."""

from __future__ import annotations

import uuid
from typing import Any, cast

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import scipy.sparse
from dask import delayed
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from distributed import Client

from dask_gpulda.base.client import current_client, resolve_device
from dask_gpulda.base.devices import DeviceName, Sparse, gpu_problem, on_gpu, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.text import counting, documents, vocabulary
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.vocabulary import Choice, Pruning

#: Eager text goes to a cluster in pieces that stay under Dask's warning about large graphs.
_PIECE_BYTES = 8_000_000


def open_corpus(X: Any, rules: Rules, device: str, dtype: Any) -> LocalCorpus | DaskCorpus:
    """The documents in `X`, ready to be counted. `dtype` is that of counts on the CPU."""
    client = current_client()
    resolved = resolve_device(device, client)
    if dask.is_dask_collection(X):
        return DaskCorpus(_partitions(X), rules, resolved, dtype, client)
    column = documents.as_column(X)
    if client is None or on_gpu(column) or (resolved == "cuda" and not gpu_problem()):
        return LocalCorpus(column, rules, resolved, dtype)
    if rules.reads_files:
        return LocalCorpus(column, rules, "cpu", dtype)  # The files may be on this machine only.
    return SentCorpus(column, rules, resolved, dtype, client)


def count_dtype(device: DeviceName, dtype: Any) -> np.dtype:
    """CuPy's sparse matrices hold no integers, so those become float32 on the GPU."""
    usable = device == "cpu" or np.dtype(dtype) == np.float64
    return np.dtype(dtype if usable else np.float32)


class LocalCorpus:
    """Documents that are counted in this process."""

    def __init__(self, column: Any, rules: Rules, device: DeviceName, dtype: Any) -> None:
        self._column, self._rules, self._device = column, rules, device
        self._dtype = count_dtype(device, dtype)
        self.n_documents = len(column)

    def choose_words(self, pruning: Pruning, keep_counts: bool) -> Choice:
        """Tokenises, and prunes the terms. `keep_counts` is needed for `fitted_counts`."""
        counts, self._table = counting.count_terms(self._column, self._rules, self._device)
        self._counts = counts if keep_counts else None
        return vocabulary.choose(self._table, self.n_documents, pruning, self._rules)

    def fitted_counts(self, words: pa.Array) -> Sparse:
        """The counts of `words`, from the tokens that `choose_words` found."""
        return counting.keep_words(self._counts, self._table, words, self._dtype)

    def counts(self, words: pa.Array, known_chunks: bool = False) -> Sparse:
        """Tokenises, and counts `words`."""
        return counting.count_words(self._column, self._rules, words, self._device, self._dtype)


class DaskCorpus:
    """Partitions that are counted by tasks, with the methods of `LocalCorpus`.

    The tasks are pure and unpinned, so the scheduler recomputes whatever a dead worker held.
    """

    def __init__(
        self, parts: list[Any], rules: Rules, device: DeviceName, dtype: Any, client: Client | None
    ) -> None:
        self._parts, self._device = parts, device
        self._rules = delayed(rules, traverse=False)
        self._dtype = count_dtype(device, dtype)
        self._scheduler = client or dask.config.get("scheduler", None) or "threads"

    def _persist(self, values: list[Delayed]) -> list[Delayed]:
        return list(dask.persist(*values, scheduler=self._scheduler, optimize_graph=False))

    def _compute(self, values: list[Delayed]) -> list[Any]:
        return list(dask.compute(*values, scheduler=self._scheduler, optimize_graph=False))

    def choose_words(self, pruning: Pruning, keep_counts: bool) -> Choice:
        count = delayed(_count_terms)
        results = [count(part, self._rules, self._device, keep_counts) for part in self._parts]
        self._counted = self._persist(results)
        tables = [result[1] for result in self._counted]
        shapes = self._compute([result[2] for result in self._counted])
        self._lengths, n_rows = zip(*shapes, strict=True)
        self.n_documents = sum(self._lengths)
        choice = vocabulary.choose_lazily(
            tables, sum(n_rows), self.n_documents, pruning, self._rules
        )
        (self._choice,) = self._persist([choice])
        return self._compute([self._choice])[0]

    def fitted_counts(self, words: pa.Array) -> Any:
        # The workers have the words already. Persisting lets them drop the unpruned counts.
        keep, held_words = delayed(_keep_words), self._choice.words
        pairs = zip(self._counted, self._lengths, strict=True)
        blocks = [keep(counted, length, held_words, self._dtype) for counted, length in pairs]
        return self._assemble(self._persist(blocks), self._lengths, len(words))

    def counts(self, words: pa.Array, known_chunks: bool = False) -> Any:
        count, shared = delayed(counting.count_words), delayed(words, traverse=False)
        blocks = [count(p, self._rules, shared, self._device, self._dtype) for p in self._parts]
        lengths = [np.nan] * len(blocks)
        if known_chunks:
            blocks = self._persist(blocks)
            lengths = self._compute([block.shape[0] for block in blocks])
        return self._assemble(blocks, lengths, len(words))

    def _assemble(self, blocks: list[Delayed], lengths: Any, n_words: int) -> Any:
        name = f"counts-{uuid.uuid4().hex}"
        layer: dict[Any, Any] = {(name, i, 0): block.key for i, block in enumerate(blocks)}
        graph = HighLevelGraph.from_collections(name, layer, dependencies=cast(Any, blocks))
        # SciPy even for blocks on the GPU: the client and the scheduler may have none.
        meta = scipy.sparse.csr_matrix((0, 0), dtype=self._dtype)
        return da.Array(graph, name, chunks=(tuple(lengths), (n_words,)), meta=meta)


class SentCorpus(DaskCorpus):
    """Eager documents that a cluster counts; the counts come back as one SciPy matrix."""

    def __init__(
        self, column: Any, rules: Rules, device: DeviceName, dtype: Any, client: Client
    ) -> None:
        parts = []
        for piece in documents.batches(column, _PIECE_BYTES):
            # A slice of an Arrow array would be pickled with all its parent's buffers.
            own = piece if isinstance(piece, list) else pa.concat_arrays([piece])
            parts.append(delayed(client.submit(_Piece(own), key=f"text-{uuid.uuid4().hex}")))
        super().__init__(parts, rules, device, dtype, client)
        self._host_dtype = dtype

    def _assemble(self, blocks: list[Delayed], lengths: Any, n_words: int) -> Sparse:
        blocks = self._compute([delayed(to_host)(block) for block in blocks])
        return scipy.sparse.vstack(blocks, format="csr", dtype=self._host_dtype)


class _Piece:
    """A task that returns documents. Scattered data would die with its worker; a task is rerun."""

    def __init__(self, column: Any) -> None:
        self.column = column

    def __call__(self) -> Any:
        return self.column


def _count_terms(
    texts: Any, rules: Rules, device: DeviceName, keep_counts: bool
) -> tuple[Sparse | None, pa.Table, tuple[int, int]]:
    counts, table = counting.count_terms(texts, rules, device)
    return counts if keep_counts else None, table, counts.shape


def _keep_words(counted: Any, length: int, words: pa.Array, dtype: Any) -> Sparse:
    # The counts and their terms come as one value, since a recomputation may number them anew.
    counts, table, _ = counted
    if counts.shape[0] != length:
        raise InputError(
            f"a partition had {length:,} documents, and has {counts.shape[0]:,} now that it was "
            "read again for a lost worker; fit on input that stays the same"
        )
    return counting.keep_words(counts, table, words, dtype)


def _partitions(X: Any) -> list[Delayed]:
    if not hasattr(X, "to_delayed") or not (documents.is_text(X) or documents.is_frame(X)):
        raise InputError(
            f"expected a Dask Series, Bag or array of text, but got {type(X).__name__} "
            f"of {getattr(X, 'dtype', 'unknown type')}"
        )
    X = documents.only_column(X)
    if isinstance(X, da.Array):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
    if hasattr(X, "simplify"):
        # Reads the one column only. Full optimisation would also merge small partitions.
        return X.simplify().to_delayed(optimize_graph=False)
    return X.to_delayed()
