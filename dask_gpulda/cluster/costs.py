"""The time and memory that a fit needs, from its sizes alone. See `docs/sizing.md`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import dask
import numpy as np
from dask.utils import format_bytes
from distributed import Worker
from distributed.system import MEMORY_LIMIT

from dask_gpulda.backend import METHODS, Method, twin
from dask_gpulda.base.client import default_threads
from dask_gpulda.base.devices import DeviceName
from dask_gpulda.errors import DeviceError
from dask_gpulda.sampling.assignments import TOKENS_AT_ONCE

#: A chunk has about this many tokens at most, and fewer where its state would pass `CHUNK_BYTES`.
CHUNK_TOKENS = 1 << 26
CHUNK_BYTES = 1 << 30
#: A model of this many counts has chunks twice as large, since every chunk reads all of it.
_LARGE_MODEL = 1 << 29

#: PLDA's merge is shared among at most this many workers; its tasks grow with shards times this.
MERGE_BLOCKS = 8

#: From the end of a task to the start of one that needs its result on another worker, without the
#: bytes' own time; and how long the workers stand idle while the scheduler takes a task in.
_HOP_SECONDS, _TASK_SECONDS = 0.025, 0.0005
#: What each further block adds to the sampling, since it cuts every document once more. A CPU gains
#: as much from its cache.
_BLOCK_SHARE = {"cpu": 0.0, "cuda": 0.05}
#: For PLDA's copying, subtracting and merging.
_COUNTS_PER_SECOND = {"cpu": 6e7, "cuda": 4e9}
#: Between two workers over TCP.
_BYTES_PER_SECOND = 0.5e9

#: Host memory for Python and its libraries, and on a GPU for CUDA's and for CuPy's pinned staging.
_PROCESS_BYTES = {"cpu": 300 << 20, "cuda": 1 << 30}

#: With fewer tokens in a task, a second block for each shard costs more in tasks than it hides.
_TOKENS_TO_OVERLAP = {"cpu": 4_000_000, "cuda": 100_000_000}
#: A larger shard is likely to be streamed, and would pass through the GPU once for each half.
_MOST_TOKENS_TO_HALVE = 1 << 32


class Capacity(NamedTuple):
    """A worker's bytes. On the CPU there is no `device`."""

    host: int
    device: int | None
    threads: int
    #: Past this many of its results' bytes on the device, dask-cuda spills them.
    unspilled: int | None = None


def capacity(device: DeviceName, dask_worker: Worker | None = None) -> Capacity:
    """Of this process, or of the worker that `Client.run` passes; `get_worker` fails there."""
    free = twin(device, "memory").free_bytes()
    if dask_worker is None:
        return Capacity(MEMORY_LIMIT, free, default_threads())
    manager = dask_worker.memory_manager
    # Dask pauses a worker, and then kills it, at fractions of its limit.
    terminate = dask.config.get("distributed.worker.memory.terminate")
    fraction = manager.memory_pause_fraction or terminate or 1
    host = int(manager.memory_limit * fraction) if manager.memory_limit else MEMORY_LIMIT
    unspilled = getattr(getattr(dask_worker.data, "device_buffer", None), "n", None)
    return Capacity(host, free, dask_worker.state.nthreads, unspilled)


@dataclass(frozen=True)
class Work:
    """The sizes of a fit."""

    n_tokens: int
    n_cells: int
    n_docs: int
    n_words: int
    n_topics: int
    device: DeviceName = "cuda"
    schedule: str = "diagonal"
    method: str = "gibbs"
    #: A shard's chunks, once the fit has been cut.
    n_chunks: int | None = None

    @property
    def _method(self) -> Method:
        return METHODS[self.method]

    def chunks_per_shard(self, n_shards: int) -> int:
        most = CHUNK_TOKENS * (2 if self.n_words * self.n_topics >= _LARGE_MODEL else 1)
        most = min(most, CHUNK_BYTES // self._method.state_bytes(self.n_topics))
        return self.n_chunks or -(-self._items() // (n_shards * most))

    def n_blocks(self, n_shards: int) -> int:
        """How many a shard samples in turn. With twice the least, one travels meanwhile."""
        least, shard_tokens = n_shards, self.n_tokens // n_shards
        overlap = n_shards > 1
        if self.schedule == "allreduce":
            least, overlap = 1, overlap and shard_tokens <= _MOST_TOKENS_TO_HALVE
        overlap &= shard_tokens // (2 * least) >= _TOKENS_TO_OVERLAP[self.device]
        return least * (2 if overlap else 1)

    def tokens_per_second(self, threads: int) -> float:
        """Of one worker, roughly."""
        if self.device == "cuda":
            return 18e9 / max(1, self.n_topics / 128) ** 0.4
        return threads * 12e6 / max(1, self.n_topics / 128) ** 0.6

    def sweep_seconds(self, n_shards: int, threads: int = 1, network: float | None = None) -> float:
        """With a worker for each shard, and `network` bytes a second between two workers."""
        sampling = self.n_tokens / n_shards / self.tokens_per_second(threads)
        if n_shards == 1:
            return sampling
        n_blocks, n_counts = self.n_blocks(n_shards), self.n_words * self.n_topics
        busy = sampling * (1 + _BLOCK_SHARE[self.device] * (n_blocks - 1))
        packed_bytes = min(1.5 * n_counts, 8 * self.n_tokens)
        waiting = packed_bytes / (network or _BYTES_PER_SECOND) + n_blocks * _HOP_SECONDS
        if self.schedule == "allreduce":  # the changes go to a block's home, and their sum back
            busy, waiting = busy + n_counts / _COUNTS_PER_SECOND[self.device], 2 * waiting
            overlap, n_tasks = n_blocks > 1, n_shards * (n_blocks + min(n_shards, MERGE_BLOCKS))
        else:
            overlap, n_tasks = n_blocks > n_shards, 2 * n_shards * n_blocks
        seconds = max(busy, (busy + waiting) / 2) if overlap else busy + waiting
        return seconds + n_tasks * _TASK_SECONDS

    def _items(self) -> int:
        return self.n_cells if self._method.by_cell else self.n_tokens

    def chunk_bytes(self, n_shards: int, states: int = 3) -> int:
        """Of a mean chunk. A pure task holds three states: its input, its output and a spare."""
        each = self._method.token_bytes + states * self._method.state_bytes(self.n_topics)
        total = self._items() * each + self.n_docs * 20
        return total // (n_shards * self.chunks_per_shard(n_shards))

    def model_bytes(self, n_shards: int) -> int:
        """The most that one shard holds of the word-topic counts, working copies included."""
        size = self._method.width(self.n_topics) * np.dtype(self._method.dtype).itemsize
        whole = self.n_words * size
        return 4 * whole // (n_shards if self.schedule == "diagonal" else 1)

    def workspace_bytes(self, n_shards: int) -> int:
        """Three chunks in flight and a sparse product. Setting a chunk up takes less."""
        items = self._items() // (n_shards * self.chunks_per_shard(n_shards))
        return 3 * self.chunk_bytes(n_shards, states=1) + 8 * min(items, TOKENS_AT_ONCE)

    def resident_chunks(self, n_shards: int, shards_here: int, room: Capacity) -> int:
        """How many of each shard's chunks stay on the device of a worker; the rest are streamed.

        Raises
        ------
        DeviceError
            If the work cannot fit even so.
        """
        per_shard, chunk = self.chunks_per_shard(n_shards), self.chunk_bytes(n_shards)
        model, resident = shards_here * self.model_bytes(n_shards), 0
        if room.device is not None:
            workspace = self.workspace_bytes(n_shards)
            if model + workspace > room.device:
                raise DeviceError(
                    f"a worker needs {format_bytes(model)} for {self.n_words:,} words by "
                    f"{self.n_topics:,} topics and {format_bytes(workspace)} to stream tokens, but "
                    f"may use {format_bytes(room.device)} of its GPU; raise memory_limit, prune "
                    "the vocabulary, or use more workers and n_shards with schedule='diagonal'"
                )
            spare = room.device - model - workspace
            fitting = spare // max(chunk, 1)
            if room.unspilled:  # streaming overlaps with sampling, and spilling does not
                results = self.chunk_bytes(n_shards, 2)
                fitting = min(fitting, max(room.unspilled - model, 0) // max(results, 1))
            resident, model = min(per_shard, int(fitting) // shards_here), 0
        on_host = model + shards_here * (per_shard - resident) * self.chunk_bytes(n_shards, 2)
        on_host += _PROCESS_BYTES[self.device]
        if on_host > room.host:
            raise DeviceError(
                f"a worker needs {format_bytes(on_host)} of host memory for its share of "
                f"{self.n_tokens:,} tokens, {self.n_words:,} words and {self.n_topics:,} topics, "
                f"but may use {format_bytes(room.host)} before Dask pauses it; use more workers, "
                "or give each more memory"
            )
        return resident

    def best_shards(self, n_workers: int, room: Capacity) -> int:
        """The number of shards, one a worker at most, that fits and should be fastest."""

        def seconds(n_shards: int) -> float:
            try:
                resident = self.resident_chunks(n_shards, 1, room)
            except DeviceError:
                return np.inf
            streamed = room.device is not None and resident < self.chunks_per_shard(n_shards)
            # Another worker has to earn its place, since the figures are rough.
            margin = 1.2 if n_shards > 1 else 1
            return self.sweep_seconds(n_shards, room.threads) * margin * (1 + streamed)

        best = min(range(1, min(n_workers, self.n_docs) + 1), key=seconds)
        return best if seconds(best) < np.inf else n_workers
