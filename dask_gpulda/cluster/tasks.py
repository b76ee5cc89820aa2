"""The tasks that both schedules use. Each is pure: Dask may spill, copy or retry any of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda.backend import make_sampler, twin
from dask_gpulda.base.cells import Cells, stack
from dask_gpulda.base.devices import Array, DeviceName, array_module, device_of, to_host
from dask_gpulda.cluster import wire
from dask_gpulda.cluster.parts import make_chunk
from dask_gpulda.cluster.visit import Block, Shard
from dask_gpulda.sampling import histograms
from dask_gpulda.sampling.histograms import Statistics
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.protocol import Settings, Tokens

#: Entries of a block that are searched for nonzeros at once, to bound the indices' memory.
_ENTRIES_AT_ONCE = 1 << 24


def part(value: Any, *path: int) -> Any:
    """One item of a result, so that only it is sent to the task that needs it."""
    for index in path:
        value = value[index]
    return value


def sent(shard: Shard, index: int) -> Block:
    return shard.sent[index]


def total(block: Block) -> np.ndarray:
    return block.total


def prepare(
    settings: Settings,
    stretches: list[tuple[Cells, np.ndarray]],
    first_row: int,
    slots: np.ndarray,
    resident: bool,
) -> Tokens:
    cells = stack([cells for cells, _ in stretches])
    lengths = np.concatenate([lengths for _, lengths in stretches])
    chunk = make_chunk(cells, lengths, first_row, slots, settings.block_edges, settings.device)
    return twin(settings.device).memory.store(make_sampler(settings).prepare(chunk), resident)


def loads(settings: Settings, chunks: list[Tokens]) -> np.ndarray:
    sampler = make_sampler(settings)
    return sum((sampler.loads(tokens) for tokens in chunks), np.zeros(settings.n_blocks))


def start(settings: Settings, chunks: list[Tokens]) -> Shard:
    """A shard before the first sweep, still without its totals."""
    memory, sampler = twin(settings.device).memory, make_sampler(settings)
    states = [
        memory.store(sampler.start(memory.store(tokens, True)), memory.is_resident(tokens))
        for tokens in chunks
    ]
    return Shard(states, np.empty(0, np.int64))


def with_totals(settings: Settings, shard: Shard, totals: np.ndarray) -> Shard:
    """The shard, having seen these column sums of each block."""
    return Shard(shard.states, totals.reshape(settings.n_blocks, -1, totals.shape[1]).sum(axis=1))


def place(settings: Settings, chunks: list[Tokens], shard: Shard) -> Shard:
    """A saved or moved shard, with its states put where their tokens are."""
    memory = twin(settings.device).memory
    pairs = zip(chunks, shard.states, strict=True)
    return Shard([memory.store(s, memory.is_resident(tokens)) for tokens, s in pairs], shard.totals)


def release_memory(device: DeviceName) -> None:
    twin(device).memory.release()


def host_copy(shard: Shard) -> Shard:
    return Shard([to_host(state) for state in shard.states], shard.totals)


def _zeros(settings: Settings, n_words: int) -> Array:
    method = METHODS[settings.method]
    shape = n_words, method.width(settings.n_topics)
    return twin(settings.device).xp.zeros(shape, method.dtype)


def add_counts(
    settings: Settings, chunks: list[Tokens], states: list[Array], first: int, word_topic: Array
) -> None:
    sampler = make_sampler(settings)
    twin(settings.device).memory.read(
        chunks, states, lambda tokens, state: sampler.add_counts(tokens, state, first, word_topic)
    )


def count(
    settings: Settings, chunks: list[Tokens], shard: Shard, first: int, end: int, alone: bool
) -> Block:
    """One shard's counts of the words from `first` to `end`."""
    word_topic = _zeros(settings, end - first)
    add_counts(settings, chunks, shard.states, first, word_topic)
    return Block((wire.wrap if alone else wire.pack)(word_topic), _column_sums(word_topic))


def add(parts: list[Block]) -> Block:
    """The exact sum of the parts."""
    with twin(device_of(parts[0].counts.extra)).memory.beside_transfers(urgent=True):
        word_topic = wire.unpack(parts[0].counts)
        for other in parts[1:]:
            wire.add_to(word_topic, other.counts)
        return Block(wire.pack(word_topic), np.sum([other.total for other in parts], axis=0))


def add_base(settings: Settings, block: Block, base: sparse.csr_matrix) -> Block:
    """The block with whole counts that no token accounts for: earlier fits' and seed words'."""
    word_topic, entries = wire.unpack(block.counts), base.tocoo()
    xp = array_module(word_topic)
    values = entries.data.astype(word_topic.dtype) * METHODS[settings.method].unit
    word_topic[xp.asarray(entries.row), xp.asarray(entries.col)] += xp.asarray(values)
    return Block(wire.pack(word_topic), _column_sums(word_topic))


def _column_sums(word_topic: Array) -> np.ndarray:
    return to_host(word_topic.sum(axis=0, dtype=np.int64))


def doc_statistics(settings: Settings, chunks: list[Tokens], shard: Shard) -> Statistics:
    sampler, code = make_sampler(settings), twin(settings.device)
    found = code.memory.read(
        chunks, shard.states, lambda *chunk: code.statistics.of_documents(sampler.doc_topic(*chunk))
    )
    return histograms.merge([histograms.NOTHING, *found])


def word_statistics(settings: Settings, block: Block) -> Statistics:
    counts, unit = wire.view(block.counts)[:, : settings.n_topics], METHODS[settings.method].unit
    whole = counts if unit == 1 else (counts + unit // 2) // unit
    return twin(settings.device).statistics.of_words(whole)


def in_tokens(settings: Settings, totals: list[np.ndarray]) -> np.ndarray:
    """Each topic's tokens, from the column sums of each block."""
    return np.sum(totals, axis=0)[: settings.n_topics] / METHODS[settings.method].unit


def sparse_counts(settings: Settings, block: Block) -> sparse.csr_matrix:
    """A block's counts as a SciPy matrix, in the method's units."""
    counts = wire.view(block.counts)[:, : settings.n_topics]
    xp, step = array_module(counts), max(1, _ENTRIES_AT_ONCE // settings.n_topics)
    parts = [sparse.csr_matrix((0, settings.n_topics), dtype=counts.dtype)]
    for first in range(0, len(counts), step):
        rows = counts[first : first + step]
        words, topics = xp.nonzero(rows)
        starts = xp.searchsorted(words, xp.arange(len(rows) + 1))
        arrays = rows[words, topics], topics.astype(np.int32), starts.astype(np.int32)
        parts.append(sparse.csr_matrix(tuple(map(to_host, arrays)), shape=rows.shape))
    return sparse.vstack(parts, format="csr")
