"""The hash behind every random number. `gpu/random.cuh` is its twin.

A draw depends on the seed, the sweep, the document's row in the corpus and the token's position in
that document, and on nothing else, so it is the same on whichever thread or worker makes it.
"""

import numpy as np
from numba import njit

GOLDEN = np.uint64(0x9E3779B97F4A7C15)

#: The sweep number under which first assignments are drawn. Sweeps proper count from 1.
START = 0


@njit(inline="always")
def mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: each input bit changes each output bit half the time."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@njit(inline="always")
def subkey(key: np.uint64, index: int) -> np.uint64:
    """An independent key for each `index`: a sweep's from a seed, a document's from a sweep's."""
    return mix(key + GOLDEN * (np.uint64(index) + np.uint64(1)))


@njit(inline="always")
def uniform(key: np.uint64) -> np.float32:
    """A number in [0, 1)."""
    return np.float32(np.int32(key >> np.uint64(40))) * np.float32(2.0**-24)


@njit(inline="always")
def below(key: np.uint64, n: int) -> np.uint64:
    """An integer in [0, n)."""
    return ((key >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32)


@njit(cache=True)
def _sweep_key(seed: np.uint64, sweep: int) -> np.uint64:
    return subkey(mix(seed), sweep)


def sweep_key(seed: int, sweep: int) -> np.uint64:
    """The key from which all of one sweep's draws derive."""
    return np.uint64(_sweep_key(np.uint64(seed), sweep))
