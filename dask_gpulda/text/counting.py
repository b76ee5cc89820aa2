"""One partition's documents as a sparse matrix of counts."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.base.devices import Array, DeviceName, Sparse, device_of, on_gpu, to_host
from dask_gpulda.errors import DeviceError, InputError
from dask_gpulda.text import cpu, documents
from dask_gpulda.text import terms as tokens
from dask_gpulda.text.documents import STRING, TOKEN_LISTS, Column
from dask_gpulda.text.rules import DEFAULT_PATTERN, Rules
from dask_gpulda.text.terms import Tokens


def _twin(device: DeviceName) -> ModuleType:
    if device == "cpu":
        return cpu
    try:
        return importlib.import_module("dask_gpulda.text.gpu")
    except ImportError as error:
        raise DeviceError(
            f"text on the GPU needs cuDF, which cannot be imported ({error}); install the cu12 "
            "or cu13 extra, or pass device='cpu'"
        ) from error


def count_terms(texts: Any, rules: Rules, device: DeviceName) -> tuple[Sparse, pa.Table]:
    """Counts with a column for every term met, and a table that has a row for each column.

    The table gives each `term`, the number of `documents` it is in, and its number of `tokens`.
    """
    twin = _twin(device)
    xp = twin.xp
    counts, terms = _count(texts, rules, twin)
    table = {"term": terms}
    for name, weights in (("documents", 1.0), ("tokens", counts.data.astype(float))):
        totals = xp.zeros(len(terms))
        if counts.nnz:
            xp.add.at(totals, counts.indices, weights)
        table[name] = to_host(totals).astype(np.int64)
    return counts, pa.table(table)


def count_words(
    texts: Any, rules: Rules, words: pa.Array, device: DeviceName, dtype: Any
) -> Sparse:
    """Counts with a column for each of `words`."""
    counts, terms = _count(texts, rules, _twin(device))
    return keep_words(counts, pa.table({"term": terms}), words, dtype)


def keep_words(counts: Sparse, table: pa.Table, words: pa.Array, dtype: Any) -> Sparse:
    """The result of `count_terms` with a column for each of `words` instead, in canonical form."""
    twin = _twin(device_of(counts))
    xp = twin.xp
    column = xp.asarray(_positions(table["term"], words))[counts.indices]
    kept = (column >= 0).nonzero()[0]
    indptr = xp.searchsorted(kept, counts.indptr.astype(kept.dtype))
    result = twin.csr_matrix(
        (counts.data[kept].astype(dtype, copy=False), column[kept], indptr),
        shape=(counts.shape[0], len(words)),
    )
    result.sort_indices()
    return result


def _positions(terms: pa.ChunkedArray, words: pa.Array) -> np.ndarray:
    """Each term's position among `words`, or -1. Only the shorter of the two is hashed."""
    if len(words) <= len(terms):
        return pc.index_in(terms, words).fill_null(-1).to_numpy()
    term = pc.index_in(words, documents.contiguous(terms))
    positions = np.full(len(terms), -1, np.int32)
    positions[term.drop_null().to_numpy()] = np.flatnonzero(term.is_valid())
    return positions


def _count(texts: Any, rules: Rules, twin: ModuleType) -> tuple[Sparse, pa.Array]:
    """Counts, with indices in no order, and the term of each column."""
    xp = twin.xp
    column = documents.as_column(texts)
    if isinstance(column, list) or rules.reads_files:
        column = documents.as_strings(documents.to_list(column), rules.decode)
    strings = on_gpu(column) or getattr(column, "type", None) == STRING
    in_bulk = strings and rules.run_table is not None
    if twin is cpu or not in_bulk:
        column = documents.off_gpu(column)
    row_sizes, cells, counts = [], [], []
    for batch in documents.batches(column, twin.BATCH_BYTES if in_bulk else cpu.BATCH_BYTES):
        with twin.WORKING:
            table, count = _cells(_terms(batch, rules, twin, in_bulk), twin)
        row_sizes.append(xp.diff(xp.searchsorted(table.doc, xp.arange(len(batch) + 1))))
        cells.append(table._replace(doc=table.doc[:0].copy()))
        counts.append(count)

    _, columns, terms = tokens.concatenate(cells)
    if len(cells) > 1:
        numbers, terms = twin.encode(terms)
        columns = numbers[columns]
    indptr = xp.concatenate([xp.zeros(1, np.int64), *row_sizes]).cumsum()
    data = twin.as_values(xp.concatenate(counts))
    if rules.binary:
        data.fill(1)
    shape = (len(column), len(terms))
    return twin.csr_matrix((data, columns, indptr), shape=shape), terms


def _terms(batch: Column, rules: Rules, twin: ModuleType, in_bulk: bool) -> Tokens:
    """Everything in a batch that is to be counted."""
    if in_bulk and len(batch):
        found = _runs_to_tokens(twin.split(batch, rules), rules)
    else:
        doc, term, terms = _python_tokens(batch, rules)
        found = Tokens(twin.xp.asarray(doc), twin.xp.asarray(term), terms)
    if rules.analyzer is not None:
        return found
    return tokens.ngrams(_without_stop_words(found, rules), *rules.ngram_range)


def _runs_to_tokens(runs: Tokens, rules: Rules) -> Tokens:
    """Applies the rules to each distinct run."""
    settled, ready = np.zeros((2, len(runs.terms)), bool)
    if rules.token_pattern == DEFAULT_PATTERN:
        # An ASCII run is then a token as it stands, or too short, or a number.
        settled |= np.asarray(pc.string_is_ascii(runs.terms))
        ready = settled & (pc.binary_length(runs.terms).to_numpy() > 1)
        if rules.drop_numbers:
            ready &= pc.binary_length(pc.ascii_ltrim(runs.terms, "0123456789_")).to_numpy() > 0
    if rules.pairs_stand_alone:
        pair = pc.match_substring_regex(runs.terms.filter(~settled), "^[\u4e00-\u9fff]{1,2}$")
        ready[~settled] = np.asarray(pair)
        settled |= ready
    if settled.all():
        return tokens.select(runs, pa.array(ready))
    rest = np.flatnonzero(~settled)
    found = tokens.from_lists([rules.tokens(run) for run in runs.terms.take(rest).to_pylist()])
    as_they_stand = Tokens(
        np.flatnonzero(ready), np.arange(ready.sum(), dtype=np.int32), runs.terms.filter(ready)
    )
    parts = tokens.concatenate([as_they_stand, found._replace(doc=rest[found.doc])])
    return tokens.substitute(runs, parts)


def _python_tokens(batch: Column, rules: Rules) -> Tokens:
    """Tokens from whole documents, on the host."""
    if rules.analyzer is None and isinstance(batch, pa.LargeListArray):
        return tokens.from_arrow(batch)
    return tokens.from_lists([_analyze(document, rules) for document in documents.to_list(batch)])


def _analyze(document: Any, rules: Rules) -> Any:
    if document is None or (isinstance(document, str) and not document):
        return []
    if rules.analyzer is not None:
        return list(rules.analyzer(document))
    if isinstance(document, TOKEN_LISTS):
        return document
    if isinstance(document, str) or rules.preprocessor is not None:
        return rules.tokens(document)
    raise InputError(
        "a document must be a string, a list of strings or null, "
        f"but {repr(document)[:60]} is {type(document).__name__}"
    )


def _without_stop_words(found: Tokens, rules: Rules) -> Tokens:
    if not rules.stop_words:
        return found
    stopped = pc.is_in(found.terms, documents.to_arrow(list(rules.stop_words)))
    return tokens.select(found, pc.invert(stopped))


def _cells(found: Tokens, twin: ModuleType) -> tuple[Tokens, Array]:
    """The (doc, term, count) table, sorted by document, and with no repeat among its terms."""
    numbers, terms = twin.encode(found.terms)
    keys = found.doc.astype(np.int64) << 32 | numbers[found.term]
    keys.sort()
    edge = twin.xp.ones(len(keys) + 1, bool)
    edge[1:-1] = keys[1:] != keys[:-1]
    edges = edge.nonzero()[0]
    keys = keys[edges[:-1]]
    return Tokens(keys >> 32, keys.astype(np.int32), terms), twin.xp.diff(edges).astype(np.int32)
