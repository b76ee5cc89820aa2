"""The priors as kernels read them."""

from __future__ import annotations

import functools
from typing import Any

import cupy
import numpy as np

from dask_gpulda.base.devices import Array
from dask_gpulda.sampling.aliases import alias_table
from dask_gpulda.sampling.prior_rows import RowPrior
from dask_gpulda.sampling.protocol import Priors


def as_struct(prior: RowPrior | None) -> dict[str, Any]:
    """The `RowPrior` of `kernels/prior_rows.cuh`."""
    return (prior or RowPrior(None, None, None, None, None, False))._asdict()


class DevicePriors:
    """One value of the priors, on the device."""

    def __init__(self, priors: Priors, n_words: int) -> None:
        self.source = priors
        self._on_host, self.beta = priors.for_kernels()
        self.alpha = cupy.asarray(self._on_host)
        self.alpha_sum = self._on_host.sum(dtype=np.float64)
        self.first_alpha = self._on_host[0]
        self.beta_sum = float(self.beta) * n_words

    @functools.cached_property
    def aliases(self) -> Array | None:
        """Alpha's alias table, unless it is the same for all topics."""
        if (self._on_host == self.first_alpha).all():
            return None
        return cupy.asarray(alias_table(self._on_host))


class PriorCache:
    """Uploads the priors once for all the sweeps and blocks that share them."""

    def __init__(self, n_words: int) -> None:
        self._n_words = n_words
        self._latest: DevicePriors | None = None

    def on_device(self, priors: Priors) -> DevicePriors:
        if self._latest is None or self._latest.source is not priors:
            self._latest = DevicePriors(priors, self._n_words)
        return self._latest
