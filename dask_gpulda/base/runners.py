"""Chooses the runner for a client, and imports Dask's only if there is one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dask_gpulda.base.runner import Runner

if TYPE_CHECKING:
    from distributed import Client


def make_runner(client: Client | None) -> Runner:
    if client is None:
        return Runner()
    from dask_gpulda.base.dask_runner import DaskRunner

    return DaskRunner(client)
