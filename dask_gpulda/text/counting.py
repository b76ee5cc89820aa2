"""One partition's way from documents to tokens, and from tokens to totals or counts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dask_gpulda.base.devices import DeviceName, Sparse, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.text import documents, terms
from dask_gpulda.text.device_strings import DeviceStrings
from dask_gpulda.text.documents import STRING, TOKEN_LISTS, Column
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.stop_words import StopList
from dask_gpulda.text.terms import GAP, TermLists
from dask_gpulda.text.twins import TextTwin, cpu, twin_for

#: Up to this many characters, plain Python is quicker than setting up the work in bulk.
FEW_CHARACTERS = 30_000


def count_dtype(device: DeviceName, dtype: Any) -> np.dtype:
    """CuPy's sparse matrices hold no integers, so those become float32 on the GPU."""
    usable = device == "cpu" or np.dtype(dtype) == np.float64
    return np.dtype(dtype if usable else np.float32)


def tokenize(
    texts: Any, rules: Rules, twin: TextTwin, room: float | None = None
) -> Iterator[TermLists]:
    """The tokens of each portion of the documents, of which there is at least one."""
    column = documents.as_column(texts)
    if isinstance(column, list) or rules.reads_files:
        column = documents.as_strings(documents.to_list(column), rules.decode)
    strings = isinstance(column, DeviceStrings) or getattr(column, "type", None) == STRING
    in_bulk = strings and rules.separators and len(column)
    column = column if in_bulk else documents.off_gpu(column)
    portion_bytes = twin.portion_bytes(twin.room(None) if room is None else room)
    if not in_bulk:
        portion_bytes = min(portion_bytes, cpu.PORTION_BYTES)
    for portion in documents.portions(column, portion_bytes):
        if in_bulk:
            with twin.working():
                lists = _with_runs_tokenized(*twin.split(portion, rules), rules, twin)
        else:
            lists = _python_tokens(portion, rules)
        yield lists


def _with_runs_tokenized(
    lists: TermLists, is_run: np.ndarray, rules: Rules, twin: TextTwin
) -> TermLists:
    if not is_run.any():
        return lists
    runs = lists.terms.take(np.flatnonzero(is_run)).to_pylist()
    return twin.substitute(lists, is_run, terms.from_lists(list(map(rules.run_tokens, runs))))


def _python_tokens(portion: Column, rules: Rules) -> TermLists:
    """Tokens from whole documents, on the host."""
    if rules.analyzer is None and isinstance(portion, pa.LargeListArray):
        return terms.from_arrow(portion)
    return terms.from_lists([_tokens(document, rules) for document in documents.to_list(portion)])


def _tokens(document: Any, rules: Rules) -> Any:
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


def to_terms(
    lists: TermLists, rules: Rules, twin: TextTwin, barred: StopList | None = None
) -> TermLists:
    """`Rules.terms` in bulk, on the device. No n-gram of several tokens holds a `barred` word."""
    lists = twin.bring(lists)
    if rules.analyzer is not None:
        return lists
    if rules.breaks and rules.ngram_range[1] > 1:
        lists = lists.with_breaks()
    if rules.phrases:
        trie = rules.phrases.trie
        spelled = pa.concat_arrays([lists.terms, trie.names])
        lists = TermLists(lists.starts, twin.join(lists, trie), spelled)
    if rules.lemmas:
        forms, lemmas = rules.lemma_columns
        place = to_host(twin.find(lists.terms, forms))
        form = pa.array(place, mask=place == GAP)
        lists = lists._replace(terms=pc.coalesce(lemmas.take(form), lists.terms))
    if rules.stop_words:
        stop_words = documents.to_arrow(list(rules.stop_words))
        lists = lists.without(np.asarray(pc.is_in(lists.terms, stop_words)))
    if rules.ngram_range[1] > 1:
        is_barred = None if barred is None else barred.matches(lists.terms)
        lists = terms.ngrams(lists, *rules.ngram_range, is_barred)
    return lists


def term_totals(lists: TermLists, twin: TextTwin, binary: bool = False) -> pa.Table:
    """A row for each `term`, with the number of `documents` that it is in and of its `tokens`."""
    columns, distinct = twin.encode(lists.terms)
    n_documents, n_tokens = twin.totals(lists, columns, len(distinct))
    n_tokens = n_documents if binary else n_tokens
    table = pa.table({"term": distinct, "documents": n_documents, "tokens": n_tokens})
    return table if n_documents.all() else table.filter(n_documents > 0)


def count_portions(
    portions: Any, rules: Rules, words: pa.Array, twin: TextTwin, dtype: Any, on_host: bool = False
) -> Sparse:
    """The counts of `words` in tokenised portions, as one CSR matrix."""
    matrices = []
    for lists in portions:
        with twin.working():
            lists = to_terms(lists, rules, twin)
            counts = twin.count(lists, twin.find(lists.terms, words), len(words), rules.binary)
        matrices.append(to_host(counts) if on_host else counts)
    stack = cpu.stack if on_host else twin.stack
    counts = matrices[0] if len(matrices) == 1 else stack(matrices)
    return counts if counts.dtype == dtype else counts.astype(dtype)


def count_words(
    texts: Any, rules: Rules, words: pa.Array, device: DeviceName, dtype: Any
) -> Sparse:
    """The counts of `words` in eager documents."""
    twin = twin_for(device)
    return count_portions(tokenize(texts, rules, twin), rules, words, twin, dtype)


def columns_in_order(
    texts: Any, rules: Rules, words: pa.Array, device: DeviceName
) -> tuple[np.ndarray, np.ndarray]:
    """Where each document's terms start, and each term's place among `words`, or -1."""
    twin = twin_for(device)
    sizes, columns = [], []
    for lists in tokenize(texts, rules, twin):
        with twin.working():
            lists = to_terms(lists, rules, twin).closed_up()
            columns.append(to_host(twin.find(lists.terms, words)[lists.term]))
        sizes.append(np.diff(to_host(lists.starts)))
    return terms.starts_of(np.concatenate(sizes)), np.concatenate(columns)


def are_few(texts: Any) -> bool:
    """Whether `texts` is a list of strings that is short enough for `count_few`."""
    if not isinstance(texts, list) or len(texts) > FEW_CHARACTERS:
        return False
    return all(type(text) is str for text in texts) and sum(map(len, texts)) < FEW_CHARACTERS


def count_few(texts: list[str], rules: Rules, columns: Mapping[str, int], dtype: Any) -> Sparse:
    """`count_words` for a few short strings, on the CPU."""
    rows, cells = [0], []
    for text in texts:
        text = text if text.isascii() else documents.without_surrogates(text)
        counted: Counter[Any] = Counter(map(columns.get, rules.terms_of(text) if text else ()))
        counted.pop(None, None)
        cells += sorted(counted.items())
        rows.append(len(cells))
    indices, counts = np.array(cells, np.int32).reshape(-1, 2).T.copy()
    data = np.ones(len(counts), dtype) if rules.binary else counts.astype(dtype)
    shape = len(texts), len(columns)
    return scipy.sparse.csr_matrix((data, indices, np.array(rows, np.int32)), shape=shape)
