"""How many shards a fit takes, and which of its chunks are streamed."""

from dataclasses import replace

import pytest

from dask_gpulda.cluster.budget import Budget, best_schedule
from dask_gpulda.cluster.costs import Capacity, Work, card_speed
from dask_gpulda.errors import DeviceError

H100 = Capacity(host=10**12, device=10**12, speed=1)


def work(n_tokens, device="cuda", method="gibbs"):
    return Work(n_tokens, n_tokens // 2, n_tokens // 300, 100_000, 128, device, method)


def best_shards(work, schedule, rooms):
    return best_schedule(work, schedule, None, rooms).n_shards


def budget(work, **options):
    return Budget(work, work.schedule("diagonal", 1), work.chunks_per_shard(1), **options)


@pytest.mark.parametrize(
    ("device", "n_tokens", "expected"),
    [("cuda", 10**8, {1}), ("cuda", 10**11, {7, 8}), ("cpu", 10**4, {1}), ("cpu", 10**9, {8})],
)
def test_more_shards_are_chosen_only_where_they_pay(device, n_tokens, expected):
    room = H100 if device == "cuda" else H100._replace(device=None)
    assert best_shards(work(n_tokens, device), "diagonal", [room] * 8) in expected


def test_a_slower_method_or_card_gets_more_shards_and_a_shared_card_none():
    assert best_shards(work(10**8, method="gibbs-strict"), "diagonal", [H100] * 8) > 4
    assert best_shards(work(10**8), "diagonal", [H100._replace(speed=0.09)] * 8) > 1
    assert best_shards(work(10**11), "diagonal", [H100._replace(card=b"one")] * 8) == 1


def test_a_cards_speed_follows_from_its_properties():
    names = "MultiProcessorCount", "ClockRate", "MemoryClockRate", "GlobalMemoryBusWidth"
    t4, h100 = (40, 1_590_000, 5_001_000, 256), (132, 1_980_000, 2_619_000, 5120)
    assert card_speed(dict(zip(names, h100, strict=True))) == pytest.approx(1, abs=0.01)
    assert card_speed(dict(zip(names, t4, strict=True))) == pytest.approx(320 / 3350, abs=0.001)


def test_chunks_that_dask_cuda_would_spill_are_streamed():
    plan, room = budget(Work(10**10, 10**9, 10**7, 100_000, 128)), H100._replace(device=10**11)
    assert plan.resident_chunks(1, room) == plan.n_chunks
    resident = plan.resident_chunks(1, room._replace(unspilled=10**10))
    assert 0.9e10 < resident * plan.chunk_bytes(states=2) < 1e10
    assert plan.resident_chunks(1, room._replace(unspilled=1)) == 0


def test_streamed_chunks_must_fit_the_host_beside_the_process_itself():
    plan = budget(work(10**10))
    streamed, room = plan.n_chunks * plan.chunk_bytes(states=2), H100._replace(unspilled=1)
    assert plan.resident_chunks(1, room._replace(host=streamed + 2 * 10**9)) == 0
    with pytest.raises(DeviceError, match="host memory"):
        plan.resident_chunks(1, room._replace(host=streamed + 10**8))


def test_a_streamed_diagonal_keeps_all_its_states_on_the_device_before_any_whole_chunk():
    large = work(10**12)
    plan = Budget(large, large.schedule("diagonal", 64), large.chunks_per_shard(64))
    small, middling, ample = (H100._replace(device=n * 10**9) for n in (16, 80, 140))
    assert [plan.holds_states(1, room) for room in (small, middling, ample)] == [False, True, False]
    resident = plan.resident_chunks(1, middling) * plan.chunk_bytes()
    assert 75e9 < resident + 10**12 / 64 < 80e9
    assert plan.resident_chunks(1, ample) == plan.n_chunks


def test_the_average_takes_room_from_resident_chunks():
    large, room = replace(work(10**10), n_topics=4096), H100._replace(device=4 * 10**10)
    plain, averaged = budget(large), budget(large, averages=True)
    assert 0 < averaged.resident_chunks(1, room) < plain.resident_chunks(1, room)


def test_a_model_too_large_for_one_gpu_is_given_more_shards():
    large = Work(10**8, 10**7, 10**5, 1_000_000, 10_000)
    assert best_shards(large, "diagonal", [H100._replace(device=40 * 10**9)] * 8) >= 5


def test_auto_takes_the_largest_rings_that_cost_little_more_and_fit():
    def chosen(work, n_shards, room=H100):
        return best_schedule(work, "auto", n_shards, [room] * n_shards)

    assert chosen(work(10**9, "cpu"), 8, H100._replace(device=None)).name == "diagonal"
    assert chosen(work(10**4), 4).name == "diagonal"
    assert 1 < chosen(work(10**12), 64).ring_size < 16
    wide = replace(work(10**11), n_words=10**6, n_topics=10_000)
    assert chosen(wide, 64, H100._replace(device=16 * 10**9)).ring_size >= 16


def test_the_workers_speed_has_no_say_in_the_schedule_of_so_many_shards():
    rooms = [[H100._replace(speed=speed)] * n for speed, n in ((1, 16), (0.01, 16), (1, 3))]
    assert len({best_schedule(work(10**10), "auto", 16, own) for own in rooms}) == 1
