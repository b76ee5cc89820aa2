"""Which groups each document is in, by the values of any columns."""

from __future__ import annotations

import ast
import re
import unicodedata
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from dask_gpulda.errors import InputError

#: The group of text that is empty or only white space.
BLANK = "(blank)"

_QUOTED = r"""'(?:[^'\\\n]|\\['\\nt])*'|"(?:[^"\\\n]|\\["\\nt]|\\u[0-9a-f]{4})*"|-?[1-9]\d*\b|0\b"""
#: A list as a CSV file holds it, and as Dask leaves it when it turns objects into strings.
_WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})[,\s]*)*\]")


class Members(NamedTuple):
    #: Rows of the documents, in order. One comes once for each group that it is in.
    rows: np.ndarray
    #: The group of each of `rows`.
    keys: pd.DataFrame


class DateKeys(Protocol):
    def keys(self, column: pd.Series) -> Any:
        """The period of each of a column's dates."""


@dataclass(frozen=True)
class Grouping:
    """Turns a frame's rows into groups, in the same way in every partition."""

    #: How the columns of dates are read, by their position.
    timelines: Mapping[int, DateKeys] = field(default_factory=dict)

    def members(self, frame: pd.DataFrame) -> Members:
        keys = frame.reset_index(drop=True)
        for position, name in enumerate(frame):
            if position in self.timelines:
                keys[name] = self.timelines[position].keys(keys[name])
            else:
                labels = _labels(keys[name].reset_index(drop=True))
                keys = keys.iloc[labels.index].copy()
                keys[name] = labels.array
        return Members(keys.index.to_numpy(), keys.reset_index(drop=True))


def _labels(column: pd.Series) -> pd.Series:
    """The column with a row for each item of its lists, and with its blanks labelled."""
    if column.dtype.kind in "biufmM" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    try:
        distinct = column.dropna().unique()
        if all(items_of(value) == [value] for value in distinct):
            return column
    except (TypeError, NotImplementedError):  # Lists have no hash.
        pass
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = [items_of(value) for value in column.cat.categories]
        if all(len(own) == 1 for own in labels):  # The categories keep their order.
            order = pd.Series([own[0] for own in labels]).dropna().unique()
            return _exploded(column).astype(pd.CategoricalDtype(order))
    return _exploded(column)


def _exploded(column: pd.Series) -> pd.Series:
    return pd.Series([items_of(value) for value in column.tolist()], dtype=object).explode()


def items_of(value: Any) -> list[Any]:
    """The distinct groups that one value names. An empty list names the null group."""
    if isinstance(value, str) and _WRITTEN_LIST.fullmatch(value):
        value = [ast.literal_eval(item) for item in re.findall(_QUOTED, value)]
    if not isinstance(value, list | tuple | set | frozenset | np.ndarray):
        value = [value]
    items = [BLANK if isinstance(item, str) and not item.strip() else item for item in value]
    try:
        return list(dict.fromkeys(item for item in items if pd.isna(item) is not True)) or [None]
    except TypeError:
        raise InputError(f"a group must be a value or a list of them, not {value!r:.60}") from None


def numbered(keys: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """The number of each row's group, and the groups in that order."""
    try:
        by = [key for _, column in keys.items() for key in _sort_keys(column)]
        group = keys.groupby(by, dropna=False, observed=True).ngroup().to_numpy()
    except TypeError as error:
        raise InputError(f"documents cannot be grouped by {list(keys)}: {error}") from error
    _, firsts = np.unique(group, return_index=True)
    return group, keys.iloc[firsts].reset_index(drop=True)


def _sort_keys(column: pd.Series) -> list[pd.Series]:
    """Numbers that are text, as CSV has them, sort by their value."""
    if not pd.api.types.is_string_dtype(column.dtype):
        return [column]
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    numbers = pd.to_numeric(np.asarray(distinct, object), errors="coerce").astype(float)
    return (
        [column] if np.isnan(numbers).all() else [pd.Series(numbers[codes], column.index), column]
    )


def index_of(keys: pd.DataFrame) -> pd.Index:
    """A corpus's distinct groups as an index, with a warning if one may be spelt in two ways."""
    for name, column in keys.items():
        spellings: dict[str, list[str]] = {}
        for label in column.unique():
            if isinstance(label, str):
                plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
                spellings.setdefault(plain, []).append(label)
        if alike := [labels for labels in spellings.values() if len(labels) > 1]:
            examples = "; ".join(" and ".join(map(repr, labels[:3])) for labels in alike[:3])
            warnings.warn(
                f"column {name!r} spells {len(alike):,} group(s) in more than one way, and each "
                f"spelling is counted apart: {examples}",
                stacklevel=2,
            )
    return pd.MultiIndex.from_frame(keys) if keys.shape[1] > 1 else pd.Index(keys.iloc[:, 0])
