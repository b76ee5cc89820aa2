"""The one place that chooses between the twins `cpu/` and `gpu/`.

Each twin is imported on first use, so a process with no GPU never imports CuPy.
"""

from __future__ import annotations

import functools
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from dask_gpulda.base.devices import DeviceName
from dask_gpulda.sampling.attribution import Attribution
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.protocol import Sampler, Settings
from dask_gpulda.sampling.twins import FixedTopics, Memory, Packing, Scanning, Tallying


class Twin(NamedTuple):
    """One device's code. mypy checks each of its modules against the protocol named here."""

    package: str
    #: NumPy or CuPy.
    xp: ModuleType
    memory: Memory
    packing: Packing
    infer: FixedTopics
    scan: Scanning
    statistics: Tallying
    findings: Attribution


@functools.cache
def twin(device: DeviceName) -> Twin:
    """The code of this device."""
    return _gpu() if device == "cuda" else _cpu()


def _gpu() -> Twin:
    import cupy

    from dask_gpulda.gpu import findings, infer, memory, packing, scan, statistics

    return Twin("dask_gpulda.gpu", cupy, memory, packing, infer, scan, statistics, findings)


def _cpu() -> Twin:
    from dask_gpulda.cpu import findings, infer, memory, packing, scan, statistics

    return Twin("dask_gpulda.cpu", np, memory, packing, infer, scan, statistics, findings)


def make_sampler(settings: Settings) -> Sampler[Any]:
    """The sampler of the fit's method and document prior, on the fit's device."""
    chosen = twin(settings.device)
    chosen.memory.use_pool()
    module = settings.prior.module or METHODS[settings.method].module
    return import_module(f"{chosen.package}.{module}").Sampler(settings)
