"""The tasks that both schedules use. Each is pure: Dask may spill, copy or retry any of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda import histograms, packing
from dask_gpulda.backend import METHODS, make_sampler, twin
from dask_gpulda.cells import Cells, stack
from dask_gpulda.hardware import Array, DeviceName, array_module, to_host
from dask_gpulda.histograms import Statistics
from dask_gpulda.packing import Packed
from dask_gpulda.sampler import Priors, Sampler, Settings, Tokens
from dask_gpulda.survey import make_chunk

#: Entries of a block that are searched for nonzeros at once, to bound the indices' memory.
_ENTRIES_AT_ONCE = 1 << 24


def part(value: Any, *path: int) -> Any:
    """One item of a result, so that only it is sent to the task that needs it."""
    for index in path:
        value = value[index]
    return value


def prepare(
    settings: Settings,
    stretches: list[tuple[Cells, np.ndarray]],
    first_row: int,
    slots: np.ndarray,
    resident: bool,
) -> Tokens:
    cells = stack([cells for cells, _ in stretches])
    lengths = np.concatenate([lengths for _, lengths in stretches])
    chunk = make_chunk(cells, lengths, first_row, slots, settings.block_edges)
    return twin(settings.device, "memory").store(make_sampler(settings).prepare(chunk), resident)


def loads(settings: Settings, chunks: list[Tokens]) -> np.ndarray:
    sampler = make_sampler(settings)
    return sum((sampler.loads(tokens) for tokens in chunks), np.zeros(settings.n_blocks))


def start(settings: Settings, chunks: list[Tokens]) -> list[Array]:
    memory, sampler = twin(settings.device, "memory"), make_sampler(settings)
    return [
        memory.store(sampler.start(memory.store(tokens, True)), memory.is_resident(tokens))
        for tokens in chunks
    ]


def place(settings: Settings, chunks: list[Tokens], states: list[Array]) -> list[Array]:
    """Saved or moved states, put where their tokens are."""
    memory = twin(settings.device, "memory")
    pairs = zip(chunks, states, strict=True)
    return [memory.store(state, memory.is_resident(tokens)) for tokens, state in pairs]


def release_memory(device: DeviceName) -> None:
    twin(device, "memory").release()


def host_copy(states: list[Array]) -> list[np.ndarray]:
    return [to_host(state) for state in states]


def _zeros(settings: Settings, n_words: int) -> Array:
    method = METHODS[settings.method]
    shape = n_words, method.width(settings.n_topics)
    return twin(settings.device, "memory").xp.zeros(shape, method.dtype)


def add_counts(
    settings: Settings, chunks: list[Tokens], states: list[Array], first: int, word_topic: Array
) -> None:
    sampler = make_sampler(settings)
    twin(settings.device, "memory").read(
        chunks, states, lambda tokens, state: sampler.add_counts(tokens, state, first, word_topic)
    )


def count(
    settings: Settings, chunks: list[Tokens], states: list[Array], first: int, end: int, alone: bool
) -> Packed:
    """One shard's counts of the words from `first` to `end`."""
    word_topic = _zeros(settings, end - first)
    add_counts(settings, chunks, states, first, word_topic)
    return packing.wrap(word_topic) if alone else packing.pack(word_topic)


def add_base(settings: Settings, block: Packed, base: sparse.csr_matrix) -> Packed:
    """The block with whole counts that no token accounts for: earlier fits' and seed words'."""
    word_topic, entries = packing.unpack(block), base.tocoo()
    xp = array_module(word_topic)
    values = entries.data.astype(word_topic.dtype) * METHODS[settings.method].unit
    word_topic[xp.asarray(entries.row), xp.asarray(entries.col)] += xp.asarray(values)
    return packing.pack(word_topic)


def column_sums(word_topic: Array) -> np.ndarray:
    return to_host(word_topic.sum(axis=0, dtype=np.int64))


def block_total(block: Packed) -> np.ndarray:
    return column_sums(packing.view(block))


class Visit:
    """One task's sampling of a shard against private counts, which it changes in place."""

    def __init__(
        self,
        settings: Settings,
        chunks: list[Tokens],
        states: list[Array],
        word_topic: Array,
        topic_total: np.ndarray,
    ) -> None:
        self._memory = twin(settings.device, "memory")
        self._sampler: Sampler = make_sampler(settings)
        self._chunks, self._owns_states = chunks, False
        self._topic_total = self._memory.xp.array(topic_total)
        self.states, self.word_topic = states, word_topic

    def sample(self, block: int, priors: Priors, sweep: int) -> None:
        def work(tokens: Tokens, state: Array) -> None:
            counts = self.word_topic, self._topic_total
            self._sampler.sample(tokens, state, block, *counts, priors, sweep)

        self.states = self._memory.update(self._chunks, self.states, work, self._owns_states)
        self._owns_states = True

    def topic_total(self) -> np.ndarray:
        """On the host, so this also waits for the device."""
        return to_host(self._topic_total).copy()


def doc_statistics(settings: Settings, chunks: list[Tokens], states: list[Array]) -> Statistics:
    sampler = make_sampler(settings)
    found = twin(settings.device, "memory").read(
        chunks, states, lambda *chunk: histograms.of_documents(sampler.doc_topic(*chunk))
    )
    return histograms.merge([histograms.NOTHING, *found])


def word_statistics(settings: Settings, block: Packed) -> Statistics:
    counts, unit = packing.view(block)[:, : settings.n_topics], METHODS[settings.method].unit
    return histograms.of_words(counts if unit == 1 else (counts + unit // 2) // unit)


def in_tokens(settings: Settings, totals: np.ndarray) -> np.ndarray:
    """Each topic's tokens, from the column sums of each block."""
    return totals.sum(axis=0)[: settings.n_topics] / METHODS[settings.method].unit


def sparse_counts(settings: Settings, block: Packed) -> sparse.csr_matrix:
    """A block's counts as a SciPy matrix, in the method's units."""
    counts = packing.view(block)[:, : settings.n_topics]
    xp, step = array_module(counts), max(1, _ENTRIES_AT_ONCE // settings.n_topics)
    parts = [sparse.csr_matrix((0, settings.n_topics), dtype=counts.dtype)]
    for first in range(0, len(counts), step):
        rows = counts[first : first + step]
        words, topics = xp.nonzero(rows)
        starts = xp.searchsorted(words, xp.arange(len(rows) + 1))
        arrays = rows[words, topics], topics.astype(np.int32), starts.astype(np.int32)
        parts.append(sparse.csr_matrix(tuple(map(to_host, arrays)), shape=rows.shape))
    return sparse.vstack(parts, format="csr")
