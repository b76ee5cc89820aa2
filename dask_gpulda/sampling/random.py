"""The hash behind every random number. `gpu/kernels/random.cuh` is its twin.

A draw depends on the seed, the sweep, the document's row in the corpus and the token's position in
that document, and on nothing else, so it is the same on whichever thread or worker makes it.
`Settings.key` gives a sweep's key, and Numba compiles these functions into their callers.
"""

import numpy as np
from numba.extending import register_jitable

from dask_gpulda.sampling import protocol

GOLDEN = np.uint64(protocol.GOLDEN)


@register_jitable
def mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: each input bit changes each output bit half the time."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@register_jitable
def subkey(key: np.uint64, index: int) -> np.uint64:
    """An independent key for each `index`: a sweep's from a seed, a document's from a sweep's."""
    return mix(key + GOLDEN * (np.uint64(index) + np.uint64(1)))


@register_jitable
def uniform(key: np.uint64) -> np.float32:
    """A number in [0, 1)."""
    return np.float32(np.int32(key >> np.uint64(40))) * np.float32(2.0**-24)


@register_jitable
def below(key: np.uint64, n: int) -> np.uint64:
    """An integer in [0, n)."""
    return ((key >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32)
