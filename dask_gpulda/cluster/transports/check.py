"""Tries each transport on a cluster, for `dask-gpulda doctor`."""

from __future__ import annotations

import numpy as np
from distributed import Client

from dask_gpulda.backend import twin
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.base.devices import DeviceName, to_host
from dask_gpulda.cluster.shards import capacities
from dask_gpulda.cluster.transports.links import Links, Move, Term
from dask_gpulda.cluster.transports.team import Team, suits_nccl
from dask_gpulda.cluster.visit import Counts
from dask_gpulda.errors import GpuLdaError

#: Some megabytes, since NCCL takes other paths for small messages.
_SHAPE = (8192, 128)


def _pass_round(links: Links, device: DeviceName, n_ranks: int) -> bool:
    """Whether a block comes from the next rank, and then sums over all, as it should."""
    xp, before, after = twin(device).xp, links.rank - 1, (links.rank + 1) % n_ranks
    own, other = (
        Counts(xp.full(_SHAPE, value, np.int32), xp.full(_SHAPE[1], value, np.int64))
        for value in (links.rank, -1)
    )
    sent = Move(before % n_ranks, shard=before % n_ranks, block=links.rank, counts=own)
    links.exchange([sent], [Move(after, shard=links.rank, block=after, counts=other)])()
    links.add_up([Term(list(range(n_ranks)), 0, own)])()
    links.finish()
    pairs = (other, after), (own, sum(range(n_ranks)))
    return all((to_host(array) == value).all() for counts, value in pairs for array in counts)


def check_transports(client: Client, device: DeviceName) -> dict[str, str | None]:
    """For each transport that "auto" would try here, in order: why it fails, or None."""
    runner = DaskRunner(client)
    rooms = capacities(runner, device, None)
    problems: dict[str, str | None] = {}
    for transport in ["nccl", "peer"] if suits_nccl(rooms) else ["peer"]:
        try:
            team = Team(runner, list(rooms), device, transport)
            right = team.ask(_pass_round, device, len(rooms))
            problems[transport] = None if all(right) else "the counts arrived changed"
        except GpuLdaError as error:
            problems[transport] = str(error)
        finally:
            runner.reset()
    return problems
