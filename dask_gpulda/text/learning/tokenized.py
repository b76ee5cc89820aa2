"""A corpus that is tokenised once, and whose tokens wait on the workers for each later pass."""

from __future__ import annotations

import functools
import operator
import os
import socket
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from dask_gpulda.base.beside import Beside
from dask_gpulda.base.devices import Array, DeviceName, Sparse
from dask_gpulda.base.runner import Ref
from dask_gpulda.base.sample import rows_by_part, sampled_rows
from dask_gpulda.errors import InputError
from dask_gpulda.text import counting, documents, unknown
from dask_gpulda.text.learning import totals
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.source import TextSource
from dask_gpulda.text.stop_words import StopList
from dask_gpulda.text.terms import TermLists
from dask_gpulda.text.twins import TextTwin, twin_for

#: A count and its column.
_CELL_BYTES = 8


class _Note(NamedTuple):
    """What the client learns of a partition."""

    n_documents: int
    n_terms: int
    n_cells: int
    n_tokens: int
    has_printed_lists: bool
    #: The process that read it, and the bytes of counts that its device has room for.
    process: tuple[str, int]
    room: float


class _Read(NamedTuple):
    """A partition. It is one value, since a recomputation may number its rows and terms anew."""

    portions: list[TermLists]
    table: pa.Table
    note: _Note


class Tokenized:
    """`buckets` has the totals of the terms under `rules`. Later passes need `keep_tokens`."""

    def __init__(
        self,
        source: TextSource,
        groups: list[Ref],
        rules: Rules,
        keep_tokens: bool,
        memory_limit: int | None,
    ) -> None:
        runner, device = source.runner, source.device
        self._source, self._runner, self._device = source, runner, device
        shared = runner.share(rules)
        # The kernels compile while the first partitions are read.
        prepared = runner.task(_prepare, device)
        reads = [runner.task(_read, g, shared, device, keep_tokens, memory_limit) for g in groups]
        notes = [runner.task(_note, read) for read in reads]
        self._reads, (_, *self._notes) = runner.run(keep=reads, fetch=[prepared, *notes])
        self._n_rows = [note.n_documents for note in self._notes]
        self.n_documents = sum(self._n_rows)
        self.n_tokens = sum(note.n_tokens for note in self._notes)
        n_terms = sum(note.n_terms for note in self._notes)
        buckets = totals.sum_in_buckets(runner, self._for_each(_table), n_terms, device)
        self.buckets = runner.start(buckets)
        if any(note.has_printed_lists for note in self._notes):
            warnings.warn(
                "the documents look like lists of tokens that were turned into strings, as Dask "
                "does with an object column, and will be tokenised again; give the column the "
                "type pd.ArrowDtype(pa.list_(pa.string())), or use a Bag",
                stacklevel=2,
            )

    def _for_each(self, function: Callable[..., Any], *arguments: Any) -> list[Ref]:
        pairs = zip(self._reads, self._n_rows, strict=True)
        return [self._runner.task(function, read, n_rows, *arguments) for read, n_rows in pairs]

    def summed(self, tally: Callable[..., Array], *shared: Any) -> Ref:
        """Plans the sum, over all portions, of the arrays `tally(tokens, twin, *shared)`."""
        return self._runner.tree(_add, self._for_each(_summed, self._device, tally, *shared))

    def totals(self, tally: Callable[..., pa.Table], *shared: Any) -> list[Ref]:
        """The same for tables of totals, in buckets. This runs all that was planned before."""
        runner = self._runner
        tables = self._for_each(_totalled, self._device, tally, *shared)
        tables, sizes = runner.run(keep=tables, fetch=[runner.task(len, t) for t in tables])
        return totals.sum_in_buckets(runner, tables, sum(sizes), self._device)

    def counts(self, rules: Rules, words: pa.Array, may_leave_device: bool) -> Any:
        """The counts of `words`: all on the device, or all on the host if they would not fit."""
        notes, share = self._notes, self._runner.share
        # The cells may have been counted before there were n-grams.
        n_bytes = _CELL_BYTES * sum(note.n_cells for note in notes) * rules.ngram_range[1]
        room = min(note.room for note in notes) * len({note.process for note in notes})
        on_host = may_leave_device and n_bytes > room
        dtype = counting.count_dtype(self._device, self._source.dtype)
        matrices = self._for_each(_count, share(rules), share(words), self._device, dtype, on_host)
        return self._source.assemble(matrices, self._n_rows, len(words))

    def sample(self, familiar: unknown.Familiar) -> unknown.TextSample:
        """Counts the new tokens of a bounded sample of the documents."""
        runner, rows = self._runner, sampled_rows(self.n_documents, self.n_tokens)
        parts = zip(self._reads, self._n_rows, rows_by_part(rows, self._n_rows), strict=True)
        tokens = [runner.task(Beside(_tokens_of_rows), *part) for part in parts]
        found = runner.task(
            Beside(unknown.unknown_in_rows), tokens, runner.share(familiar), self._device
        )
        return unknown.TextSample(rows, *runner.start([found]))


def term_tally(
    lists: TermLists, twin: TextTwin, rules: Rules, barred: StopList | None = None
) -> pa.Table:
    """The totals of one portion's terms. No n-gram holds a `barred` word."""
    return counting.term_totals(counting.to_terms(lists, rules, twin, barred), twin, rules.binary)


def _prepare(device: DeviceName) -> None:
    twin_for(device).prepare()


def _read(
    group: list[Any], rules: Rules, device: DeviceName, keep_tokens: bool, memory_limit: int | None
) -> _Read:
    twin, column = twin_for(device), documents.joined(group)
    room = twin.room(memory_limit)
    portions, tables = [], []
    for lists in counting.tokenize(column, rules, twin, room):
        with twin.working():
            tables.append(term_tally(lists, twin, rules))
        if keep_tokens:
            portions.append(twin.put_away(lists, room))
    table = totals.sum_tables(tables, device)
    note = _Note(
        n_documents=len(column),
        n_terms=len(table),
        n_cells=int(table["documents"].to_numpy().sum()),
        n_tokens=int(table["tokens"].to_numpy().sum()),
        has_printed_lists=not rules.has_functions and documents.looks_like_printed_lists(column),
        process=(socket.gethostname(), os.getpid()),
        room=room,
    )
    return _Read(portions, table, note)


def _note(read: _Read) -> _Note:
    return read.note


def _checked(read: _Read, n_documents: int) -> _Read:
    if read.note.n_documents != n_documents:
        raise InputError(
            f"a partition had {n_documents:,} documents, and has {read.note.n_documents:,} now "
            "that it was read again for a lost worker; fit on input that stays the same"
        )
    return read


def _table(read: _Read, n_documents: int) -> pa.Table:
    return _checked(read, n_documents).table


def _tokens_of_rows(read: _Read, n_documents: int, rows: Array) -> TermLists:
    return unknown.tokens_of_rows(_checked(read, n_documents).portions, rows)


def _tallies(
    read: _Read, n_documents: int, device: DeviceName, tally: Callable[..., Any], *arguments: Any
) -> Iterator[Any]:
    twin = twin_for(device)
    for lists in _checked(read, n_documents).portions:
        with twin.working():
            result = tally(lists, twin, *arguments)
        yield result


def _add(arrays: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, arrays)


def _summed(read: _Read, n_documents: int, device: DeviceName, *call: Any) -> Array:
    return _add(_tallies(read, n_documents, device, *call))


def _totalled(read: _Read, n_documents: int, device: DeviceName, *call: Any) -> pa.Table:
    return totals.sum_tables(list(_tallies(read, n_documents, device, *call)), device)


def _count(
    read: _Read,
    n_documents: int,
    rules: Rules,
    words: pa.Array,
    device: DeviceName,
    dtype: Any,
    on_host: bool,
) -> Sparse:
    portions = _checked(read, n_documents).portions
    return counting.count_portions(portions, rules, words, twin_for(device), dtype, on_host)
