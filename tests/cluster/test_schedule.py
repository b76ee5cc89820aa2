"""What every schedule's steps must hold to, and how one is asked for."""

from collections import Counter

import pytest
from sklearn.base import clone

from dask_gpulda import LDA
from dask_gpulda.cluster.schedule import Schedule, names
from dask_gpulda.errors import InputError
from tests.corpora import same_model, zipfian


@pytest.mark.parametrize("lag", [1, 2, 3])
@pytest.mark.parametrize("n_shards", [1, 2, 6, 16])
def test_each_shard_meets_each_block_once_and_holds_it_when_it_does(n_shards, lag):
    for schedule in (Schedule(name, n_shards, lag) for name in names(n_shards)):
        steps, size = schedule.steps(), schedule.ring_size
        met = Counter(sample for step in steps for sample in step.samples)
        assert (len(met), set(met.values())) == (n_shards * schedule.n_blocks, {1})
        for index, step in enumerate(steps):
            assert len({(shard // size, block) for shard, block in step.samples}) == n_shards
            arriving = {(target, block) for block, _, target in steps[index - lag].sends}
            assert arriving == set(step.samples)
        summed = sorted(block for step in steps for block, _ in step.sums)
        assert summed == list(range(schedule.n_blocks if schedule.n_rings > 1 else 0))


@pytest.mark.parametrize(
    ("asked", "n_shards", "ran"),
    [("auto", 4, ("diagonal", 4)), ("3x2", None, ("3x2", 6)), ("2x1", 2, ("allreduce", 2))],
)
def test_the_schedule_that_ran_can_be_asked_for_again(asked, n_shards, ran):
    lda = LDA(3, max_iter=2, schedule=asked, n_shards=n_shards, random_state=0).fit(zipfian(30))
    assert (lda.schedule_, lda.n_shards_) == ran
    again = clone(lda).set_params(schedule=lda.schedule_, n_shards=lda.n_shards_)
    assert same_model(again.fit(zipfian(30)), lda)


@pytest.mark.parametrize(
    ("schedule", "n_shards", "message"),
    [("2x2", 3, "4 shards, but n_shards is 3"), ("0x2", None, "'4x2'"), ("99x99", None, "4,096")],
)
def test_a_schedule_that_cannot_be_is_named(schedule, n_shards, message):
    with pytest.raises(InputError, match=message):
        LDA(3, schedule=schedule, n_shards=n_shards).fit(zipfian(30))
