"""Numbers as the page's JSON holds them."""

from __future__ import annotations

from typing import Any

import numpy as np


def short(values: Any, digits: int = 6) -> list[Any]:
    """Numbers as JSON writes them shortest: whole ones exactly, and others to `digits` digits.

    >>> short([1200.0, 2 / 3, np.nan], 2)
    [1200, 0.67, None]
    """
    values = np.asarray(values, float)
    values = np.where(np.isfinite(values), values, np.nan)
    magnitudes = np.floor(np.log10(np.abs(values), out=np.zeros_like(values), where=values != 0))
    scales = 10 ** np.clip(digits - 1 - magnitudes, 0, 22)
    rounded = np.round(values * scales) / scales
    shortest, whole = rounded.astype(object), rounded == np.floor(rounded)
    shortest[whole] = rounded[whole].astype(np.int64)
    shortest[np.isnan(values)] = None
    return shortest.tolist()
