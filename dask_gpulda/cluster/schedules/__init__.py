"""The orders in which shards meet blocks. A new one is a `Schedule` and a line in `SCHEDULES`."""

from __future__ import annotations

from dask_gpulda.cluster.costs import Work
from dask_gpulda.cluster.schedules.allreduce import AllReduce
from dask_gpulda.cluster.schedules.diagonal import Diagonal
from dask_gpulda.cluster.schedules.protocol import Schedule
from dask_gpulda.cluster.schedules.single import Single

SCHEDULES: dict[str, type[Schedule]] = {"diagonal": Diagonal, "allreduce": AllReduce}


def make_schedule(name: str, work: Work, n_shards: int) -> Schedule:
    """With one shard, every schedule is the same."""
    return (Single if n_shards == 1 else SCHEDULES[name])(work, n_shards)
