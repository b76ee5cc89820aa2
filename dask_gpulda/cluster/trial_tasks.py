"""What a worker does for the trial chains. Each function is a pure task."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import array_module, on_gpu
from dask_gpulda.cluster import tasks, wire
from dask_gpulda.cluster.visit import Block, Counts, Shard, Visit
from dask_gpulda.sampling.consensus import LEAST_SHARE
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.protocol import GOLDEN, Settings, Tokens

#: Some documents' cells, and the tokens of each.
Stretch = tuple[Cells, np.ndarray]


class HashRange(NamedTuple):
    """The rows whose hash is among `width` of the 2^64 from `start` on. They are evenly spread."""

    start: int
    width: int


class TrialState(NamedTuple):
    shard: Shard
    block: Block


@dataclass(frozen=True)
class TrialGroup:
    """The chains that one worker runs together."""

    settings: Settings
    seeds: tuple[int, ...]
    #: Those of each sweep.
    priors: tuple[Priors, ...]


def sampled(stretch: Stretch, first_row: int, sample: HashRange) -> Stretch:
    """The documents of a stretch that are in the sample, on the side where they are."""
    cells, lengths = stretch
    hashes = np.arange(first_row, first_row + cells.n_docs, dtype=np.uint64) * np.uint64(GOLDEN)
    kept = np.flatnonzero(hashes - np.uint64(sample.start) < sample.width)
    if not on_gpu(cells.words):  # SciPy copies whole rows, which is several times as fast
        shape = cells.n_docs, 2**31 - 1
        rows = sparse.csr_matrix((cells.counts, cells.words, cells.starts), shape)[kept]
        return Cells(rows.indptr.astype(np.int64), rows.indices, rows.data), lengths[kept]
    sizes = np.diff(cells.starts)[kept]
    starts = np.append(0, np.cumsum(sizes))
    where = np.repeat(cells.starts[kept] - starts[:-1], sizes) + np.arange(starts[-1])
    where = array_module(cells.words).asarray(where)
    return Cells(starts, cells.words[where], cells.counts[where]), lengths[kept]


def prepare(settings: Settings, stretches: list[Stretch], resident: bool) -> Tokens:
    """The stretches as one chunk."""
    return tasks.prepare(settings, stretches, 0, np.arange(settings.n_words), resident, (), [])


def start(
    group: TrialGroup, chunks: list[Tokens], guide: sparse.csr_matrix | None
) -> list[TrialState]:
    """Each chain before its first sweep, on its own one of the `chunks`."""
    states = []
    for seed, tokens in zip(group.seeds, chunks, strict=True):
        settings = replace(group.settings, seed=seed)
        shard = tasks.start(settings, [tokens])
        block = tasks.count(settings, [tokens], shard, 0, settings.n_words, alone=True)
        if guide is not None:
            block = tasks.add_guide(settings, block, guide)
        states.append(TrialState(shard._replace(totals=block.total[None]), block))
    return states


def advance(
    group: TrialGroup, chunks: list[Tokens], states: list[TrialState], sweeps: range
) -> list[TrialState]:
    """The chains after these sweeps. A GPU runs them at once, since one may not fill it."""

    def sample(visit: Visit, counts: Counts) -> None:
        for sweep in sweeps:
            visit.sample(0, counts, sweep, group.priors[sweep - 1])

    chains = [
        (Visit(replace(group.settings, seed=seed), [tokens], state.shard), Counts.of(state.block))
        for seed, tokens, state in zip(group.seeds, chunks, states, strict=True)
    ]
    twin(group.settings.device).memory.side_by_side([partial(sample, *chain) for chain in chains])
    return [TrialState(visit.shard(), counts.wrapped()) for visit, counts in chains]


def strong_words(settings: Settings, states: list[TrialState]) -> list[sparse.csr_matrix]:
    """For each chain, the counts that are a large enough part of their topic to matter."""
    found = []
    for state in states:
        counts = wire.view(state.block.counts)
        least = np.ceil(state.block.total * LEAST_SHARE).astype(counts.dtype)
        strong = counts * (counts >= array_module(counts).asarray(least))
        found.append(tasks.sparse_counts(settings, Block(wire.wrap(strong), state.block.total)))
    return found
