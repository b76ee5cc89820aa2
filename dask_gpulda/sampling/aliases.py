"""Walker's alias table, with which a GPU draws from an uneven prior in one load."""

from __future__ import annotations

import numpy as np

_INDEX_BITS, _SHARE_BITS = 15, 17
ALIAS_MASK = 2**_INDEX_BITS - 1


def alias_table(weights: np.ndarray) -> np.ndarray:
    """A uint32 for each of up to 32,768 equally likely entries.

    Its high 17 bits are the chance that the entry gives its own index, and its low 15 the index
    that it gives otherwise.
    """
    shares = weights.astype(np.float64)
    shares /= shares.mean()
    is_heavy = shares >= min(1, shares.max())
    heavy, light = np.flatnonzero(is_heavy), np.flatnonzero(~is_heavy)
    # The heavy fill up the light, both in order. One that has given too much is filled by the next.
    lacking, spare = np.append(0, np.cumsum(1 - shares[light])), np.cumsum(shares[heavy] - 1)
    other = np.arange(len(shares), dtype=np.uint32)
    other[light] = heavy[np.searchsorted(spare, lacking[:-1], "right").clip(max=len(heavy) - 1)]
    other[heavy[:-1]] = heavy[1:]
    shares[heavy] = 1 + spare - lacking[np.searchsorted(lacking, spare).clip(max=len(light))]
    own = np.rint(shares * 2**_SHARE_BITS).clip(0, 2**_SHARE_BITS - 1).astype(np.uint32)
    return own << np.uint32(_INDEX_BITS) | other
