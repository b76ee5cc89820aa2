"""The sizes of a fit, what a worker offers, and the rates that turn them into seconds.

Nothing here is timed while a fit runs, so that its choices repeat. See `docs/sizing.md`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import dask
import numpy as np
from distributed import Worker
from distributed.system import MEMORY_LIMIT

from dask_gpulda.backend import twin
from dask_gpulda.base.client import default_threads
from dask_gpulda.base.devices import DeviceName
from dask_gpulda.cluster.schedule import Schedule
from dask_gpulda.sampling import batches
from dask_gpulda.sampling.methods import METHODS

#: A chunk has about this many tokens at most, and fewer where its state would pass `CHUNK_BYTES`.
CHUNK_TOKENS = 1 << 26
CHUNK_BYTES = 1 << 30
#: A model of this many counts has chunks twice as large, since every chunk reads all of it.
_LARGE_MODEL = 1 << 29

#: What an epoch costs a worker beside its tokens, and a block's move beside its bytes.
EPOCH_SECONDS, HOP_SECONDS = 0.0005, 0.0015
#: What each of several messages that are sent at once adds.
_MESSAGE_SECONDS = 0.0005
#: Between two workers over TCP. The planner assumes no more of NCCL, so that the transport has no
#: say in the number of shards, and so none in the model.
BYTES_PER_SECOND = 1e9
#: A GPU takes as long to begin a document's piece as to sample so many tokens, with few topics and
#: with more. What a CPU loses so, it gains from its cache.
_PIECE_TOKENS = 7, 12
#: Each of several shards handles the whole model once a sweep, however few its tokens.
_COUNTS_PER_SECOND = {"cpu": 8e7, "cuda": 4e9}
#: With fewer tokens in an epoch, halving the blocks costs more than it hides.
_TOKENS_TO_OVERLAP = {"cpu": 4_000_000, "cuda": 64_000_000}
#: A larger shard is likely to be streamed, and in a ring of one would pass the GPU twice a sweep.
_MOST_TOKENS_TO_HALVE = 1 << 32

#: What is left free on the device of each of several workers, for the buffers that NCCL may make.
NCCL_BYTES = 1 << 30

#: Of the H100 on which the methods were timed: multiprocessors times hertz, and bytes a second.
_TIMED_CYCLES, _TIMED_BANDWIDTH = 132 * 1.98e9, 3.35e12


class Capacity(NamedTuple):
    """What a worker may use. On the CPU there is no `device` and no `card`."""

    #: Bytes.
    host: int
    device: int | None
    #: In threads, or in H100s.
    speed: float
    #: Past this many of its results' bytes on the device, dask-cuda spills them.
    unspilled: int | None = None
    #: The UUID of its GPU, which other workers may share.
    card: bytes | None = None


def card_speed(attributes: dict[str, int]) -> float:
    """A GPU's speed in H100s, by its arithmetic or its memory, whichever falls further short."""
    cycles = attributes["MultiProcessorCount"] * attributes["ClockRate"] * 1e3
    bandwidth = 2 * attributes["MemoryClockRate"] * 1e3 * attributes["GlobalMemoryBusWidth"] / 8
    return min(cycles / _TIMED_CYCLES, bandwidth / _TIMED_BANDWIDTH)


def capacity(device: DeviceName, dask_worker: Worker | None = None) -> Capacity:
    """Of this process, or of the worker that `Client.run` passes; `get_worker` fails there."""
    room = Capacity(MEMORY_LIMIT, twin(device).memory.free_bytes(), default_threads())
    if dask_worker is not None:
        manager = dask_worker.memory_manager
        # Dask pauses a worker, and then kills it, at fractions of its limit.
        terminate = dask.config.get("distributed.worker.memory.terminate")
        fraction = manager.memory_pause_fraction or terminate or 1
        room = room._replace(
            host=int((manager.memory_limit or 0) * fraction) or MEMORY_LIMIT,
            speed=dask_worker.state.nthreads,
            unspilled=getattr(getattr(dask_worker.data, "device_buffer", None), "n", None),
        )
    if device == "cuda":
        import cupy

        card = cupy.cuda.Device()
        uuid = cupy.cuda.runtime.getDeviceProperties(card.id)["uuid"]
        room = room._replace(speed=card_speed(card.attributes), card=uuid)
    return room


def _together(busy: float, moving: float, overlapping: bool) -> float:
    """The seconds of a sweep that samples for `busy` and moves counts for `moving`."""
    return max(busy, (busy + moving) / 2) if overlapping else busy + moving


@dataclass(frozen=True)
class Work:
    """All that a fit's costs depend on, before it is cut into shards."""

    n_tokens: int
    n_cells: int
    n_docs: int
    n_words: int
    n_topics: int
    device: DeviceName = "cuda"
    method: str = "gibbs"
    #: What the document prior keeps for each document.
    prior_bytes: int = 0

    @property
    def n_items(self) -> int:
        """The tokens or cells that have a state."""
        return self.n_cells if METHODS[self.method].by_cell else self.n_tokens

    @property
    def count_bytes(self) -> int:
        """Of all the word-topic counts."""
        method = METHODS[self.method]
        return self.n_words * method.width(self.n_topics) * np.dtype(method.dtype).itemsize

    def chunks_per_shard(self, n_shards: int) -> int:
        most = CHUNK_TOKENS * (2 if self.n_words * self.n_topics >= _LARGE_MODEL else 1)
        most = min(most, CHUNK_BYTES // METHODS[self.method].state_bytes(self.n_topics))
        return -(-self.n_items // (n_shards * most))

    def kept_bytes(self, schedule: Schedule) -> int:
        """Of the documents' counts, where a GPU keeps them between the blocks of a window."""
        cut = self.device == "cuda" and self.method == "gibbs" and schedule.n_blocks > 1
        keeps = cut and batches.keeps_counts(self.n_topics, self.n_tokens, self.n_docs)
        return keeps * self.n_docs * batches.kept_bytes(self.n_topics)

    def token_bytes(self, n_states: int) -> int:
        """Of all the tokens, with so many copies of their state."""
        method = METHODS[self.method]
        each = method.token_bytes + n_states * method.state_bytes(self.n_topics)
        return self.n_items * each + self.n_docs * (20 + self.prior_bytes)

    def schedule(self, name: str, n_shards: int) -> Schedule:
        """The schedule of this name, with two blocks a shard if its epochs are long enough."""
        plain = Schedule(name, n_shards)
        in_epoch = self.n_tokens // (2 * n_shards * plain.ring_size)
        too_large = plain.ring_size == 1 and self.n_tokens // n_shards > _MOST_TOKENS_TO_HALVE
        overlaps = n_shards > 1 and in_epoch >= _TOKENS_TO_OVERLAP[self.device] and not too_large
        return Schedule(name, n_shards, lag=2) if overlaps else plain

    def model_bytes(self, schedule: Schedule) -> int:
        """The most that one shard holds of the word-topic counts, working copies included."""
        n_copies = 6 if min(schedule.ring_size, schedule.n_rings) > 1 else 4
        return n_copies * self.count_bytes // schedule.ring_size

    def sampling_seconds(self, speed: float) -> float:
        """Of a sweep as one block, at a `Capacity.speed`."""
        per_second, power = METHODS[self.method].speed[self.device]
        return float(self.n_items * max(1, self.n_topics / 128) ** power / (per_second * speed))

    def slowing(self, n_blocks: int) -> float:
        """How many times as long the sampling takes in `n_blocks` as in one."""
        if self.device == "cpu":
            return 1.0
        length, n_distinct = self.n_tokens / self.n_docs, max(self.n_cells / self.n_docs, 1)
        n_pieces = n_blocks * (1 - (1 - 1 / n_blocks) ** n_distinct)
        each = _PIECE_TOKENS[self.n_topics > batches.FEW_TOPICS]
        return float((length + each * n_pieces) / (length + each))

    @property
    def handling_seconds(self) -> float:
        """For one of several shards to copy, pack and unpack the whole model."""
        return self.n_words * self.n_topics / _COUNTS_PER_SECOND[self.device]

    def busy_seconds(self, sampling: float, n_blocks: int) -> float:
        """Of one of several shards in a sweep, whose tokens as one block would take `sampling`."""
        return sampling * self.slowing(n_blocks) + n_blocks * EPOCH_SECONDS + self.handling_seconds

    def moving_seconds(self, network: float, changes: bool = False) -> float:
        """For all the counts, or a sweep's changes to them, to cross the network once, packed."""
        if METHODS[self.method].unit != 1:
            return self.count_bytes / network
        n_counts = self.n_words * self.n_topics
        # A count takes a byte, and 8 more if it is large. A change is about its count's root.
        n_large = self.n_tokens / (256**2 if changes else 256)
        packed = min(8 * self.n_tokens, n_counts + 8 * n_large, self.count_bytes)
        return packed / network

    def sweep_seconds(self, schedule: Schedule, sampling: float, network: float) -> float:
        """With a worker for each shard, and `network` bytes a second between two workers.

        `sampling` is the seconds that a shard's tokens would take if they were one block.
        """
        if schedule.n_shards == 1:
            return sampling
        size, overlapping = schedule.ring_size, schedule.lag > 1
        # All are for one of a ring's `size` turns, in each of which a shard has `lag` blocks.
        busy = self.busy_seconds(sampling, schedule.n_blocks) / size
        crossing, hop = self.moving_seconds(network) / size, schedule.lag * HOP_SECONDS
        sending = crossing + hop if size > 1 else 0
        ordinary = _together(busy, sending, overlapping)
        if schedule.n_rings == 1:
            return size * ordinary
        # Each of the other rings gets a part of the changes, all at once, and then a part's sum.
        n_others = schedule.n_rings - 1
        parts = self.moving_seconds(network, changes=True) / size * n_others / schedule.n_rings
        summing = 2 * (parts + hop + n_others * schedule.lag * _MESSAGE_SECONDS)
        return (size - 1) * ordinary + _together(busy, summing, overlapping) + sending
