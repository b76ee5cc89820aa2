"""The input as scanned parts on the workers, of which the client knows only totals."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

import dask
import numpy as np
from scipy import sparse

from dask_gpulda.base import steps
from dask_gpulda.base.beside import Beside
from dask_gpulda.base.cells import Cells, as_cells
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.base.devices import DeviceName, to_host
from dask_gpulda.base.runner import MOST_MERGED, Ref, Runner, merged_partitions
from dask_gpulda.base.sample import rows_by_part
from dask_gpulda.cluster.columns import ScannedColumn
from dask_gpulda.cluster.parts import (
    CorpusSums,
    Part,
    Summary,
    changed_input,
    joint_fingerprint,
    scan,
    stretches,
    taken_rows,
)
from dask_gpulda.errors import InputError
from dask_gpulda.sampling import cuts

#: An eager matrix is sent to a cluster in parts of about this many entries.
_PART_ENTRIES = 1 << 24

#: Counts by word and topic are 32-bit.
_COMMONEST_WORD = 2**31 - 1


def _summary(part: Part) -> Summary:
    return part.summary


def _sums(part: Part) -> CorpusSums:
    return part.sums


def _stacked(matrices: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    stacked = sparse.vstack(matrices, format="csr")
    stacked.eliminate_zeros()
    return stacked


def _nearest_rows(part: Part, targets: list[int]) -> list[int]:
    return cuts.nearest_rows(part.ends, targets)


def _unchanged(part: Part, expected: Summary) -> Part:
    identity = attrgetter("n_docs", "fingerprint")
    if identity(part.summary) != identity(expected):
        raise changed_input()
    return part


def _rows(part: Part, expected: Summary, first: int, end: int) -> tuple[Cells, np.ndarray]:
    return _unchanged(part, expected).cells.rows(first, end), np.diff(part.ends[first : end + 1])


def _taken(part: Part, expected: Summary, rows: np.ndarray, n_words: int) -> sparse.csr_matrix:
    return taken_rows(_unchanged(part, expected).cells, rows, n_words)


def _row_ranges(matrix: sparse.csr_matrix) -> list[slice]:
    entries = cuts.even_targets(matrix.nnz, matrix.nnz // _PART_ENTRIES + 1)
    edges = [0, *np.searchsorted(matrix.indptr, entries), matrix.shape[0]]
    return [slice(first, end) for first, end in pairwise(edges)]


class ScannedCounts:
    """A count matrix, eager or a Dask array with whole rows in each partition, scanned once.

    `columns` are further matrices with a row for each document, as `ScannedColumn` takes them.
    The documents' sketch is of the first `hashed_words` words, or else of all.
    """

    def __init__(
        self,
        runner: Runner,
        counts: Any,
        method: str,
        device: DeviceName,
        columns: Mapping[str, Any] | None = None,
        hashed_words: int | None = None,
    ) -> None:
        steps.begin("checking counts")
        self._runner, self._method, self._device = runner, method, device
        self.n_words = int(counts.shape[1])
        self._hashed_words = hashed_words or self.n_words
        self._lazy = dask.is_dask_collection(counts)
        if self._lazy:
            self._sources = list(counts.to_delayed().ravel())
        elif isinstance(runner, DaskRunner):
            self._matrix = sparse.csr_matrix(to_host(counts))
            self._sources = _row_ranges(self._matrix)
        else:
            self._matrix, self._sources = counts, [None]

        matrices = self._read(range(len(self._sources)))
        #: The partitions that make up each part.
        self._runs = [[i] for i in matrices]
        if self._lazy and len(matrices) > MOST_MERGED:
            self._runs = merged_partitions(runner.sizes(list(matrices.values())))
        parts = self._scan(range(len(self._runs)), matrices)
        del matrices
        sums = runner.tree(CorpusSums.merged, [runner.task(_sums, part) for part in parts])
        wanted = [sums, *(runner.task(_summary, part) for part in parts)]
        parts, (sums, *summaries) = runner.run(parts, wanted)
        self._parts = dict(enumerate(parts))
        self.sums: CorpusSums = sums
        self.frequency = self.sums.frequency
        self._summaries: list[Summary] = summaries
        #: Of each part, and after them the number of documents.
        self.first_rows = [0, *accumulate(part.n_docs for part in summaries)]
        self._first_tokens = [0, *accumulate(part.n_tokens for part in summaries)]
        self.n_docs, self.n_tokens = self.first_rows[-1], self._first_tokens[-1]
        self.n_cells = sum(part.n_cells for part in summaries)
        self.weight = sum(part.weight for part in summaries)
        self.fingerprint = joint_fingerprint(summaries)
        self.columns = {
            name: ScannedColumn(runner, name, matrix, self.n_docs)
            for name, matrix in (columns or {}).items()
        }

    def check_fit(self) -> None:
        """Refuse counts that no model could be fitted on."""
        if not self.n_tokens:
            raise InputError(f"there is no token to fit: all {self.n_docs:,} documents are empty")
        if self.frequency.max() > _COMMONEST_WORD:
            raise InputError(
                f"word {self.frequency.argmax()} occurs {self.frequency.max():,} times, and the "
                f"limit is {_COMMONEST_WORD:,}; drop it as a stop word"
            )

    @property
    def identity(self) -> tuple[int, ...]:
        """What tells this corpus from any other, however either is partitioned."""
        of_columns = (column.fingerprint for column in self.columns.values())
        return self.fingerprint, self.n_docs, self.n_words, *of_columns

    def _read(self, partitions: Sequence[int]) -> dict[int, Ref]:
        sources = [self._sources[i] for i in partitions]
        if self._lazy:
            matrices = self._runner.compute(sources)
        else:
            matrices = [self._runner.put(self._matrix[s] if s else self._matrix) for s in sources]
        return dict(zip(partitions, matrices, strict=True))

    def _scan(self, wanted: Sequence[int], matrices: dict[int, Ref]) -> list[Ref]:
        options = self.n_words, self._method, self._device, self._hashed_words
        groups = [[matrices[partition] for partition in self._runs[i]] for i in wanted]
        return [self._runner.task(scan, group, *options) for group in groups]

    def _load(self, wanted: Collection[int]) -> list[Ref]:
        if missing := [i for i in wanted if i not in self._parts]:
            matrices = self._read([partition for i in missing for partition in self._runs[i]])
            parts, _ = self._runner.run(self._scan(missing, matrices))
            self._parts.update(zip(missing, parts, strict=True))
        return [self._parts[i] for i in wanted]

    def release(self) -> None:
        """Free the parts. They are read again if `rows` is called."""
        self._parts = {}
        for column in self.columns.values():
            column.release()

    def take(self, rows: np.ndarray) -> Ref:
        """A lasting ref to the counts of a few ascending rows, which outlives every worker."""
        runner = self._runner
        if not self._lazy and isinstance(runner, DaskRunner):
            return _stacked([taken_rows(as_cells(self._matrix), rows, self.n_words)])
        own = rows_by_part(rows, [part.n_docs for part in self._summaries])
        pairs = zip(self._load(range(len(own))), self._summaries, own, strict=True)
        taken = [runner.task(Beside(_taken), *pair, self.n_words) for pair in pairs]
        return runner.start([runner.tree(_stacked, taken)])[0]

    def cut(self, n_ranges: int) -> list[int]:
        """The edges of `n_ranges` ranges of rows with about equal tokens."""
        targets: dict[int, list[int]] = {}
        for target in cuts.even_targets(self.n_tokens, n_ranges):
            i = max(bisect_left(self._first_tokens, target) - 1, 0)
            targets.setdefault(i, []).append(target - self._first_tokens[i])
        parts = zip(self._load(targets), targets.values(), strict=True)
        found = self._runner.fetch([self._runner.task(_nearest_rows, *part) for part in parts])
        pairs = zip(targets, found, strict=True)
        return [0, *(self.first_rows[i] + row for i, rows in pairs for row in rows), self.n_docs]

    def rows(self, ranges: list[tuple[int, int]]) -> list[tuple[list[Ref], list[Ref]]]:
        """For each range of rows, refs to its stretches' cells and lengths, and to its columns."""
        found = [stretches(self.first_rows, *rows) for rows in ranges]
        self._load(sorted({part for own in found for part, _, _ in own}))
        for column in self.columns.values():
            column.load()
        task = self._runner.task
        return [
            (
                [task(_rows, self._parts[i], self._summaries[i], *within) for i, *within in own],
                [column.rows(*rows) for column in self.columns.values()],
            )
            for own, rows in zip(found, ranges, strict=True)
        ]
