"""Drops the zeros from packed counts. It has no twin: a network carries them sooner than a CPU
would drop them.
"""

from __future__ import annotations

import numpy as np

from dask_gpulda.base.devices import Array, array_module
from dask_gpulda.gpu.launch import kernel

#: The bytes that a warp takes, and the words in which it says which of them it kept, and where.
RUN, RUN_WORDS = 1024, 33


def squeeze(low: Array, n_nonzero: int) -> tuple[Array, Array]:
    """The nonzero bytes of `low`, which has under 2^31, and the bits that say where they were."""
    xp, n_runs = array_module(low), -(-len(low) // RUN)
    squeezing = kernel("squeezing.cu", "squeeze")
    kept, present = xp.empty(n_nonzero, low.dtype), xp.empty(n_runs * RUN_WORDS, np.uint32)
    squeezing.launch(
        squeezing.blocks_for(n_runs, threads_each=32),
        bytes=low.view(np.uint8),
        n=len(low),
        present=present,
        kept=kept.view(np.uint8),
        n_kept=xp.zeros(1, np.int32),
    )
    return kept, present


def restore(kept: Array, present: Array, size: int) -> Array:
    low, restoring = array_module(kept).empty(size, kept.dtype), kernel("squeezing.cu", "restore")
    restoring.launch(
        restoring.blocks_for(len(present) // RUN_WORDS, threads_each=32),
        bytes=low.view(np.uint8),
        n=size,
        present=present,
        kept=kept.view(np.uint8),
    )
    return low
