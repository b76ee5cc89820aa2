"""Runs a schedule as one task on each worker, which changes its blocks in place and passes them on.

A fit in one process is the case of one rank that has every shard.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from dask_gpulda.base.runner import Ref
from dask_gpulda.cluster.schedule import Schedule, Send, Step
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.transports.links import Alone, Links, Move, Term, Wait
from dask_gpulda.cluster.transports.team import outcome
from dask_gpulda.cluster.visit import Block, Counts, Shard, Visit
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.protocol import Settings, Tokens


class Seating(NamedTuple):
    """A schedule, and the rank that has each of its shards."""

    schedule: Schedule
    ranks: list[int]

    def shards_of(self, rank: int) -> list[int]:
        return [shard for shard, own in enumerate(self.ranks) if own == rank]

    def blocks_of(self, rank: int) -> list[int]:
        """The blocks that `rank` holds between two sweeps."""
        schedule = self.schedule
        return [
            block
            for block in range(schedule.n_blocks)
            if any(self.ranks[shard] == rank for shard in schedule.holders(block))
        ]

    def home_of(self, block: int) -> int:
        return self.ranks[self.schedule.home(block)]


class _Summing(NamedTuple):
    """One step's sums while they are under way, and the sends that wait for them."""

    wait: Wait
    terms: list[Term]
    sends: list[Send]


class _Rank:
    """One worker's shards and blocks during a window."""

    def __init__(
        self, links: Links, seating: Seating, visits: dict[int, Visit], blocks: dict[int, Block]
    ) -> None:
        self._links, self._seating, self._visits = links, seating, visits
        self._settings = next(iter(visits.values())).settings
        self._like = next(iter(blocks.values()))
        #: By block, what the last sum left. With one ring, these are that ring's copies.
        self._agreed = {index: Counts.of(block) for index, block in blocks.items()}
        #: By shard and block, the copies that have come from another shard of the ring.
        self._copies: dict[tuple[int, int], Counts] = {}
        #: The sends of the last steps, oldest first, and the sums of the very last.
        self._under_way: deque[Wait] = deque()
        self._summing: _Summing | None = None

    def run(self, sweeps: range, priors: Sequence[Priors]) -> dict[int, Block]:
        """Returns the blocks that rest here."""
        schedule, steps = self._seating.schedule, self._seating.schedule.steps()
        if schedule.n_shards == 1 and len(self._visits[0].chunks) == 1:
            for run in self._visits[0].steps(self._agreed[0], sweeps, priors):
                run()
            return {0: self._agreed[0].wrapped()}
        # Fractions are rounded, so their sums wander.
        if schedule.ring_size > 1 and METHODS[self._settings.method].unit == 1:
            self._links.announce(self._at_home(), schedule.n_blocks)
        # A block rests with the shards that sampled it last, so a window starts by passing it on.
        for step in steps[-schedule.lag :]:
            self._under_way.append(self._send(step.sends))
        n_left = len(sweeps) * len(steps)
        for sweep, current in zip(sweeps, priors, strict=False):
            for step in steps:
                self._wait_for_oldest()
                terms = self._sample(step, sweep, current)
                self._take_sums()
                n_left -= 1
                sends = step.sends if n_left >= schedule.lag else []
                if step.sums:
                    self._summing = _Summing(self._links.add_up(terms), terms, sends)
                else:
                    self._under_way.append(self._send(sends))
        self._take_sums()
        while self._under_way:
            self._wait_for_oldest()
        self._agreed.update({block: copy for (_, block), copy in self._copies.items()})
        return {block: counts.wrapped() for block, counts in self._at_home().items()}

    def _at_home(self) -> dict[int, Counts]:
        rank, home_of = self._links.rank, self._seating.home_of
        return {block: counts for block, counts in self._agreed.items() if home_of(block) == rank}

    def _take(self, shard: int, block: int) -> Counts:
        """The shard's copy of a block, which is then the caller's to change or to send."""
        if (shard, block) in self._copies:
            return self._copies.pop((shard, block))
        if self._seating.schedule.n_rings == 1:
            return self._agreed.pop(block)
        return self._agreed[block].copy()

    def _sample(self, step: Step, sweep: int, priors: Priors) -> list[Term]:
        """Sample this rank's part of a step. Returns its terms of the step's sums."""
        changes: dict[int, Counts] = {}
        for shard, block in step.samples:
            if shard not in self._visits:
                continue
            visit, counts = self._visits[shard], self._take(shard, block)
            if not step.sums:
                visit.sample(block, counts, sweep, priors)
                self._copies[shard, block] = counts
                continue
            visit.sample_changes(block, counts, self._agreed[block], sweep, priors)
            if changes.setdefault(block, counts) is not counts:
                changes[block].add(counts)
        return [
            Term(sorted({self._seating.ranks[shard] for shard in group}), block, changes[block])
            for block, group in step.sums
            if block in changes
        ]

    def _take_sums(self) -> None:
        """Wait for the sums that are under way, if any, and start to send their blocks on."""
        summing, self._summing = self._summing, None
        if summing is not None:
            summing.wait()
            for term in summing.terms:
                self._agreed[term.block].add(term.counts)
            self._under_way.append(self._send(summing.sends))

    def _wait_for_oldest(self) -> None:
        if not self._under_way:
            self._take_sums()
        self._under_way.popleft()()

    def _send(self, sends: list[Send]) -> Wait:
        rank, ranks, edges = self._links.rank, self._seating.ranks, self._settings.block_edges
        sent, received = [], []
        for block, source, target in sends:
            if ranks[source] == rank == ranks[target]:
                if (source, block) in self._copies:  # or else the target takes what was agreed
                    self._copies[target, block] = self._copies.pop((source, block))
            elif ranks[source] == rank:
                sent.append(Move(ranks[target], target, block, self._take(source, block)))
            elif ranks[target] == rank:
                counts = Counts.empty(edges[block + 1] - edges[block], self._like)
                self._copies[target, block] = counts
                received.append(Move(ranks[source], target, block, counts))
        return self._links.exchange(sent, received)


def _sample_on_rank(
    links: Links,
    seating: Seating,
    settings: Settings,
    sweeps: range,
    priors: Sequence[Priors],
    tokens: list[list[Tokens]],
    shards: list[Shard],
    blocks: list[Block],
    hold: bool,
) -> tuple[dict[int, Shard], dict[int, Block]]:
    own = zip(seating.shards_of(links.rank), tokens, shards, strict=True)
    visits = {index: Visit(settings, chunks, shard, hold) for index, chunks, shard in own}
    for visit in visits.values():
        visit.follow()
    given = dict(zip(seating.blocks_of(links.rank), blocks, strict=True))
    resting = _Rank(links, seating, visits, given).run(sweeps, priors)
    return {index: visit.shard() for index, visit in visits.items()}, resting


def sample(placed: Placed, state: State, sweeps: range, priors: Ref) -> tuple[list[Ref], list[Ref]]:
    """Plan the shards and the blocks after `sweeps`, of which `priors` has each one's."""
    task, team = placed.runner.task, placed.team
    workers = placed.workers[:1] if team is None else team.workers
    seating = Seating(placed.schedule, [workers.index(worker) for worker in placed.workers])

    def arguments(rank: int) -> tuple:
        own = seating.shards_of(rank)
        tokens = [placed.tokens[shard] for shard in own]
        shards = [state.shards[shard] for shard in own]
        blocks = [state.blocks[block] for block in seating.blocks_of(rank)]
        hold = workers[rank] in placed.holding
        return seating, placed.settings, sweeps, priors, tokens, shards, blocks, hold

    if team is None:
        results = [task(_sample_on_rank, Alone(), *arguments(0))]
    else:
        results = team.window(_sample_on_rank, [arguments(rank) for rank in range(len(workers))])

    def parts(field: int, ranks: list[int]) -> list[Ref]:
        return [
            task(outcome, results[rank], field, index, on=workers[rank])
            for index, rank in enumerate(ranks)
        ]

    homes = [seating.home_of(block) for block in range(len(state.blocks))]
    return parts(0, seating.ranks), parts(1, homes)
