"""Whether a fit's shards fit their workers' memory, and how many shards are best."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from dask.utils import format_bytes

from dask_gpulda.cluster.costs import BYTES_PER_SECOND, Capacity, Work
from dask_gpulda.cluster.schedules import make_schedule
from dask_gpulda.cluster.schedules.protocol import Schedule
from dask_gpulda.errors import DeviceError
from dask_gpulda.sampling.assignments import TOKENS_AT_ONCE

#: Host memory for Python and its libraries, and on a GPU for CUDA's and for CuPy's pinned staging.
_PROCESS_BYTES = {"cpu": 300 << 20, "cuda": 1 << 30}
#: Another worker has to earn its place, since the figures are rough.
_MARGIN = 1.2


@dataclass(frozen=True)
class Budget:
    """The memory that a schedule needs, with `n_chunks` chunks to a shard."""

    schedule: Schedule
    n_chunks: int
    #: Whether sums of late samples are kept beside the counts.
    averages: bool = False

    def chunk_bytes(self, states: int = 3) -> int:
        """Of a mean chunk. A pure task holds three states: its input, its output and a spare."""
        return self.schedule.work.token_bytes(states) // (self.schedule.n_shards * self.n_chunks)

    @property
    def workspace_bytes(self) -> int:
        """Three chunks in flight and a sparse product. Setting a chunk up takes less."""
        items = self.schedule.work.n_items // (self.schedule.n_shards * self.n_chunks)
        return 3 * self.chunk_bytes(states=1) + 8 * min(items, TOKENS_AT_ONCE)

    @property
    def _sum_bytes(self) -> int:
        """Of a shard's part of the average: two sums, at 8 bytes a nonzero count."""
        work = self.schedule.work
        nonzero = min(work.n_words * work.n_topics, 4 * work.n_tokens)
        return self.averages * 16 * nonzero // self.schedule.n_shards

    def _spare_bytes(self, shards_here: int, room: Capacity) -> int:
        """What each shard has on the device for its tokens."""
        shared = max((room.device or 0) - self.workspace_bytes, 0) // shards_here
        return max(shared - self.schedule.model_bytes - self._sum_bytes, 0)

    @property
    def _state_bytes(self) -> int:
        return self.n_chunks * (self.chunk_bytes(states=1) - self.chunk_bytes(states=0))

    def holds_states(self, shards_here: int, room: Capacity) -> bool:
        """Whether the states of streamed chunks stay on the device during a ring's window.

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
        work, model, resident = self.schedule.work, shards_here * self.schedule.model_bytes, 0
        if room.device is not None:
            workspace = self.workspace_bytes
            if model + workspace > room.device:
                raise DeviceError(
                    f"a worker needs {format_bytes(model)} for {work.n_words:,} words by "
                    f"{work.n_topics:,} topics and {format_bytes(workspace)} to stream tokens, but "
                    f"may use {format_bytes(room.device)} of its GPU; raise memory_limit, prune "
                    "the vocabulary, or use more workers and n_shards with schedule='diagonal'"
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


def best_shards(work: Work, schedule_name: str, rooms: list[Capacity]) -> int:
    """The number of shards, one a worker at most, that fits and should be fastest."""
    room = min(rooms, key=lambda room: room.device or room.host)
    alone = work.sampling_seconds(min(room.speed for room in rooms))
    n_processors = len({room.card or index for index, room in enumerate(rooms)})

    def seconds(n_shards: int) -> float:
        schedule = make_schedule(schedule_name, work, n_shards)
        budget = Budget(schedule, work.chunks_per_shard(n_shards))
        try:
            resident = budget.resident_chunks(1, room)
        except DeviceError:
            return np.inf
        streamed = room.device is not None and resident < budget.n_chunks
        sweep = schedule.sweep_seconds(alone / min(n_shards, n_processors), BYTES_PER_SECOND)
        return sweep * (_MARGIN if n_shards > 1 else 1) * (1 + streamed)

    best = min(range(1, min(len(rooms), work.n_docs) + 1), key=seconds)
    return best if seconds(best) < np.inf else len(rooms)
