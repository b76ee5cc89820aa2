"""Plans a window of sweeps: a transport runs the schedule, and hooks run in between."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.base.runner import Ref, Runner
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.transports import as_tasks, on_ranks
from dask_gpulda.cluster.visit import Block, Shard
from dask_gpulda.sampling import histograms
from dask_gpulda.sampling.averaging import Averaging, SampleSum
from dask_gpulda.sampling.hooks import (
    Evidence,
    Hook,
    PriorStep,
    PriorUpdate,
    Survey,
    next_sweep,
    stepped,
)
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.protocol import Tokens


def evidence(placed: Placed, state: State, survey: Survey) -> Ref:
    """Plan what a survey finds in the state."""
    runner, settings = placed.runner, placed.settings
    statistics, sums = histograms.NOTHING, ()
    if survey.needs_histograms:
        documents = placed.on_shards(tasks.doc_statistics, state.shards)
        words = placed.on_blocks(
            tasks.word_statistics, [settings] * len(state.blocks), state.blocks
        )
        statistics = runner.tree(histograms.merge, documents + words)
    if survey.needs_sums:
        by_shard = placed.on_shards(tasks.survey_sums, state.shards, survey, state.priors)
        sums = runner.tree(tasks.add_sums, by_shard)
    totals = runner.task(tasks.in_tokens, settings, placed.on_blocks(tasks.total, state.blocks))
    return runner.task(Evidence, state.sweep, statistics, totals, settings.n_words, sums)


def final_priors(placed: Placed, hooks: Sequence[Hook], state: State) -> Ref:
    """Plan the model's priors. A chain may end on hot ones, which only its checkpoints keep."""
    for hook in hooks:
        if isinstance(hook, PriorUpdate):
            learned = placed.runner.task(hook.learned, state.priors, evidence(placed, state, hook))
            state = state._replace(priors=learned)
    return state.priors


def _after_hook(placed: Placed, hook: Hook, state: State) -> State:
    task = placed.runner.task
    if isinstance(hook, PriorUpdate):
        learned = task(hook.learned, state.priors, evidence(placed, state, hook))
        return state._replace(priors=task(hook.eased, state.priors, learned))
    if isinstance(hook, Averaging):
        sums = state.sums or [SampleSum()] * len(state.blocks)
        weights = [state.sweep - hook.last_sweep(state.sweep - 1)] * len(sums)
        return state._replace(sums=placed.on_blocks(tasks.add_sample, sums, state.blocks, weights))
    return state  # a `Recount` ends a window, and the chain runs it


def _plan(placed: Placed, hooks: Sequence[Hook], state: State, end: int) -> State:
    steps = [hook for hook in hooks if isinstance(hook, PriorStep)]
    pauses = [hook for hook in hooks if not isinstance(hook, PriorStep)]
    transport = as_tasks if placed.transport == "dask" else on_ranks
    while state.sweep < end:
        sweeps = range(state.sweep + 1, next_sweep(pauses, state.sweep, end) + 1)
        priors = placed.runner.task(stepped, steps, sweeps, state.priors)
        shards, blocks = transport.sample(placed, state, sweeps, priors)
        following = placed.runner.task(tasks.part, priors, -1)
        state = State(sweeps[-1], shards, blocks, following, state.sums)
        for hook in pauses:
            if hook.runs_after(state.sweep):
                state = _after_hook(placed, hook, state)
    return state


def _sample_sweeps(
    placed: Placed,
    hooks: Sequence[Hook],
    sweeps: range,
    chunks: list[Tokens],
    shard: Shard,
    block: Block,
    priors: Priors,
    sums: list[SampleSum],
) -> State:
    """A whole window of the only shard, planned and run on its worker."""
    state = State(sweeps.start - 1, [shard], [block], priors, sums)
    return _plan(replace(placed, tokens=[chunks]), hooks, state, sweeps[-1])


def advance(placed: Placed, hooks: Sequence[Hook], state: State, end: int) -> State:
    """Plan the sweeps after the state's, up to `end`."""
    if len(placed.workers) > 1 or not isinstance(placed.runner, DaskRunner):
        return _plan(placed, hooks, state, end)
    # One shard has nothing to exchange, so one task spares it the trips through the scheduler.
    task = partial(placed.runner.task, on=placed.workers[0])
    there, sweeps = replace(placed, runner=Runner(), tokens=[]), range(state.sweep + 1, end + 1)
    held = placed.tokens[0], state.shards[0], state.blocks[0], state.priors, list(state.sums)
    result = task(_sample_sweeps, there, tuple(hooks), sweeps, *held)

    def field(name: str, *path: int) -> Ref:
        return task(tasks.part, result, State._fields.index(name), *path)

    sampled = any(isinstance(h, Averaging) and h.next_sweep(state.sweep) <= end for h in hooks)
    sums = [field("sums", 0)] if state.sums or sampled else []
    return State(end, [field("shards", 0)], [field("blocks", 0)], field("priors"), sums)
