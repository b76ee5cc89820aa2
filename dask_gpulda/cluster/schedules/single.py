"""One shard has nothing to exchange, so one task runs many sweeps and the priors' updates."""

from __future__ import annotations

from dask_gpulda.cluster import tasks, wire
from dask_gpulda.cluster.state import Placed, State, learn_priors
from dask_gpulda.cluster.visit import Block, Shard, Visit
from dask_gpulda.sampling import histograms
from dask_gpulda.sampling.priors import Learning, cooled
from dask_gpulda.sampling.protocol import Priors, Settings, Tokens


def _sample_sweeps(
    settings: Settings,
    learning: Learning,
    chunks: list[Tokens],
    shard: Shard,
    block: Block,
    priors: Priors,
    sweeps: range,
) -> tuple[Shard, Block, Priors]:
    visit = Visit(settings, chunks, shard, 0, wire.unpack(block.counts), block.total)

    def now() -> tuple[Shard, Block]:
        shard = visit.shard()
        return shard, Block(wire.wrap(visit.word_topic), shard.totals[0])

    for sweep in sweeps:
        visit.sample(priors, sweep)
        if learning.cools(sweep):
            priors = cooled(priors)
        elif learning.due(sweep):
            shard, block = now()
            documents = tasks.doc_statistics(settings, chunks, shard)
            statistics = histograms.merge([documents, tasks.word_statistics(settings, block)])
            topic_total = tasks.in_tokens(settings, [block.total])
            priors = learn_priors(settings, learning, priors, statistics, topic_total)
    return *now(), priors


def tasks_per_sweep(placed: Placed) -> int:
    return 0


def advance(placed: Placed, state: State, end: int) -> State:
    """Plan the sweeps after the state's, up to `end`."""
    task, (worker,) = placed.runner.task, placed.workers
    result = task(
        _sample_sweeps,
        *(placed.settings, placed.learning, placed.tokens[0], state.shards[0], state.blocks[0]),
        *(state.priors, range(state.sweep + 1, end + 1)),
        on=worker,
    )
    shard, block, priors = (task(tasks.part, result, i, on=worker) for i in range(3))
    return State(end, [shard], [block], priors)
