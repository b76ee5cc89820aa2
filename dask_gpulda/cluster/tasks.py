"""A fit's tasks, but for sampling. Each is pure: Dask may spill, copy or retry any of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda.backend import make_sampler, twin
from dask_gpulda.base.cells import Cells, stack
from dask_gpulda.base.devices import Array, DeviceName, array_module, device_of, to_host
from dask_gpulda.base.rows import nonzeros
from dask_gpulda.cluster import wire
from dask_gpulda.cluster.parts import make_chunk
from dask_gpulda.cluster.visit import Block, Shard, add_counts
from dask_gpulda.sampling import averaging, histograms
from dask_gpulda.sampling.averaging import SampleSum
from dask_gpulda.sampling.histograms import Statistics
from dask_gpulda.sampling.hooks import Recount, Survey
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.protocol import Column, Settings, Tokens

Task = Callable[..., Any]


def part(value: Any, *path: int) -> Any:
    """One item of a result, so that only it is sent to the task that needs it."""
    for index in path:
        value = value[index]
    return value


def sent(shard: Shard) -> Block | None:
    return shard.sent


def total(block: Block) -> np.ndarray:
    return block.total


def prepare(
    settings: Settings,
    stretches: list[tuple[Cells, np.ndarray]],
    first_row: int,
    slots: np.ndarray,
    resident: bool,
    column_names: tuple[str, ...],
    columns: list[Column],
) -> Tokens:
    cells = stack([cells for cells, _ in stretches])
    lengths = np.concatenate([lengths for _, lengths in stretches])
    chunk = make_chunk(cells, lengths, first_row, slots, settings.block_edges, settings.device)
    chunk = chunk._replace(columns=dict(zip(column_names, columns, strict=True)))
    return twin(settings.device).memory.store(make_sampler(settings).prepare(chunk), resident)


def loads(settings: Settings, chunks: list[Tokens], shard: Shard) -> np.ndarray:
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


def with_totals(
    settings: Settings, chunks: list[Tokens], shard: Shard, totals: np.ndarray
) -> Shard:
    """The shard, having seen these column sums of each block."""
    return Shard(shard.states, totals)


def place(settings: Settings, chunks: list[Tokens], shard: Shard) -> Shard:
    """A saved or moved shard, with its states put where their tokens are."""
    memory = twin(settings.device).memory
    pairs = zip(chunks, shard.states, strict=True)
    return Shard([memory.store(s, memory.is_resident(tokens)) for tokens, s in pairs], shard.totals)


def relabel(settings: Settings, chunks: list[Tokens], shard: Shard, hook: Recount) -> Shard:
    states = twin(settings.device).memory.update(chunks, shard.states, hook.relabel, in_place=False)
    return Shard(states, shard.totals)


def release_memory(device: DeviceName) -> None:
    twin(device).memory.release()


def host_copy(shard: Shard) -> Shard:
    return Shard([to_host(state) for state in shard.states], shard.totals)


def _zeros(settings: Settings, n_words: int) -> Array:
    method = METHODS[settings.method]
    shape = n_words, method.width(settings.n_topics)
    return twin(settings.device).xp.zeros(shape, method.dtype)


def count(
    settings: Settings, chunks: list[Tokens], shard: Shard, first: int, end: int, alone: bool
) -> Block:
    """One shard's counts of the words from `first` to `end`."""
    word_topic = _zeros(settings, end - first)
    add_counts(make_sampler(settings), chunks, shard.states, first, word_topic)
    return Block((wire.wrap if alone else wire.pack)(word_topic), _column_sums(word_topic))


def add(parts: list[Block]) -> Block:
    """The exact sum of the parts."""
    with twin(device_of(parts[0].counts.extra)).memory.beside_transfers(urgent=True):
        word_topic = wire.unpack(parts[0].counts)
        for other in parts[1:]:
            wire.add_to(word_topic, other.counts)
        return Block(wire.pack(word_topic), np.sum([other.total for other in parts], axis=0))


def add_guide(settings: Settings, block: Block, guide: sparse.csr_matrix, alone: bool) -> Block:
    """The block with whole counts that no token accounts for: earlier fits' and seed words'."""
    word_topic, entries = wire.unpack(block.counts), guide.tocoo()
    xp = array_module(word_topic)
    values = entries.data.astype(word_topic.dtype) * METHODS[settings.method].unit
    places = np.ravel_multi_index((entries.row, entries.col), word_topic.shape)
    word_topic.reshape(-1)[xp.asarray(places)] += xp.asarray(values)
    return Block((wire.wrap if alone else wire.pack)(word_topic), _column_sums(word_topic))


def _column_sums(word_topic: Array) -> np.ndarray:
    return to_host(word_topic.sum(axis=0, dtype=np.int64))


def doc_statistics(settings: Settings, chunks: list[Tokens], shard: Shard) -> Statistics:
    sampler, code = make_sampler(settings), twin(settings.device)
    found = code.memory.read(
        chunks, shard.states, lambda *chunk: code.statistics.of_documents(sampler.doc_topic(*chunk))
    )
    return histograms.merge([histograms.NOTHING, *found])


def survey_sums(
    settings: Settings, chunks: list[Tokens], shard: Shard, survey: Survey, priors: Priors
) -> tuple[np.ndarray, ...]:
    sampler, memory = make_sampler(settings), twin(settings.device).memory
    return add_sums(
        memory.read(chunks, shard.states, partial(survey.of_chunk, sampler, priors=priors))
    )


def add_sums(parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    """The sum of each field, in the parts' order. A shard with no documents has no fields."""
    return tuple(sum(rest, first) for first, *rest in zip(*filter(None, parts), strict=True))


def word_statistics(settings: Settings, block: Block) -> Statistics:
    counts, unit = wire.view(block.counts)[:, : settings.n_topics], METHODS[settings.method].unit
    whole = counts if unit == 1 else (counts + unit // 2) // unit
    return twin(settings.device).statistics.of_words(whole)


def in_tokens(settings: Settings, totals: list[np.ndarray]) -> np.ndarray:
    """Each topic's tokens, from the column sums of each block."""
    return np.sum(totals, axis=0)[: settings.n_topics] / METHODS[settings.method].unit


def add_sample(samples: SampleSum, block: Block, weight: int) -> SampleSum:
    counts = wire.view(block.counts)
    return averaging.added(samples, counts, weight, twin(device_of(counts)).statistics.add_sample)


def mean(samples: SampleSum, block: Block, last_weight: int) -> sparse.csr_matrix:
    """A block's mean counts, with its present ones as the last sample."""
    if last_weight:
        samples = add_sample(samples, block, last_weight)
    n_words, n_topics = block.counts.shape
    return averaging.mean(samples, (n_words, n_topics))


def sparse_counts(settings: Settings, block: Block) -> sparse.csr_matrix:
    """A block's counts as a SciPy matrix, in the method's units."""
    return nonzeros(wire.view(block.counts)[:, : settings.n_topics])
