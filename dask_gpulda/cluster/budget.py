"""Whether a fit's shards fit their workers' memory, and which schedule is best."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from dask.utils import format_bytes

from dask_gpulda.cluster.costs import BYTES_PER_SECOND, HOP_SECONDS, Capacity, Work
from dask_gpulda.cluster.schedule import Schedule, names
from dask_gpulda.errors import DeviceError
from dask_gpulda.sampling.assignments import TOKENS_AT_ONCE

#: Host memory for Python and its libraries, and on a GPU for CUDA's and for CuPy's pinned staging.
_PROCESS_BYTES = {"cpu": 300 << 20, "cuda": 1 << 30}
#: Another worker has to earn its place, since the figures are rough.
_MARGIN = 1.2
#: A larger ring may take this much longer: its counts are fresher, and a worker holds less.
_RING_ALLOWANCE = 1.05


@dataclass(frozen=True)
class Budget:
    """The memory that a schedule needs, with `n_chunks` chunks to a shard."""

    work: Work
    schedule: Schedule
    n_chunks: int
    #: Whether sums of late samples are kept beside the counts.
    averages: bool = False

    def chunk_bytes(self, states: int | None = None) -> int:
        """Of a mean chunk with so many states, or by default of all that a resident one takes.

        A pure task holds three states: its input, its output and a spare.
        """
        work = self.work
        resident = work.token_bytes(3) + work.kept_bytes(self.schedule)
        n_bytes = resident if states is None else work.token_bytes(states)
        return n_bytes // (self.schedule.n_shards * self.n_chunks)

    @property
    def workspace_bytes(self) -> int:
        """Three chunks in flight and a sparse product. Setting a chunk up takes less."""
        items = self.work.n_items // (self.schedule.n_shards * self.n_chunks)
        return 3 * self.chunk_bytes(states=1) + 8 * min(items, TOKENS_AT_ONCE)

    @property
    def _sum_bytes(self) -> int:
        """Of a shard's part of the average: two sums, at 8 bytes a nonzero count."""
        work = self.work
        nonzero = min(work.n_words * work.n_topics, 4 * work.n_tokens)
        return self.averages * 16 * nonzero // min(self.schedule.n_blocks, self.schedule.n_shards)

    def _spare_bytes(self, shards_here: int, room: Capacity) -> int:
        """What each shard has on the device for its tokens."""
        shared = max((room.device or 0) - self.workspace_bytes, 0) // shards_here
        return max(shared - self.work.model_bytes(self.schedule) - self._sum_bytes, 0)

    @property
    def _state_bytes(self) -> int:
        return self.n_chunks * (self.chunk_bytes(states=1) - self.chunk_bytes(states=0))

    def holds_states(self, shards_here: int, room: Capacity) -> bool:
        """Whether the states of streamed chunks stay on the device during a window.

        Otherwise they cross the bus both ways in every epoch, so they come before whole chunks.
        """
        spare, whole = self._spare_bytes(shards_here, room), self.n_chunks * self.chunk_bytes()
        return self.schedule.n_shards > 1 and 0 < self._state_bytes <= spare < whole

    def resident_chunks(self, shards_here: int, room: Capacity) -> int:
        """How many of each shard's chunks stay on the device of a worker; the rest are streamed.

        Raises
        ------
        DeviceError
            If the work cannot fit even so.
        """
        work, model, resident = self.work, shards_here * self.work.model_bytes(self.schedule), 0
        if room.device is not None:
            workspace = self.workspace_bytes
            if model + workspace > room.device:
                raise DeviceError(
                    f"a worker needs {format_bytes(model)} for {work.n_words:,} words by "
                    f"{work.n_topics:,} topics and {format_bytes(workspace)} to stream tokens, but "
                    f"may use {format_bytes(room.device)} of its GPU; raise memory_limit, prune "
                    "the vocabulary, or use more workers and n_shards, with schedule='auto'"
                )
            held = self._state_bytes if self.holds_states(shards_here, room) else 0
            fitting = (self._spare_bytes(shards_here, room) - held) // max(self.chunk_bytes(), 1)
            if room.unspilled:  # streaming overlaps with sampling, and spilling does not
                results = max(room.unspilled - model - shards_here * self._sum_bytes, 0)
                fitting = min(fitting, results // max(shards_here * self.chunk_bytes(states=2), 1))
            resident, model = min(self.n_chunks, int(fitting)), 0
        streamed = shards_here * (self.n_chunks - resident) * self.chunk_bytes(states=2)
        on_host = _PROCESS_BYTES[work.device] + model + streamed
        if on_host > room.host:
            raise DeviceError(
                f"a worker needs {format_bytes(on_host)} of host memory for its share of "
                f"{work.n_tokens:,} tokens, {work.n_words:,} words and {work.n_topics:,} topics, "
                f"but may use {format_bytes(room.host)} before Dask pauses it; use more workers, "
                "or give each more memory"
            )
        return resident


def _seconds(work: Work, schedule: Schedule, room: Capacity, sampling: float) -> float:
    """Of a sweep in which each shard samples for so long, or infinity if the shards do not fit."""
    budget = Budget(work, schedule, work.chunks_per_shard(schedule.n_shards))
    try:
        resident = budget.resident_chunks(1, room)
    except DeviceError:
        return np.inf
    seconds = work.sweep_seconds(schedule, sampling, BYTES_PER_SECOND)
    if room.device is None or resident == budget.n_chunks:
        return seconds
    states_cross_each_epoch = not budget.holds_states(1, room)
    return seconds * (2 + states_cross_each_epoch * (schedule.n_blocks - 1) / 4)


def _best_of(work: Work, n_shards: int, room: Capacity) -> Schedule:
    """The schedule with the largest rings, of those that fit and are nearly the fastest.

    The workers' speed has no say, so that a number of shards gives one model on any that hold it.
    """
    schedules = [work.schedule(name, n_shards) for name in names(n_shards)]
    sampling = work.sampling_seconds(n_shards)
    if sampling < HOP_SECONDS:  # such shards are not for speed
        return schedules[0]
    seconds = [_seconds(work, one, room, sampling) for one in schedules]
    pairs = zip(schedules, seconds, strict=True)
    return next(one for one, own in pairs if own <= min(seconds) * _RING_ALLOWANCE)


def best_schedule(work: Work, name: str, n_shards: int | None, rooms: list[Capacity]) -> Schedule:
    """The schedule that fits and should be fastest, as far as its name and shards are not given.

    It has one shard a worker at most, unless told otherwise.
    """
    room = min(rooms, key=lambda room: room.device or room.host)
    alone = work.sampling_seconds(min(room.speed for room in rooms))
    n_processors = len({room.card or index for index, room in enumerate(rooms)})

    def of(n_shards: int) -> Schedule:
        if name != "auto":
            return work.schedule(name, n_shards)
        n_sharing = -(-n_shards // len(rooms))
        share = room._replace(
            host=room.host // n_sharing, device=room.device and room.device // n_sharing
        )
        return _best_of(work, n_shards, share)

    def seconds(schedule: Schedule) -> float:
        sampling = alone / min(schedule.n_shards, n_processors)
        return _seconds(work, schedule, room, sampling) * (_MARGIN if schedule.n_shards > 1 else 1)

    if n_shards is not None:
        return of(n_shards)
    best = min(map(of, range(1, min(len(rooms), work.n_docs) + 1)), key=seconds)
    return best if seconds(best) < np.inf else of(len(rooms))
