"""What a worker does for the trial chains. Each function is a pure task."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import on_gpu
from dask_gpulda.base.rows import nonzeros, take_rows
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
    return Cells(*take_rows(cells.starts, kept, cells.words, cells.counts)), lengths[kept]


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
            block = tasks.add_guide(settings, block, guide, alone=True)
        states.append(TrialState(shard, block))
    return states


def advance(
    group: TrialGroup, chunks: list[Tokens], states: list[TrialState], sweeps: range
) -> list[TrialState]:
    """The chains after these sweeps. A GPU runs them at once, since one may not fill it."""
    chains = [
        (Visit(replace(group.settings, seed=seed), [tokens], state.shard), Counts.of(state.block))
        for seed, tokens, state in zip(group.seeds, chunks, states, strict=True)
    ]
    priors = group.priors[sweeps.start - 1 :]
    works = [visit.steps(counts, sweeps, priors) for visit, counts in chains]
    twin(group.settings.device).memory.side_by_side(works)
    return [TrialState(visit.shard(), counts.wrapped()) for visit, counts in chains]


def strong_words(settings: Settings, states: list[TrialState]) -> list[sparse.csr_matrix]:
    """For each chain, the counts that are a large enough part of their topic to matter."""
    found = []
    for _, block in states:
        least = np.ceil(block.total[: settings.n_topics] * LEAST_SHARE).astype(np.int64)
        found.append(nonzeros(wire.view(block.counts)[:, : settings.n_topics], least))
    return found
