"""One shard has nothing to exchange, so one task runs many sweeps and the priors' updates."""

from __future__ import annotations

import numpy as np

from dask_gpulda import histograms, packing
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.state import Placed, State, learn_priors
from dask_gpulda.hardware import Array
from dask_gpulda.packing import Packed
from dask_gpulda.priors import Learning, cooled
from dask_gpulda.sampler import Priors, Settings, Tokens


def _sample_sweeps(
    settings: Settings,
    learning: Learning,
    chunks: list[Tokens],
    states: list[Array],
    block: Packed,
    totals: np.ndarray,
    priors: Priors,
    sweeps: range,
) -> tuple[list[Array], Packed, np.ndarray, Priors]:
    visit = tasks.Visit(settings, chunks, states, packing.unpack(block), totals[0])
    block = packing.wrap(visit.word_topic)
    for sweep in sweeps:
        visit.sample(0, priors, sweep)
        if learning.cools(sweep):
            priors = cooled(priors)
        elif learning.due(sweep):
            documents = tasks.doc_statistics(settings, chunks, visit.states)
            statistics = histograms.merge([documents, tasks.word_statistics(settings, block)])
            priors = learn_priors(settings, learning, priors, statistics, visit.topic_total()[None])
    return visit.states, block, visit.topic_total()[None], priors


def tasks_per_sweep(placed: Placed) -> int:
    return 0


def advance(placed: Placed, state: State, end: int) -> State:
    """Plan the sweeps after the state's, up to `end`."""
    task, (worker,) = placed.runner.task, placed.workers
    result = task(
        _sample_sweeps,
        *(placed.settings, placed.learning, placed.tokens[0], state.shards[0], state.blocks[0]),
        *(state.totals, state.priors, range(state.sweep + 1, end + 1)),
        on=worker,
    )
    states, block, totals, priors = (task(tasks.part, result, i, on=worker) for i in range(4))
    return State(end, [states], [block], totals, priors)
