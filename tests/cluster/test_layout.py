"""Shards, blocks, the diagonal order, and the forms in which counts are kept."""

import dataclasses

import numpy as np
import pytest
from dask.sizeof import sizeof
from distributed.protocol import deserialize, serialize
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dask_gpulda.backend import make_sampler, twin
from dask_gpulda.base.devices import device_of, to_host
from dask_gpulda.cluster import costs, tasks, wire
from dask_gpulda.cluster.parts import joint_fingerprint, make_chunk, scan
from dask_gpulda.cluster.visit import Block, Shard
from dask_gpulda.sampling import batches, cuts
from dask_gpulda.sampling.protocol import Settings
from tests.corpora import zipfian

seeded = settings(derandomize=True, deadline=None, max_examples=60)


@seeded
@given(st.integers(1, 12), st.integers(1, 2))
def test_no_two_shards_share_a_block_in_an_epoch_and_each_meets_every_block(n_shards, each):
    n_blocks = n_shards * each
    order = np.array([cuts.diagonal(epoch, n_shards, n_blocks) for epoch in range(n_blocks)])
    assert all(len(set(epoch)) == n_shards for epoch in order)
    assert all(sorted(visits) == list(range(n_blocks)) for visits in order.T)


@seeded
@given(st.lists(st.integers(0, 1000), min_size=1, max_size=80), st.integers(1, 9))
def test_blocks_differ_by_at_most_one_word(frequency, n_blocks):
    frequency = np.array(frequency)
    blocks = cuts.word_blocks(frequency, n_blocks)
    assert np.ptp(np.bincount(blocks, frequency, n_blocks)) <= frequency.max()
    slots, edges = cuts.number_by_block(blocks, n_blocks)
    assert sorted(slots) == list(range(len(frequency)))
    assert np.array_equal(np.searchsorted(edges, slots, side="right") - 1, blocks)


def test_a_large_zipfian_vocabulary_is_cut_evenly_in_tokens_and_in_words():
    frequency = 10**7 // np.arange(30, 100_030)
    blocks = cuts.word_blocks(frequency, 16)
    for sizes in (np.bincount(blocks, frequency), np.bincount(blocks)):
        assert sizes.max() < 1.001 * sizes.mean()


def test_balance_is_the_ideal_time_over_the_sum_of_each_epochs_longest_task():
    assert cuts.balance(np.array([[4, 1], [3, 2]])) == pytest.approx(5 / (4 + 3))


@seeded
@given(st.lists(st.integers(0, 300), max_size=6))
def test_the_fingerprint_ignores_partitions_and_notices_order(rows):
    def fingerprint(*parts):
        return joint_fingerprint([scan([part], 400, "gibbs", "cpu").summary for part in parts])

    counts, edges = zipfian(), [0, *sorted(rows), 300]
    parts = [counts[first:end] for first, end in zip(edges, edges[1:], strict=False)]
    assert fingerprint(*parts) == fingerprint(counts.astype(np.float32))
    assert fingerprint(counts) != fingerprint(counts[1:], counts[:1])


@seeded
@given(st.integers(0, 1000), st.integers(1, 4), st.sampled_from([3, 60, 3000]), st.booleans())
def test_pieces_cover_each_token_once_and_with_few_topics_only_long_documents_repeat_in_a_batch(
    seed, n, length, few
):
    part = scan([zipfian(20, 50, length, seed)], 50, "gibbs", "cpu")
    slots, edges = cuts.number_by_block(cuts.word_blocks(part.sums.frequency, n), n)
    chunk = make_chunk(part.cells, np.diff(part.ends), 0, slots, edges)
    settings = Settings("cpu", "gibbs", batches.FEW_TOPICS + (not few), 50, 0, edges)
    tokens = make_sampler(settings).prepare(chunk)
    covered = np.zeros(len(tokens.words), int)
    for block in range(n):
        for first, end in tokens.batches(block):
            batch = tokens.pieces[first:end]
            short = batch[batch[:, 3] < 0, 0]
            assert len(set(short)) == len(short) or not few
            for doc, start, stop, _ in batch:
                covered[start:stop] += 1
                assert tokens.doc_start[doc] <= start < stop <= tokens.doc_start[doc + 1]
                assert edges[block] <= tokens.words[start] <= tokens.words[stop - 1]
                assert tokens.words[stop - 1] < edges[block + 1]
    assert (covered == 1).all()


def test_a_large_corpus_with_many_topics_is_one_batch_and_a_small_one_never():
    work = costs.Work(10**8, 6 * 10**7, 300_000, 100_000, 10_000)
    assert (
        work.chunks_per_shard(1) == 1 < dataclasses.replace(work, n_topics=128).chunks_per_shard(1)
    )
    assert batches.batch_shape(10**8, 1, dense=False) == (1, batches.LONGEST_PIECE)
    assert batches.batch_shape(10**6, 1, dense=False)[0] > 1


@seeded
@given(st.data(), st.sampled_from([100, 200, 300, 34_000, 2**30]))
def test_blocks_of_any_counts_come_back_and_sum_exactly(data, largest):
    counts = arrays(np.int32, (6, 9), elements=st.integers(-largest, largest - 1))
    a, b = data.draw(counts), data.draw(counts)
    assert np.array_equal(wire.unpack(wire.pack(a)), a)
    both = tasks.add([Block(wire.pack(a), a.sum(axis=0)), Block(wire.wrap(b), b.sum(axis=0))])
    assert np.array_equal(wire.view(both.counts), a + b)
    assert np.array_equal(both.total, (a + b).sum(axis=0))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("n_words", [0, 1, 9000])
@pytest.mark.parametrize("density", [0, 0.05, 0.4, 1])
@pytest.mark.parametrize("bounds", [(0, 260), (-130, 130), (-33_000, 33_000), (-(2**30), 2**30)])
def test_packed_counts_come_back_and_add_exactly(device, dtype, n_words, density, bounds):
    rng, xp, shape = np.random.default_rng(0), twin(device).xp, (2, n_words, 37)
    a, b = (rng.integers(*bounds, shape) * (rng.random(shape) < density)).astype(dtype)
    packed, total = wire.pack(xp.asarray(a)), xp.array(b)
    assert np.array_equal(to_host(wire.view(packed)), a)
    assert sum(array.nbytes for array in packed[:3]) <= a.nbytes
    wire.add_to(total, packed)
    assert np.array_equal(to_host(total), a + b)
    wire.add_to(total, wire.wrap(xp.asarray(b)), subtract=True)
    assert np.array_equal(to_host(total), a)


@pytest.mark.parametrize(("density", "most_bytes"), [(0.9, 1.1), (0.25, 1.1), (0.01, 0.2)])
def test_ordinary_counts_travel_in_a_byte_each_and_sparse_ones_in_less(device, density, most_bytes):
    rng = np.random.default_rng(0)
    counts = (rng.geometric(0.04, (500, 40)) * (rng.random((500, 40)) < density)).astype(np.int32)
    packed = wire.pack(twin(device).xp.asarray(counts))
    if device == "cuda":  # which also drops the zeros among the bytes
        most_bytes = min(most_bytes, (density + 0.2) / 0.8)
    assert sizeof(packed) < most_bytes * counts.size
    assert np.array_equal(to_host(wire.unpack(packed)), counts)


def test_the_counts_of_a_large_corpus_travel_in_two_bytes_each(device):
    counts = np.random.default_rng(0).geometric(1 / 5000, (500, 40)).astype(np.int32)
    assert sizeof(wire.pack(twin(device).xp.asarray(counts))) < 2.1 * counts.size


def test_a_travelling_blocks_arrays_go_through_dasks_cuda_serialisation(device):
    counts = twin(device).xp.asarray(np.arange(600, dtype=np.int32).reshape(30, 20) % 260)
    block = Block(wire.pack(counts), np.arange(20))
    header, frames = serialize(block, serializers=("cuda", "dask", "pickle"))
    assert header["serializer"] == "cuda"
    on_device = sum(hasattr(frame, "__cuda_array_interface__") for frame in frames)
    assert on_device == (3 if device == "cuda" else 0)
    assert (wire.unpack(deserialize(header, frames).counts) == counts).all()


def test_a_block_sent_through_host_memory_arrives_on_its_device(device):
    counts = twin(device).xp.asarray(np.arange(600, dtype=np.int32).reshape(30, 20) % 260)
    sent = Block(wire.pack(counts), np.arange(20))
    block = deserialize(*serialize(sent, serializers=("dask", "pickle")))
    assert (device_of(block.counts.low), device_of(block.total)) == (device, "cpu")
    assert (wire.unpack(block.counts) == counts).all()


def test_a_shard_that_is_partly_on_the_gpu_weighs_only_that_part_there(device):
    near, far = twin(device).xp.zeros(10_000, np.uint8), np.zeros(90_000, np.uint8)
    weight = sizeof(Shard([near, far], np.zeros(1)))
    assert weight == pytest.approx(10_000 if device == "cuda" else 100_000, abs=100)
