"""Merging small neighbours, such as files or partitions, so that each task is worth its cost."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def packed(
    items: Iterable[Item], size_of: Callable[[Item], float], most: float, longest: float = math.inf
) -> list[list[Item]]:
    """Neighbours in lists of at most `longest` items and the size `most`. A larger one is alone.

    >>> packed([3, 1, 9, 2, 2, 2], float, most=4)
    [[3, 1], [9], [2, 2], [2]]
    """
    lists: list[list[Item]] = []
    filled = 0.0
    for item in items:
        if not lists or filled + size_of(item) > most or len(lists[-1]) >= longest:
            lists.append([])
            filled = 0
        lists[-1].append(item)
        filled += size_of(item)
    return lists
